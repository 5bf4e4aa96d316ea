//! The PTX that is compiled from a `kernels.cu` is that of today's source.
//!
//! To compile it again, `pip install nvidia-cuda-nvrtc-cu12==12.0.76`, whose PTX every supported driver
//! takes. Then run this test with that library's folder in `CUDA_LOADER_PATH` and `LD_LIBRARY_PATH`, and
//! with `WRITE_PTX=1`.

use std::path::Path;
use std::{env, fs};

use cuda_core::{Arch, Image, ImageKind, Program};

const MODULES: [&str; 3] = ["fft", "rand", "sparse"];

#[test]
fn the_shipped_ptx_is_compiled_from_its_source_for_the_oldest_driver() {
    for module in MODULES {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module).join("kernels");
        let source = fs::read_to_string(path.with_extension("cu")).unwrap().replace('\r', "");
        let hash =
            source.bytes().fold(0_u64, |hash, byte| hash.wrapping_mul(131) ^ u64::from(byte));
        let heading = format!("// Generated from kernels.cu {hash:016x}. Do not edit.");
        if env::var_os("WRITE_PTX").is_some() {
            let image = Program::new(source).compile(ImageKind::Ptx, Arch::new(5, 2)).unwrap();
            let text =
                std::str::from_utf8(image.as_bytes()).unwrap().trim_end_matches(['\0', '\n']);
            let code = &text[text.find(".version").unwrap()..];
            fs::write(path.with_extension("ptx"), format!("{heading}\n{code}\n")).unwrap();
        }
        let ptx = fs::read_to_string(path.with_extension("ptx")).unwrap();
        assert_eq!(ptx.lines().next(), Some(&*heading), "{module}: see {}", file!());
        assert_eq!(Image::from_ptx(&ptx).unwrap().ptx_version().unwrap().to_string(), "8.0");
    }
}
