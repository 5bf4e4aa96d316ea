//! A crate's public API as sorted lines of text, one an item.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};

use crate::process;
use crate::workspace::{ABOVE_CORE, CORE, LOADER, Workspace, crate_dir};

/// The crates that keep a listing in the tree. The sys crates are compared by their source.
pub const HAND_WRITTEN_CRATES: [&str; 4] = [LOADER, CORE, ABOVE_CORE[0], ABOVE_CORE[1]];

pub type Listing = BTreeSet<String>;

/// A path to a type or a trait, as its crate, the modules between, and its name.
static TYPE_PATH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(\w+)((?:::[a-z_][\w#]*)*)::([A-Z]\w*)").unwrap());

/// A list of generic parameters or arguments that has no other inside it.
static GENERICS: LazyLock<Regex> = LazyLock::new(|| Regex::new("<[^<>]*>").unwrap());

/// Where a crate's listing is kept.
pub fn file(package: &str) -> String {
    format!("{}/public-api.txt", crate_dir(package))
}

/// The listing with all features on. Auto traits are in it, as losing `Send` breaks a dependant.
pub fn listing(workspace: &Workspace, package: &str, target: &Path) -> Result<Listing> {
    let json = target.join("doc").join(library_name(package)).with_extension("json");
    let mut command = workspace.cargo();
    command.args(["rustdoc", "--quiet", "--lib", "--all-features", "--package", package]);
    command.arg("--target-dir").arg(target).args(["-Zunstable-options", "--output-format=json"]);
    // rustdoc's JSON is unstable, and this spares everyone a nightly toolchain.
    process::output(command.env("RUSTC_BOOTSTRAP", "1"))
        .with_context(|| format!("could not document {package}"))?;
    let api =
        public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build().context(
            "could not read this toolchain's rustdoc JSON; \
         set `public-api` in xtask/Cargo.toml to the release that its README gives for it",
        )?;
    // The manual's pages are modules only to rustdoc, so no program can name them.
    let manual = format!("pub mod {}::manual", library_name(package));
    let items = api.items().map(ToString::to_string).filter(|line| !line.starts_with(&manual));
    Ok(without_private_paths(package, items.collect()))
}

/// The listing that a `public-api.txt` holds.
pub fn parse(package: &str, text: &str) -> Listing {
    without_private_paths(package, text.lines().map(str::to_owned).collect())
}

/// Takes the private modules out of paths, since moving an item between them breaks nobody.
///
/// An item of `package` that no program can name, such as a sealed trait, becomes
/// `cuda_core::_::Sealed`. Rustdoc gives another crate's item by the module that defines it, so
/// `cuda_loader::version::Version` becomes `cuda_loader::Version`.
fn without_private_paths(package: &str, lines: Listing) -> Listing {
    let own_library = library_name(package);
    let hand_written = HAND_WRITTEN_CRATES.map(library_name);
    let public_path = |path: &Captures<'_>| {
        let (whole, [library, modules, name]) = path.extract();
        if library == own_library {
            let is_public = lines.contains(&format!("pub mod {library}{modules}"));
            if is_public { whole.to_owned() } else { format!("{library}::_::{name}") }
        } else if hand_written.iter().any(|other| other == library) {
            format!("{library}::{name}")
        } else {
            whole.to_owned()
        }
    };
    lines.iter().map(|line| TYPE_PATH.replace_all(line, public_path).into_owned()).collect()
}

/// The names that release notes may call a line's item by: its module's, and its type's or, if it
/// has no type, its own. A method's name, such as `new` or `from`, would match unrelated prose.
pub fn names_of(package: &str, line: &str) -> Vec<String> {
    let line = without_generics(line);
    // An `impl` is about the type after `for`, or about the trait if the type is another crate's.
    let own_prefix = format!("{}::", library_name(package));
    let own_type = line.split_once(" for ").filter(|(_, subject)| subject.contains(&own_prefix));
    let subject = own_type.map_or(&*line, |(_, subject)| subject);
    let mut words = subject.split(|c: char| !(c.is_alphanumeric() || "_:".contains(c)));
    let path = words.find(|word| word.contains("::")).unwrap_or_default();
    let mut names: Vec<_> = path.trim_end_matches(':').split("::").skip(1).collect();
    if let Some(type_name) = names.iter().position(|name| name.starts_with(char::is_uppercase)) {
        names.truncate(type_name + 1);
    }
    names.into_iter().map(str::to_owned).collect()
}

/// A line without its generic parameters and arguments, which hold other items' paths.
pub fn without_generics(line: &str) -> String {
    let mut line = line.replace("->", "");
    while GENERICS.is_match(&line) {
        line = GENERICS.replace_all(&line, "").into_owned();
    }
    line
}

/// A line for each item that `new` has lost, then one for each that it has gained.
pub fn difference(old: &Listing, new: &Listing) -> String {
    let removed = old.difference(new).map(|line| format!("  removed  {line}\n"));
    let added = new.difference(old).map(|line| format!("  added    {line}\n"));
    removed.chain(added).collect()
}

/// Fails unless `text`, a crate's `public-api.txt`, lists exactly `current`.
pub fn require_listed(package: &str, text: &str, current: &Listing) -> Result<()> {
    let changes = difference(&parse(package, text), current);
    ensure!(
        changes.is_empty(),
        "the API differs from {}:\n{changes}If the change is meant, run \
         `cargo xtask check-api --update`",
        file(package)
    );
    Ok(())
}

fn library_name(package: &str) -> String {
    package.replace('-', "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_private_modules_are_taken_out_of_paths() {
        let modules = "pub mod cuda_core\r\npub mod cuda_core::system\r\n";
        for (line, expected) in [
            ("A: cuda_core::launch::sealed::A<'a>", "A: cuda_core::_::A<'a>"),
            ("cuda_core::system::nvml::Sealed", "cuda_core::_::Sealed"),
            ("cuda_core::_::Sealed", "cuda_core::_::Sealed"),
            ("Vec<cuda_loader::version::Version>", "Vec<cuda_loader::Version>"),
            ("cuda_core::system::Gpu::name", "cuda_core::system::Gpu::name"),
            ("cuda_core::Obstacle::Driver::found", "cuda_core::Obstacle::Driver::found"),
            ("core::fmt::Result", "core::fmt::Result"),
        ] {
            let expected = modules.lines().chain([expected]).map(str::to_owned).collect();
            assert_eq!(parse(CORE, &format!("{modules}{line}")), expected);
        }
    }

    #[test]
    fn an_item_is_named_by_its_own_path_and_not_by_its_signature() {
        for (line, names) in [
            ("pub fn cuda_core::View<'a, T>::len(&self) -> cuda_core::Size", &["View"][..]),
            ("pub cuda_core::Limits::warp_size: u32", &["Limits"]),
            ("pub struct cuda_core::system::Gpu", &["system", "Gpu"]),
            ("impl<B: cuda_core::_::Borrowed> Send for cuda_core::Texture<B>", &["Texture"]),
            ("impl cuda_core::Texel for u8", &["Texel"]),
            ("pub const half::bfloat::bf16::NAME: &str", &["bfloat", "bf16", "NAME"]),
        ] {
            assert_eq!(names_of(CORE, line), names, "{line}");
        }
    }
}
