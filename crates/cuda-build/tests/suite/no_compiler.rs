//! What a build does before it needs a compiler, and where there is none.

use std::error::Error;
use std::io;

use cuda_build::{Build, Module};

use crate::script::{FILL, Script, crate_with, quick};

#[test]
fn the_error_gives_the_command_that_installs_nvrtc() {
    let mut krate = crate_with(|variant| match variant {
        "thor" => Build::new().archs(["sm_110"]).file("k.cu"),
        _ => Build::new().file("k.cu").committed("generated"),
    });
    krate.hide_compilers().write("k.cu", FILL);
    for (variant, major) in [("", 12), ("thor", 13)] {
        let error = krate.run(variant).error;
        let start = format!(
            "Compiling the kernels needs NVRTC, and none that suits was found. Install it with\n\n    \
             pip install --upgrade \"cuda-toolkit[nvrtc,cudart,cccl]=={major}.*\"\n\n"
        );
        assert!(
            error.starts_with(&start) && error.contains("no compiler (CUDA_LOADER_PATH)"),
            "{error}"
        );
    }
}

#[test]
fn mistaken_settings_are_refused_with_the_remedy() {
    let cases: [(Script, &str); 8] = [
        (quick, "there is nothing to compile: add a file with `Build::file`"),
        (
            || quick().files(["a/norm.cu", "b/Norm.cu"]),
            "a/norm.cu and b/Norm.cu would both be the module `norm`: give one a `Module::name`",
        ),
        (
            || quick().module(Module::new("k.cu").name("a b")),
            "\"a b\" cannot be a name in Rust: write it like `a_b`",
        ),
        (
            || quick().module(Module::new("k.cu").export("k; int x")),
            "\"k; int x\" is not the name of a kernel or a variable: write it like `reduce<float, 256>`",
        ),
        (
            || quick().file("k.cu").rust_type("P", "u8; fn f() {}"),
            "\"u8; fn f() {}\" is not the path of a Rust type: write it like `crate::Particle`",
        ),
        (
            || quick().file("k\ncargo::warning=.cu"),
            "Cargo cannot watch \"k\\ncargo::warning=.cu\", which is not UTF-8 or has a line end in it: rename it",
        ),
        (
            || quick().file("k.cu").nvcc().option("--options-file=flags.txt"),
            "`--options-file` is refused, since a change to its file would go unnoticed: give each of the file's options to `option`",
        ),
        (|| quick().file("k.cu").nvcc(), "NVCC is \"/absent\": set it to the path of nvcc"),
    ];
    let mut krate = crate_with(|index| cases[index.parse::<usize>().unwrap()].0());
    krate.hide_compilers().set("NVCC", "/absent");
    for (index, (_, error)) in cases.iter().enumerate() {
        assert_eq!(krate.run(&index.to_string()).error, *error);
    }
}

#[test]
fn an_io_error_converts_and_is_the_source() {
    let error = cuda_build::Error::from(io::Error::new(io::ErrorKind::NotFound, "no folder"));
    let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!((&*error.to_string(), source.kind()), ("no folder", io::ErrorKind::NotFound));
}
