//! `cargo xtask check-released-docs`: compiles the code that the last release showed its users,
//! against the tree's crates. That is each Rust block in its pages and doc comments, and each example.

use std::fmt::Write;
use std::fs;

use anyhow::{Context, Result, ensure};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use toml_edit::{Array, DocumentMut, Item, Table, value};

use crate::workspace::{ABOVE_CORE, CORE, LOADER, Workspace, crate_dir};
use crate::{changes, process, releases};

const MANIFEST: &str = "[package]\nname = \"released-docs\"\nedition = \"2024\"\n\n[workspace]\n";

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// A file of the last release whose code no longer compiles, by a break that the changelog lists
    #[arg(long, value_name = "FILE")]
    broken_docs: Vec<String>,
}

pub fn run(tree: &Workspace, options: &Options) -> Result<()> {
    let Some(version) = releases::last(tree, CORE)? else { return Ok(()) };
    let snapshot = releases::snapshot(tree, CORE, &version)?;
    let release = &snapshot.workspace;
    let packages = release.present(&[&[LOADER, CORE][..], &ABOVE_CORE].concat());
    let mut manifest = dependant_of(tree, release, &packages)?;

    let (mut library, mut blocks, mut examples) = (String::new(), 0, 0);
    let files = changes::list(release.root())?;
    for file in files.iter().filter(|file| !options.broken_docs.contains(file)) {
        let name = file.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let is_source_in = |folder: &str| {
            let is_in = |package: &&str| file.starts_with(&format!("crates/{package}/{folder}/"));
            file.ends_with(".rs") && packages.iter().any(is_in)
        };
        if is_source_in("examples") {
            let mut example = Table::new();
            example["name"] = value(&name);
            example["path"] = value(release.path(file).to_string_lossy().as_ref());
            let list = manifest["example"].or_insert(Item::ArrayOfTables(Default::default()));
            list.as_array_of_tables_mut().context("not a list of examples")?.push(example);
            examples += 1;
        }
        let found = if is_source_in("src") {
            rust_blocks(&doc_comments(&release.read(file)?), Unmarked::IsRust)
        } else if file == "README.md" || file.starts_with("docs/") && file.ends_with(".md") {
            rust_blocks(&release.read(file)?, Unmarked::IsText)
        } else {
            continue;
        };
        // The page on moving from cudarc shows that crate's code beside ours.
        for (index, code) in found.iter().filter(|it| !it.contains("use cudarc")).enumerate() {
            let doc = format!("```no_run\n{code}```");
            writeln!(library, "#[doc = {doc:?}]\npub mod {name}_{index} {{}}")?;
            blocks += 1;
        }
    }
    ensure!(blocks > 0, "no code was found in the docs of {CORE} {version}");

    let folder = tempfile::tempdir()?;
    let dependant = Workspace::new(Some(folder.path()))?;
    fs::write(dependant.path("Cargo.toml"), manifest.to_string())?;
    fs::copy(tree.path("Cargo.lock"), dependant.path("Cargo.lock"))?;
    fs::create_dir(dependant.path("src"))?;
    fs::write(dependant.path("src/lib.rs"), library)?;
    for arguments in [["test", "--doc"], ["build", "--examples"]] {
        let mut cargo = dependant.cargo();
        cargo.args(arguments).arg("--quiet").arg("--target-dir");
        process::run(cargo.arg(tree.target_dir().join("released-docs"))).with_context(|| {
            format!(
                "code that {version} showed no longer compiles; mend that, or if the changelog \
                 lists the break, name the release's file with --broken-docs"
            )
        })?;
    }
    println!("The {blocks} blocks of code and {examples} examples of {version} compile.");
    Ok(())
}

/// A manifest that has the tree's `packages` with all their features, and the other crates that the
/// release's own docs and examples could use.
fn dependant_of(tree: &Workspace, release: &Workspace, packages: &[&str]) -> Result<DocumentMut> {
    let mut manifest: DocumentMut = MANIFEST.parse()?;
    let folder_in_tree = |name: &str| value(tree.path(crate_dir(name)).to_string_lossy().as_ref());
    for package in packages {
        let released = release.toml(&format!("{}/Cargo.toml", crate_dir(package)))?;
        let entries = |table| released.get(table).and_then(Item::as_table).into_iter().flatten();
        for (name, dependency) in entries("dependencies").chain(entries("dev-dependencies")) {
            let mut dependency = dependency.clone();
            if let Some(settings) = dependency.as_table_like_mut() {
                settings.remove("optional");
            }
            if dependency.get("path").is_none() {
                manifest["dependencies"][name] = dependency;
            } else if name.starts_with("cuda-sys-") && tree.path(crate_dir(name)).is_dir() {
                manifest["dependencies"][name]["path"] = folder_in_tree(name);
            }
        }
        let own = &mut manifest["dependencies"][package];
        own["path"] = folder_in_tree(package);
        own["features"] = value(Array::from_iter(entries("features").map(|(name, _)| name)));
    }
    Ok(manifest)
}

/// What a fenced block with no language holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Unmarked {
    /// As in a doc comment.
    IsRust,
    /// As in a page.
    IsText,
}

/// The code of each fenced block that is meant to compile.
fn rust_blocks(markdown: &str, unmarked: Unmarked) -> Vec<String> {
    let compiles = |marks: &str| match marks {
        "" => unmarked == Unmarked::IsRust,
        marks => marks.split(',').all(|mark| ["rust", "no_run"].contains(&mark.trim())),
    };
    let (mut blocks, mut open) = (Vec::new(), None);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(marks))) if compiles(&marks) => {
                open = Some(String::new());
            }
            Event::Text(text) => open.iter_mut().for_each(|code| code.push_str(&text)),
            Event::End(TagEnd::CodeBlock) => blocks.extend(open.take()),
            _ => {}
        }
    }
    blocks
}

fn doc_comments(source: &str) -> String {
    let doc = |line| ["///", "//!"].iter().find_map(|it| str::trim_start(line).strip_prefix(it));
    let lines = source.lines().map(|line| doc(line).unwrap_or_default());
    lines.flat_map(|line| [line.strip_prefix(' ').unwrap_or(line), "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_blocks_that_are_meant_to_compile_are_taken() {
        let text = "```\na\n```\n```rust,no_run\nb\n```\n```rust,ignore\nc\n```\n```sh\nd\n```\n";
        assert_eq!(rust_blocks(text, Unmarked::IsText), ["b\n"]);
        assert_eq!(rust_blocks(text, Unmarked::IsRust), ["a\n", "b\n"]);
        let source = "//! ```\n//! # a\n//! ```\nfn f() {\n    // ```\n    /// ```no_run\n    ///   b\n    /// ```\n}";
        assert_eq!(rust_blocks(&doc_comments(source), Unmarked::IsRust), ["# a\n", "  b\n"]);
    }
}
