//! What build scripts and their generated code use: embedded builds, and the choice of compiler.

use std::ffi::c_void;

use cuda_core::embedded::{self, Code};
use cuda_core::{Arch, Cache, Compiler, ErrorKind, ImageKind, Indirect, Kernel, Linker, Program};

use crate::support::*;

const SM_75: Arch = Arch::new(7, 5);

/// `put` stores 42. No driver knows this `.version`.
const FROM_THE_FUTURE: &[u8] = b".version 99.0\n.target sm_75\n.address_size 64
.visible .entry put(.param .u64 out) {
    .reg .b64 %a;
    ld.param.u64 %a, [out];
    st.u32 [%a], 42;
    ret;
}";

on_fake_and_gpu!(a_device_that_no_build_suits_is_named_with_the_remedy);
fn a_device_that_no_build_suits_is_named_with_the_remedy(rig: &Rig) {
    let builds = [Code::cubin(Arch::new(3, 5), b""), Code::ptx(Arch::new(99, 0), b"")];
    // SAFETY: neither passes for a binary.
    let error =
        error_of(unsafe { embedded::load(&rig.device, "k.cu", &builds) }, ErrorKind::Unsupported);
    let arch = rig.device.arch();
    assert_eq!(
        error.to_string(),
        format!(
            "k.cu was built for [sm_35, sm_990], and none runs on {arch}: add {arch} to `archs` in its build script"
        )
    );
}

on_fake_and_gpu!(a_kernel_is_found_by_any_of_its_symbols_in_ptx_that_is_newer_than_the_driver);
fn a_kernel_is_found_by_any_of_its_symbols_in_ptx_that_is_newer_than_the_driver(rig: &Rig) {
    // SAFETY: PTX is text, and `put` takes one pointer.
    unsafe {
        let module =
            embedded::load(&rig.device, "k.cu", &[Code::ptx(SM_75, FROM_THE_FUTURE)]).unwrap();
        let put = embedded::kernel::<fn(*mut i32)>(&module, "n::put", &["other", "put"]).unwrap();
        assert_eq!(put.name(), "n::put");
        assert!(embedded::optional_kernel::<fn()>(&module, "get", &["get"]).unwrap().is_none());
        let error = refusal(embedded::kernel::<fn()>(&module, "get", &["get"]));
        assert_eq!(error, "there is no kernel `get`, only [\"put\"]");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn ptx_and_parts_that_are_newer_than_the_driver_run_on_gpu() {
    let Rig { a, device, .. } = &Rig::new();
    for code in [Code::ptx(SM_75, FROM_THE_FUTURE), Code::parts(SM_75, &[FROM_THE_FUTURE])] {
        let mut out = a.zeros::<i32>(2).unwrap();
        // SAFETY: PTX is text, and `put` writes one element through its one pointer.
        unsafe {
            let module = embedded::load(device, "k.cu", &[code]).unwrap();
            let put: Kernel<fn(*mut c_void)> = embedded::kernel(&module, "put", &["put"]).unwrap();
            a.launch(&put, one_thread(), (&mut out,)).unwrap();
            let put: Kernel<fn(u64)> = embedded::kernel(&module, "put", &["put"]).unwrap();
            let args = (out.address() + 4, Indirect(&mut out));
            a.launch(put.indirect::<*mut i32>(), one_thread(), args).unwrap();
        }
        assert_eq!(a.download(&out).unwrap(), [42, 42]);
    }
}

#[test]
fn a_result_of_the_callers_own_is_kept_by_its_key() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::in_folder(folder.path().join("cache"));
    cache.put(b"key", &["one", ""]).unwrap();
    assert_eq!(cache.get(b"key").unwrap().unwrap(), [&b"one"[..], b""]);
    assert_eq!([cache.get(b"other").unwrap(), Cache::off().get(b"key").unwrap()], [None, None]);
}

#[test]
fn a_major_that_has_no_bindings_is_refused() {
    let outcomes = [
        Program::new("").cuda_major(11).compile(ImageKind::Ptx, SM_75),
        Linker::new().cuda_major(11).link(SM_75),
    ];
    for outcome in outcomes {
        let error = error_of(outcome, ErrorKind::Unsupported).to_string();
        assert!(
            error.starts_with("this build has no bindings for CUDA 11: choose one of ["),
            "{error}"
        );
    }
}

mod real_libraries {
    use super::*;

    #[test]
    #[ignore = "needs NVRTC and nvJitLink"]
    fn each_installed_compiler_can_be_chosen() {
        let compilers = Compiler::installed();
        assert_eq!(
            compilers.len(),
            usize::from(cfg!(feature = "cuda-12")) + usize::from(cfg!(feature = "cuda-13"))
        );
        for compiler in compilers {
            let major = compiler.cuda_major();
            let program = Program::new("// No line end \\")
                .append("__global__ void k() {}")
                .cuda_major(major);
            let ptx = program.compile(ImageKind::Ptx, SM_75).unwrap();
            assert_eq!(
                (ptx.min_driver(), ptx.kernel_symbols()),
                (compiler.version().unwrap(), vec!["_Z1kv"])
            );
            let linked = Linker::new().cuda_major(major).program(program).link(SM_75).unwrap();
            assert_eq!(linked.min_driver().major(), major);
            assert_eq!(compiler.archs().unwrap().contains(&Arch::new(7, 0)), major == 12);
        }
    }
}
