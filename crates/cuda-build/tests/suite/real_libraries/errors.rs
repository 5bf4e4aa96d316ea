//! What the user is told about a mistake in a source or in what is asked of it.

use cuda_build::{Build, Module};

use crate::script::{FILL, Script, crate_with, quick};

#[test]
#[ignore = "needs NVRTC"]
fn an_error_or_a_warning_has_the_users_file_and_line() {
    let krate =
        crate_with(|_| quick().define("N", 1).module(Module::new("é dir/k.cu").export("k<int>")));
    let source =
        "#include \"h.h\"\r\n\r\ntemplate<class T> __global__ void k(T* x) { *x = VALUE; }";
    let error = krate.write("é dir/k.cu", source).write("é dir/h.h", "").run("").error;
    assert!(error.starts_with("cannot compile é dir/k.cu for sm_80: "), "{error}");
    assert!(error.contains("\né dir/k.cu(3): error: identifier \"VALUE\" is undefined"), "{error}");

    let error = krate.write("é dir/h.h", "#define VALUE 1\nwrong x;").run("").error;
    assert!(error.contains("\né dir/h.h(2): error: identifier \"wrong\" is undefined"), "{error}");

    krate.write("é dir/h.h", "#define VALUE 1\n\n__device__ void f() { int idle; }");
    // The second is from the cache.
    for run in [krate.build(""), krate.build("")] {
        let warnings: Vec<_> =
            run.told("warning").into_iter().filter(|line| line.contains("): ")).collect();
        assert_eq!(
            warnings,
            ["é dir/h.h(3): warning #177-D: variable \"idle\" was declared but never referenced"]
        );
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn what_cannot_become_rust_is_refused_with_the_remedy() {
    let cases: [(Script, &str, &str); 5] = [
        (
            || quick().file("absent.cu"),
            FILL,
            "cannot read absent.cu: No such file or directory (os error 2)",
        ),
        (
            || quick().file("k.cu"),
            "namespace a { __global__ void b() {} } __global__ void a_b() {}",
            "k.cu: `a::b` and `a_b` would both be the field `a_b`: give one a name with `Module::rename`",
        ),
        (
            || quick().module(Module::new("k.cu").rename("fil", "x")),
            FILL,
            "k.cu: there is no kernel `fil` to rename, only [\"fill\"]",
        ),
        (
            || quick().file("k.cu").rust_type("Alias", "crate::P"),
            "typedef struct P { int x; } Alias; __global__ void k(Alias) {}",
            "no kernel takes the C++ type `Alias`, which was given a Rust type: write its own name with any \
             namespace, and not a typedef's",
        ),
        (
            || Build::new().archs(["sm_80", "sm_90a"]).file("k.cu"),
            "struct P {\n#if __CUDA_ARCH__ >= 900\nint x;\n#else\nfloat x;\n#endif\n}; __global__ void k(P*) {}",
            "k.cu: kernel `k` takes other types for sm_90a than for sm_80, so it has no one signature in Rust: \
             keep `__CUDA_ARCH__` out of its parameters and their structs",
        ),
    ];
    let krate = crate_with(|index| cases[index.parse::<usize>().unwrap()].0());
    for (index, (_, source, error)) in cases.iter().enumerate() {
        assert_eq!(krate.write("k.cu", source).run(&index.to_string()).error, *error);
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn a_file_of_templates_with_no_export_is_a_warning() {
    let krate = crate_with(|_| quick().file("k.cu"));
    let run = krate.write("k.cu", "template<class T> __global__ void k(T*) {}").build("");
    assert_eq!(
        run.told("warning"),
        ["k.cu has no kernels. Instantiate a template with `Module::export`"]
    );
}
