//! The libraries beyond the driver and the two compilers, in each major.

use std::path::{Path, PathBuf};
use std::{env, ptr};

use cuda_loader::{Error, Function, Library};
use fake_driver::{LOADER_PATH, isolate};

const NOT_FOR_WINDOWS: &str = "NVIDIA has none for this operating system";

/// Whether a function of the runtime is for sharing with an API that only Linux has.
fn is_only_for_linux(function: &str) -> bool {
    ["EGL", "Egl", "NvSci", "VDPAU"].iter().any(|api| function.contains(api))
}

/// The functions that a library's header declares and its file lacks.
fn missing(library: &'static Library, functions: &[&Function]) -> Vec<&'static str> {
    let loaded = library.load().unwrap_or_else(|error| panic!("{error}"));
    println!("{library}: {} functions in {loaded}", functions.len());
    functions.iter().filter(|it| it.address().is_err()).map(|it| it.name()).collect()
}

/// The folder with the pinned libraries of a major.
fn folder_of(cuda_version: u32) -> PathBuf {
    let name = format!("libraries-{}.", cuda_version / 1000);
    let is_it = |folder: &PathBuf| folder.file_name().unwrap().to_str().unwrap().starts_with(&name);
    env::split_paths(&env::var_os(LOADER_PATH).unwrap()).find(is_it).unwrap()
}

fn assert_is_in(library: &'static Library, folder: &Path) {
    assert!(library.load().unwrap().path().starts_with(folder), "{:?}", library.load());
}

/// What cuSPARSE's header declares and its file lacks, in order of name.
fn left_out_of_cusparse() -> Vec<String> {
    let routines =
        "bsric02 bsrilu02 bsrsm2 bsrsv2 csr2gebsr csric02 csrilu02 gebsr2gebsc gebsr2gebsr"
            .split(' ');
    let mut names = vec!["cusparseXgebsr2csr".to_owned()];
    for routine in routines {
        names.extend(["C", "D", "S", "Z"].map(|of| format!("cusparse{of}{routine}_bufferSizeExt")));
    }
    names.sort();
    names
}

fn left_out_of_cusolver() -> [String; 6] {
    ["ForceDisable", "OpenFile", "SetCallback", "SetFile", "SetLevel", "SetMask"]
        .map(|name| format!("cusolverDnLogger{name}"))
}

macro_rules! missing {
    ($module:ident) => {
        missing(&$module::LIBRARY, $module::functions::ALL)
    };
}

macro_rules! libraries {
    ($sys:ident) => {
        mod $sys {
            use ::$sys::*;

            use super::*;

            fn with_no_library(body: impl FnOnce()) {
                isolate(&[()], |(), command| _ = command.env(LOADER_PATH, "/no/such/folder"), |()| body());
            }

            #[test]
            fn the_driver_s_stream_goes_to_any_library_and_none_needs_to_be_there() {
                let (stream, null): (driver::CUstream, _) = (ptr::null_mut(), ptr::null_mut());
                // SAFETY: none of these calls is made.
                with_no_library(|| unsafe {
                    let (float, sum) = (nccl::ncclDataType_t::ncclFloat, nccl::ncclRedOp_t::ncclSum);
                    let statuses = (
                        runtime::cudaStreamQuery(stream),
                        cublas::cublasSetStream(ptr::null_mut(), stream),
                        cublaslt::cublasLtCreate(ptr::null_mut()),
                        curand::curandSetStream(ptr::null_mut(), stream),
                        nccl::ncclAllReduce(null, null, 0, float, sum, ptr::null_mut(), stream),
                        cufile::cuFileStreamRegister(stream, 0).err,
                        nvml::nvmlInit(),
                        cufft::cufftSetStream(0, stream),
                        cusparse::cusparseSetStream(ptr::null_mut(), stream),
                        cusolver::cusolverDnSetStream(ptr::null_mut(), stream),
                        cudnn::cudnnSetStream(ptr::null_mut(), stream),
                    );
                    assert_eq!(
                        format!("{statuses:?}"),
                        "(cudaErrorSharedObjectInitFailed, CUBLAS_STATUS_NOT_INITIALIZED, \
                         CUBLAS_STATUS_NOT_INITIALIZED, CURAND_STATUS_INITIALIZATION_FAILED, \
                         ncclSystemError, CU_FILE_DRIVER_NOT_INITIALIZED, NVML_ERROR_LIBRARY_NOT_FOUND, \
                         CUFFT_SETUP_FAILED, CUSPARSE_STATUS_NOT_INITIALIZED, \
                         CUSOLVER_STATUS_NOT_INITIALIZED, CUDNN_STATUS_NOT_INITIALIZED)"
                    );
                });
            }

            #[test]
            fn a_function_with_no_status_has_an_answer_too() {
                let null = ptr::null_mut();
                // SAFETY: none of these calls is made.
                with_no_library(|| unsafe {
                    cufile::cuFileHandleDeregister(null);
                    assert_eq!(cufile::cuFileRead(null, null, 1, 0, 0), -5001);
                    assert_eq!((cufile::cuFileUseCount(), cublaslt::cublasLtGetVersion()), (-1, 0));
                    assert_eq!(runtime::cudaCreateChannelDesc(8, 0, 0, 0, Default::default()).x, 0);
                    assert_eq!(cusparse::cusparseGetMatType(ptr::null_mut()).0, u32::MAX);
                    let why = cublas::functions::cublasHgemm.address().unwrap_err();
                    assert!(matches!(why, Error::NotFound { .. }), "{why}");
                });
            }

            mod real_libraries {
                use super::*;

                #[test]
                #[ignore = "needs the small libraries"]
                fn each_has_every_function_and_is_of_its_own_major() {
                    let mut all = [missing!(runtime), missing!(nvvm), missing!(nvfatbin)].concat();
                    all.retain(|name| !(cfg!(windows) && is_only_for_linux(name)));
                    assert_eq!(all, [""; 0]);
                    // It has the same file name in both majors, and both are on the path.
                    assert_is_in(&nvvm::LIBRARY, &folder_of(CUDA_VERSION));
                    // On Windows, CUDA 13's runtime passes even this call on to the driver's
                    // nvcudart_hybrid64.dll, and gives zeros where there is no driver.
                    if cfg!(windows) && CUDA_VERSION >= 13_000 {
                        return;
                    }
                    let kind = runtime::cudaChannelFormatKind::cudaChannelFormatKindFloat;
                    // SAFETY: it only fills in the struct that it returns.
                    let format = unsafe { runtime::cudaCreateChannelDesc(1, 2, 3, 4, kind) };
                    assert_eq!((format.x, format.y, format.z, format.w, format.f), (1, 2, 3, 4, kind));
                }

                #[test]
                #[ignore = "needs the small libraries"]
                fn so_is_cufile_of_which_a_process_has_only_one_major() {
                    if cfg!(windows) {
                        let error = cufile::LIBRARY.load().unwrap_err().to_string();
                        return assert!(error.ends_with(NOT_FOR_WINDOWS), "{error}");
                    }
                    isolate(&[()], |(), _| (), |()| {
                        assert_eq!(missing!(cufile), [""; 0]);
                        assert_is_in(&cufile::LIBRARY, &folder_of(CUDA_VERSION));
                    });
                }
            }

            mod large_libraries {
                use super::*;

                #[test]
                #[ignore = "needs cuBLAS, cuRAND and NCCL"]
                fn each_has_every_function_that_nvidia_did_not_leave_out() {
                    let folders = [folder_of(CUDA_VERSION)];
                    isolate(&folders, |folder, command| _ = command.env(LOADER_PATH, folder), |_| {
                        assert_eq!([missing!(cublas), missing!(nccl)].concat(), [""; 0]);
                        assert_eq!(missing!(cublaslt), ["cublasLtDisableCpuInstructionsSetMask"]);
                        assert_eq!(missing!(curand), ["curandGenerateBinomial", "curandGenerateBinomialMethod"]);
                        let (mut of_nccl, mut of_curand) = (0, 0);
                        // SAFETY: the first two write one number, and the last is not called.
                        unsafe {
                            assert_eq!(nccl::ncclGetVersion(&mut of_nccl).0, 0);
                            assert_eq!(curand::curandGetVersion(&mut of_curand).0, 0);
                            assert_eq!(
                                curand::curandGenerateBinomial(ptr::null_mut(), &mut 0, 1, 1, 0.5),
                                curand::curandStatus_t::CURAND_STATUS_VERSION_MISMATCH
                            );
                        }
                        let found = [of_nccl, of_curand].map(i32::cast_unsigned);
                        assert_eq!(found, [nccl::NCCL_VERSION_CODE, curand::CURAND_VERSION]);
                    });
                }

                #[test]
                #[ignore = "needs cuFFT, cuSPARSE, cuSOLVER and cuDNN"]
                fn so_have_the_math_libraries_and_they_are_the_pinned_ones() {
                    isolate(&[()], |(), _| (), |()| {
                        assert_eq!([missing!(cufft), missing!(cudnn)].concat(), [""; 0]);
                        assert_eq!(missing!(cusparse), left_out_of_cusparse());
                        assert_eq!(missing!(cusolver), left_out_of_cusolver());
                        let [mut of_cufft, mut of_cusparse, mut of_cusolver] = [0; 3];
                        let minor = runtime::libraryPropertyType::MINOR_VERSION;
                        // SAFETY: each writes one number or returns it.
                        unsafe {
                            assert_eq!(cufft::cufftGetVersion(&mut of_cufft).0, 0);
                            assert_eq!(cusparse::cusparseGetProperty(minor, &mut of_cusparse).0, 0);
                            assert_eq!(cusolver::cusolverGetVersion(&mut of_cusolver).0, 0);
                            assert_eq!(cudnn::cudnnGetVersion(), cudnn::CUDNN_VERSION as usize);
                        }
                        assert_eq!(
                            [of_cufft, of_cusparse, of_cusolver].map(i32::cast_unsigned),
                            [cufft::CUFFT_VERSION, cusparse::CUSPARSE_VER_MINOR, cusolver::CUSOLVER_VERSION]
                        );
                    });
                }
            }
        }
    };
}

libraries!(cuda_sys_12);
libraries!(cuda_sys_13);

mod no_driver {
    use super::*;

    #[test]
    #[ignore = "needs a machine with no CUDA"]
    fn a_library_with_its_own_version_is_asked_for_by_that() {
        isolate(
            &[()],
            |(), command| _ = command.env_remove(LOADER_PATH),
            |()| {
                for (library, remedy) in [
                    (
                        &::cuda_sys_13::nccl::LIBRARY,
                        if cfg!(windows) {
                            NOT_FOR_WINDOWS
                        } else {
                            "Install NCCL, or run `pip install \"nvidia-nccl-cu13==2.*\"`"
                        },
                    ),
                    (
                        &::cuda_sys_12::curand::LIBRARY,
                        "toolkit, or run `pip install \"nvidia-curand-cu12==10.*\"`",
                    ),
                ] {
                    let error = library.load().unwrap_err().to_string();
                    assert!(error.contains(remedy), "{error}");
                }
            },
        );
    }
}

#[cfg(unix)]
mod real_drivers {
    use super::*;

    #[test]
    #[ignore = "needs NVML's stub"]
    fn the_pinned_nvml_has_every_function() {
        use ::cuda_sys_12::nvml;
        let (folder, stub) = (tempfile::tempdir().unwrap(), env::var_os("TEST_NVML_STUB").unwrap());
        std::fs::copy(stub, folder.path().join("libnvidia-ml.so.1")).unwrap();
        isolate(
            &[()],
            |(), command| _ = command.env(LOADER_PATH, folder.path()),
            |()| {
                assert_eq!(missing!(nvml), [""; 0]);
            },
        );
    }
}
