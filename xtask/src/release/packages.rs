//! Packages the crates, and builds a program from the packages alone.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use toml_edit::{DocumentMut, value};

use super::Crate;
use crate::process;
use crate::workspace::{Workspace, crate_dir};

const DEPENDANT: &str = "[package]\nname = \"dependant\"\nedition = \"2024\"\n\n[workspace]\n";

/// The most that a registry takes.
const MOST_BYTES: u64 = 10_000_000;

pub fn check(workspace: &Workspace, crates: &[&Crate]) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let outside = Workspace::new(Some(folder.path()))?;
    // Together, since none of them can be found in a registry. The dependant does the verifying.
    let mut command = workspace.cargo();
    command.args(["package", "--quiet", "--no-verify", "--target-dir"]).arg(outside.root());
    process::run(command.args(crates.iter().flat_map(|package| ["--package", &package.name])))?;

    let mut manifest: DocumentMut = DEPENDANT.parse()?;
    let mut program = String::new();
    for Crate { name, version, .. } in crates {
        let unpacked = format!("{name}-{version}");
        let archive = outside.path(format!("package/{unpacked}.crate"));
        let bytes = archive.metadata()?.len();
        ensure!(
            bytes < MOST_BYTES,
            "{name} packs to {bytes} bytes, and must stay under {MOST_BYTES}"
        );
        let mut tar = Command::new("tar");
        process::output(tar.current_dir(outside.root()).arg("-xzf").arg(archive))?;
        let original = workspace.toml(&format!("{}/Cargo.toml", crate_dir(name)))?;
        let features = original.get("features").and_then(|features| features.as_table_like());
        let features = features.into_iter().flat_map(|table| table.iter().map(|(key, _)| key));
        manifest["dependencies"][name]["version"] = value(format!("={version}"));
        manifest["dependencies"][name]["features"] = value(toml_edit::Array::from_iter(features));
        manifest["patch"]["crates-io"][name]["path"] = value(&unpacked);
        program += &format!("use {} as _;\n", name.replace('-', "_"));
        println!("Packaged {name} {version} ({} kB)", bytes.div_ceil(1000));
    }
    // Otherwise the unpacked crates would be members, and their dev-dependencies be resolved.
    let unpacked = crates.iter().map(|package| format!("{}-{}", package.name, package.version));
    manifest["workspace"]["exclude"] = value(toml_edit::Array::from_iter(unpacked));
    fs::write(outside.path("Cargo.toml"), manifest.to_string())?;
    fs::create_dir(outside.path("src"))?;
    fs::write(outside.path("src/main.rs"), program + "\nfn main() {}\n")?;
    process::run(outside.cargo().args(["run", "--quiet", "--target-dir", "target"]))
        .context("a dependant does not build from the packages; is a file left out of one?")?;
    println!("A dependant outside the checkout builds from them.");
    Ok(())
}
