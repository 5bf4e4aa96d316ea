//! Gathers the pages whose code rustdoc compiles, and writes a test for each example that asserts
//! something and that rustdoc does not run.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

/// Where the examples are, from the workspace's root.
const SOURCES: [&str; 4] = ["README.md", "docs", "crates/cuda-core/src", "crates/cuda-libs/src"];

/// Pages that another crate compiles: `peer-bench`, which has cudarc, and `cuda-build`.
const COMPILED_ELSEWHERE: [&str; 2] = ["docs_from_cudarc_md", "docs_build_scripts_md"];

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let (mut pages, mut tests) = (String::new(), String::new());
    for source in SOURCES {
        println!("cargo::rerun-if-changed=../../{source}");
        for entry in walkdir::WalkDir::new(root.join(source)).sort_by_file_name() {
            let file = entry?.into_path();
            let Some(kind @ ("md" | "rs")) = file.extension().and_then(|it| it.to_str()) else {
                continue;
            };
            let path = file.strip_prefix(&root)?.to_string_lossy().to_lowercase();
            let name = path.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let text = fs::read_to_string(&file)?;
            if kind == "md" && text.contains("```rust") && !COMPILED_ELSEWHERE.contains(&&*name) {
                writeln!(pages, "#[doc = include_str!({file:?})]\nmod {name} {{}}")?;
            }
            for (line, code) in examples(&text, kind == "rs") {
                writeln!(tests, "mod {name}_{line} {{\n{}}}", as_test(&code))?;
            }
        }
    }
    let out = env::var("OUT_DIR")?;
    fs::write(Path::new(&out).join("pages.rs"), pages)?;
    Ok(fs::write(Path::new(&out).join("examples.rs"), tests)?)
}

/// The first line's number and the code of each block that is marked `no_run` and has an assertion.
fn examples(text: &str, is_rust: bool) -> Vec<(usize, String)> {
    let mut lines = (1..).zip(text.lines()).filter_map(|(number, line)| match is_rust {
        true => ["///", "//!"]
            .iter()
            .find_map(|marker| line.trim().strip_prefix(marker))
            .map(|doc| (number, doc)),
        false => Some((number, line)),
    });
    let is_fence = |line: &str| line.trim().starts_with("```");
    let mut found = Vec::new();
    while let Some((number, fence)) = lines.find(|(_, line)| is_fence(line)) {
        let block = lines.by_ref().map(|(_, line)| line).take_while(|line| !is_fence(line));
        let code: String = block.flat_map(|line| [unhidden(line), "\n"]).collect();
        // In a page, a block may hold only functions, which rustdoc "runs" without calling them.
        let is_not_run = fence.contains("no_run") || (!is_rust && fence.contains("rust"));
        if is_not_run && code.contains("assert") {
            found.push((number, code));
        }
    }
    found
}

/// A line without the mark that hides it from readers.
fn unhidden(line: &str) -> &str {
    match line.trim_start().strip_prefix('#') {
        Some(rest) if rest.is_empty() || rest.starts_with(' ') => rest,
        _ => line,
    }
}

/// Gives the code a `main` as rustdoc does, unless it has one, and a test that calls it.
fn as_test(code: &str) -> String {
    let program = match code.contains("fn main(") {
        true => code.to_owned(),
        false => format!("fn main() -> impl crate::Outcome {{\n{code}}}\n"),
    };
    program
        + "#[test]\n#[ignore = \"needs a GPU\"]\nfn on_gpu() { crate::Outcome::check(main()) }\n"
}
