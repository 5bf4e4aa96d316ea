//! Reading, choosing from and loading nvcc's fatbins.

use cuda_core::{Device, ErrorKind, Fatbin, Image};

use super::*;
use crate::support::*;

fn read(bytes: &[u8]) -> Fatbin {
    // SAFETY: nvcc wrote them, and any change since is one that the driver checks for.
    unsafe { Fatbin::from_bytes(bytes) }.unwrap()
}

fn fatbin(options: &str) -> Fatbin {
    read(&nvcc(&format!("-fatbin {options}")))
}

mod with_nvcc {
    use super::*;

    #[test]
    #[ignore = "needs nvcc"]
    fn the_images_are_listed_under_every_compression() {
        let all = "-Xfatbin=-compress-all";
        for (options, expected) in [
            ("", &["a CUDA 13 cubin for sm_75 13.0", "compressed PTX 9.0 for sm_75 13.0"][..]),
            (
                "-arch=sm_90 --no-compress",
                &["PTX 9.0 for sm_90 13.0", "a CUDA 13 cubin for sm_90 13.0"],
            ),
            (
                &format!("-arch=sm_90a {all} --compress-mode=speed"),
                &[
                    "a compressed cubin for sm_90a 13.0",
                    "compressed PTX 9.0 for sm_90 13.0",
                    "compressed PTX 9.0 for sm_90a 13.0",
                ],
            ),
            (
                &format!("-arch=sm_100f {all} --compress-mode=size"),
                &[
                    "a compressed cubin for sm_100 12.4",
                    "compressed PTX 9.0 for sm_100 13.0",
                    "compressed PTX 9.0 for sm_100f 13.0",
                ],
            ),
        ] {
            let fatbin = fatbin(options);
            let describe = |image: &Image| format!("{image} {}", image.min_driver());
            let mut found = Vec::from_iter(fatbin.images().iter().map(describe));
            let mut expected = expected.to_vec();
            found.sort();
            expected.sort();
            assert_eq!(found, expected, "{options}");
            for image in fatbin.images().iter().filter(|image| image.is_compressed()) {
                assert_eq!(format!("{:?}", read(image.as_bytes())), format!("Fatbin([{image:?}])"));
            }
        }
    }

    #[test]
    #[ignore = "needs nvcc"]
    fn tegra_cubins_and_others_are_not_mixed() {
        let devices = [(8, 6), (8, 7), (8, 9)].map(|arch| Config { arch, ..Config::cuda(13, 0) });
        run_each(devices, |fake| {
            let fatbin = fatbin("-arch=compute_80 -code=sm_80,sm_86,sm_87,compute_80");
            let device = Device::new(0).unwrap();
            let best_without = |left_out: &str| {
                let images = fatbin.images().iter();
                let images = images.filter(|image| image.arch().to_string() != left_out);
                Image::best_for(&device, images).unwrap().to_string()
            };
            let expected = match fake.config().arch {
                (8, 7) => ["a CUDA 13 cubin for sm_87", "compressed PTX 9.0 for sm_80"],
                _ => ["a CUDA 13 cubin for sm_86"; 2],
            };
            assert_eq!(["none", "sm_87"].map(best_without), expected);
        });
    }

    #[test]
    #[ignore = "needs nvcc"]
    fn the_next_image_is_tried_unless_none_could_do_better() {
        const ILLEGAL_ADDRESS: u32 = 700;
        const INVALID_IMAGE: u32 = 200;
        const LOAD: &str = "cuModuleLoadDataEx";
        run(Config { arch: (9, 0), ..Config::cuda(13, 0) }, |fake| {
            let fatbin = fatbin("-arch=sm_90 --no-compress");
            let device = Device::new(0).unwrap();
            // The fake finds kernels only in PTX.
            fake.fail_next(LOAD, INVALID_IMAGE);
            fatbin.load(&device).unwrap().kernel("probe::which").unwrap();

            (0..2).for_each(|_| fake.fail_next(LOAD, INVALID_IMAGE));
            let error = error_of(fatbin.load(&device), ErrorKind::InvalidInput);
            assert_eq!(error.status(), Some(INVALID_IMAGE));

            fake.fail_next(LOAD, ILLEGAL_ADDRESS);
            error_of(fatbin.load(&device), ErrorKind::Fatal);
        });
    }
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn a_fatbin_runs_under_every_compression_on_gpu() {
    let device = Device::new(0).unwrap();
    let own = number_of(&device);
    let only_cubin = format!("-arch=compute_{own} -code=sm_{own} -Xfatbin=-compress-all");
    let builds = [
        (String::new(), 75),
        (format!("-arch=sm_{own}"), own),
        (format!("-arch=sm_{own} -rdc=true"), own),
        (format!("{only_cubin} --compress-mode=speed"), own),
        (format!("{only_cubin} --compress-mode=size"), own),
        ("-arch=compute_75 --compress-mode=speed".to_owned(), 75),
    ];
    for (options, number) in builds {
        let module = fatbin(&options).load(&device).unwrap();
        assert_eq!(module.kernel_names(), ["probe::which"], "{options}");
        assert_eq!(architecture_of(&module), 10 * number, "{options}");
    }
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn a_cubin_that_the_driver_refuses_gives_way_to_the_ptx_on_gpu() {
    let device = Device::new(0).unwrap();
    let own = number_of(&device);
    let builds = format!(
        "-fatbin -gencode arch=compute_{own},code=sm_{own} -gencode arch=compute_75,code=compute_75"
    );
    let mut bytes = nvcc(&builds);
    assert_eq!(architecture_of(&read(&bytes).load(&device).unwrap()), 10 * own);
    // This makes it a cubin of an ABI version that no driver knows yet.
    let cubin = bytes.windows(4).position(|bytes| bytes == b"\x7fELF").unwrap();
    bytes[cubin + 7..cubin + 9].copy_from_slice(&[0x63, 99]);
    assert_eq!(architecture_of(&read(&bytes).load(&device).unwrap()), 750);
}
