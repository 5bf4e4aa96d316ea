//! What the program refuses before it looks for a GPU.

use std::process::Command;

use crate::folder::{Contents, program};

#[test]
fn a_request_that_the_model_cannot_serve_is_refused() {
    let folder = Contents::new(8).save();
    for (arguments, reason) in [
        (["49", "50"], "there is no token 50, as the model's ids end at 49; use its own tokenizer"),
        (
            ["1", "--new-tokens=601"],
            "601 positions are more than the model's `max_position_embeddings` of 600; shorten \
             the prompt or ask for fewer tokens",
        ),
        (
            ["1", "--ranks=3"],
            "the model runs on 1 to 2 ranks, not 3, as each needs a key-value head of its own",
        ),
    ] {
        let mut command = Command::new(program());
        command.arg(folder.path()).args(arguments).env("RUST_LIB_BACKTRACE", "0");
        let output = command.output().unwrap();
        assert_eq!(String::from_utf8(output.stderr).unwrap(), format!("Error: {reason}\n"));
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    }
}
