//! Kernels with Rust signatures.

use cuda_core::{
    Arch, CppType, ErrorKind, Image, ImageKind, Indirect, Kernel, Module, Program, Signature,
};

use crate::support::*;

#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Pair([i32; 2]);

impl CppType for Pair {
    const NAME: &str = "n::Pair<int,int>";
}

#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct ShortPair(i32);

impl CppType for ShortPair {
    const NAME: &str = Pair::NAME;
}

const SOURCE: &str = r#"
    namespace n { template<class A, class B> struct Pair { A a; B b; }; }
    template<class T> struct Same { using Type = T; };
    extern "C" __global__ void saxpy(float a, const float* __restrict__ x, float* const y, size_t n) {
        if (threadIdx.x < n) y[threadIdx.x] += a * x[threadIdx.x];
    }
    __global__ void mixed(n::Pair<int, int>, const void*, volatile char*, float* const*, bool, long long) {}
    template<class T> __global__ void dependent(typename Same<T>::Type*) {}
    extern "C" __global__ void none() {}"#;

type Saxpy = fn(f32, *const f32, *mut f32, usize);

fn typed<S: Signature>(module: &Module, name: &str) -> cuda_core::Result<Kernel<S>> {
    module.kernel(name).unwrap().typed()
}

fn why_not<S: Signature>(module: &Module, name: &str) -> String {
    refusal(typed::<S>(module, name)).split_once(" in Rust: ").unwrap().1.to_owned()
}

fn check_saxpy(module: &Module) {
    typed::<Saxpy>(module, "saxpy").unwrap();
    typed::<fn(f32, *mut f32, Indirect<*const u8>, *mut f32, u64)>(module, "saxpy").unwrap();
    let size_t = if cfg!(windows) { "unsigned long long" } else { "unsigned long" };
    let cpp = refusal(typed::<fn(i32, *const f32, *mut f32, usize)>(module, "saxpy"));
    assert_eq!(
        cpp,
        format!(
            "kernel `saxpy` is `void(float, float const*, float*, {size_t})` in C++, but \
             `fn(i32, *const f32, *mut f32, usize)` in Rust: parameter 1 is `float`, not `int`"
        )
    );
    assert_eq!(
        [
            why_not::<fn(f32, *const f64, *mut f32, usize)>(module, "saxpy"),
            why_not::<fn(f32, *const f32, *const f32, usize)>(module, "saxpy"),
            why_not::<fn(f32, u64, *mut f32, usize)>(module, "saxpy"),
            why_not::<fn(*const f32, *const f32, *mut f32, usize)>(module, "saxpy"),
            why_not::<fn(f32, *const f32, *mut f32)>(module, "saxpy"),
        ],
        [
            "parameter 2 points to `float`, not `double`",
            "parameter 3 may be written through; make it `*mut` in Rust, or `const` in C++",
            "parameter 2 is `float const*`, not `unsigned long long`",
            "parameter 1 is `float`, not a pointer",
            "it has 4 parameters, not 3",
        ]
    );
}

on_fake_and_gpu!(a_mangled_name_in_a_loaded_image_is_checked);
fn a_mangled_name_in_a_loaded_image_is_checked(rig: &Rig) {
    let size_t = if cfg!(windows) { 'y' } else { 'm' };
    let text = format!(
        "{PTX}.visible .entry _Z5saxpyfPKfPf{size_t}(.param .f32 a, .param .u64 x, .param .u64 y, .param .u64 n) {{ ret; }}"
    );
    let module = Image::from_ptx(&text).unwrap().load(&rig.device).unwrap();
    check_saxpy(&module);
    assert_eq!(
        error_of(typed::<fn()>(&module, "crash"), ErrorKind::Unsupported).to_string(),
        "the image does not record the signature of kernel `crash`: compile it with `Program`, or \
         without `extern \"C\"`, or launch it untyped"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_typed_kernel_runs_on_gpu() {
    let Rig { a, device, .. } = &Rig::new();
    let module = Program::new(SOURCE).load(device).unwrap();
    check_saxpy(&module);
    let saxpy = typed::<Saxpy>(&module, "saxpy").unwrap();
    let (x, mut y) = (a.upload(&[1.0, 2.0]).unwrap(), a.upload(&[10.0, 20.0]).unwrap());
    // SAFETY: it reads n elements of x and updates n elements of y.
    unsafe {
        a.launch(&saxpy, cuda_core::LaunchConfig::for_len(2), (2.0, &x, &mut y, 2)).unwrap();
        a.launch(&saxpy, one_thread(), (0.5, x.slice(1..).unwrap(), y.view_mut(), 1)).unwrap();
    }
    assert_eq!(a.download(&y).unwrap(), [13.0, 24.0]);
}

mod real_libraries {
    use super::*;

    /// The fake reads only PTX.
    fn load(program: &Program) -> Module {
        program.compile(ImageKind::Ptx, Arch::new(8, 0)).unwrap().load(&Rig::new().device).unwrap()
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn kernels_compiled_here_are_checked_with_or_without_an_export() {
        run(Config::cuda(13, 99), |_| {
            check_saxpy(&load(&Program::new(SOURCE).export("saxpy")));
            let module = load(&Program::new(SOURCE).export("dependent<short>"));
            check_saxpy(&module);
            typed::<fn()>(&module, "none").unwrap();
            typed::<fn(*mut i16)>(&module, "dependent< short >").unwrap();
            typed::<fn(Pair, *const f64, *mut u8, *const u64, bool, i64)>(&module, "mixed")
                .unwrap();
            assert_eq!(
                why_not::<fn(ShortPair, *const f64, *mut u8, *const u64, bool, i64)>(
                    &module, "mixed"
                ),
                "parameter 1 is 8 bytes, not 4"
            );
        });
    }

    #[test]
    #[ignore = "needs NVRTC"]
    #[cfg(feature = "half")]
    fn the_two_half_types_are_told_apart() {
        run(Config::cuda(13, 99), |_| {
            let source = "#include <cuda_bf16.h>\n__global__ void k(half, const nv_bfloat16*) {}";
            let module = load(&Program::new(source));
            typed::<fn(half::f16, *const half::bf16)>(&module, "k").unwrap();
            assert_eq!(
                why_not::<fn(half::f16, *const half::f16)>(&module, "k"),
                "parameter 2 points to `__nv_bfloat16`, not `__half`"
            );
        });
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_signature_is_not_taken_from_a_header_that_has_since_changed() {
        run(Config::cuda(13, 99), |_| {
            let folder = tempfile::tempdir().unwrap();
            let write = |name| {
                std::fs::write(folder.path().join("t.h"), format!("using T = {name};")).unwrap()
            };
            write("int");
            let program = Program::new("#include <t.h>\nextern \"C\" __global__ void k(T) {}");
            let module = load(&program.include_folder(folder.path()));
            write("float");
            assert_eq!(
                refusal(typed::<fn(f32)>(&module, "k")),
                "a header changed after kernel `k` was compiled: compile it again"
            );
        });
    }
}
