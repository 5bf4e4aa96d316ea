//! Packing several architectures into one file.

use cuda_core::{Arch, Device, ErrorKind, Fatbin, Image, ImageKind, Linker, Program};

use crate::support::*;

/// Each build writes the architecture that it is for.
fn build(kind: ImageKind, arch: &str) -> Image {
    let source = r#"extern "C" __global__ void which(int* x) { *x = __CUDA_ARCH__; }"#;
    Program::new(source).compile(kind, arch.parse().unwrap()).unwrap()
}

fn read(bytes: &[u8]) -> cuda_core::Result<Fatbin> {
    // SAFETY: any cubin in them is whole, and is not loaded if it is not.
    unsafe { Fatbin::from_bytes(bytes) }
}

#[test]
fn bad_input_is_refused_before_any_library_is_needed() {
    let ptx = Image::from_ptx(".version 8.0\n.target sm_80\n").unwrap();
    assert_eq!(refusal(Fatbin::pack([])), "there is nothing to pack: give it an image");
    assert_eq!(
        refusal(Fatbin::pack([&ptx, &ptx])),
        "PTX 8.0 for sm_80 is given twice, and only one would be loaded: \
         join different code with a `Linker` first"
    );
    assert_eq!(refusal(read(ptx.as_bytes())), "this is not a fatbin: it does not start as one");
}

#[test]
fn a_missing_nvfatbin_is_an_error_that_names_it() {
    run(Config::cuda(13, 0), |_| {
        let error =
            error_of(Fatbin::pack([&Image::from_ptx(PTX).unwrap()]), ErrorKind::Unavailable);
        assert!(error.to_string().starts_with("could not load nvFatbin for CUDA 1"), "{error}");
    });
}

/// A fatbin with an uncompressed entry of PTX for each text.
fn fatbin_of_ptx(texts: &[&str]) -> Fatbin {
    let mut entries = Vec::new();
    for text in texts {
        let mut header = [0; 64];
        // The kind, the header's length, and the architecture.
        (header[0], header[4], header[28]) = (1, 64, 75);
        header[8..16].copy_from_slice(&(text.len() as u64).to_le_bytes());
        entries.extend(header.into_iter().chain(text.bytes()));
    }
    let start = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
    read(&[&start[..], &(entries.len() as u64).to_le_bytes(), &entries].concat()).unwrap()
}

#[test]
fn an_unreadable_entry_is_an_error_only_if_nothing_loads() {
    run_each(drivers(), |fake| {
        const UNREADABLE: &str = "in some later compression";
        const NO_BINARY_FOR_GPU: u32 = 209;
        let device = Device::new(0).unwrap();
        let mixed = fatbin_of_ptx(&[UNREADABLE, PTX]);
        assert_eq!(mixed.images().len(), 1);
        mixed.load(&device).unwrap().kernel("add").unwrap();

        let alone = fatbin_of_ptx(&[UNREADABLE]);
        fake.fail_next("cuModuleLoadDataEx", NO_BINARY_FOR_GPU);
        let calls = fake.calls_of(|| {
            assert_eq!(refusal(alone.load(&device)), refusal(Image::from_ptx(UNREADABLE)));
        });
        assert!(calls.contains(&"cuModuleLoadDataEx"), "{calls:?}");
    });
}

mod real_libraries {
    use super::*;

    #[test]
    #[ignore = "needs NVRTC and nvFatbin"]
    fn what_is_packed_is_read_back() {
        let cubins =
            ["sm_80", "sm_90", "sm_90a", "sm_120"].map(|arch| build(ImageKind::Cubin, arch));
        let ptx = build(ImageKind::Ptx, "sm_90");
        let fatbin = Fatbin::pack(cubins.iter().chain([&ptx])).unwrap();
        let again = read(fatbin.as_bytes()).unwrap();
        assert_eq!(
            format!("{:?}", Vec::from_iter(again.images().iter().map(Image::arch))),
            "[sm_80, sm_90, sm_90a, sm_120, sm_90]"
        );
        for (packed, found) in fatbin.images().iter().zip(again.images()) {
            assert_eq!(
                (found.to_string(), found.kernel_names()),
                (packed.to_string(), vec!["which".to_owned()])
            );
            // An entry is padded, and its PTX loses its comments.
            assert!(
                found.kind() == ImageKind::Ptx || found.as_bytes().starts_with(packed.as_bytes())
            );
        }
        for len in (4..fatbin.as_bytes().len()).step_by(61) {
            let error = refusal(read(&fatbin.as_bytes()[..len]));
            assert_eq!(error, "this is not a whole fatbin: it is cut off or damaged");
        }
        let (twice, len) = (fatbin.as_bytes().repeat(2), fatbin.as_bytes().len());
        assert!(refusal(read(&twice)).starts_with(&format!("{len} more bytes follow the fatbin")));
    }

    #[test]
    #[ignore = "needs NVRTC, nvFatbin and nvJitLink"]
    fn nvjitlink_takes_ptx_and_lto_ir_from_it() {
        for (kind, options) in [(ImageKind::Ptx, None), (ImageKind::LtoIr, Some("-lto"))] {
            let fatbin = Fatbin::pack(&[build(kind, "sm_80"), build(kind, "sm_90")]).unwrap();
            // SAFETY: nvFatbin has just written it.
            let linker = unsafe { Linker::new().bytes("packed", fatbin.as_bytes()) }.unwrap();
            let linked = options.into_iter().fold(linker, Linker::option).link(Arch::new(9, 0));
            assert_eq!(linked.unwrap().kernel_names(), ["which"]);
        }
    }

    #[test]
    #[ignore = "needs nvFatbin"]
    fn one_that_nvfatbin_compressed_is_read_but_not_packed_again() {
        #[cfg(all(feature = "cuda-12", not(feature = "cuda-13")))]
        use cuda_core::sys_12::nvfatbin::*;
        #[cfg(feature = "cuda-13")]
        use cuda_core::sys_13::nvfatbin::*;

        let cubin = build(ImageKind::Cubin, "sm_90");
        let (code, len) = (cubin.as_bytes().as_ptr().cast(), cubin.as_bytes().len());
        let (mut handle, mut size) = (std::ptr::null_mut(), 0);
        // SAFETY: the cubin has that length, and the buffer the size that nvFatbin asks for.
        let bytes = unsafe {
            assert_eq!(
                nvFatbinCreate(&mut handle, [c"-compress-all".as_ptr()].as_mut_ptr(), 1).0,
                0
            );
            assert_eq!(nvFatbinAddCubin(handle, code, len, c"90".as_ptr(), c"it".as_ptr()).0, 0);
            assert_eq!(nvFatbinSize(handle, &mut size).0, 0);
            let mut bytes = vec![0_u8; size];
            assert_eq!(nvFatbinGet(handle, bytes.as_mut_ptr().cast()).0, 0);
            assert_eq!(nvFatbinDestroy(&mut handle).0, 0);
            bytes
        };
        assert_eq!(
            refusal(Fatbin::pack(read(&bytes).unwrap().images())),
            "nvFatbin cannot pack a compressed cubin for sm_90: build it with nvcc's `--no-compress`"
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_driver_and_load_both_choose_the_device_s_own_build_on_gpu() {
    let device = Device::new(0).unwrap();
    let (stream, own) = (device.stream().unwrap(), device.arch().to_string());
    let mut archs = vec!["sm_75", "sm_80", "sm_120"];
    let packs_one = Fatbin::pack([&build(ImageKind::Cubin, &own)]);
    if lacks_part_of_12("nvFatbin", &packs_one) {
        return;
    }
    archs.retain(|arch| *arch != own);
    archs.insert(1, &own);
    let images: Vec<_> = archs.iter().map(|arch| build(ImageKind::Cubin, arch)).collect();
    let fatbin = read(Fatbin::pack(&images).unwrap().as_bytes()).unwrap();

    let (mut ours, mut drivers) =
        (stream.zeros::<i32>(1).unwrap(), stream.zeros::<i32>(1).unwrap());
    let which = fatbin.load(&device).unwrap().kernel("which").unwrap();
    // SAFETY: the one thread writes one element.
    unsafe { stream.launch(&which, one_thread(), (&mut ours,)) }.unwrap();
    let (mut address, null) = (drivers.address(), std::ptr::null_mut());
    // SAFETY: as above, and the module is whole and outlives the launch.
    let lent = stream.lend((&mut drivers,), |raw_stream| unsafe {
        let (mut module, mut function) = (std::ptr::null_mut(), std::ptr::null_mut());
        let (mut arguments, raw_stream) = ([(&raw mut address).cast()], raw_stream.cast());
        [
            raw::cuModuleLoadFatBinary(&mut module, fatbin.as_bytes().as_ptr().cast()),
            raw::cuModuleGetFunction(&mut function, module, c"which".as_ptr()),
            raw::cuLaunchKernel(
                function,
                1,
                1,
                1,
                1,
                1,
                1,
                0,
                raw_stream,
                arguments.as_mut_ptr(),
                null,
            ),
            raw::cuStreamSynchronize(raw_stream),
            raw::cuModuleUnload(module),
        ]
    });
    assert_eq!(lent.unwrap(), [raw::CUresult::CUDA_SUCCESS; 5]);
    let expected = [own["sm_".len()..].parse::<i32>().unwrap() * 10];
    assert_eq!([&ours, &drivers].map(|x| stream.download(x).unwrap()), [expected; 2]);
}
