//! Descriptors for the tensor memory accelerator.

use cuda_core::{
    ArgList, Device, ErrorKind, Image, Kernel, LaunchConfig, Program, Swizzle, TensorMap, Tiling,
};

use crate::support::heap::allocations_of;
use crate::support::*;

const SOURCE: &str = r#"
struct alignas(128) CUtensorMap_st { unsigned long long opaque[16]; };
typedef CUtensorMap_st CUtensorMap;

__device__ unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void fetch(const CUtensorMap* map, int x, int y, float* tile, unsigned count) {
    __shared__ unsigned long long barrier;
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" :: "r"(shared(&barrier)) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(shared(&barrier)), "r"(4 * count) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
        :: "r"(shared(tile)), "l"(map), "r"(x), "r"(y), "r"(shared(&barrier)) : "memory");
    // It gives up in the end, so that a wrong map fails its test and does not hang it.
    unsigned done = 0;
    for (long long start = clock64(); !done && clock64() - start < 2000000000;)
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
            : "=r"(done) : "r"(shared(&barrier)) : "memory");
}

extern "C" __global__ void load(int x, const __grid_constant__ CUtensorMap map, int y, float* out, unsigned count) {
    __shared__ alignas(1024) float tile[256];
    fetch(&map, x, y, tile, count);
    for (unsigned i = 0; i < count; i++) out[i] = tile[i];
}

// By tiles of 4 rows of 8.
extern "C" __global__ void negate(const __grid_constant__ CUtensorMap from, const __grid_constant__ CUtensorMap to) {
    __shared__ alignas(128) float tile[32];
    int x = 8 * blockIdx.x, y = 4 * blockIdx.y;
    fetch(&from, x, y, tile, 32);
    for (int i = 0; i < 32; i++) tile[i] = -tile[i];
    asm volatile("fence.proxy.async;"
        "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
        "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
        :: "l"(&to), "r"(x), "r"(y), "r"(shared(tile)) : "memory");
}"#;

type Negate = fn(TensorMap<*const f32>, TensorMap<*mut f32>);

fn kernel(device: &Device, name: &str) -> Kernel {
    Program::new(SOURCE).load(device).unwrap().kernel(name).unwrap()
}

#[test]
fn the_driver_gets_the_axes_from_the_innermost_and_strides_in_bytes() {
    run_each(every_driver(), |fake| {
        let Rig { a, .. } = &Rig::new();
        let (floats, bytes) = (a.alloc::<f32>(4096).unwrap(), a.alloc::<i8>(48).unwrap());
        let packed = Tiling::new(&[2, 3, 16], &[1, 2, 8]);
        floats.view().tensor_map(&packed).unwrap();
        let all = packed.strides(&[100, 20, 1]).steps(&[1, 2, 1]).swizzle(Swizzle::Bytes64);
        floats.view().tensor_map(&all.l2_promotion(256).fill_with_nan(true)).unwrap();
        bytes.view().tensor_map(&Tiling::new(&[48], &[16])).unwrap();
        assert_eq!(
            fake.take_descriptions(),
            [
                "7 [16, 3, 2] [64, 192] [8, 2, 1] [1, 1, 1] [0, 0, 0, 0]",
                "7 [16, 3, 2] [80, 400] [8, 2, 1] [1, 2, 1] [0, 2, 3, 1]",
                "0 [48] [] [16] [1] [0, 0, 0, 0]",
            ]
        );
    });
}

on_fake_and_gpu!(each_broken_rule_is_named);
fn each_broken_rule_is_named(rig: &Rig) {
    let mut buffer = rig.a.alloc::<u32>(64).unwrap();
    let (new, good) = (Tiling::new, || Tiling::new(&[4, 16], &[2, 16]));
    buffer.view().tensor_map(&good()).unwrap();
    let huge = "the stride of axis 0 is 73786976294838206448 bytes, but must be a multiple of 16 below 2^40";
    for (tiling, rule) in [
        (new(&[], &[]), "a tensor map has 1 to 5 axes, not 0"),
        (new(&[1; 6], &[1; 6]), "a tensor map has 1 to 5 axes, not 6"),
        (new(&[4, 16], &[4]), "the shape has 2 axes, but there are 1 in the tile"),
        (good().strides(&[16]), "the shape has 2 axes, but there are 1 in the strides"),
        (good().steps(&[1; 3]), "the shape has 2 axes, but there are 3 in the steps"),
        (new(&[0, 16], &[1, 4]), "axis 0 has 0 elements, but must have 1 to 2^31"),
        (new(&[1 << 32], &[4]), "axis 0 has 4294967296 elements, but must have 1 to 2^31"),
        (new(&[64], &[260]), "the tile has 260 elements along axis 0, but must have 1 to 256"),
        (good().steps(&[9, 1]), "the step along axis 0 is 9, but must be 1 to 8"),
        (good().steps(&[1, 2]), "the last axis has a step of 2, but must have 1"),
        (good().strides(&[1, 4]), "the last axis has a stride of 4, but must have 1"),
        (
            new(&[4, 6], &[1, 4]),
            "the stride of axis 0 is 24 bytes, but must be a multiple of 16 below 2^40",
        ),
        (good().strides(&[usize::MAX - 3, 1]), huge),
        (new(&[64], &[6]), "the tile's rows are 24 bytes, but must be a multiple of 16"),
        (
            good().swizzle(Swizzle::Bytes32),
            "the tile's rows are 64 bytes, but must fit in the swizzle's 32",
        ),
        (new(&[65], &[4]), "the tensor spans 65 elements, but the buffer has 64"),
        (good().strides(&[20, 1]), "the tensor spans 76 elements, but the buffer has 64"),
        (good().l2_promotion(32), "the L2 promotion is 32 bytes, but must be 64, 128 or 256"),
        (
            good().fill_with_nan(true),
            "a tensor of u32 cannot be filled with NaN: only f16, bf16, f32 and f64 can",
        ),
    ] {
        assert_eq!(refusal(buffer.view().tensor_map(&tiling)), rule);
    }
    assert_eq!(
        refusal(buffer.slice(1..).unwrap().tensor_map(&new(&[8], &[4]))),
        "the tensor must start on a 16-byte boundary"
    );
    assert_eq!(
        refusal(buffer.view_mut().tensor_map(&new(&[9], &[4]))),
        "the tensor's rows are 36 bytes, but must be a multiple of 16 for stores to stay inside them"
    );
    let error = refusal(buffer.view().tensor_map(&new(&[2, 2, 16], &[4, 256, 256])));
    assert!(
        error.ends_with("a tile is 1048576 bytes, but a block has 232448 of shared memory"),
        "{error}"
    );
}

#[test]
fn a_device_without_the_accelerator_refuses() {
    run(Config::cuda(13, 0), |fake| {
        fake.set_attribute(127, 0);
        let buffer = Rig::new().a.alloc::<f32>(4).unwrap();
        assert_eq!(
            error_of(buffer.view().tensor_map(&Tiling::new(&[4], &[4])), ErrorKind::Unsupported)
                .to_string(),
            "Ability::TensorMaps is missing: this device or platform cannot do it"
        );
    });
}

#[test]
fn a_map_is_ordered_as_its_buffer_is_and_costs_a_launch_nothing() {
    const PTX: &str = ".version 8.0\n.target sm_90\n.address_size 64\n\
        .entry k(.param .align 64 .b8 read_a[128], .param .align 64 .b8 write_b[128]) { ret; }";
    run(Config::cuda(13, 0), |fake| {
        let Rig { device, a, b, c, .. } = &Rig::new();
        let kernel = Image::from_ptx(PTX).unwrap().load(device).unwrap().kernel("k").unwrap();
        let [x, mut y] = [(); 2].map(|()| a.zeros::<f32>(4).unwrap());
        let (tiling, addresses) = (Tiling::new(&[4], &[4]), [x.address(), y.address()]);
        let from = x.view().tensor_map(&tiling).unwrap();
        let mut to = y.view_mut().tensor_map(&tiling).unwrap();
        // SAFETY: the kernel does nothing.
        let mut launch = |stream: &cuda_core::Stream| unsafe {
            stream.launch(&kernel, one_thread(), (&from, &mut to)).unwrap();
        };
        assert_eq!(fake.calls_of(|| launch(a)), ["cuLaunchKernel"]);
        assert_eq!(allocations_of(|| launch(a)), 0);
        launch(b);
        launch(c);
        a.download(&y).unwrap();
        assert_eq!(fake.pending(), 0);
        let maps = addresses.map(|address| [&address.to_ne_bytes()[..], &[0; 120]].concat());
        assert_eq!(fake.launches()[3].arguments, maps);
    });
}

#[test]
fn on_blackwell_the_map_of_a_tensor_under_128_kib_has_one_bit_cleared() {
    const PTX: &str = ".version 8.0\n.target sm_90\n.address_size 64\n\
        .entry k(.param .align 64 .b8 map[128]) { ret; }";
    let blackwells = [(10, 0), (12, 0)].map(|arch| Config { arch, ..Config::cuda(13, 2) });
    run_each(blackwells, |fake| {
        let Rig { device, a, .. } = &Rig::new();
        let kernel = Image::from_ptx(PTX).unwrap().load(device).unwrap().kernel("k").unwrap();
        let buffer = a.zeros::<f32>(1 << 16).unwrap();
        // With their gaps, these span 4 bytes less than 128 KiB, and exactly that.
        for (width, second_word) in [(15, !(1_u64 << 21)), (16, u64::MAX)] {
            let tiling = Tiling::new(&[2, width], &[1, 4]).strides(&[(32 << 10) - 16, 1]);
            let map = buffer.view().tensor_map(&tiling).unwrap();
            // SAFETY: the kernel does nothing.
            unsafe { a.launch(&kernel, one_thread(), (&map,)) }.unwrap();
            let expected = [&[buffer.address(), second_word][..], &[u64::MAX; 14]].concat();
            let launched = fake.launches().pop().unwrap();
            assert_eq!(launched.arguments, [bytemuck::cast_slice::<u64, u8>(&expected)]);
        }
    });
}

#[test]
#[cfg(all(feature = "float8", feature = "num-complex"))]
fn a_type_that_the_hardware_lacks_is_moved_as_an_integer_of_its_size() {
    run(Config::cuda(13, 0), |fake| {
        let buffer = Rig::new().a.alloc::<u8>(256).unwrap();
        let bytes = buffer.view();
        let tiling = Tiling::new(&[16], &[16]);
        bytes.cast::<cuda_core::element::Bool>().unwrap().tensor_map(&tiling).unwrap();
        bytes.cast::<float8::F8E4M3>().unwrap().tensor_map(&tiling).unwrap();
        bytes.cast::<num_complex::Complex32>().unwrap().tensor_map(&tiling).unwrap();
        let types = fake.take_descriptions().into_iter().map(|text| text[..2].to_owned());
        assert_eq!(Vec::from_iter(types), ["0 ", "0 ", "4 "]);
        assert_eq!(
            refusal(bytes.cast::<num_complex::Complex64>().unwrap().tensor_map(&tiling)),
            "a tensor map has no element as large as Complex<f64>: cast the view to f64"
        );
    });
}

mod real_libraries {
    use cuda_core::{Arch, ImageKind};

    use super::*;

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_signature_with_maps_is_checked() {
        run(Config::cuda(13, 99), |_| {
            let program = Program::new(SOURCE);
            program.compile(ImageKind::Cubin, Arch::new(9, 0)).unwrap();
            let image = program.compile(ImageKind::Ptx, Arch::new(9, 0)).unwrap();
            let negate = image.load(&Device::new(0).unwrap()).unwrap().kernel("negate").unwrap();
            negate.clone().typed::<Negate>().unwrap();
            let error = refusal(negate.typed::<fn(TensorMap<*const f32>, *mut f32)>());
            assert!(error.ends_with("parameter 2 is `CUtensorMap_st`, not a pointer"), "{error}");
        });
    }
}

#[test]
#[ignore = "needs a GPU"]
fn tiles_are_loaded_and_stored_and_the_gaps_are_left_alone_on_gpu() {
    let rig = Rig::new();
    let negate = kernel(&rig.device, "negate").typed::<Negate>().unwrap();
    let input = rig.a.upload(&Vec::from_iter((0..6 * 16).map(|i| i as f32))).unwrap();
    for width in [12, 9] {
        let mut output = rig.a.upload(&[0.5_f32; 8 * 20]).unwrap();
        let tiling = |width, stride| Tiling::new(&[6, width], &[4, 8]).strides(&[stride, 1]);
        let from = input.view().tensor_map(&tiling(width, 16)).unwrap();
        let mut to = output.view_mut().tensor_map(&tiling(12, 20)).unwrap();
        rig.stall(&rig.b);
        // SAFETY: it loads by the first map and stores by the second.
        unsafe { rig.b.launch(&negate, LaunchConfig::new((2, 2), 1), (&from, &mut to)) }.unwrap();
        let expected = (0..8 * 20).map(|i| match (i / 20, i % 20) {
            (y, x) if y < 6 && x < width => -((16 * y + x) as f32),
            (..6, ..12) => 0.0,
            _ => 0.5,
        });
        assert_eq!(rig.c.download(&output).unwrap(), Vec::from_iter(expected), "{width}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn steps_swizzles_and_fills_shape_the_tile_on_gpu() {
    let Rig { device, a, .. } = &Rig::new();
    let kernel = kernel(device, "load");
    let input = a.upload(&Vec::from_iter((0..8 * 32).map(|i| i as f32))).unwrap();
    let load = |tiling: Tiling, x: i32, y: i32, count: u32| {
        let map = input.view().tensor_map(&tiling).unwrap();
        let (mut tile, mut args) = (a.zeros::<f32>(count as usize).unwrap(), ArgList::new());
        // In a list, the map is aligned to no more than 16 bytes.
        args.push(x).push(&map).push(y).push(&mut tile).push(count);
        // SAFETY: the tile has `count` elements.
        unsafe { a.launch(&kernel, one_thread(), &mut args) }.unwrap();
        let tile = a.download(&tile).unwrap();
        Vec::from_iter(tile.iter().map(|value| if value.is_nan() { -1 } else { *value as i32 }))
    };
    let tiles = |tile: [usize; 2]| Tiling::new(&[8, 32], &tile);
    assert_eq!(load(tiles([2, 4]).l2_promotion(128), 4, 7, 8), [228, 229, 230, 231, 0, 0, 0, 0]);
    assert_eq!(
        load(tiles([2, 4]).fill_with_nan(true), 4, 7, 8),
        [228, 229, 230, 231, -1, -1, -1, -1]
    );
    assert_eq!(load(tiles([6, 4]).steps(&[3, 1]), 0, 1, 8), [32, 33, 34, 35, 128, 129, 130, 131]);
    let shuffled = Vec::from_iter((0..256).map(|i| i ^ (i / 32 * 4)));
    assert_eq!(load(tiles([8, 32]).swizzle(Swizzle::Bytes128), 0, 0, 256), shuffled);
}
