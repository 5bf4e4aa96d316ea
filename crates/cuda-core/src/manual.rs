//! The manual, which covers `cuda-libs` and `cuda-build` too. Start with the [`guide`].

#![allow(rustdoc::invalid_rust_codeblocks, rustdoc::invalid_html_tags)]

// Each file in `manual/` is a link to a page in the repository's `docs/`, so that a package holds it.
macro_rules! pages {
    ($($module:ident: $file:literal),*) => {$(
        #[doc = include_str!(concat!("../manual/", $file))]
        #[doc = ""]
        #[doc = include_str!("../manual/links.html")]
        pub mod $module {}
    )*};
}

pages! {
    abilities: "abilities.md",
    architecture: "architecture.md",
    awaiting: "async.md",
    bindings: "bindings.md",
    blas: "blas.md",
    build_scripts: "build-scripts.md",
    dnn: "dnn.md",
    fft: "fft.md",
    file: "file.md",
    from_cudarc: "from-cudarc.md",
    graphs: "graphs.md",
    guide: "guide.md",
    hardware: "hardware.md",
    interop: "interop.md",
    kernels: "kernels.md",
    language_model: "language-model.md",
    libraries: "libraries.md",
    memory: "memory.md",
    nccl: "nccl.md",
    nvtx: "nvtx.md",
    performance: "performance.md",
    proof: "proof.md",
    rand: "rand.md",
    safety: "safety.md",
    sharing: "sharing.md",
    solver: "solver.md",
    sparse: "sparse.md",
    support: "support.md",
    tensors: "tensors.md",
    testing: "testing.md",
    troubleshooting: "troubleshooting.md",
    wrapping: "wrapping.md"
}
