//! `cargo xtask remove-waits`: shows that the tests notice the loss of any wait in cuda-core.
//!
//! A copy of the workspace is built once, with every wait behind a switch.

mod rewrite;

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::changes::Changes;
use crate::workspace::Workspace;
use crate::{git, process};

const SOURCE: &str = "crates/cuda-core/src/";

/// The tests that get a turn, the quicker first, as a name and a filter of the `proof` tests. All use the fake driver.
const JUDGES: [(&str, &str); 2] = [("a direct test", "waits::"), ("random programs", "programs::")];

pub fn run(workspace: &Workspace) -> Result<()> {
    let mut files = git::working_files(workspace)?;
    let waits = add_switches(&mut files)?;
    let parent = Workspace::new(Some(&workspace.target_dir().join("remove-waits")))?;
    let mut changes = Changes::default();
    changes.replace_folder(&parent, "tree", files)?;
    changes.apply(&parent)?;
    let tree = Workspace::new(Some(&parent.path("tree")))?;
    let tests = |filter: &str| {
        let mut command = tree.cargo();
        command.args(["test", "--quiet", "--package", "proof", "--test", "proof", filter]);
        command
            .env("CARGO_TARGET_DIR", parent.path("target"))
            .env("PROPTEST_MAX_SHRINK_ITERS", "0");
        command
    };
    for (_, filter) in JUDGES {
        process::run(&mut tests(filter)).context("the tests fail with every wait in place")?;
    }

    let mut unnoticed = 0;
    for (number, wait) in waits.iter().enumerate() {
        let mut verdict = None;
        for (judge, filter) in JUDGES {
            if verdict.is_none() && fails(tests(filter).env("REMOVED_WAIT", number.to_string()))? {
                verdict = Some(judge);
            }
        }
        unnoticed += usize::from(verdict.is_none());
        println!("{number:3} {:16} {wait}", verdict.unwrap_or("UNNOTICED"));
    }
    ensure!(unnoticed == 0, "no test notices the loss of {unnoticed} of the {} waits", waits.len());
    println!("The tests notice the loss of each of the {} waits.", waits.len());
    Ok(())
}

/// Gives the place and the text of each wait.
fn add_switches(files: &mut BTreeMap<String, Vec<u8>>) -> Result<Vec<String>> {
    let (mut waits, mut described) = (Vec::new(), Vec::new());
    for (path, bytes) in files.iter_mut() {
        let Some(name) = path.strip_prefix(SOURCE) else { continue };
        let mut text = rewrite::rewrite(str::from_utf8(bytes)?, &mut waits);
        if name == "lib.rs" {
            text = format!("#![allow(unused)]\n{text}mod switch;\n");
        }
        *bytes = text.into_bytes();
        let new = waits[described.len()..].iter();
        described.extend(new.map(|(line, text)| format!("{name}:{line}  {text}")));
    }
    files.insert(format!("{SOURCE}switch.rs"), include_bytes!("switch.rs.in").into());
    Ok(described)
}

/// Whether a test failed, as opposed to cargo itself.
fn fails(tests: &mut Command) -> Result<bool> {
    let output = tests.output().context("could not start cargo")?;
    let failed = String::from_utf8_lossy(&output.stdout).contains("test result: FAILED");
    ensure!(failed || output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(failed)
}
