//! Mipmaps, cubes, sRGB and anisotropy.

use cuda_core::ArrayShape::*;
use cuda_core::{Arg, Array, EdgeMode, LaunchConfig, Program, Sampling, Stream, Texture};

use crate::support::*;

const SOURCE: &str = r#"
#define SAMPLE(name, read) extern "C" __global__ void name(cudaTextureObject_t t, const float4* at, float* out) { \
    float x = at[threadIdx.x].x, y = at[threadIdx.x].y, z = at[threadIdx.x].z, w = at[threadIdx.x].w; \
    out[threadIdx.x] = read; }
SAMPLE(level, tex2DLod<float>(t, x, y, w))
SAMPLE(gradient, tex2DGrad<float>(t, x, y, make_float2(z, 0), make_float2(0, w)))
SAMPLE(cube, texCubemap<float>(t, x, y, z))
SAMPLE(cubes, texCubemapLayered<float>(t, x, y, z, w))
SAMPLE(cube_level, texCubemapLod<float>(t, x, y, z, w))
SAMPLE(gray, tex1D<float>(t, x))
SAMPLE(fetch_gray, tex1Dfetch<float>(t, x))
__device__ float pick(float4 v, int i) { return i == 0 ? v.x : i == 1 ? v.y : i == 2 ? v.z : v.w; }
SAMPLE(channel, pick(tex1D<float4>(t, x), w))
SAMPLE(second, tex1D<float2>(t, x).y)

SAMPLE(volume, tex3D<float>(t, x, y, z))
SAMPLE(line, tex1D<float>(t, x))

#define NUMBER(name, write) extern "C" __global__ void name(cudaSurfaceObject_t s) { \
    int x = 4 * threadIdx.x, y = threadIdx.y, z = blockIdx.x; \
    float value = threadIdx.x + blockDim.x * (y + blockDim.y * z); write; }
NUMBER(number_line, surf1Dwrite(value, s, x))
NUMBER(number_volume, surf3Dwrite(value, s, x, y, z))
NUMBER(number_lines, surf1DLayeredwrite(value, s, x, z))
NUMBER(number_planes, surf2DLayeredwrite(value, s, x, y, z))
NUMBER(number_cube, surfCubemapwrite(value, s, x, y, z))
NUMBER(number_cubes, surfCubemapLayeredwrite(value, s, x, y, z))

extern "C" __global__ void halve(cudaTextureObject_t from, cudaSurfaceObject_t to) {
    int x = threadIdx.x, y = threadIdx.y;
    surf2Dwrite(tex2D<float>(from, 2 * x + 1, 2 * y + 1), to, 4 * x, y);
}"#;

fn sample<B>(stream: &Stream, kernel: &str, texture: &Texture<B>, points: &[[f32; 4]]) -> Vec<f32>
where
    for<'a> &'a Texture<B>: Arg<'a>,
{
    let kernel = Program::new(SOURCE).load(stream.device()).unwrap().kernel(kernel).unwrap();
    let (at, mut out) = (stream.upload(points).unwrap(), stream.alloc(points.len()).unwrap());
    let config = LaunchConfig::new(1, points.len() as u32);
    // SAFETY: each thread reads one point and writes one value.
    unsafe { stream.launch(&kernel, config, (texture, &at, &mut out)) }.unwrap();
    stream.download(&out).unwrap()
}

/// A square of 16 by 16 whose level `n` is all `10 * n`.
fn numbered_levels(stream: &Stream) -> Array<f32> {
    let mut array = stream.alloc_mipmapped_array(Plane(16, 16), 5).unwrap();
    for (index, level) in array.levels_mut().enumerate() {
        stream.copy_to_level(&vec![10.0 * index as f32; 256 >> (2 * index)][..], level).unwrap();
    }
    array
}

fn unit() -> Sampling {
    Sampling::new().normalize_coordinates(true)
}

on_fake_and_gpu!(every_level_of_every_shape_keeps_its_own_elements_across_streams);
fn every_level_of_every_shape_keeps_its_own_elements_across_streams(rig: &Rig) {
    for levels in [
        [(Line(5), 5), (Line(2), 2), (Line(1), 1)],
        [(Plane(7, 2), 14), (Plane(3, 1), 3), (Plane(1, 1), 1)],
        [(Volume(2, 3, 4), 24), (Volume(1, 1, 2), 2), (Volume(1, 1, 1), 1)],
        [(LayeredLines(4, 3), 12), (LayeredLines(2, 3), 6), (LayeredLines(1, 3), 3)],
        [(LayeredPlanes(4, 2, 3), 24), (LayeredPlanes(2, 1, 3), 6), (LayeredPlanes(1, 1, 3), 3)],
        [(Cube(4), 96), (Cube(2), 24), (Cube(1), 6)],
        [(LayeredCubes(4, 2), 192), (LayeredCubes(2, 2), 48), (LayeredCubes(1, 2), 12)],
    ] {
        let elements =
            |index: usize| Vec::from_iter((0..levels[index].1).map(|at| 1000 * index as u32 + at));
        let mut array = rig.a.alloc_mipmapped_array::<u32>(levels[0].0, 3).unwrap();
        let sources = [0, 1, 2].map(|index| rig.a.upload(&elements(index)).unwrap());
        rig.stall(&rig.a);
        for (level, source) in array.levels_mut().zip(&sources) {
            rig.a.copy_to_level(source, level).unwrap();
        }
        for (index, (shape, len)) in levels.into_iter().enumerate() {
            let (level, mut copy) =
                (array.level(index).unwrap(), rig.b.alloc(len as usize).unwrap());
            rig.b.copy_from_level(level, &mut copy).unwrap();
            assert_eq!((level.shape(), rig.b.download(&copy).unwrap()), (shape, elements(index)));
            assert_eq!(rig.c.download_level(level).unwrap(), elements(index));
        }
        assert_eq!(rig.c.download_array(&array).unwrap(), elements(0));
    }
}

on_fake_and_gpu!(each_broken_rule_is_named);
fn each_broken_rule_is_named(Rig { a, .. }: &Rig) {
    for (shape, levels, rule) in [
        (Plane(7, 2), 4, "an array that is Plane(7, 2) has 1 to 3 levels, not 4"),
        (Cube(2), 3, "an array that is Cube(2) has 1 to 2 levels, not 3"),
        (Line(1), 0, "an array that is Line(1) has 1 to 1 levels, not 0"),
        (Cube(0), 1, "an array cannot be Cube(0): where it has 0, this device allows 1 to 32768"),
        (
            LayeredCubes(1, 342),
            1,
            "an array cannot be LayeredCubes(1, 342): where it has 2052, this device allows 1 to 2046",
        ),
        (
            Plane(32769, 1),
            2,
            "a mipmapped array cannot be Plane(32769, 1): where it has 32769, this device allows 1 to 32768",
        ),
    ] {
        assert_eq!(refusal(a.alloc_mipmapped_array::<f32>(shape, levels)), rule);
    }
    a.alloc_array::<u8>(LayeredCubes(1, 341)).unwrap();
    let levels = numbered_levels(a);
    assert_eq!(refusal(levels.level(5)), "there is no level 5: the array has 5");
    for (sampling, rule) in [
        (Sampling::new(), "a texture of several levels needs `normalize_coordinates`"),
        (unit().anisotropy(17), "the anisotropy is 17, but must be 1 to 16"),
        (unit().level_bias(f32::NAN), "the level bias is NaN, but must be finite"),
        (
            unit().level_range(1.0..=5.0),
            "the range of levels is 1 to 5, but must lie within 0 to 4",
        ),
        (unit().seamless_cube(true), "only a cube can be seamless"),
        (unit().decode_srgb(true), "only `u8` with `normalize_integers` can be sRGB"),
    ] {
        assert_eq!(refusal(levels.texture(&sampling)), rule);
    }
    let one_level = refusal(levels.level(1).unwrap().texture(&unit().level_bias(1.0)));
    assert!(
        one_level.starts_with("a texture of one level has no options for levels"),
        "{one_level}"
    );
    let cube = a.alloc_array::<f32>(Cube(2)).unwrap();
    let cubes = a.alloc_mipmapped_array::<f32>(Cube(2), 2).unwrap();
    let of_level = refusal(cubes.level(0).unwrap().texture(&unit()));
    assert!(of_level.starts_with("one level of layers or cubes cannot be a texture"), "{of_level}");
    let bordered = unit().seamless_cube(true).edges([EdgeMode::Border; 3]);
    assert_eq!(refusal(cube.texture(&bordered)), "a seamless cube has no edges to set");
}

#[test]
fn the_driver_gets_each_option_and_a_drop_does_not_stall() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let make = || rig.a.alloc_mipmapped_array::<[u8; 4]>(LayeredCubes(8, 2), 4).unwrap();
        let (array, colors) = (make(), unit().normalize_integers(true));
        array.texture(&colors.decode_srgb(true).seamless_cube(true)).unwrap();
        let detail = colors.anisotropy(8).interpolate_levels(true).level_bias(-0.5);
        array.texture(&detail.level_range(1.0..=2.5)).unwrap();
        let expected = [
            "array [8, 8, 12] [1, 4, 7]",
            "4 levels",
            "texture 1 [1, 1, 1, 0, 82]",
            "detail [0, 0] [0.0, 0.0, 3.0]",
            "texture 1 [1, 1, 1, 0, 34]",
            "detail [8, 1] [-0.5, 1.0, 2.5]",
        ];
        assert_eq!(fake.take_descriptions(), expected);
        rig.stall(&rig.b);
        drop((array, make()));
        assert_eq!(fake.take_stalls(), [""; 0]);
        let calls = fake.calls_of(|| rig.device.pool().unwrap().trim().unwrap());
        assert_eq!(calls.iter().filter(|call| **call == "cuMipmappedArrayDestroy").count(), 2);
        assert_eq!(fake.texture_objects(), 0);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_captured_chain_of_kernels_makes_each_level_from_the_last_on_gpu() {
    let Rig { device, a, b, .. } = &Rig::new();
    let halve = Program::new(SOURCE).load(device).unwrap().kernel("halve").unwrap();
    let mut image = a.alloc_mipmapped_array::<f32>(Plane(4, 4), 3).unwrap();
    let shrink = |stream: &Stream| {
        (1..3).try_for_each(|index| {
            let mut levels = image.levels_mut();
            let (larger, smaller) = (levels.nth(index - 1).unwrap(), levels.next().unwrap());
            let from = larger.view().texture(&Sampling::new().interpolate(true))?;
            let config = LaunchConfig::new(1, (4 >> index, 4 >> index));
            // SAFETY: each thread samples the texture and writes one element of the surface.
            unsafe { stream.launch(&halve, config, (&from, &mut smaller.surface_mut()?)) }
        })
    };
    let mut shrink = b.capture(shrink).unwrap().instantiate().unwrap();
    a.copy_to_array(&std::array::from_fn::<_, 16, _>(|at| at as f32), &mut image).unwrap();
    b.replay(&mut shrink).unwrap();
    assert_eq!(a.download_level(image.level(1).unwrap()).unwrap(), [2.5, 4.5, 10.5, 12.5]);
    assert_eq!(a.download_level(image.level(2).unwrap()).unwrap(), [7.5]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_surface_writes_its_own_level_of_every_shape_on_gpu() {
    let Rig { device, a, .. } = &Rig::new();
    let (module, mut wrong) = (Program::new(SOURCE).load(device).unwrap(), Vec::new());
    for (name, shape, sizes) in [
        ("line", Line(32), [[32, 1, 1], [16, 1, 1]]),
        ("volume", Volume(32, 32, 4), [[32, 32, 4], [16, 16, 2]]),
        ("lines", LayeredLines(32, 3), [[32, 1, 3], [16, 1, 3]]),
        ("planes", LayeredPlanes(32, 32, 3), [[32, 32, 3], [16, 16, 3]]),
        ("cube", Cube(32), [[32, 32, 6], [16, 16, 6]]),
        ("cubes", LayeredCubes(32, 2), [[32, 32, 12], [16, 16, 12]]),
    ] {
        let kernel = module.kernel(&format!("number_{name}")).unwrap();
        let mut array = a.alloc_mipmapped_array::<f32>(shape, 2).unwrap();
        for (level, [x, y, z]) in array.levels_mut().zip(sizes) {
            let (config, mut surface) =
                (LaunchConfig::new(z, (x, y)), level.surface_mut().unwrap());
            // SAFETY: each thread writes one element of the surface.
            unsafe { a.launch(&kernel, config, (&mut surface,)) }.unwrap();
        }
        for (index, [x, y, z]) in sizes.into_iter().enumerate() {
            let (level, numbers) =
                (array.level(index).unwrap(), (0..x * y * z).map(|at| at as f32));
            if !a.download_level(level).unwrap().into_iter().eq(numbers) {
                wrong.push(format!("the surface of {name} {index}"));
            }
            let last = [[x as f32 - 0.5, y as f32 - 0.5, z as f32 - 0.5, 0.0]];
            if let Ok(texture) = level.texture(&Sampling::new())
                && sample(a, name, &texture, &last) != [(x * y * z - 1) as f32]
            {
                wrong.push(format!("the texture of {name} {index}"));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
#[ignore = "needs a GPU"]
fn the_options_for_levels_and_anisotropy_choose_the_level_on_gpu() {
    let Rig { a, .. } = &Rig::new();
    let array = numbered_levels(a);
    let at_levels = |sampling: Sampling| {
        let points = [0.0, 1.125, 2.75, 9.0].map(|level| [0.5, 0.5, 0.0, level]);
        sample(a, "level", &array.texture(&sampling).unwrap(), &points)
    };
    // The gradients span 2 by 2 elements, and 8 by 1.
    let by_gradients = |sampling: Sampling| {
        let points = [[0.5, 0.5, 0.125, 0.125], [0.5, 0.5, 0.5, 0.0625]];
        sample(a, "gradient", &array.texture(&sampling.interpolate(true)).unwrap(), &points)
    };
    let found = [
        at_levels(unit()),
        at_levels(unit().interpolate_levels(true)),
        at_levels(unit().level_range(1.0..=2.0)),
        by_gradients(unit()),
        by_gradients(unit().level_bias(1.0)),
        by_gradients(unit().anisotropy(2)),
        by_gradients(unit().anisotropy(8)),
    ];
    let expected: [&[f32]; 7] = [
        &[0.0, 10.0, 30.0, 40.0],
        &[0.0, 11.25, 27.5, 40.0],
        &[10.0, 10.0, 20.0, 20.0],
        &[10.0, 30.0],
        &[20.0, 40.0],
        &[10.0, 20.0],
        &[10.0, 0.0],
    ];
    assert_eq!(found, expected);
}

#[test]
#[ignore = "needs a GPU"]
fn a_direction_finds_its_face_and_a_seamless_cube_blends_two_on_gpu() {
    let Rig { a, .. } = &Rig::new();
    let faces =
        |count: usize, each: usize| Vec::from_iter((0..count * each).map(|at| (at / each) as f32));
    let axes = |w: f32| {
        [[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]]
            .map(|[x, y, z]| [x as f32, y as f32, z as f32, w])
    };
    let mut cube = a.alloc_mipmapped_array::<f32>(Cube(2), 2).unwrap();
    a.copy_to_array(&faces(6, 4)[..], &mut cube).unwrap();
    a.copy_to_level(&faces(12, 1)[6..], cube.level_mut(1).unwrap()).unwrap();
    let mut plain = a.alloc_array::<f32>(Cube(2)).unwrap();
    a.copy_to_array(&faces(6, 4)[..], &mut plain).unwrap();
    let mut cubes = a.alloc_array::<f32>(LayeredCubes(2, 2)).unwrap();
    a.copy_to_array(&faces(12, 4)[..], &mut cubes).unwrap();
    let largest = |sampling: Sampling, points: &[[f32; 4]]| {
        sample(a, "cube", &plain.texture(&sampling).unwrap(), points)
    };
    // This is on the face +x, at its edge with +z.
    let (edge, smooth) = ([[1.0, 0.0, 0.9999, 0.0]], Sampling::new().interpolate(true));
    let found = [
        largest(Sampling::new(), &axes(0.0)),
        sample(a, "cube_level", &cube.texture(&unit()).unwrap(), &axes(1.0)),
        sample(a, "cubes", &cubes.texture(&Sampling::new()).unwrap(), &axes(1.0)),
        largest(smooth, &edge),
        largest(smooth.seamless_cube(true), &edge),
    ];
    let second = faces(12, 1)[6..].to_vec();
    assert_eq!(found, [faces(6, 1), second.clone(), second, vec![0.0], vec![2.0]]);
}

#[test]
#[ignore = "needs a GPU"]
fn srgb_is_decoded_in_every_channel_but_alpha_on_gpu() {
    let Rig { a, .. } = &Rig::new();
    let srgb = Sampling::new().normalize_integers(true).decode_srgb(true);
    let (mut color, mut gray) = (a.alloc_array(Line(1)).unwrap(), a.alloc_array(Line(1)).unwrap());
    let mut pair = a.alloc_array(Line(1)).unwrap();
    a.copy_to_array(&[[128_u8, 255, 64, 128]], &mut color).unwrap();
    a.copy_to_array(&[128_u8], &mut gray).and(a.copy_to_array(&[[128_u8; 2]], &mut pair)).unwrap();
    let bytes = a.upload(&[128_u8]).unwrap();
    let channels = [0.0, 1.0, 2.0, 3.0].map(|channel| [0.0, 0.0, 0.0, channel]);
    let found = [
        sample(a, "channel", &color.texture(&srgb).unwrap(), &channels),
        sample(a, "gray", &gray.texture(&srgb).unwrap(), &channels[..1]),
        sample(a, "second", &pair.texture(&srgb).unwrap(), &channels[..1]),
        sample(a, "fetch_gray", &bytes.view().texture(&srgb).unwrap(), &channels[..1]),
    ];
    // By the sRGB formula, 128 is 0.216 and 64 is 0.051.
    let percent = Vec::from_iter(found.concat().iter().map(|value| (100.0 * value).round() as u32));
    assert_eq!(percent, [22, 100, 5, 50, 22, 50, 22]);
}
