//! Options, headers and names of programs.

use std::fs;

use cuda_core::{Arch, ErrorKind, Image, ImageKind, Program, Result};

use crate::support::*;

fn ptx(program: &Program) -> Result<String> {
    let image = program.compile(ImageKind::Ptx, Arch::new(8, 0))?;
    Ok(String::from_utf8(image.as_bytes().to_vec()).unwrap())
}

#[test]
fn a_macro_that_nvrtc_would_misread_is_refused() {
    let define = |name, value| refusal(ptx(&Program::new("").define(name, value)));
    assert_eq!(
        define("A=1", ""),
        "\"A=1\" is not a macro's name: give the name and the value apart"
    );
    assert_eq!(
        define("A", "1\n+ 2"),
        "the value of the macro A has several lines: put it on one line, or in a `header`"
    );
}

#[test]
fn a_file_that_is_missing_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("absent.cu");
    let start = format!("cannot read {}: ", path.display());
    assert!(refusal(Program::from_file(&path)).starts_with(&start));
}

on_fake_and_gpu!(overloads_are_listed_and_found_mangled);
fn overloads_are_listed_and_found_mangled(rig: &Rig) {
    let entries = ["_Z1fv", "_Z1fi", "_ZN1n1gEv"]
        .map(|name| format!(".visible .entry {name}() {{ ret; }}\n"));
    let text = format!(".version 7.0\n.target sm_52\n.address_size 64\n{}", entries.concat());
    let module = Image::from_ptx(&text).unwrap().load(&rig.device).unwrap();
    assert_eq!(module.kernel_names(), ["_Z1fi", "_Z1fv", "n::g"]);
    module
        .kernel_names()
        .iter()
        .for_each(|name| assert_eq!(module.kernel(name).unwrap().name(), name));
    assert_eq!(
        refusal(module.kernel("f")),
        "kernel `f` is overloaded: ask for one of [\"_Z1fi\", \"_Z1fv\"]"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_cubin_for_another_device_lists_what_this_one_runs_on_gpu() {
    let device = Rig::new().device;
    let other = Arch::new(if device.arch().compute_capability().major() == 8 { 9 } else { 8 }, 0);
    let image = Program::new("__global__ void k() {}").compile(ImageKind::Cubin, other).unwrap();
    let error = error_of(image.load(&device), ErrorKind::Unsupported).to_string();
    assert!(error.contains(&format!("], and PTX for {} or earlier.", device.arch())), "{error}");
}

mod real_libraries {
    use super::*;

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_file_as_windows_saves_it_compiles_like_a_clean_one() {
        let clean = "#include \"près.h\"\n#define TWICE(x) \\\n (2 * x)\n// été\n\
                     extern \"C\" __global__ void k(int* out) { *out = TWICE(N) + sizeof(\"é\"); }\n";
        let folder = tempfile::Builder::new().prefix("my files, é").tempdir().unwrap();
        fs::write(folder.path().join("près.h"), "#define N \\\r\n 1000\r\n").unwrap();
        let [clean, saved] = [clean.to_owned(), format!("\u{feff}{}", clean.replace('\n', "\r\n"))]
            .map(|text| {
                fs::write(folder.path().join("k.cu"), text).unwrap();
                ptx(&Program::from_file(folder.path().join("k.cu")).unwrap()).unwrap()
            });
        assert!(clean.contains(", 2003;"), "{clean}");
        assert_eq!(saved, clean);
    }

    /// Only NVRTC itself can open a header that a macro names, as it does the toolkit's.
    #[test]
    #[ignore = "needs NVRTC"]
    fn names_and_folders_may_be_in_any_script() {
        for name in ["José", "中文"] {
            let folder = tempfile::Builder::new().prefix(name).tempdir().unwrap();
            fs::write(folder.path().join("a.h"), "#define A 1000").unwrap();
            let source = format!(
                "#define H <a.h>\n#include H\n#include \"{name}.h\"\n__device__ int answer = A + B;"
            );
            let program = Program::new(source)
                .name(format!("{name}.cu"))
                .header(format!("{name}.h"), "#define B 7")
                .include_folder(folder.path());
            assert_eq!(crate::support::sources::answer(&program), 1007);
        }
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn characters_that_nvrtc_refuses_are_named_as_the_cause() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("h.h"), "\u{feff}#define N 1\n").unwrap();
        for (source, cause) in [
            (
                "#define H <h.h>\n#include H",
                "a header that a macro or an option names starts with a byte-order mark",
            ),
            ("__device__ int é;", "characters outside ASCII only in comments and strings"),
        ] {
            let outcome = ptx(&Program::new(source).include_folder(folder.path()));
            // NVRTC for Windows takes the mark in a file that it reads itself.
            if cfg!(windows) && cause.ends_with("byte-order mark") {
                outcome.unwrap();
                continue;
            }
            let error = error_of(outcome, ErrorKind::Compilation);
            assert!(error.to_string().contains(cause), "{error}");
        }
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn defines_headers_and_typed_options_reach_the_compiler() {
        let source = "#include <m.h>\nstatic_assert(sizeof(TEXT) == 12 && SUM(N, M) == 5 && __cplusplus == 202002, \"\");\n\
                      __device__ void spare() {}\n__global__ void k(T* x) { assert(*x > 0); *x = x[1] / x[2]; }";
        let program = Program::new(source)
            .header("m.h", "\u{feff}#define M 3\r\n")
            .define("T", "float")
            .define("N", 1)
            .define("N", 2)
            .define("TEXT", "\"a, -Db=c --\"")
            .define("SUM(a, b)", "a + b")
            .cpp_standard(20);
        let plain = ptx(&program).unwrap();
        for (program, mark) in [
            (program.clone().fast_math(true), "div.approx.ftz.f32"),
            (program.clone().line_info(true), ".loc\t"),
            (program.clone().debug(true).line_info(true), ", debug"),
            (program.clone().relocatable(true), ".visible .func _Z5sparev"),
        ] {
            assert_eq!(
                [plain.contains(mark), ptx(&program).unwrap().contains(mark)],
                [false, true],
                "{mark}"
            );
        }
        let unchecked = ptx(&program.clone().define("NDEBUG", 1)).unwrap();
        assert_eq!([&plain, &unchecked].map(|ptx| ptx.contains("__assertfail")), [true, false]);
        let few =
            program.clone().max_registers(2).compile(ImageKind::Cubin, Arch::new(8, 0)).unwrap();
        assert!(few.log().contains("register count of 2"), "{}", few.log());
        let error = error_of(ptx(&program.option("--frobnicate")), ErrorKind::InvalidInput);
        assert!(error.log().unwrap().contains("--frobnicate"), "{error}");
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn the_toolkits_headers_are_found_beside_nvrtc() {
        let source = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n#include <cooperative_groups.h>\n\
                      #include <cuda/std/cstdint>\n__global__ void k(__half*, __nv_bfloat16*, cuda::std::int8_t) {\
                      cooperative_groups::this_thread_block().sync(); }";
        assert!(
            ptx(&Program::new(source)).unwrap().contains(".entry _Z1kP6__halfP13__nv_bfloat16a(")
        );
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_missing_header_lists_the_folders_searched() {
        let program =
            Program::new("#include <cuda_fp17.h>").name("here/k.cu").include_folder("mine");
        let error = error_of(ptx(&program), ErrorKind::Compilation).to_string();
        let here = std::path::Path::new(".").join("here");
        let start = format!("cuda_fp17.h is in none of [{here:?}, \"mine\", \"");
        let (_, folders) = error.split_once(&start).expect(&error);
        let toolkit = std::path::Path::new(folders.split('"').next().unwrap());
        assert!(toolkit.join("cuda_fp16.h").is_file(), "{error}");
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn kernels_are_listed_by_their_cpp_names() {
        let source = "namespace n { template<class T, int N> __global__ void reduce(T*) {} __global__ void plain(int) {} }\n\
                      __device__ __noinline__ int helper() { return clock(); }\n\
                      extern \"C\" __global__ void c(int* x) { *x = helper(); }";
        let program = Program::new(source).export("n::reduce<float, 2 * 128>");
        for (kind, major) in [(ImageKind::Ptx, 8), (ImageKind::Cubin, 8), (ImageKind::Cubin, 12)] {
            let image = program.compile(kind, Arch::new(major, 0)).unwrap();
            assert_eq!(image.kernel_names(), ["c", "n::plain", "n::reduce<float, 2 * 128>"]);
        }
        let error = error_of(ptx(&program.export("absent<int>")), ErrorKind::Compilation);
        assert!(error.log().unwrap().contains("identifier \"absent\" is undefined"), "{error}");
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_suffix_that_does_not_exist_lists_the_architectures() {
        let image = Program::new("").compile(ImageKind::Cubin, Arch::new(8, 0).specific());
        let error = error_of(image, ErrorKind::Unsupported).to_string();
        assert!(error.contains("cannot compile for sm_80a, only for ["), "{error}");
    }
}
