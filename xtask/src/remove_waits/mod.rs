//! `cargo xtask remove-waits`: shows that the tests notice the loss of any wait in cuda-core.
//!
//! A *site* is a wait of the driver's, or a call of a function that [`markers`] says waits, or notes
//! work for a later wait. The compiler finds those calls, so no name is written down here. A copy
//! of the workspace is then built once, with every site behind a switch.

mod markers;
mod rewrite;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::markers::Findings;
use crate::changes::Changes;
use crate::workspace::Workspace;
use crate::{git, process};

const SOURCE: &str = "crates/cuda-core/src/";

/// The tests that get a turn, the quicker first, as a name and a filter of the `proof` tests. All use the fake driver.
const JUDGES: [(&str, &str); 5] = [
    ("a direct test", "waits::"),
    ("a direct test", "notes::"),
    ("random programs", "programs::have"),
    ("fresh processes", "programs::pass"),
    ("failing calls", "programs::keep"),
];

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Remove only the waits whose `file:line` has one of these in it
    places: Vec<String>,
}

type Files = BTreeMap<String, Vec<u8>>;
/// For each file, the line and the column at which each call's function name ends.
type Calls = BTreeMap<String, BTreeSet<(usize, usize)>>;

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    let mut files = git::working_files(workspace)?;
    let mut findings = BTreeMap::new();
    for (path, bytes) in &files {
        if path.starts_with(SOURCE) && path.ends_with(".rs") {
            let found = markers::find(str::from_utf8(bytes)?).with_context(|| path.clone())?;
            findings.insert(path.clone(), found);
        }
    }
    let calls = find_calls(workspace, files.clone(), &findings)?;
    let sites = add_switches(&mut files, &findings, &calls)?;
    let tree = write_copy(workspace, "switched", files)?;
    let tests = |filter: &str| {
        let mut command = cargo_in(&tree, workspace);
        command.args(["test", "--quiet", "--package", "proof", "--test", "proof", filter]);
        command.env("PROPTEST_MAX_SHRINK_ITERS", "0").env("RUST_BACKTRACE", "0");
        command
    };
    let mut judges = Vec::new();
    for (judge, filter) in JUDGES {
        let reached = tempfile::tempdir()?;
        process::run(tests(filter).env("REACHED_WAITS", reached.path()))
            .context("the tests fail with every wait in place")?;
        judges.push((judge, filter, reached));
    }

    let is_chosen = |site: &str| {
        options.places.is_empty() || options.places.iter().any(|place| site.contains(place))
    };
    let (mut tried, mut unnoticed) = (0, 0);
    for (number, site) in sites.iter().enumerate().filter(|(_, site)| is_chosen(site)) {
        let (name, mut verdict, mut is_noticed) = (number.to_string(), "NEVER REACHED", false);
        for (judge, filter, reached) in &judges {
            if !is_noticed && reached.path().join(&name).exists() {
                is_noticed = fails(tests(filter).env("REMOVED_WAIT", &name))?;
                verdict = if is_noticed { judge } else { "UNNOTICED" };
            }
        }
        tried += 1;
        unnoticed += usize::from(!is_noticed);
        println!("{number:3} {verdict:16} {site}");
    }
    ensure!(tried > 0, "no wait is in those places");
    ensure!(unnoticed == 0, "no test notices the loss of {unnoticed} of the {tried} waits");
    println!("The tests notice the loss of each of the {tried} waits.");
    Ok(())
}

/// Has the compiler warn of each use of a marked function. One with no use is an error.
fn find_calls(
    workspace: &Workspace,
    mut files: Files,
    findings: &BTreeMap<String, Findings>,
) -> Result<Calls> {
    let mut uncalled = BTreeMap::new();
    for (path, found) in findings {
        let text = rewrite::deprecate(str::from_utf8(&files[path])?, found, uncalled.len());
        files.insert(path.clone(), text.into_bytes());
        for marked in &found.marked {
            let name = &marked.function.signature.ident;
            uncalled.insert(uncalled.len(), format!("`{name}` in {path}"));
        }
    }
    let mut check = cargo_in(&write_copy(workspace, "marked", files)?, workspace);
    check.args(["check", "--package", "cuda-core", "--lib", "--message-format=json"]);
    let mut calls = Calls::new();
    for line in process::output(&mut check)?.lines() {
        let message = &serde_json::from_str::<Value>(line)?["message"];
        let text = message["message"].as_str().unwrap_or_default();
        let Some((_, function)) = text.split_once(rewrite::NOTE_START) else { continue };
        uncalled.remove(&function.parse()?);
        let span = &message["spans"][0];
        let number =
            |key: &str| span[key].as_u64().map(|it| it as usize).context("a call has no place");
        let path = span["file_name"].as_str().unwrap_or_default().replace('\\', "/");
        calls.entry(path).or_default().insert((number("line_end")?, number("column_end")?));
    }
    ensure!(
        uncalled.is_empty(),
        "nothing calls {}",
        Vec::from_iter(uncalled.into_values()).join(", ")
    );
    Ok(calls)
}

/// Gives the place and the text of each site.
fn add_switches(
    files: &mut Files,
    findings: &BTreeMap<String, Findings>,
    calls: &Calls,
) -> Result<Vec<String>> {
    let mut described = Vec::new();
    for (path, found) in findings {
        let (name, source) = (&path[SOURCE.len()..], str::from_utf8(&files[path])?);
        let mut calls = calls.get(path).cloned().unwrap_or_default();
        for exempt in &found.exempt_lines {
            let call = calls.iter().copied().find(|(line, _)| line == exempt);
            calls.remove(&call.with_context(|| format!("{name}:{exempt} has no call to exempt"))?);
        }
        let (mut text, sites) = rewrite::add_switches(source, found, &calls, described.len());
        for line in sites.into_iter().map(|site| markers::line_of(source, site)) {
            described
                .push(format!("{name}:{line}  {}", source.lines().nth(line - 1).unwrap().trim()));
        }
        if name == "lib.rs" {
            text = format!("#![allow(unused, missing_docs)] {text}mod switch;\n");
        }
        files.insert(path.clone(), text.into_bytes());
    }
    files.insert(format!("{SOURCE}switch.rs"), include_bytes!("switch.rs.in").into());
    Ok(described)
}

fn write_copy(workspace: &Workspace, name: &str, files: Files) -> Result<Workspace> {
    let parent = Workspace::new(Some(&workspace.target_dir().join("remove-waits")))?;
    let mut changes = Changes::default();
    changes.replace_folder(&parent, name, files)?;
    changes.apply(&parent)?;
    Workspace::new(Some(&parent.path(name)))
}

/// Cargo for a copy. Its builds must not replace the workspace's own.
fn cargo_in(copy: &Workspace, workspace: &Workspace) -> Command {
    let mut command = copy.cargo();
    command.env("CARGO_TARGET_DIR", workspace.target_dir().join("remove-waits/target"));
    command
}

/// Whether a test failed, as opposed to cargo itself.
fn fails(tests: &mut Command) -> Result<bool> {
    let output = tests.output().context("could not start cargo")?;
    let failed = String::from_utf8_lossy(&output.stdout).contains("test result: FAILED");
    ensure!(failed || output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(failed)
}
