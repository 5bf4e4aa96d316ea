use crate::scratch::{CORE_SOURCE, Scratch};

const LAYERS: [&str; 9] =
    ["base", "ffi", "device", "compile", "stream", "memory", "graph", "future", "interop"];
const UPWARD: &str = "`device` (row 2) imports from `graph` (row 5), which is above it";

/// A cuda-core whose layers are empty, but for these files.
fn core_with(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new(&["13.5.1"]);
    let declarations: String = LAYERS.map(|layer| format!("#[macro_use] mod {layer};\n")).concat();
    scratch.write(CORE_SOURCE, &format!("{declarations}pub use device::Device;\n"));
    for layer in LAYERS {
        scratch.write(&format!("crates/cuda-core/src/{layer}.rs"), "");
    }
    for (path, text) in files {
        scratch.write(&format!("crates/cuda-core/src/{path}"), text);
    }
    scratch
}

/// Each fault, with its file named from `src`.
#[track_caller]
fn faults(scratch: &Scratch) -> Vec<String> {
    let stderr = scratch.fails(&["check-layers"]);
    let faults = stderr.lines().filter_map(|l| l.strip_prefix("error: crates/cuda-core/src/"));
    faults.map(str::to_owned).collect()
}

#[test]
fn imports_that_point_down_or_along_a_row_pass() {
    let scratch = core_with(&[
        ("device.rs", "use crate::{base::Error, compile::Arch}; pub(crate) mod inner;"),
        ("device/inner.rs", "use super::*; pub(super) fn f() { m!(pub(crate) x: ::std::A); }"),
        ("stream.rs", "use crate::memory::Buffer; use super::device::Device;"),
        ("memory.rs", "use crate::stream::Stream; fn f(&self) { self.g(crate::memory::X) }"),
        ("bin/tool.rs", "use crate::Anything;"),
    ]);
    assert_eq!(
        scratch.passes(&["check-layers"]).stdout,
        "The imports of cuda-core's 9 top-level modules point down.\n"
    );
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    let lines = [
        "use crate::graph::Graph;",
        "use crate::{base::Error, graph::{self as g}};",
        "pub use super::graph::*;",
        "fn f() -> Vec<crate::graph::Node> {}",
        "fn f() { <u8 as crate::graph::Hook>::call() }",
        "mod inner { fn f() { super::super::graph::f() } }",
        "macro_rules! m { ($x:expr) => { $crate::graph::f($x) }; }",
        "macro_rules! m { () => { use $crate::{base::A, graph::B,}; }; }",
        "fn f() { assert!(g::<crate::graph::Node>(), \"text\"); }",
        "m! { field: crate::graph::Node }",
        "m! { #[cfg(test)] fn a() {} fn b() { crate::graph::f() } }",
        "fn f() { crate::graph::m!() }",
        "#[error(\"{}\", crate::graph::name())] struct E;",
        "#[cfg(not(test))] use crate::graph::Graph;",
        "#[cfg(any(test, feature = \"half\"))] use crate::graph::Graph;",
    ];
    let scratch = core_with(&[("device.rs", &lines.join("\r\n"))]);
    let expected: Vec<_> = (1..=lines.len()).map(|n| format!("device.rs:{n}: {UPWARD}")).collect();
    assert_eq!(faults(&scratch), expected);
}

#[test]
fn a_fault_is_placed_in_its_own_file_and_line() {
    let scratch = core_with(&[
        ("device.rs", "mod a;\n#[path = \"elsewhere.rs\"]\nmod c;"),
        ("device/a/mod.rs", "mod b;"),
        ("device/a/b.rs", "use crate::{\n    base::Error,\n    graph::Graph,\n};"),
        ("elsewhere.rs", "use super::super::graph::Graph;"),
    ]);
    assert_eq!(
        faults(&scratch),
        [format!("device/a/b.rs:3: {UPWARD}"), format!("elsewhere.rs:1: {UPWARD}")]
    );
}

#[test]
fn a_macro_that_is_in_scope_without_a_path_is_an_import() {
    let scratch = core_with(&[
        ("graph.rs", "macro_rules! record { () => {}; }"),
        ("device.rs", "fn f() { record!() }\nfn g() { assert!(record!()) }"),
    ]);
    scratch.write(CORE_SOURCE, "#[macro_use]\nmod graph;\nmod device;");
    assert_eq!(faults(&scratch), [1, 2].map(|line| format!("device.rs:{line}: {UPWARD}")));
}

#[test]
fn docs_text_and_test_code_do_not_count() {
    let source = r#"
        /// See [`crate::graph::Graph`].
        const TEXT: &str = "crate::graph"; // crate::graph
        #[cfg(test)] mod tests;
        #[cfg(all(unix, test))] use crate::Device;
        #[test] fn t() { crate::graph::f() }
        struct S { #[cfg(test)] node: crate::graph::Node }
        impl S { #[cfg(test)] fn f() { crate::graph::f() } }
        fn f() { #[cfg(test)] crate::graph::f(); }
        m! { #[cfg(test)] fn f() { crate::graph::f() } mod inner { use super::S; } }
        mod checks;"#;
    let scratch = core_with(&[
        ("device.rs", source),
        ("device/tests.rs", "use crate::graph::Graph;"),
        ("device/checks.rs", "#![cfg(test)]\nuse crate::graph::Graph;"),
    ]);
    scratch.replace(CORE_SOURCE, "pub use", "#[cfg(any(test, doctest))]\nmod manual;\npub use");
    assert_eq!(scratch.passes(&["check-layers"]).stderr, "");
}

#[test]
fn a_cycle_within_a_row_is_named_at_each_of_its_imports() {
    let scratch = core_with(&[
        ("graph.rs", "use crate::future::Completion;"),
        ("future.rs", "use crate::interop::Tensor;"),
        ("interop.rs", "use crate::base::Error;\nuse crate::graph::Graph;"),
    ]);
    assert_eq!(
        faults(&scratch),
        [
            "future.rs:1: this import is in a cycle: future -> interop -> graph -> future",
            "graph.rs:1: this import is in a cycle: graph -> future -> interop -> graph",
            "interop.rs:2: this import is in a cycle: interop -> graph -> future -> interop",
        ]
    );
}

#[test]
fn an_import_through_the_crate_root_is_a_fault() {
    let source = "use crate::Device;\nfn f(_: super::Device) {}\nm!($crate::Device);\n\
                  use crate::*;\nuse crate as root;";
    let expected = [(1, "Device"), (2, "Device"), (3, "Device"), (4, "*"), (5, "*")];
    let expected = expected.map(|(line, name)| {
        format!(
            "graph.rs:{line}: `crate::{name}` goes through the crate root; \
             name the module that defines the item"
        )
    });
    assert_eq!(faults(&core_with(&[("graph.rs", source)])), expected);
}

#[test]
fn a_top_level_module_needs_a_row() {
    let scratch = core_with(&[("helpers.rs", "")]);
    scratch.replace(CORE_SOURCE, "pub use", "mod helpers;\npub use");
    assert_eq!(
        faults(&scratch),
        ["lib.rs:10: the module `helpers` has no row; move it into a module that has one, \
          or add it to `ROWS` in xtask/src/layers/mod.rs"]
    );
}

#[test]
fn a_file_that_is_missing_or_does_not_parse_fails_the_check() {
    let missing = core_with(&[("device.rs", "\nmod absent;")]);
    assert_eq!(faults(&missing), ["device.rs:2: the module `absent` has no file"]);
    let malformed = core_with(&[("device.rs", "\nstruct 1;")]);
    assert_eq!(faults(&malformed), ["device.rs:2: expected identifier"]);
}
