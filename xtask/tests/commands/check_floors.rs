use crate::scratch::{CORE, Scratch, assert_has};

const TABLE: &str = "major  pin       sys version  floor\n\
                     13     13.5.1    13.5.0       13.5.0\n\
                     12     12.9.1    12.9.0       12.9.0\n\
                     NCCL   2.1.0\n\
                     cuDNN  9.29.0\n";
const TO_13_5_0: &str = "cargo xtask move-floor 13.5.0 --reason pin";
const TO_13_5_1: &str = "cargo xtask move-floor 13.5.1 --reason api --note \"<the API>\"";

/// Each problem as its title, found, expected and fix. The everyday flag excuses none of them.
#[track_caller]
fn problems(scratch: &Scratch) -> Vec<Vec<String>> {
    let stderr = scratch.fails(&["check-floors"]);
    assert_eq!(scratch.fails(&["check-floors", "--allow-open-window"]), stderr);
    let value = |line: &str| line.split_once(':').unwrap().1.trim().to_owned();
    let blocks = stderr.split("\n\n").filter(|block| !block.starts_with("error: found "));
    blocks.map(|block| block.lines().map(value).collect()).collect()
}

fn set_floor(scratch: &Scratch, requirement: &str) {
    scratch.replace(CORE, ">=13.5.0, <14", requirement);
    scratch.passes(&["regen-docs"]);
}

#[test]
fn success_prints_the_table_after_a_release_before_one_and_without_git() {
    let no_git = Scratch::with_stand_ins();
    std::fs::remove_dir_all(no_git.path(".git")).unwrap();
    for scratch in [Scratch::released(), Scratch::with_stand_ins(), no_git] {
        let output = scratch.passes(&["check-floors"]);
        assert_eq!((&*output.stdout, &*output.stderr), (TABLE, ""));
    }
}

#[test]
fn the_way_files_are_saved_changes_nothing() {
    let scratch = Scratch::released();
    let pins = "# é\n{cuda: {prev_build: {version: '12.9.1'}, build: {version: 13.5.1}}, nccl: {version: 2.1.0}}\n";
    scratch.write("versions.yml", pins);
    scratch.replace(CORE, "\">=13.5.0, <14\"", "'<14.0.0,>= 13.5.0'");
    scratch.replace("docs/support.md", "| 13 |", "|   13|");
    for (path, text) in scratch.files() {
        scratch.write(&path, &format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    assert_eq!(scratch.passes(&["check-floors"]).stdout, TABLE);
}

#[test]
fn an_open_window_is_an_error_that_the_flag_makes_a_warning() {
    let scratch = Scratch::with_stand_ins();
    set_floor(&scratch, ">=13.4.2, <14");
    let problem = format!(
        "{CORE}: the floor of cuda-sys-13 is below its pin: the window is open\n  \
         found:    13.4.2\n  expected: 13.5.x, as the pin is 13.5.1\n  fix:      {TO_13_5_0}\n\n"
    );
    assert_eq!(
        scratch.fails(&["check-floors"]),
        format!("error: {problem}error: found 1 problem\n")
    );
    let allowed = scratch.passes(&["check-floors", "--allow-open-window"]);
    assert_eq!(allowed.stderr, format!("warning: {problem}"));
}

#[test]
fn a_floor_above_its_pin_is_an_error() {
    let scratch = Scratch::with_stand_ins();
    set_floor(&scratch, ">=13.10.0, <14");
    let title = format!("{CORE}: the floor of cuda-sys-13 is above its pin");
    assert_eq!(
        problems(&scratch)[0],
        [&title, "13.10.0", "13.5.x, as the pin is 13.5.1", TO_13_5_0]
    );
}

#[test]
fn a_floor_needs_a_pin_and_a_pin_a_floor() {
    let scratch = Scratch::with_stand_ins();
    scratch.replace(
        CORE,
        "cuda-sys-12 = { version = \">=12.9.0, <13",
        "cuda-sys-11 = { version = \">=11.8.0, <12",
    );
    scratch.passes(&["regen-docs"]);
    assert_eq!(
        problems(&scratch),
        [
            [
                &format!("{CORE}: the pin 12.9.1 has no floor"),
                "no dependency on cuda-sys-12",
                "\">=12.9.0, <13\"",
                "cargo xtask move-floor 12.9.0 --reason pin"
            ],
            [
                &format!("{CORE}: the floor of cuda-sys-11 has no pin"),
                "\">=11.8.0, <12\"",
                "a CUDA 11 pin in versions.yml, or no such dependency",
                "`cargo remove --package cuda-core cuda-sys-11` (see RELEASE.md)"
            ],
        ]
    );
}

#[test]
fn a_major_has_one_pin() {
    let scratch = Scratch::with_stand_ins();
    scratch.replace("versions.yml", "12.9.1", "13.4.1");
    assert_eq!(
        problems(&scratch)[0][..3],
        [
            "versions.yml:6: CUDA 13 has two pins",
            "build 13.5.1 and prev_build 13.4.1",
            "an earlier major in prev_build"
        ]
    );
}

#[test]
fn a_requirement_is_a_full_lower_bound_capped_at_the_next_major() {
    for requirement in ["13.5.0", ">=13.5, <14", ">=13.5.0", ">=13.5.0, <15", "newest"] {
        let scratch = Scratch::with_stand_ins();
        set_floor(&scratch, requirement);
        let title =
            format!("{CORE}: cuda-sys-13 needs a full lower bound, capped at the next major");
        let found = format!("\"{requirement}\"");
        assert_eq!(problems(&scratch), [[&title, &found, "\">=13.5.0, <14\"", TO_13_5_0]]);
        scratch.passes(&TO_13_5_0.split(' ').collect::<Vec<_>>()[2..]);
        assert_eq!(scratch.passes(&["check-floors"]).stdout, TABLE);
    }
}

#[test]
fn the_sys_crate_in_the_tree_meets_the_requirement() {
    let scratch = Scratch::with_stand_ins();
    set_floor(&scratch, ">=13.5.1, <14");
    let title = format!("{CORE}: the cuda-sys-13 in the tree does not meet its requirement");
    let expected = "a requirement that 13.5.0 meets";
    assert_eq!(problems(&scratch), [[&title, "\">=13.5.1, <14\"", expected, TO_13_5_0]]);
}

#[test]
fn a_sys_crate_agrees_with_its_pin_in_version_constant_and_lock() {
    for (file, what, right, wrong, expected) in [
        ("Cargo.toml", "the crate's version", "13.5.0", "13.6.0", "13.5.x"),
        ("src/lib.rs", "CUDA_VERSION", "13050", "13040", "13050"),
        ("toolkit.lock", "the locked toolkit", "13.5.1", "13.5.0", "13.5.1"),
    ] {
        let (scratch, file) = (Scratch::with_stand_ins(), format!("crates/cuda-sys-13/{file}"));
        scratch.replace(&file, right, wrong);
        let title = format!("{file}: {what} disagrees with the pin 13.5.1");
        let fix = "cargo xtask regen-bindings --major 13";
        assert_eq!(problems(&scratch), [[&title, wrong, expected, fix]]);
    }
}

#[test]
fn a_floor_that_moved_needs_a_reason_and_a_release_note() {
    let scratch = Scratch::released();
    scratch.sys("13.5.1", "");
    scratch.release(&["cuda-sys-13"]);
    // The sys crate's release alone moves nothing.
    scratch.passes(&["check-floors"]);

    set_floor(&scratch, ">=13.5.1, <14");
    let reasons = "crates/cuda-core/floor-reasons.toml";
    let moved = "the floor of cuda-sys-13 moved from 13.5.0 to 13.5.1 since 0.1.0";
    let no_reason = [
        &format!("{reasons}: {moved}, with no reason"),
        "nothing that accounts for 13.5.1",
        "a newer API, a newer fix, or a pin at a new minor",
        TO_13_5_1,
    ];
    let no_note = [
        &format!("CHANGELOG.md: {moved}, and the release notes do not say so"),
        "no such item",
        "an item under \"Breaking Changes\" that names cuda-sys-13 and 13.5.1",
        TO_13_5_1,
    ];
    assert_eq!(problems(&scratch), [no_reason, no_note]);

    // The pin has not moved, so it is no reason.
    scratch.write(reasons, "[[move]]\nto = '13.5.1'\nreason = 'pin'\n");
    assert_eq!(problems(&scratch), [no_reason, no_note]);
    scratch.replace(reasons, "pin", "whim");
    assert_has(&scratch.fails(&["check-floors"]), "expected one of `api`, `fix`, `pin`");
    scratch.replace(reasons, "whim", "api");
    assert_eq!(problems(&scratch), [no_note]);

    let notes = "## Unreleased\n\n### Added\n\n- Needs cuda-sys-13 13.5.1.\n\n## 0.1.0";
    scratch.replace("CHANGELOG.md", "## 0.1.0", notes);
    assert_eq!(problems(&scratch), [no_note]);
    scratch.replace("CHANGELOG.md", "Added", "Breaking Changes");
    scratch.passes(&["check-floors"]);
}

#[test]
fn a_retired_major_needs_a_release_note() {
    let scratch = Scratch::released();
    scratch.write("versions.yml", "cuda: {build: {version: 13.5.1}}\nnccl: {version: 2.1.0}");
    scratch.replace(CORE, "cuda-sys-12 =", "# cuda-sys-12 =");
    scratch.passes(&["regen-docs"]);
    assert_eq!(
        problems(&scratch)[0][0],
        "CHANGELOG.md: cuda-sys-12 was retired since 0.1.0, and the release notes do not say so"
    );
    let notes = "## Unreleased\n### Breaking Changes\n- `cuda-sys-12` is retired.\n## 0.1.0";
    scratch.replace("CHANGELOG.md", "## 0.1.0", notes);
    scratch.passes(&["check-floors"]);
}

#[test]
fn a_floor_raised_by_hand_fails_in_a_clone_without_tags() {
    let clone = Scratch::released().clone_with(&["--no-tags"]);
    clone.replace("crates/cuda-sys-13/Cargo.toml", "13.5.0", "13.5.1");
    clone.replace(CORE, ">=13.5.0", ">=13.5.1");
    clone.replace("docs/support.md", ">=13.5.0", ">=13.5.1");
    let titles: Vec<_> = problems(&clone).into_iter().map(|problem| problem[0].clone()).collect();
    let moved = "the floor of cuda-sys-13 moved from 13.5.0 to 13.5.1 since 0.1.0";
    assert_eq!(
        titles,
        [
            format!("crates/cuda-core/floor-reasons.toml: {moved}, with no reason"),
            format!("CHANGELOG.md: {moved}, and the release notes do not say so"),
        ]
    );
}

#[test]
fn a_release_in_the_changelog_must_be_on_record() {
    let scratch = Scratch::with_stand_ins();
    scratch.replace("CHANGELOG.md", "## 0.1.0", "## Unreleased\n\n## 0.1.0");
    assert_eq!(
        problems(&scratch),
        [[
            "releases.toml: the release 0.1.0 in CHANGELOG.md is not on record",
            "no such release",
            "a release of cuda-core 0.1.0",
            "add it, with the commit that was released (see RELEASE.md)"
        ]]
    );
}

#[test]
fn the_support_table_is_generated() {
    let scratch = Scratch::with_stand_ins();
    let docs = scratch.read("docs/support.md");
    scratch.replace("docs/support.md", ">=13.5.0", ">=13.4.0");
    assert_eq!(
        problems(&scratch),
        [[
            "docs/support.md: the support table differs from the declared pins and floors",
            "| 13 | `cuda-13` | 13.5.1 | `cuda-sys-13` `>=13.4.0, <14` |",
            "| 13 | `cuda-13` | 13.5.1 | `cuda-sys-13` `>=13.5.0, <14` |",
            "cargo xtask regen-docs"
        ]]
    );
    scratch.passes(&["regen-docs"]);
    assert_eq!(scratch.read("docs/support.md"), docs);
}

#[test]
fn a_malformed_pin_gives_its_line_and_hides_no_other_problem() {
    let scratch = Scratch::released();
    scratch.replace("versions.yml", "\"13.5.1\"", "13.10");
    scratch.replace(CORE, ">=12.9.0", ">=12.9.1");
    let problems = problems(&scratch);
    assert_eq!(
        problems[0][1],
        "versions.yml:4: \"13.10\" is not a full version; write all three numbers, major.minor.patch"
    );
    assert_eq!(problems.len(), 3);
}

#[test]
fn an_nccl_pin_that_is_missing_or_differs_from_a_lock_is_a_problem() {
    let scratch = Scratch::released();
    scratch.replace("crates/cuda-sys-12/toolkit.lock", "2.1.0", "2.0.5");
    let stderr = scratch.fails(&["check-floors"]);
    assert_has(
        &stderr,
        "crates/cuda-sys-12/toolkit.lock: the locked NCCL disagrees with the pin 2.1.0",
    );
    assert_has(&stderr, "found 1 problem\n");
    scratch.replace("versions.yml", "nccl:", "ncl:");
    assert_has(&scratch.fails(&["check-floors"]), "there is no `nccl.version`");
}

#[test]
fn a_cudnn_pin_must_be_in_each_lock_whatever_its_build_number() {
    let scratch = Scratch::released();
    scratch.replace("versions.yml", "nccl:", "cudnn: {version: 9.30.1}\nnccl:");
    for (major, version) in [(13, "9.30.1.7"), (12, "9.30.10.7")] {
        let cudnn =
            format!("cudnn = {{ package = \"it\", version = \"{version}\", sha256 = {{}} }}");
        let lock = format!("crates/cuda-sys-{major}/toolkit.lock");
        scratch.replace(&lock, "[components]", &format!("[components]\n{cudnn}"));
    }
    let stderr = scratch.fails(&["check-floors"]);
    assert_has(&stderr, "sys-12/toolkit.lock: the locked cuDNN disagrees with the pin 9.30.1");
    assert_has(&stderr, "found 1 problem\n");
}

#[test]
fn the_pins_and_locks_of_release_0_1_0_still_open() {
    let scratch = Scratch::released();
    for file in
        ["versions.yml", "crates/cuda-sys-12/toolkit.lock", "crates/cuda-sys-13/toolkit.lock"]
    {
        let at_release = format!("45dee6f64d228b0d30b2d961029c7e243a5a4a5d:{file}");
        let mut git = std::process::Command::new("git");
        let shown = git.current_dir(crate::scratch::checkout()).args(["show", &at_release]);
        scratch.write(file, &String::from_utf8(shown.output().unwrap().stdout).unwrap());
    }
    assert_eq!(scratch.passes(&["check-floors"]).stdout, TABLE.replace("2.1.0", "2.32.7"));
}
