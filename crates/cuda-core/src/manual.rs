//! Compiles the code in the README and the manual, in a build with every feature.
//!
//! The page on cudarc is compiled by `peer-bench`, which depends on that, and the one on build
//! scripts by `cuda-build`.

macro_rules! pages {
    ($($name:ident: $path:literal),*) => {$(
        #[cfg(all(doctest, feature = "cuda-13", feature = "system", feature = "nccl", feature = "nvfatbin"))]
        #[doc = include_str!(concat!("../../../", $path))]
        struct $name;
    )*};
}

pages! {
    Readme: "README.md",
    Async: "docs/async.md",
    Bindings: "docs/bindings.md",
    Graphs: "docs/graphs.md",
    Guide: "docs/guide.md",
    Hardware: "docs/hardware.md",
    Interop: "docs/interop.md",
    Kernels: "docs/kernels.md",
    Libraries: "docs/libraries.md",
    Sharing: "docs/sharing.md",
    Tensors: "docs/tensors.md",
    Wrapping: "docs/wrapping.md"
}

#[test]
fn every_page_with_code_is_compiled_and_every_page_is_in_the_readme() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let read = |path: &str| std::fs::read_to_string(root.join(path)).unwrap();
    let compiled = read("crates/cuda-core/src/manual.rs") + &read("crates/peer-bench/src/lib.rs");
    let compiled = compiled + &read("crates/cuda-build/src/lib.rs");
    for file in std::fs::read_dir(root.join("docs")).unwrap() {
        let page = format!("docs/{}", file.unwrap().file_name().to_str().unwrap());
        if page.ends_with(".md") {
            assert!(read("README.md").contains(&format!("]({page})")), "{page}");
            let is_compiled = compiled.contains(&format!("{page}\""));
            assert_eq!(read(&page).contains("```rust"), is_compiled, "{page}");
        }
    }
}
