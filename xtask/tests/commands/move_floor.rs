use crate::scratch::{CORE, Scratch, assert_has};

const REASONS: &str = "crates/cuda-core/floor-reasons.toml";
const FOR_A_FIX: [&str; 6] = ["move-floor", "13.5.1", "--reason", "fix", "--note", "a \"b\"\n## é"];

#[test]
fn a_move_edits_all_that_follows_and_keeps_the_formatting() {
    for line_end in ["\n", "\r\n"] {
        let scratch = Scratch::released();
        scratch.sys("13.5.1", "");
        let mut expected = scratch.files();
        expected.iter().for_each(|(path, text)| scratch.write(path, &text.replace('\n', line_end)));
        scratch.passes(&FOR_A_FIX);

        let mut edit = |path: &str, from, to| {
            expected.insert(path.to_owned(), expected[path].replace(from, to));
        };
        edit(CORE, ">=13.5.0", ">=13.5.1");
        edit("docs/support.md", ">=13.5.0", ">=13.5.1");
        edit(
            REASONS,
            "\n",
            "\n\n[[move]]\nto = \"13.5.1\"\nreason = \"fix\"\nnote = 'a \"b\" ## é'\n",
        );
        edit(
            "CHANGELOG.md",
            "## 0.1.0",
            "## Unreleased\n\n### Breaking Changes\n\n- The floor of `cuda-sys-13` is now 13.5.1 \
             (was 13.5.0): cuda-core relies on a newer fix (a \"b\" ## é).\n\n## 0.1.0",
        );
        expected.values_mut().for_each(|text| *text = text.replace('\n', line_end));
        assert_eq!(scratch.files(), expected);
        scratch.passes(&["check-floors"]);
        scratch.passes(&FOR_A_FIX);
        assert_eq!(scratch.files(), expected);
    }
}

#[test]
fn moving_back_withdraws_the_reason_and_the_release_note() {
    let scratch = Scratch::released();
    scratch.sys("13.5.1", "");
    scratch.passes(&FOR_A_FIX);
    scratch.passes(&["move-floor", "13.5.0", "--reason", "pin"]);
    assert_eq!(scratch.read(REASONS), "# Why.\n\n[[move]]\nto = \"13.5.0\"\nreason = \"pin\"\n");
    assert!(!scratch.read("CHANGELOG.md").contains("cuda-sys-13"));
    scratch.passes(&["check-floors"]);
}

#[test]
fn before_the_first_release_a_move_needs_no_release_note() {
    let scratch = Scratch::with_stand_ins();
    let notes = scratch.read("CHANGELOG.md");
    scratch.sys("13.5.1", "");
    scratch.passes(&FOR_A_FIX);
    assert_eq!(scratch.read("CHANGELOG.md"), notes);
    assert_has(&scratch.passes(&["check-floors"]).stdout, "13     13.5.1    13.5.1       13.5.1");
}

#[test]
fn a_move_against_the_policy_is_refused() {
    let scratch = Scratch::released();
    scratch.sys("13.5.1", "");
    for (arguments, message) in [
        ("13.5.1", "--reason <REASON>"),
        ("13.5.1 --reason release", "[possible values: api, fix, pin]"),
        ("13.5.1 --reason api", "--note <TEXT>"),
        ("13.5.1 --reason api --note=", "the note is empty"),
        ("13.5 --reason pin", "\"13.5\" is not a full version"),
        ("13.5.1 --reason pin", "the pin calls only for 13.5.0"),
        ("13.6.0 --reason pin", "a floor has the minor of its pin, which is 13.5.1"),
        ("14.0.0 --reason pin", "versions.yml pins no CUDA 14 toolkit"),
        (
            "13.5.2 --reason api --note x",
            "neither released nor in the tree; there are [13.5.0, 13.5.1]",
        ),
    ] {
        let arguments: Vec<_> = ["move-floor"].into_iter().chain(arguments.split(' ')).collect();
        assert_has(&scratch.fails(&arguments), message);
    }
}

#[test]
fn a_move_that_cargo_rejects_is_undone() {
    let scratch = Scratch::released();
    scratch.sys("13.5.1", "");
    scratch.run(env!("CARGO"), &["generate-lockfile", "--offline"], true);
    scratch.replace(CORE, "optional = true", "optional = true, features = [\"absent\"]");
    assert_has(
        &scratch.fails(&FOR_A_FIX),
        "Cargo does not accept the result, so nothing was changed",
    );
}

#[test]
fn a_new_major_gets_a_dependency_and_a_default_feature() {
    let scratch = Scratch::new(&["13.5.1"]);
    scratch.sys("13.5.0", "");
    scratch.replace(CORE, "[features]\n", "[features]\ndefault = [\"cuda-13\"]\n");
    scratch.release(&["cuda-sys-13", "cuda-core"]);
    scratch.write(
        "versions.yml",
        "cuda: {build: {version: 14.0.1}, prev_build: {version: 13.5.1}}\nnccl: {version: 2.1.0}",
    );
    scratch.sys("14.0.0", "");
    scratch.passes(&["move-floor", "14.0.0", "--reason", "pin"]);
    assert_eq!(
        scratch.read(CORE).split_once("[features]\n").unwrap().1,
        r#"default = ["cuda-13", "cuda-14"]
cuda-13 = ["dep:cuda-sys-13"]
cuda-14 = ["dep:cuda-sys-14"]

[dependencies]
cuda-sys-13 = { version = ">=13.5.0, <14", path = "../cuda-sys-13", optional = true } # a floor
cuda-sys-14 = { version = ">=14.0.0, <15", path = "../cuda-sys-14", optional = true }
"#
    );
    scratch.passes(&["check-floors"]);
}
