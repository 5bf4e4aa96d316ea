//! A made-up CUDA 20, as wheels that pip finds with no network.
//!
//! 20.1 adds a function, and 20.2 takes one away. A new library needs its header here too.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::scratch::{Scratch, checkout, read};

const CUDA_H: &str = "
typedef enum { CUDA_SUCCESS, CUDA_ERROR_SHARED_OBJECT_INIT_FAILED, CUDA_ERROR_NOT_SUPPORTED } CUresult;
struct CUipcEventHandle_st { char reserved[64]; };
struct CUipcMemHandle_st { char reserved[64]; };
struct CUmemPoolPtrExportData_st { char reserved[64]; };
#if CUDA_VERSION < 20020
CUresult cuOld(int a);
#endif
#if CUDA_VERSION >= 20010
CUresult cuNew(int a);
#endif
";

const HEADERS: [(&str, &str); 30] = [
    ("cudaTypedefs.h", "typedef CUresult (*PFN_cuOld_v2000)(int), (*PFN_cuNew_v20010)(int);"),
    ("cudaGL.h", "#ifdef _WIN32\nCUresult cuWGLGetDevice(int a);\n#endif"),
    ("nvrtc.h", "typedef enum { NVRTC_ERROR_INTERNAL_ERROR } nvrtcResult;"),
    ("nvJitLink.h", NVJITLINK_H),
    (
        "nvvm.h",
        "typedef enum { NVVM_ERROR_PROGRAM_CREATION_FAILURE, NVVM_ERROR_INVALID_INPUT } nvvmResult;",
    ),
    ("nvFatbin.h", "typedef enum { NVFATBIN_ERROR_INTERNAL } nvFatbinResult;"),
    ("nvml.h", NVML_H),
    ("cuda_runtime_api.h", RUNTIME_H),
    ("cuda_gl_interop.h", "#ifdef _WIN32\ncudaError_t cudaWGLGetDevice(int a);\n#endif"),
    ("cufile.h", CUFILE_H),
    (
        "cublas_v2.h",
        "typedef enum { CUBLAS_STATUS_NOT_INITIALIZED, CUBLAS_STATUS_NOT_SUPPORTED } cublasStatus_t;",
    ),
    (
        "cublasLt.h",
        "#include <cublas_v2.h>\ntypedef struct { cublasStatus_t data; } cublasLtOpaque_t;",
    ),
    ("curand.h", CURAND_H),
    ("cufft.h", "typedef enum { CUFFT_SETUP_FAILED, CUFFT_NOT_SUPPORTED } cufftResult;"),
    ("cusparse.h", CUSPARSE_H),
    ("cusolverDn.h", CUSOLVER_H),
    ("cufftXt.h", ""),
    ("cublas_api.h", ""),
    ("cublasXt.h", ""),
    ("library_types.h", ""),
    ("cuda_profiler_api.h", ""),
    ("cuda_egl_interop.h", ""),
    ("cuda_vdpau_interop.h", ""),
    ("cudaProfiler.h", ""),
    ("cudaEGL.h", ""),
    ("cudaVDPAU.h", ""),
    ("cudaProfilerTypedefs.h", ""),
    ("cudaGLTypedefs.h", ""),
    ("cudaEGLTypedefs.h", ""),
    ("cudaVDPAUTypedefs.h", ""),
];

const NVJITLINK_H: &str = "typedef enum { NVJITLINK_ERROR_INTERNAL } nvJitLinkResult;
nvJitLinkResult __nvJitLinkCreate_20_0(const char *options);
nvJitLinkResult __nvJitLinkInternal(void);";

const NVML_H: &str = "
typedef enum { NVML_ERROR_LIBRARY_NOT_FOUND, NVML_ERROR_FUNCTION_NOT_FOUND } nvmlReturn_t;
struct nvmlMemory_v2_st { int reserved; };
typedef struct { int metrics[2]; } nvmlGpmMetricsGet_t;
#define NVML_VGPU_VIRTUALIZATION_CAP_MIGRATION 0:0
#define NVML_VGPU_PGPU_VIRTUALIZATION_CAP_MIGRATION 0:0";

const RUNTIME_H: &str = "
typedef enum { cudaErrorSharedObjectInitFailed, cudaErrorNotSupported } cudaError_t;
struct cudaIpcEventHandle_st { char reserved[64]; };
struct cudaIpcMemHandle_st { char reserved[64]; };
struct cudaMemFabricHandle_st { char reserved[64]; };
struct cudaMemPoolPtrExportData { char reserved[64]; };
#define isEglSupported 1";

const CUFILE_H: &str = "
typedef enum { CU_FILE_DRIVER_NOT_INITIALIZED, CU_FILE_PLATFORM_NOT_SUPPORTED } CUfileOpError;
#define CUFILEOP_STATUS_ENTRIES a list";

const CURAND_H: &str = "
typedef enum { CURAND_STATUS_INITIALIZATION_FAILED, CURAND_STATUS_VERSION_MISMATCH } curandStatus_t;";

const CUSPARSE_H: &str = "
typedef enum { CUSPARSE_STATUS_NOT_INITIALIZED, CUSPARSE_STATUS_NOT_SUPPORTED } cusparseStatus_t;";

const CUSOLVER_H: &str = "
typedef enum { CUSOLVER_STATUS_NOT_INITIALIZED, CUSOLVER_STATUS_NOT_SUPPORTED } cusolverStatus_t;";

/// cuDNN 9.30 adds a function.
const CUDNN_H: &str = "
typedef enum { CUDNN_STATUS_NOT_INITIALIZED, CUDNN_STATUS_NOT_SUPPORTED } cudnnStatus_t;
#if CUDNN_MINOR == 30
cudnnStatus_t cudnnNew(int a);
#endif
";

/// NCCL 2.2 adds a function, and 2.3 takes it away.
const NCCL_H: &str = "
typedef enum { ncclSystemError, ncclInvalidUsage } ncclResult_t;
#if NCCL_MINOR == 2
ncclResult_t ncclNew(int a);
#endif
";

/// Writes `include` in a folder, as an installed toolkit has it.
pub fn install(minor: u32, root: &Path) {
    let cuda = format!("#define CUDA_VERSION {}{CUDA_H}", 20000 + minor * 10);
    fs::create_dir_all(root.join("include")).unwrap();
    for (name, text) in HEADERS.into_iter().chain([("cuda.h", &*cuda)]) {
        fs::write(root.join("include").join(name), format!("{text}\n")).unwrap();
    }
}

fn install_nccl(minor: u32, root: &Path) {
    fs::create_dir_all(root.join("include")).unwrap();
    fs::write(root.join("include/nccl.h"), format!("#define NCCL_MINOR {minor}{NCCL_H}")).unwrap();
}

fn install_cudnn(minor: u32, root: &Path) {
    fs::create_dir_all(root.join("include")).unwrap();
    let header = format!("#define CUDNN_MINOR {minor}{CUDNN_H}");
    fs::write(root.join("include/cudnn.h"), header).unwrap();
}

fn wheel(index: &Path, name: &str, [minor, patch]: [u32; 2], metadata: &str) {
    let (version, install): (_, fn(u32, &Path)) = match name {
        "nvidia_nccl_cu20" => (format!("2.{minor}.{patch}"), install_nccl),
        "nvidia_cudnn_cu20" => (format!("9.{minor}.{patch}.40"), install_cudnn),
        _ => (format!("20.{minor}.{patch}"), install),
    };
    let folder = tempfile::tempdir().unwrap();
    let info = folder.path().join(format!("{name}-{version}.dist-info"));
    install(minor, &folder.path().join("nvidia"));
    fs::create_dir(&info).unwrap();
    let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}");
    let tags = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n";
    for (file, text) in [("METADATA", &*metadata), ("WHEEL", tags), ("RECORD", "")] {
        fs::write(info.join(file), text).unwrap();
    }
    let mut zip = Command::new(if cfg!(windows) { "python" } else { "python3" });
    zip.args(["-m", "zipfile", "-c"]).arg(index.join(format!("{name}-{version}-py3-none-any.whl")));
    assert!(zip.arg(info).arg(folder.path().join("nvidia")).status().unwrap().success());
}

/// Holds the wheels and the download cache. One wheel stands for every component of the toolkit.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("made-up-toolkit");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    // The newest major's lock has the components' present names.
    let crates = fs::read_dir(checkout().join("crates")).unwrap();
    let lock =
        crates.map(|dir| dir.unwrap().path().join("toolkit.lock")).filter(|l| l.exists()).max();
    let lock: toml_edit::DocumentMut = read(&lock.unwrap()).parse().unwrap();
    for minor in 0..3 {
        let extras = lock["components"].as_table().unwrap().iter().map(|(extra, _)| {
            format!("Requires-Dist: made-up-cuda==20.{minor}.0; extra == '{extra}'\n")
        });
        let extras: String = extras.collect();
        for patch in 0..2 {
            wheel(&folder, "cuda_toolkit", [minor, patch], &extras);
        }
        wheel(&folder, "made_up_cuda", [minor, 0], "");
        wheel(&folder, "nvidia_nccl_cu20", [minor + 1, 0], "");
    }
    for minor in [29, 30] {
        wheel(&folder, "nvidia_cudnn_cu20", [minor, 0], "");
    }
    folder
});

/// Pins 20.0.0, and has no sys crate yet.
pub fn ungenerated() -> Scratch {
    let mut scratch = Scratch::new(&["20.0.0"]);
    scratch.add_loader();
    scratch.variables = vec![
        ("PIP_NO_INDEX", "1".into()),
        ("PIP_FIND_LINKS", FOLDER.clone().into()),
        ("XTASK_CACHE_DIR", FOLDER.join("cache").into()),
    ];
    scratch
}

/// The same with cuda-sys-20 and Cargo.lock, which are generated once for all tests.
pub fn generated() -> Scratch {
    static FILES: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| {
        let scratch = ungenerated();
        scratch.passes(&["regen-bindings"]);
        scratch.write("Cargo.lock", &read(&checkout().join("Cargo.lock")));
        scratch.run(env!("CARGO"), &["update", "--workspace", "--offline"], true);
        scratch.files()
    });
    let scratch = ungenerated();
    FILES.iter().for_each(|(path, text)| scratch.write(path, text));
    scratch
}
