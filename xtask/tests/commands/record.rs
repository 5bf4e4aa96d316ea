//! The record of releases, and the history that it names.

use crate::scratch::{CORE, RECORD, Scratch, assert_has};

/// The commands that read the record and need no libclang.
const COMMANDS: [&[&str]; 6] = [
    &["check-floors"],
    &["check-floors", "--allow-open-window"],
    &["test-floors"],
    &["check-api"],
    &["check-release"],
    &["move-floor", "13.5.0", "--reason", "pin"],
];
const DAMAGED: &str = "error: releases.toml, the record of releases, is missing or damaged";

#[track_caller]
fn assert_every_command_fails(scratch: &Scratch, parts: &[&str]) {
    for command in COMMANDS {
        let stderr = scratch.fails(command);
        parts.iter().for_each(|part| assert_has(&stderr, part));
    }
}

#[test]
fn a_shallow_clone_fails_until_it_is_given_the_history_as_the_error_says() {
    let origin = Scratch::released();
    let released = origin.git(&["rev-parse", "HEAD~"]);
    let clone = origin.clone_with(&["--depth=1", "--no-tags"]);
    let error = format!(
        "error: this command needs commit {}, which releases.toml lists as a release\n  \
         because: this clone is shallow and lacks that commit; run `git fetch --unshallow`\n",
        released.trim()
    );
    assert_every_command_fails(&clone, &[&error]);
    clone.git(&["fetch", "--quiet", "--unshallow"]);
    clone.passes(&["check-floors"]);
}

#[test]
fn a_copy_without_git_fails_once_there_is_a_release() {
    let scratch = Scratch::released();
    std::fs::remove_dir_all(scratch.path(".git")).unwrap();
    assert_every_command_fails(&scratch, &["it has no history; work in a `git clone`"]);
}

#[test]
fn a_commit_that_does_not_exist_fails() {
    let scratch = Scratch::released();
    scratch.replace(RECORD, scratch.git(&["rev-parse", "HEAD~"]).trim(), &"1".repeat(40));
    assert_every_command_fails(&scratch, &["has no such commit; run `git fetch origin 1111"]);
}

#[test]
fn a_record_that_is_missing_or_damaged_fails() {
    let scratch = Scratch::released();
    let record = scratch.read(RECORD);
    let commit = scratch.git(&["rev-parse", "HEAD~"]);
    let (header, entry) = record.split_once("\n\n").unwrap();
    for (text, cause) in [
        (String::new(), "missing field `format`"),
        (header.to_owned(), "missing field `release`"),
        (format!("<<<<<<< HEAD\n{record}"), "line 1"),
        (record.replace("format = 1", "format = 2"), "its format is 2, and not 1"),
        (record.replace(commit.trim(), "HEAD"), "\"HEAD\" is not a commit's full hash"),
        (format!("{record}{entry}"), "cuda-core 0.1.0 is listed twice"),
        (record.replace("\"0.1.0", "\"0.0.9"), "it lists cuda-core 0.0.9, but "),
        (format!("{record}crates.cuda-kore = '0.1.0'"), "has no crate cuda-kore"),
        (
            record.replace("crates.cuda-sys-12", "#"),
            "it lists cuda-core 0.1.0, but not its dependency cuda-sys-12 12.9.0",
        ),
    ] {
        scratch.write(RECORD, &text);
        assert_every_command_fails(&scratch, &[DAMAGED, cause]);
    }
    std::fs::remove_file(scratch.path(RECORD)).unwrap();
    assert_every_command_fails(&scratch, &[DAMAGED, "could not read releases.toml"]);
}

#[test]
fn lowering_a_version_does_not_hide_the_release() {
    let scratch = Scratch::released();
    scratch.replace(CORE, "\"0.1.0", "\"0.0.9");
    assert_eq!(
        scratch.fails(&["check-floors"]),
        format!(
            "error: cuda-core 0.1.0 is released, and {CORE} has the lower version 0.0.9; raise it\n"
        )
    );
}
