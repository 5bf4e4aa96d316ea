//! Cubins with line or debug information run, although the build rewrites their sources' times.

use cuda_build::{Build, Module};
use cuda_core::{Device, Image, LaunchConfig};

use crate::script::{Crate, crate_with};

const KERNEL: &str = "#include \"twice.h\"\n\
    extern \"C\" __global__ void double_each(int* x) { x[threadIdx.x] = twice(x[threadIdx.x]); }\n";
const TWICE: &str = "__device__ int twice(int x) { return 2 * x; }\n";

/// A variant is an architecture, followed by words for the options.
fn script(variant: &str) -> Build {
    let module = Module::new("k.cu").line_info(variant.contains("line_info"));
    let module = module.debug(variant.contains("debug"));
    let build = Build::new().archs(variant.split(' ').take(1));
    if !variant.contains("linked") {
        return build.module(module);
    }
    // The bundle's NVRTC 12 has no nvJitLink beside it, so the machine's own toolkit links.
    build.cuda_major(cuda_core::driver_version().unwrap().major()).module(module.link("twice.cu"))
}

fn assert_each_variant_runs(krate: &Crate) {
    let device = Device::new(0).unwrap();
    let (stream, arch) = (device.stream().unwrap(), device.arch());
    krate.write("k.cu", KERNEL).write("twice.cu", TWICE);
    for options in ["line_info", "debug", "linked line_info", "linked debug"] {
        let is_linked = options.contains("linked");
        krate.write("twice.h", if is_linked { "__device__ int twice(int);\n" } else { TWICE });
        let run = krate.build(&format!("{arch} {options}"));
        // SAFETY: the build has just compiled it.
        let image = unsafe { Image::from_cubin(&run.files[&format!("kernels.k.{arch}.cubin")]) };
        let kernel = image.unwrap().load(&device).unwrap().kernel("double_each").unwrap();
        let mut x = stream.upload(&[1, 2, 3]).unwrap();
        // SAFETY: each of the three threads updates one element.
        unsafe { stream.launch(&kernel, LaunchConfig::new(1, 3), (&mut x,)) }.unwrap();
        assert_eq!(stream.download(&x).unwrap(), [2, 4, 6], "{options}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn cubins_with_line_or_debug_information_run() {
    assert_each_variant_runs(&crate_with(script));
}

mod nvcc {
    use super::*;

    #[test]
    #[ignore = "needs a GPU and nvcc"]
    fn cubins_with_line_or_debug_information_run() {
        let mut krate = crate_with(|variant| script(variant).nvcc().cuda_major(13));
        // The bundle does not set it, and then the machine's own nvcc is found.
        krate.set("NVCC", std::env::var_os("TEST_NVCC").unwrap_or_default());
        assert_each_variant_runs(&krate);
    }
}
