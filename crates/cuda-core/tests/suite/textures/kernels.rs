//! What kernels get from textures and surfaces.

use cuda_core::{Arg, Kernel, LaunchConfig, Module, Program, Stream, Surface, Texture};

use super::*;

const SOURCE: &str = r#"
#define SAMPLE(name, T, read) extern "C" __global__ void name(cudaTextureObject_t t, const float* at, T* out) { \
    float x = at[3 * threadIdx.x], y = at[3 * threadIdx.x + 1], z = at[3 * threadIdx.x + 2]; \
    out[threadIdx.x] = read; }
SAMPLE(line, float, tex1D<float>(t, x))
SAMPLE(plane, float, tex2D<float>(t, x, y))
SAMPLE(volume, float, tex3D<float>(t, x, y, z))
SAMPLE(lines, float, tex1DLayered<float>(t, x, z))
SAMPLE(planes, float, tex2DLayered<float>(t, x, y, z))
SAMPLE(fetch, float, tex1Dfetch<float>(t, x))
SAMPLE(third_integer, float, tex1D<char4>(t, x).z)
SAMPLE(third_float, float, tex1D<float4>(t, x).z)

extern "C" __global__ void add(cudaTextureObject_t a, cudaSurfaceObject_t b, cudaSurfaceObject_t sum) {
    int x = threadIdx.x, y = threadIdx.y;
    surf2Dwrite(tex2D<int>(a, x, y) + surf2Dread<int>(b, 4 * x, y), sum, 4 * x, y);
}"#;

type Add = fn(Texture<*const i32>, Surface<*const i32>, Surface<*mut i32>);

mod real_libraries {
    use cuda_core::{Arch, Device, ImageKind};

    use super::*;

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_signature_with_textures_and_surfaces_is_checked() {
        run(Config::cuda(13, 99), |_| {
            let image = Program::new(SOURCE).compile(ImageKind::Ptx, Arch::new(8, 0)).unwrap();
            let module = image.load(&Device::new(0).unwrap()).unwrap();
            module.kernel("add").unwrap().typed::<Add>().unwrap();
            let error = refusal(module.kernel("line").unwrap().typed::<Add>());
            assert!(error.ends_with("2 is `float const*`, not `unsigned long long`"), "{error}");
        });
    }
}

fn sample<B>(
    (stream, module): (&Stream, &Module),
    kernel: &str,
    texture: &Texture<B>,
    points: &[[f32; 3]],
) -> Vec<f32>
where
    for<'a> &'a Texture<B>: Arg<'a>,
{
    let (at, mut out) = (stream.upload(points).unwrap(), stream.alloc(points.len()).unwrap());
    let (kernel, config) =
        (module.kernel(kernel).unwrap(), LaunchConfig::new(1, points.len() as u32));
    // SAFETY: each thread reads one point and writes one value.
    unsafe { stream.launch(&kernel, config, (texture, &at, &mut out)) }.unwrap();
    stream.download(&out).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn each_option_changes_what_is_sampled_on_gpu() {
    let Rig { device, a, b, .. } = &Rig::new();
    let (on, plain) = ((b, &Program::new(SOURCE).load(device).unwrap()), Sampling::new());
    let along = |xs: [f32; 3]| xs.map(|x| [x, 0.0, 0.0]);
    let mut line = a.alloc_array::<f32>(Line(4)).unwrap();
    a.copy_to_array(&[10.0, 20.0, 30.0, 40.0], &mut line).unwrap();
    let (unit, border) = (plain.normalize_coordinates(true), plain.edges([EdgeMode::Border; 3]));
    for (sampling, xs, expected) in [
        (plain, [-3.0, 1.75, 9.0], [10.0, 20.0, 40.0]),
        (plain.interpolate(true), [0.5, 1.75, 3.0], [10.0, 22.5, 35.0]),
        (border, [-3.0, 1.75, 9.0], [0.0, 20.0, 0.0]),
        (border.border([7.0; 4]), [-3.0, 1.75, 9.0], [7.0, 20.0, 7.0]),
        (unit, [0.1, 0.6, 1.3], [10.0, 30.0, 40.0]),
        (unit.edges([EdgeMode::Wrap; 3]), [0.1, 0.6, 1.3], [10.0, 30.0, 20.0]),
        (unit.edges([EdgeMode::Mirror; 3]), [0.1, 0.6, 1.3], [10.0, 30.0, 30.0]),
    ] {
        let texture = line.texture(&sampling).unwrap();
        assert_eq!(sample(on, "line", &texture, &along(xs)), expected, "{sampling:?}");
    }
    let mut colours = a.alloc_array::<[i8; 4]>(Line(3)).unwrap();
    a.copy_to_array(&[[1, 2, -127, 4], [5, 6, 0, 8], [9, 9, 127, 9]], &mut colours).unwrap();
    let [stored, scaled] =
        [false, true].map(|on| colours.texture(&plain.normalize_integers(on)).unwrap());
    assert_eq!(sample(on, "third_integer", &stored, &along([0.0, 1.0, 2.0])), [-127.0, 0.0, 127.0]);
    assert_eq!(sample(on, "third_float", &scaled, &along([0.0, 1.0, 2.0])), [-1.0, 0.0, 1.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn each_layout_is_sampled_along_its_own_axes_on_gpu() {
    let Rig { device, a, b, .. } = &Rig::new();
    let (on, plain) = ((b, &Program::new(SOURCE).load(device).unwrap()), Sampling::new());
    let numbers = a.upload(&Vec::from_iter((0..24_u8).map(f32::from))).unwrap();
    let points = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [3.0, 2.0, 1.0]];
    for (shape, kernel, expected) in [
        (Plane(6, 4), "plane", [1.0, 6.0, 15.0]),
        (Volume(4, 3, 2), "volume", [1.0, 4.0, 23.0]),
        (LayeredLines(12, 2), "lines", [1.0, 0.0, 15.0]),
        (LayeredPlanes(4, 3, 2), "planes", [1.0, 4.0, 23.0]),
    ] {
        let mut array = a.alloc_array(shape).unwrap();
        a.copy_to_array(&numbers, &mut array).unwrap();
        assert_eq!(
            sample(on, kernel, &array.texture(&plain).unwrap(), &points),
            expected,
            "{kernel}"
        );
    }
    let (indexed, rows) =
        (numbers.view().texture(&plain), numbers.view().texture_2d(3, 3, 8, &plain));
    assert_eq!(sample(on, "fetch", &indexed.unwrap(), &points), [1.0, 0.0, 3.0]);
    assert_eq!(sample(on, "plane", &rows.unwrap(), &points), [1.0, 8.0, 18.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_surface_is_written_from_arrays_that_are_dropped_meanwhile_on_gpu() {
    add_arrays(false);
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_writes_a_surface_from_arrays_that_were_dropped_on_gpu() {
    add_arrays(true);
}

fn add_arrays(is_replayed: bool) {
    let rig = Rig::new();
    let module = Program::new(SOURCE).load(&rig.device).unwrap();
    let add: Kernel<Add> = module.kernel("add").unwrap().typed().unwrap();
    let [mut x, mut y, mut sum] = [(); 3].map(|()| rig.a.alloc_array::<i32>(Plane(3, 2)).unwrap());
    rig.a.copy_to_array(&[1, 2, 3, 4, 5, 6], &mut x).unwrap();
    rig.a.copy_to_array(&[-10, -20, -30, 40, 50, 60], &mut y).unwrap();
    let args = (
        &x.texture(&Sampling::new()).unwrap(),
        &y.surface().unwrap(),
        &mut sum.surface_mut().unwrap(),
    );
    let launch = |stream: &Stream| {
        rig.stall(stream);
        // SAFETY: each thread reads one element of each input and writes one.
        unsafe { stream.launch(&add, LaunchConfig::new(1, (3, 2)), args) }
    };
    if is_replayed {
        let mut step = rig.a.capture(launch).unwrap().instantiate().unwrap();
        drop((x, y));
        rig.b.replay(&mut step).unwrap();
    } else {
        launch(&rig.b).unwrap();
        drop((x, y));
    }
    assert_eq!(rig.c.download_array(&sum).unwrap(), [-9, -18, -27, 44, 55, 66]);
}
