//! The libraries that the sys crates cover. To add one, add a row.

use super::{Binary, Evidence, Library, Loading};

const DRIVER: Library = Library {
    module: "driver",
    title: "the CUDA driver",
    builds_on: None,
    header_components: &["cudart", "profiler"],
    headers: &["cuda.h", "cudaProfiler.h", "cudaGL.h", "cudaEGL.h", "vdpau/vdpau.h", "cudaVDPAU.h"],
    own_headers: r"\w+",
    cpp_header: None,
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
};

/// What a row leaves unsaid.
const USUAL: Library = Library { header_components: &[], defines: &[], ..DRIVER };

type Names = &'static [&'static str];

const fn small(component: &'static str, unix: Names, windows: Names) -> Binary {
    Binary {
        component,
        large: false,
        unix,
        windows,
        version_function: None,
        companion: None,
        compiler: false,
        reads_only_source: false,
        early_symbol: None,
        evidence: None,
        needs: &[],
        may_open: &[],
        parts: &[],
        runtime_version_function: None,
    }
}

const fn large(component: &'static str, unix: Names, windows: Names) -> Binary {
    Binary { large: true, ..small(component, unix, windows) }
}

pub const LIBRARIES: &[Library] = &[
    DRIVER,
    Library {
        module: "nvrtc",
        title: "NVRTC",
        // libcu++, which kernels include.
        header_components: &["cccl"],
        headers: &["nvrtc.h"],
        status: "nvrtcResult",
        no_library: "NVRTC_ERROR_INTERNAL_ERROR",
        no_function: "NVRTC_ERROR_INTERNAL_ERROR",
        loading: Loading::Wheel(Binary {
            version_function: Some("nvrtcVersion"),
            companion: Some(("libnvrtc-builtins.so.{version}", "nvrtc-builtins64_{version}.dll")),
            compiler: true,
            reads_only_source: true,
            ..small("nvrtc", &["libnvrtc.so.{major}"], &["nvrtc64_{major}0_0.dll"])
        }),
        ..USUAL
    },
    Library {
        module: "nvjitlink",
        title: "nvJitLink",
        headers: &["nvJitLink.h"],
        // The inline wrappers call symbols that name the header's minor, which older minors lack.
        defines: &["NVJITLINK_NO_INLINE"],
        status: "nvJitLinkResult",
        no_library: "NVJITLINK_ERROR_INTERNAL",
        no_function: "NVJITLINK_ERROR_INTERNAL",
        loading: Loading::Wheel(Binary {
            version_function: Some("nvJitLinkVersion"),
            compiler: true,
            early_symbol: Some("__{name}_{major}_0"),
            ..small("nvjitlink", &["libnvJitLink.so.{major}"], &["nvJitLink_{major}0_0.dll"])
        }),
        ..USUAL
    },
    Library {
        module: "nvvm",
        title: "NVVM",
        headers: &["nvvm.h"],
        status: "nvvmResult",
        no_library: "NVVM_ERROR_PROGRAM_CREATION_FAILURE",
        no_function: "NVVM_ERROR_INVALID_INPUT",
        // CUDA 12's wheel has it only under the name with no version.
        loading: Loading::Wheel(small(
            "nvvm",
            &["libnvvm.so.4", "libnvvm.so"],
            &["nvvm64_40_0.dll"],
        )),
        ..USUAL
    },
    Library {
        module: "nvfatbin",
        title: "nvFatbin",
        headers: &["nvFatbin.h"],
        status: "nvFatbinResult",
        no_library: "NVFATBIN_ERROR_INTERNAL",
        no_function: "NVFATBIN_ERROR_INTERNAL",
        loading: Loading::Wheel(Binary {
            version_function: Some("nvFatbinVersion"),
            ..small("nvfatbin", &["libnvfatbin.so.{major}"], &["nvfatbin_{major}0_0.dll"])
        }),
        ..USUAL
    },
    Library {
        module: "nvml",
        title: "NVML",
        header_components: &["nvml"],
        headers: &["nvml.h"],
        status: "nvmlReturn_t",
        no_library: "NVML_ERROR_LIBRARY_NOT_FOUND",
        no_function: "NVML_ERROR_FUNCTION_NOT_FOUND",
        loading: Loading::WithDriver { unix: "libnvidia-ml.so.1", windows: "nvml.dll" },
        ..USUAL
    },
    Library {
        module: "runtime",
        title: "the CUDA runtime",
        builds_on: Some("driver"),
        header_components: &["crt"],
        headers: &[
            "cuda_runtime_api.h",
            "library_types.h",
            "cuda_profiler_api.h",
            "GL/gl.h",
            "cuda_gl_interop.h",
            "cuda_egl_interop.h",
            "cuda_vdpau_interop.h",
        ],
        defines: &["CUDA_ENABLE_DEPRECATED"],
        status: "cudaError_t",
        no_library: "cudaErrorSharedObjectInitFailed",
        no_function: "cudaErrorNotSupported",
        loading: Loading::Wheel(small(
            "cudart",
            &["libcudart.so.{major}"],
            &["cudart64_{major}.dll"],
        )),
        ..USUAL
    },
    Library {
        module: "cufile",
        title: "cuFile",
        builds_on: Some("driver"),
        headers: &["cufile.h"],
        own_headers: "cufile",
        status: "CUfileOpError",
        no_library: "CU_FILE_DRIVER_NOT_INITIALIZED",
        no_function: "CU_FILE_PLATFORM_NOT_SUPPORTED",
        loading: Loading::Wheel(Binary {
            // The runtime that is linked into it is a major behind.
            evidence: Some(Evidence::ExportSince13("cuFileSetStatsLevel")),
            ..small("cufile", &["libcufile.so.0"], &[])
        }),
        ..USUAL
    },
    Library {
        module: "cublas",
        title: "cuBLAS",
        builds_on: Some("runtime"),
        headers: &["cublas_v2.h", "cublasXt.h"],
        own_headers: r"cublas\w+|cuComplex",
        // The functions on half precision, such as cublasHgemm.
        cpp_header: Some("cublas_api.h"),
        status: "cublasStatus_t",
        no_library: "CUBLAS_STATUS_NOT_INITIALIZED",
        no_function: "CUBLAS_STATUS_NOT_SUPPORTED",
        loading: Loading::Wheel(large(
            "cublas",
            &["libcublas.so.{major}"],
            &["cublas64_{major}.dll"],
        )),
        ..USUAL
    },
    Library {
        module: "cublaslt",
        title: "cuBLASLt",
        builds_on: Some("cublas"),
        headers: &["cublasLt.h"],
        own_headers: "cublasLt",
        status: "cublasStatus_t",
        no_library: "CUBLAS_STATUS_NOT_INITIALIZED",
        no_function: "CUBLAS_STATUS_NOT_SUPPORTED",
        loading: Loading::Wheel(large(
            "cublas",
            &["libcublasLt.so.{major}"],
            &["cublasLt64_{major}.dll"],
        )),
        ..USUAL
    },
    Library {
        module: "curand",
        title: "cuRAND",
        builds_on: Some("runtime"),
        headers: &["curand.h"],
        own_headers: "curand",
        status: "curandStatus_t",
        no_library: "CURAND_STATUS_INITIALIZATION_FAILED",
        no_function: "CURAND_STATUS_VERSION_MISMATCH",
        loading: Loading::Wheel(Binary {
            evidence: Some(Evidence::LinkedRuntime),
            ..large("curand", &["libcurand.so.10"], &["curand64_10.dll"])
        }),
        ..USUAL
    },
    Library {
        module: "cufft",
        title: "cuFFT",
        builds_on: Some("runtime"),
        headers: &["cufft.h", "cufftXt.h"],
        own_headers: "cufft|cufftXt|cudalibxt",
        status: "cufftResult",
        no_library: "CUFFT_SETUP_FAILED",
        no_function: "CUFFT_NOT_SUPPORTED",
        loading: Loading::Wheel(Binary {
            needs: &["nvjitlink"],
            may_open: &["nvrtc"],
            ..large("cufft", &["libcufft.so.{own_major}"], &["cufft64_{own_major}.dll"])
        }),
        ..USUAL
    },
    Library {
        module: "cusparse",
        title: "cuSPARSE",
        builds_on: Some("runtime"),
        headers: &["cusparse.h"],
        own_headers: "cusparse",
        status: "cusparseStatus_t",
        no_library: "CUSPARSE_STATUS_NOT_INITIALIZED",
        no_function: "CUSPARSE_STATUS_NOT_SUPPORTED",
        loading: Loading::Wheel(Binary {
            evidence: Some(Evidence::LinkedRuntime),
            needs: &["nvjitlink"],
            ..large("cusparse", &["libcusparse.so.12"], &["cusparse64_12.dll"])
        }),
        ..USUAL
    },
    Library {
        module: "cusolver",
        title: "cuSOLVER",
        builds_on: Some("cublas"),
        headers: &["cusolverDn.h"],
        own_headers: "cusolverDn|cusolver_common",
        status: "cusolverStatus_t",
        no_library: "CUSOLVER_STATUS_NOT_INITIALIZED",
        no_function: "CUSOLVER_STATUS_NOT_SUPPORTED",
        loading: Loading::Wheel(Binary {
            needs: &["nvjitlink", "cusparse", "cublaslt", "cublas"],
            ..large("cusolver", &["libcusolver.so.{own_major}"], &["cusolver64_{own_major}.dll"])
        }),
        ..USUAL
    },
    Library {
        module: "cudnn",
        title: "cuDNN",
        builds_on: Some("runtime"),
        headers: &["cudnn.h"],
        own_headers: r"cudnn\w*",
        status: "cudnnStatus_t",
        no_library: "CUDNN_STATUS_NOT_INITIALIZED",
        no_function: "CUDNN_STATUS_NOT_SUPPORTED",
        loading: Loading::Wheel(Binary {
            evidence: Some(Evidence::LinkedRuntime),
            needs: &["cublaslt"],
            may_open: &["nvrtc"],
            parts: &[
                "graph",
                "ops",
                "cnn",
                "adv",
                "heuristic",
                "engines_precompiled",
                "engines_runtime_compiled",
                "engines_tensor_ir",
                "ext",
            ],
            runtime_version_function: Some("cudnnGetCudartVersion"),
            ..large("cudnn", &["libcudnn.so.9"], &["cudnn64_9.dll"])
        }),
        ..USUAL
    },
    Library {
        module: "nccl",
        title: "NCCL",
        builds_on: Some("runtime"),
        headers: &["nccl.h"],
        own_headers: "nccl",
        // The header declares ncclResetDebugInit only with this, and leaves it to the user.
        defines: &["NCCL_OS_LINUX"],
        status: "ncclResult_t",
        no_library: "ncclSystemError",
        no_function: "ncclInvalidUsage",
        loading: Loading::Wheel(Binary {
            evidence: Some(Evidence::LinkedRuntime),
            ..large("nccl", &["libnccl.so.2"], &[])
        }),
        ..USUAL
    },
];
