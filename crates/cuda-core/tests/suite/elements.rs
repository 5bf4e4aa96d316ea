//! Element types beyond Rust's own numbers, and arguments of unusual size.

use cuda_core::element::Bool;
use cuda_core::{Image, Program};

use crate::support::*;

on_fake_and_gpu!(any_byte_is_a_bool_and_all_but_zero_are_true);
fn any_byte_is_a_bool_and_all_but_zero_are_true(rig: &Rig) {
    let mut bytes = rig.a.upload(&[0_u8, 1, 2, 255, 9]).unwrap();
    let mut mask = bytes.view_mut().cast::<Bool>().unwrap();
    rig.a.fill(mask.view_mut().slice(4..).unwrap(), false.into()).unwrap();
    let found = rig.a.download(&mask).unwrap();
    assert_eq!(found, [Bool::FALSE, Bool::TRUE, Bool::TRUE, Bool::TRUE, Bool::FALSE]);
    assert_eq!(format!("{found:?}"), "[false, true, true, true, false]");
}

#[test]
fn an_array_of_any_length_is_an_argument() {
    const PTX: &str = ".version 8.1\n.target sm_80\n.address_size 64\n.entry k(.param .align 4 .b8 a[32000]) { ret; }";
    run(Config::cuda(13, 0), |fake| {
        let rig = Rig::new();
        let kernel = Image::from_ptx(PTX).unwrap().load(&rig.device).unwrap().kernel("k").unwrap();
        let table: [i32; 8000] = std::array::from_fn(|index| index as i32);
        // SAFETY: the kernel does nothing.
        unsafe { rig.a.launch(&kernel, one_thread(), (table,)) }.unwrap();
        assert_eq!(fake.launches()[0].arguments, [bytemuck::bytes_of(&table)]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_sums_an_argument_of_8000_integers_on_gpu() {
    let source = r#"struct Table { int values[8000]; };
        __global__ void sum(Table table, int* total) { for (int value : table.values) *total += value; }"#;
    let Rig { device, a, .. } = &Rig::new();
    let kernel = Program::new(source).load(device).unwrap().kernel("sum").unwrap();
    let table: [i32; 8000] = std::array::from_fn(|index| index as i32);
    let mut total = a.zeros::<i32>(1).unwrap();
    // SAFETY: the one thread updates one element.
    unsafe { a.launch(&kernel, one_thread(), (table, &mut total)) }.unwrap();
    assert_eq!(a.download(&total).unwrap(), [7999 * 8000 / 2]);
}

#[cfg(all(feature = "float8", feature = "half", feature = "num-complex"))]
mod from_other_crates {
    use cuda_core::{Kernel, LaunchConfig, Module};
    use float8::{F8E4M3, F8E5M2};
    use half::f16;
    use num_complex::{Complex, Complex32, Complex64};

    use super::*;

    const SOURCE: &str = r#"
        #include <cuda_fp8.h>
        #include <cuda/std/complex>

        __global__ void narrow(const float* x, __nv_fp8_e4m3* a, __nv_fp8_e5m2* b, bool* is_negative) {
            int i = threadIdx.x;
            a[i] = __nv_fp8_e4m3(x[i]);
            b[i] = __nv_fp8_e5m2(x[i]);
            is_negative[i] = x[i] < 0;
        }

        __global__ void scale(bool on, cuda::std::complex<float> by, const float2* x,
                              cuda::std::complex<double>* wide, __half2* narrow) {
            auto y = cuda::std::complex<float>(x->x, x->y) * (on ? by : 1.0f);
            *wide = y;
            *narrow = __floats2half2_rn(y.real(), y.imag());
        }"#;

    type Narrow = fn(*const f32, *mut F8E4M3, *mut F8E5M2, *mut Bool);
    type Scale = fn(Bool, Complex32, *const Complex32, *mut Complex64, *mut Complex<f16>);

    fn kernels(module: &Module) -> (Kernel<Narrow>, Kernel<Scale>) {
        let kernel = |name| module.kernel(name).unwrap();
        (kernel("narrow").typed().unwrap(), kernel("scale").typed().unwrap())
    }

    mod real_libraries {
        use cuda_core::{Arch, ImageKind};

        use super::*;

        #[test]
        #[ignore = "needs NVRTC"]
        fn a_signature_tells_the_types_of_one_size_apart() {
            run(Config::cuda(13, 99), |_| {
                let image = Program::new(SOURCE).compile(ImageKind::Ptx, Arch::new(9, 0)).unwrap();
                let (narrow, scale) = kernels(&image.load(&Rig::new().device).unwrap());
                let swapped =
                    narrow.untyped().typed::<fn(*const f32, *mut F8E5M2, *mut F8E4M3, *mut Bool)>();
                let error = refusal(swapped);
                assert!(
                    error.ends_with("parameter 2 points to `__nv_fp8_e4m3`, not `__nv_fp8_e5m2`"),
                    "{error}"
                );
                let narrower = scale.untyped().typed::<fn(
                    bool,
                    Complex32,
                    *const Complex32,
                    *mut Complex32,
                    *mut Complex<f16>,
                )>();
                let error = refusal(narrower);
                assert!(error.ends_with("complex<double>`, not `float2`"), "{error}");
            });
        }
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn typed_kernels_take_bools_8_bit_floats_and_complex_numbers_on_gpu() {
        let Rig { device, a: stream, .. } = &Rig::new();
        let (narrow, scale) = kernels(&Program::new(SOURCE).load(device).unwrap());

        let x = stream.upload(&[1.125_f32, -448.0, 1024.0]).unwrap();
        let mut a = stream.alloc(3).unwrap();
        let mut b = stream.alloc(3).unwrap();
        let mut is_negative = stream.alloc(3).unwrap();
        let args = (&x, &mut a, &mut b, &mut is_negative);
        // SAFETY: each of three threads uses one element of each buffer.
        unsafe { stream.launch(&narrow, LaunchConfig::new(1, 3), args) }.unwrap();
        let a = stream.download(&a).unwrap().into_iter().map(|value| value.to_f32());
        let b = stream.download(&b).unwrap().into_iter().map(|value| value.to_f32());
        assert_eq!(Vec::from_iter(a), [1.125, -448.0, 448.0]);
        assert_eq!(Vec::from_iter(b), [1.0, -448.0, 1024.0]);
        assert_eq!(stream.download(&is_negative).unwrap(), [false, true, false]);

        let x = stream.upload(&[Complex::new(1.0, 2.0)]).unwrap();
        let mut wide = stream.alloc(1).unwrap();
        let mut halves = stream.alloc(1).unwrap();
        let args = (Bool::TRUE, Complex::new(3.0, 4.0), &x, &mut wide, &mut halves);
        // SAFETY: the one thread uses one element of each buffer.
        unsafe { stream.launch(&scale, one_thread(), args) }.unwrap();
        assert_eq!(stream.download(&wide).unwrap(), [Complex::new(-5.0, 10.0)]);
        let expected = Complex::new(f16::from_f32(-5.0), f16::from_f32(10.0));
        assert_eq!(stream.download(&halves).unwrap(), [expected]);
    }
}
