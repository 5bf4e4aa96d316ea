//! Tensor maps that are im2col or interleaved, have another format, or are made from a template.

use cuda_core::tensor_map::{Format, Interleave};
use cuda_core::{ErrorKind, Program, Stream, Swizzle, TensorMap, Tiling, View};

use crate::support::*;

const SOURCE: &str = r#"
struct alignas(128) CUtensorMap_st { unsigned long long opaque[16]; };
struct Coordinates { int at[6]; };

__device__ unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// The last two coordinates are a filter's offsets for an im2col map, and negative for a tiled one.
extern "C" __global__ void load(const __grid_constant__ CUtensorMap_st map, Coordinates c, float* out, unsigned count) {
    __shared__ alignas(1024) float tile[256];
    __shared__ unsigned long long barrier;
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" :: "r"(shared(&barrier)) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(shared(&barrier)), "r"(4 * count) : "memory");
    #define LOAD(form, offsets) asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global" form \
        ".mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], [%6]" offsets ";" \
        :: "r"(shared(tile)), "l"(&map), "r"(c.at[0]), "r"(c.at[1]), "r"(c.at[2]), "r"(c.at[3]), \
           "r"(shared(&barrier)), "h"((short)c.at[4]), "h"((short)c.at[5]) : "memory")
    if (c.at[4] < 0) LOAD("", ""); else LOAD(".im2col", ", {%7, %8}");
    // It gives up in the end, so that a wrong map fails its test and does not hang it.
    unsigned done = 0;
    for (long long start = clock64(); !done && clock64() - start < 200000000;)
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
            : "=r"(done) : "r"(shared(&barrier)) : "memory");
    for (unsigned i = 0; i < count; i++) out[i] = done ? tile[i] : -1;
}"#;

const ORIGIN: [i32; 6] = [0, 0, 0, 0, -1, -1];

fn load(stream: &Stream, map: &TensorMap<View<'_, f32>>, at: [i32; 6], count: u32) -> Vec<f32> {
    let kernel = Program::new(SOURCE).load(stream.device()).unwrap().kernel("load").unwrap();
    let mut tile = stream.alloc::<f32>(count as usize).unwrap();
    // SAFETY: the tile has `count` elements.
    unsafe { stream.launch(&kernel, one_thread(), (map, at, &mut tile, count)) }.unwrap();
    stream.download(&tile).unwrap()
}

/// The number in each group of four equal floats.
fn groups(floats: Vec<f32>) -> Vec<i32> {
    assert!(floats.chunks(4).all(|group| group == [group[0]; 4]), "{floats:?}");
    floats.chunks(4).map(|group| group[0] as i32).collect()
}

/// Groups of four equal floats, which count from 1.
fn numbered_groups(count: usize) -> Vec<f32> {
    (0..4 * count).map(|at| (at / 4 + 1) as f32).collect()
}

fn blackwell(major: u32, minor: u32) -> Config {
    Config { arch: (10, 0), ..Config::cuda(major, minor) }
}

#[test]
fn the_driver_gets_corners_groups_and_formats() {
    run(blackwell(13, 0), |fake| {
        let Rig { a, .. } = &Rig::new();
        let (floats, bytes) = (a.alloc::<f32>(4096).unwrap(), a.alloc::<u8>(192).unwrap());
        for tiling in [
            Tiling::im2col(&[2, 3, 5, 8], 16, 4, &[-1, 0], &[-2, 1]).steps(&[1, 2, 1, 1]),
            Tiling::new(&[2, 3, 5], &[2, 1, 4]).interleave(Interleave::Bytes16),
            Tiling::new(&[8], &[4]).format(Format::F32FlushToZero),
            Tiling::new(&[8], &[4]).format(Format::Tf32).fill_with_nan(true),
            Tiling::new(&[8], &[4]).format(Format::Tf32FlushToZero),
        ] {
            floats.view().tensor_map(&tiling).unwrap();
        }
        for format in [Format::Bits4, Format::Bits4Padded, Format::Bits6Padded] {
            bytes.view().tensor_map(&Tiling::new(&[2, 128], &[1, 128]).format(format)).unwrap();
        }
        let expected = [
            "7 [8, 5, 3, 2] [32, 160, 480] [[0, -1], [1, -2]] 4 16 [1, 1, 2, 1] [0, 0, 0, 0]",
            "7 [5, 3, 2] [80, 240] [4, 1, 2] [1, 1, 1] [1, 0, 0, 0]",
            "10 [8] [] [4] [1] [0, 0, 0, 0]",
            "11 [8] [] [4] [1] [0, 0, 0, 1]",
            "12 [8] [] [4] [1] [0, 0, 0, 0]",
            "13 [128, 2] [64] [128, 1] [1, 1] [0, 0, 0, 0]",
            "14 [128, 2] [64] [128, 1] [1, 1] [0, 0, 0, 0]",
            "15 [128, 2] [96] [128, 1] [1, 1] [0, 0, 0, 0]",
        ];
        assert_eq!(fake.take_descriptions(), expected);
    });
}

#[test]
fn each_rule_for_values_of_less_than_a_byte_is_named() {
    run(blackwell(13, 0), |_| {
        use Format::*;
        let mut bytes = Rig::new().a.alloc::<u8>(191).unwrap();
        let rows = |format, row, tile| Tiling::new(&[2, row], &[1, tile]).format(format);
        for (tiling, rule) in [
            (
                rows(Bits4, 33, 32),
                "the stride of axis 0 is 16.5 bytes, but must be a multiple of 16 below 2^40",
            ),
            (
                rows(Bits4, 31, 32).strides(&[32, 1]),
                "the tensor's rows have 31 values, but Format::Bits4 needs a multiple of 2",
            ),
            (rows(Bits4, 32, 16), "the tile's rows are 8 bytes, but must be a multiple of 16"),
            (rows(Bits4, 32, 32).fill_with_nan(true), "Format::Bits4 cannot be filled with NaN"),
            (
                rows(Bits4Padded, 64, 128),
                "the tensor's rows have 64 values, but Format::Bits4Padded needs a multiple of 128",
            ),
            (
                rows(Bits4Padded, 128, 64),
                "the tile's rows have 64 values, but Format::Bits4Padded needs 128",
            ),
            (
                rows(Bits4Padded, 128, 128).strides(&[160, 1]),
                "the stride of axis 0 is 80 bytes, but must be a multiple of 32 below 2^40",
            ),
            (
                rows(Bits4Padded, 128, 128).swizzle(Swizzle::Bytes64),
                "the tile's rows are 128 bytes, but must fit in the swizzle's 64",
            ),
            (rows(Bits6Padded, 128, 128), "the tensor spans 192 elements, but the buffer has 191"),
            (rows(Tf32, 4, 4), "Format::Tf32 is for a view of f32, not of u8: cast the view"),
        ] {
            assert_eq!(refusal(bytes.view().tensor_map(&tiling)), rule);
        }
        let padded = rows(Bits4Padded, 128, 128);
        let shifted = refusal(bytes.slice(16..).unwrap().tensor_map(&padded));
        assert_eq!(shifted, "the tensor must start on a 32-byte boundary");
        assert_eq!(
            refusal(bytes.view_mut().tensor_map(&padded)),
            "Format::Bits4Padded cannot store"
        );
    });
}

#[test]
fn values_of_less_than_a_byte_need_blackwell_and_its_driver() {
    let configs = [Config::cuda(13, 0)]
        .into_iter()
        .chain(cfg!(feature = "cuda-12").then(|| blackwell(12, 7)));
    run_each(configs, |_| {
        let bytes = Rig::new().a.alloc::<u8>(16).unwrap();
        let made = bytes.view().tensor_map(&Tiling::new(&[32], &[32]).format(Format::Bits4));
        let error = error_of(made, ErrorKind::Unsupported).to_string();
        assert!(error.starts_with("Ability::PackedTensorMaps is missing"), "{error}");
    });
}

on_fake_and_gpu!(each_rule_for_im2col_and_interleaving_is_named);
fn each_rule_for_im2col_and_interleaving_is_named(Rig { a, .. }: &Rig) {
    let floats = a.alloc::<f32>(96).unwrap();
    let images = |pixels, channels, lower: &[i32], upper: &[i32]| {
        Tiling::im2col(&[2, 3, 4, 4], pixels, channels, lower, upper)
    };
    // The driver takes the limits themselves.
    for tiling in [
        images(1024, 4, &[-128, 0], &[127, -3]),
        images(1, 256, &[0; 2], &[0; 2]),
        Tiling::im2col(&[1, 1, 4], 1, 4, &[-32768], &[32767]),
        Tiling::im2col(&[1, 1, 1, 1, 4], 1, 4, &[-16; 3], &[15; 3]),
        Tiling::new(&[2, 3, 4], &[1, 1, 4]).interleave(Interleave::Bytes16),
    ] {
        floats.view().tensor_map(&tiling).unwrap();
    }
    let interleaved =
        |shape: &[usize], tile: &[usize]| Tiling::new(shape, tile).interleave(Interleave::Bytes16);
    for (tiling, rule) in [
        (Tiling::im2col(&[2, 4], 1, 4, &[], &[]), "an im2col map has 3 to 5 axes, not 2"),
        (images(1025, 4, &[0; 2], &[0; 2]), "a load has 1025 pixels, but must have 1 to 1024"),
        (images(1, 260, &[0; 2], &[0; 2]), "a load has 260 channels, but must have 1 to 256"),
        (
            images(1, 2, &[0; 2], &[0; 2]),
            "the tile's rows are 8 bytes, but must be a multiple of 16",
        ),
        (images(1, 4, &[0], &[0; 2]), "an image has 2 axes, but there are 1 in the lower corner"),
        (
            images(1, 4, &[0; 2], &[0, 128]),
            "the upper corner has an offset of 128, but with 4 axes must have -128 to 127",
        ),
        (images(1, 4, &[1, 0], &[-2, 0]), "the corners leave no pixels along axis 1"),
        (interleaved(&[2, 4], &[1, 4]), "an interleaved map has 3 to 5 axes, not 2"),
        (
            Tiling::new(&[1; 3], &[1, 1, 4]).interleave(Interleave::Bytes32),
            "Interleave::Bytes32 needs Swizzle::Bytes32",
        ),
        (
            interleaved(&[1, 2, 4], &[1, 2, 4]),
            "an interleaved tile has 2 groups of channels, but must have 1",
        ),
        (
            interleaved(&[1, 2, 4], &[1, 1, 2]),
            "an interleaved tile's rows have 2 pixels, but must have a multiple of 4",
        ),
        (
            images(1, 8, &[0; 2], &[0; 2]).interleave(Interleave::Bytes16),
            "a load has 8 channels, but must have the 4 of a group",
        ),
        (
            interleaved(&[1, 5, 5], &[1, 1, 4]),
            "the tensor spans 100 elements, but the buffer has 96",
        ),
    ] {
        assert_eq!(refusal(floats.view().tensor_map(&tiling)), rule);
    }
}

#[test]
fn a_template_checks_each_new_view_and_only_replaces_the_address() {
    run_each(with_devices(2), |fake| {
        let Rig { a, .. } = &Rig::new();
        let tiling = Tiling::new(&[9], &[4]);
        let template = a.alloc::<f32>(9).unwrap().view().tensor_map(&tiling).unwrap().template();
        let (mut other, far) = (a.alloc::<f32>(12).unwrap(), Rig::on(1).a.alloc::<f32>(9).unwrap());
        let mut calls = fake.calls_of(|| other.view().tensor_map_from(&template).unwrap());
        calls.retain(|call| call.starts_with("cuTensorMap"));
        assert_eq!(calls, ["cuTensorMapReplaceAddress"]);
        let at = |start: usize| refusal(other.slice(start..).unwrap().tensor_map_from(&template));
        assert_eq!(at(4), "the tensor spans 9 elements, but the buffer has 8");
        assert_eq!(at(1), "the tensor must start on a 16-byte boundary");
        let store = refusal(other.view_mut().tensor_map_from(&template));
        assert!(store.ends_with("for stores to stay inside them"), "{store}");
        let far = refusal(far.view().tensor_map_from(&template));
        assert!(
            far.starts_with("the template is for device 0, but the buffer is on device 1"),
            "{far}"
        );
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_templates_map_loads_from_its_new_buffer_after_its_writer_on_gpu() {
    let rig = Rig::new();
    let tiling = Tiling::new(&[1, 1, 3, 4], &[1, 1, 2, 4]);
    let first = rig.a.zeros::<f32>(12).unwrap();
    let template = first.view().tensor_map(&tiling).unwrap().template();
    let (values, mut second) =
        (rig.a.upload(&numbered_groups(4)).unwrap(), rig.a.zeros(16).unwrap());
    assert_eq!(
        groups(load(&rig.b, &second.view().tensor_map_from(&template).unwrap(), ORIGIN, 8)),
        [0, 0]
    );
    rig.stall(&rig.a);
    rig.a.copy(&values, &mut second).unwrap();
    let map = second.slice(4..).unwrap().tensor_map_from(&template).unwrap();
    assert_eq!(groups(load(&rig.b, &map, ORIGIN, 8)), [2, 3]);
}

#[test]
#[ignore = "needs a GPU"]
fn an_im2col_load_visits_the_pixels_under_one_tap_of_a_filter_on_gpu() {
    let Rig { a, .. } = &Rig::new();
    // Two images of 3 rows of 4 pixels, which count from 1.
    let images = a.upload(&numbered_groups(24)).unwrap();
    let visit = |lower: [i32; 2], upper: [i32; 2], step: usize, [dx, dy]: [i32; 2]| {
        let tiling = Tiling::im2col(&[2, 3, 4, 4], 8, 4, &lower, &upper).steps(&[1, 1, step, 1]);
        let map = images.view().tensor_map(&tiling).unwrap();
        groups(load(a, &map, [0, lower[1], lower[0], 0, dx, dy], 32))
    };
    let found = [
        // A filter of 2 rows of 3, at its first tap and its last.
        visit([0, 0], [-1, -2], 1, [0, 0]),
        visit([0, 0], [-1, -2], 1, [2, 1]),
        // A filter of 1 row of 3, padded on both sides, and then with a stride of 2 too.
        visit([0, -1], [0, -1], 1, [0, 0]),
        visit([0, -1], [0, -1], 2, [0, 0]),
    ];
    let expected = [
        [1, 2, 5, 6, 13, 14, 17, 18],
        [7, 8, 11, 12, 19, 20, 23, 24],
        [0, 1, 2, 3, 0, 5, 6, 7],
        [0, 2, 0, 6, 0, 10, 0, 14],
    ];
    assert_eq!(found, expected);
}

#[test]
#[ignore = "needs a GPU"]
fn an_interleaved_load_takes_one_group_of_each_pixel_on_gpu() {
    let Rig { a, .. } = &Rig::new();
    // Two images, of two groups of channels, of 3 rows of 5 pixels.
    let (shape, images) = ([2, 2, 3, 5], a.upload(&numbered_groups(120)).unwrap());
    let visit = |tiling: Tiling, at, count| {
        groups(load(a, &images.view().tensor_map(&tiling).unwrap(), at, count))
    };
    let narrow = |tiling: Tiling| tiling.interleave(Interleave::Bytes16);
    let wide = |tiling: Tiling| tiling.interleave(Interleave::Bytes32).swizzle(Swizzle::Bytes32);
    let found = [
        visit(narrow(Tiling::new(&shape, &[2, 1, 2, 4])), [2, 1, 1, 0, -1, -1], 64),
        visit(wide(Tiling::new(&shape, &[1, 1, 1, 4])), [2, 1, 0, 0, -1, -1], 32),
        visit(narrow(Tiling::im2col(&shape, 8, 4, &[0, 0], &[-1, -2])), [0, 0, 1, 0, 1, 0], 32),
        visit(wide(Tiling::im2col(&shape, 4, 8, &[0, 0], &[-1, -2])), [0; 6], 32),
    ];
    let expected: [&[i32]; 4] = [
        &[23, 24, 25, 0, 28, 29, 30, 0, 53, 54, 55, 0, 58, 59, 60, 0],
        &[15, 16, 17, 18, 19, 20, 0, 0],
        &[17, 18, 19, 22, 23, 24, 47, 48],
        &[1, 2, 3, 4, 5, 6, 11, 12],
    ];
    assert_eq!(found, expected);
}

#[test]
#[ignore = "needs a GPU"]
fn tf32_is_rounded_as_it_is_loaded_on_gpu() {
    let Rig { a, .. } = &Rig::new();
    let values = [1.0 + 0.75 / 1024.0, 1.0 + 0.25 / 1024.0, -3.0, 0.1_f32];
    let floats = a.upload(&values).unwrap();
    let loaded = [Format::Tf32, Format::Tf32FlushToZero, Format::F32FlushToZero].map(|format| {
        let tiling = Tiling::new(&[1, 1, 1, 4], &[1, 1, 1, 4]).format(format);
        load(a, &floats.view().tensor_map(&tiling).unwrap(), ORIGIN, 4)
    });
    let rounded = [1.0 + 1.0 / 1024.0, 1.0, -3.0, 1638.0 / 16384.0];
    assert_eq!(loaded, [rounded, rounded, values]);
}
