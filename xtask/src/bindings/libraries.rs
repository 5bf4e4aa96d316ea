//! The libraries that the sys crates cover. To add one, add a row.

use crate::toolkit::{Platform, Wanted};

/// In its strings, `{major}` stands for the toolkit's major.
#[derive(Debug)]
pub struct Library {
    /// The name of its module and of its Cargo feature.
    pub module: &'static str,
    pub title: &'static str,
    /// The `cuda-toolkit` extras that hold only headers for it.
    pub header_components: &'static [&'static str],
    /// In the order of inclusion.
    pub headers: &'static [&'static str],
    pub defines: &'static [&'static str],
    /// The enum that its functions return.
    pub status: &'static str,
    /// The status of a call that finds no library.
    pub no_library: &'static str,
    /// The status of a call that the library is too old for.
    pub no_function: &'static str,
    pub loading: Loading,
}

#[derive(Debug)]
pub enum Loading {
    /// Through `cuGetProcAddress`, at the versions that these headers give.
    Driver {
        typedefs: &'static [&'static str],
    },
    Toolkit(Binary),
}

/// A shared library of the toolkit.
#[derive(Debug)]
pub struct Binary {
    /// The `cuda-toolkit` extra that holds it and its headers.
    pub component: &'static str,
    pub unix: &'static str,
    pub windows: &'static str,
    /// A function that writes the major and the minor.
    pub version_function: Option<&'static str>,
    /// A file that it opens by bare name, on Unix and on Windows.
    pub companion: Option<(&'static str, &'static str)>,
    /// Whether it must come from the same installation as the other compilers.
    pub compiler: bool,
    /// The symbol that early releases export in place of `{name}`.
    pub early_symbol: Option<&'static str>,
}

pub const LIBRARIES: &[Library] = &[
    Library {
        module: "driver",
        title: "the CUDA driver",
        header_components: &["cudart", "profiler"],
        headers: &[
            "cuda.h",
            "cudaProfiler.h",
            "cudaGL.h",
            "cudaEGL.h",
            "vdpau/vdpau.h",
            "cudaVDPAU.h",
        ],
        defines: &["CUDA_ENABLE_DEPRECATED"],
        status: "CUresult",
        no_library: "CUDA_ERROR_SHARED_OBJECT_INIT_FAILED",
        no_function: "CUDA_ERROR_NOT_SUPPORTED",
        loading: Loading::Driver {
            typedefs: &[
                "cudaTypedefs.h",
                "cudaProfilerTypedefs.h",
                "cudaGLTypedefs.h",
                "cudaEGLTypedefs.h",
                "cudaVDPAUTypedefs.h",
            ],
        },
    },
    Library {
        module: "nvrtc",
        title: "NVRTC",
        // libcu++, which kernels include.
        header_components: &["cccl"],
        headers: &["nvrtc.h"],
        defines: &[],
        status: "nvrtcResult",
        no_library: "NVRTC_ERROR_INTERNAL_ERROR",
        no_function: "NVRTC_ERROR_INTERNAL_ERROR",
        loading: Loading::Toolkit(Binary {
            component: "nvrtc",
            unix: "libnvrtc.so.{major}",
            windows: "nvrtc64_{major}0_0.dll",
            version_function: Some("nvrtcVersion"),
            companion: Some(("libnvrtc-builtins.so.{version}", "nvrtc-builtins64_{version}.dll")),
            compiler: true,
            early_symbol: None,
        }),
    },
    Library {
        module: "nvjitlink",
        title: "nvJitLink",
        header_components: &[],
        headers: &["nvJitLink.h"],
        // The inline wrappers call symbols that name the header's minor, which older minors lack.
        defines: &["NVJITLINK_NO_INLINE"],
        status: "nvJitLinkResult",
        no_library: "NVJITLINK_ERROR_INTERNAL",
        no_function: "NVJITLINK_ERROR_INTERNAL",
        loading: Loading::Toolkit(Binary {
            component: "nvjitlink",
            unix: "libnvJitLink.so.{major}",
            windows: "nvJitLink_{major}0_0.dll",
            version_function: Some("nvJitLinkVersion"),
            companion: None,
            compiler: true,
            early_symbol: Some("__{name}_{major}_0"),
        }),
    },
];

/// Every component that the table names. Those that are run are locked for all platforms.
pub fn components() -> Vec<Wanted> {
    let mut wanted: Vec<Wanted> = binaries().map(|b| (b.component, &Platform::ALL[..])).collect();
    for &extra in LIBRARIES.iter().flat_map(|library| library.header_components) {
        if !wanted.iter().any(|(name, _)| *name == extra) {
            wanted.push((extra, &[Platform::HEADERS]));
        }
    }
    wanted
}

pub fn binaries() -> impl Iterator<Item = &'static Binary> {
    LIBRARIES.iter().filter_map(|library| match &library.loading {
        Loading::Toolkit(binary) => Some(binary),
        Loading::Driver { .. } => None,
    })
}
