//! The program beside `transformers`. `logits.py` has the cases and their tolerances.

use std::process::{Command, Stdio};

use crate::folder::program;

#[test]
#[ignore = "needs a GPU, NCCL, PyTorch and transformers"]
fn logits_match_those_of_transformers_on_one_rank_and_on_two() {
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("logits.py")]).arg(program()).stderr(Stdio::inherit());
    let output = python.output().unwrap();
    let passed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(
        passed.lines().collect::<Vec<_>>().join(" "),
        "f32_sharded/1 f32_sharded/2 bf16_tied/1 bf16_tied/2 f16_odd_sizes/1"
    );
    assert_eq!(output.status.code(), Some(0));
}
