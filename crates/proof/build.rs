//! Gives the `promotion` test cuda-core's own ordering code, with loom's primitives in place of std's.

use std::path::Path;
use std::{env, fs};

const SOURCE: &str = "../cuda-core/src/stream/ordering";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let out = env::var("OUT_DIR").unwrap();
    let folder = Path::new(&out).join("ordering");
    fs::create_dir_all(&folder).unwrap();
    for file in fs::read_dir(SOURCE).unwrap().map(Result::unwrap) {
        let text = fs::read_to_string(file.path()).unwrap();
        // The order in which threads take idle events would multiply the executions for nothing.
        let text = match file.file_name() == "mark.rs" {
            true => text.replace("base::sync::lock", "base::sync::lock_unseen as lock"),
            false => text.replace("std::sync", "crate::base::sync"),
        };
        // loom makes its statics anew for each execution.
        let lines = text.lines().map(|line| match line.strip_prefix("static ") {
            Some(rest) if rest.contains("PerDevice") => format!("{line}\n"),
            Some(rest) => format!("loom::lazy_static! {{ static ref {rest} }}\n"),
            None => format!("{line}\n"),
        });
        fs::write(folder.join(file.file_name()), lines.collect::<String>()).unwrap();
    }
    let module = format!(
        "#[allow(unused, clippy::all)] #[path = {:?}] mod ordering;",
        folder.join("mod.rs")
    );
    fs::write(Path::new(&out).join("module.rs"), module).unwrap();
}
