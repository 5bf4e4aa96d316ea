//! The compile cache.

mod real_libraries {
    use std::fs;
    use std::path::{Path, PathBuf};

    use cuda_core::{Arch, Cache, ImageKind, Program};

    use crate::support::sources::cached_results;
    use crate::support::*;

    const SOURCE: &str = "template<int M> __global__ void k(int* out) { int idle; *out = N * M; }";

    fn ptx(program: &Program) -> String {
        let image = program.compile(ImageKind::Ptx, Arch::new(8, 0)).unwrap();
        String::from_utf8(image.as_bytes().to_vec()).unwrap()
    }

    fn entries(root: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(root.join("v1")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    fn program() -> Program {
        Program::new(SOURCE).define("N", 1000).export("k<7>")
    }

    #[test]
    #[ignore = "needs NVRTC"]
    #[cfg(target_os = "linux")]
    fn a_hit_in_a_new_process_is_the_same_and_does_not_load_nvrtc() {
        let root = tempfile::tempdir().unwrap();
        let usual = root.path().join("cuda-core");
        // The setting, whether the entries are damaged first, and whether NVRTC must then run.
        let steps = [
            (Path::new(" Off "), false, true),
            (Path::new(""), false, true),
            (Path::new(""), false, false),
            (&usual, false, false),
            (&usual, true, true),
            (&usual, false, false),
            (Path::new("off"), false, true),
        ];
        let prepare = |step: &(&Path, bool, bool), command: &mut std::process::Command| {
            for entry in entries(&usual).iter().filter(|_| step.1) {
                fs::write(entry, &fs::read(entry).unwrap()[..900]).unwrap();
            }
            command.env("XDG_CACHE_HOME", root.path()).env("CUDA_CORE_CACHE", step.0);
        };
        fake_driver::isolate(&steps, prepare, |step| {
            let image = program().compile(ImageKind::Ptx, Arch::new(8, 0)).unwrap();
            assert_eq!(fs::read_to_string("/proc/self/maps").unwrap().contains("libnvrtc"), step.2);
            assert_eq!(image.kernel_names(), ["k<7>"]);
            assert!(image.log().starts_with("program.cu(1): warning"), "{}", image.log());
            assert_eq!(image.as_bytes(), ptx(&program().cache(Cache::off())).as_bytes());
        });
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_setting_that_is_neither_off_nor_a_full_path_is_an_error() {
        let prepare = |value: &&str, command: &mut std::process::Command| {
            _ = command.env("CUDA_CORE_CACHE", value)
        };
        fake_driver::isolate(&["0"], prepare, |_| {
            assert_eq!(
                refusal(program().compile(ImageKind::Ptx, Arch::new(8, 0))),
                "CUDA_CORE_CACHE is \"0\": set it to `off` or to the absolute path of a folder"
            );
        });
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn each_input_is_part_of_the_key() {
        let root = tempfile::tempdir().unwrap();
        let base = program().cache(Cache::in_folder(root.path()));
        let others = [
            base.clone(),
            base.clone().define("N", 1001),
            base.clone().export("k<8>"),
            base.clone().name("other.cu"),
            base.clone().fast_math(true),
            base.clone().option("--restrict"),
            base.clone().header("h", "1"),
            base.clone().header("h", "2"),
            Program::new(format!("{SOURCE} "))
                .define("N", 1000)
                .export("k<7>")
                .cache(Cache::in_folder(root.path())),
        ];
        for (count, program) in (1..).zip(&others) {
            assert_eq!(ptx(program), ptx(program));
            assert_eq!(entries(root.path()).len(), count);
        }
        for (kind, major) in [(ImageKind::Cubin, 8), (ImageKind::LtoIr, 8), (ImageKind::Ptx, 9)] {
            let image = base.compile(kind, Arch::new(major, 0)).unwrap();
            assert_eq!((image.kind(), image.arch()), (kind, Arch::new(major, 0)));
        }
        assert_eq!(entries(root.path()).len(), others.len() + 3);
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_header_that_changes_appears_or_is_shadowed_is_never_stale() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, text).unwrap();
            fs::File::options()
                .write(true)
                .open(path)
                .unwrap()
                .set_modified(std::time::UNIX_EPOCH)
                .unwrap();
        };
        write(
            "b/outer.h",
            "#if __has_include(<maybe.h>)\n#define N 4000\n#else\n#include \"deep/inner.h\"\n#endif",
        );
        let program = Program::new(format!("#include <outer.h>\n{SOURCE}"))
            .export("k<1>")
            .include_folder(root.path().join("a"))
            .include_folder(root.path().join("b"))
            .cache(Cache::in_folder(root.path()));
        for (name, text, value) in [
            ("b/deep/inner.h", "#define N 1000", 1000),
            ("b/deep/inner.h", "#define N 2000", 2000),
            ("a/maybe.h", "", 4000),
            ("a/outer.h", "#define N 5000", 5000),
        ] {
            write(name, text);
            assert!(ptx(&program).contains(&format!(", {value};")), "{name}");
        }
        assert_eq!(cached_results(root.path()), 4);
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn what_cannot_be_foreseen_is_compiled_but_not_kept() {
        let root = tempfile::tempdir().unwrap();
        let kept = |program: Program| {
            ptx(&program.cache(Cache::in_folder(root.path())));
            cached_results(root.path())
        };
        assert_eq!(
            kept(
                Program::new("#include WHICH").define("WHICH", "<__CUDA_ARCH__>").header("800", "")
            ),
            0
        );
        assert_eq!(kept(Program::new("__device__ char t[] = __TIME__;")), 0);
        assert_eq!(kept(Program::new("__device__ char t[] = T;").define("T", "__DATE__")), 0);
        assert_eq!(kept(Program::new("").header("h", "").option("--pre-include=h")), 0);
        assert_eq!(kept(Program::new("#include <cuda_fp16.h>\n#include <cuda_bf16.h>")), 1);
        assert_eq!(
            kept(Program::new("#include <cooperative_groups.h>\n#include <cuda/std/cstdint>")),
            2
        );
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn another_compiler_does_not_get_this_ones_results() {
        // The driver's major chooses the compiler, and each run is a process of its own.
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("two-compilers");
        run_each(drivers(), |fake| {
            let image =
                program().cache(Cache::in_folder(&root)).compile(ImageKind::Cubin, Arch::new(8, 0));
            let newest = if cfg!(feature = "cuda-13") { fake.config().version.0 } else { 12 };
            assert_eq!(image.unwrap().min_driver().major(), newest);
            assert_ne!(entries(&root).len(), 0);
        });
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_folder_that_cannot_be_written_costs_only_the_cache() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(ptx(&program().cache(Cache::in_folder(file.path()))).contains(", 7000;"));
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn threads_that_compile_at_once_each_get_their_own_result() {
        let root = tempfile::tempdir().unwrap();
        std::thread::scope(|scope| {
            for n in [1000, 2000, 1000, 2000, 1000, 2000] {
                let program = program().define("N", n).cache(Cache::in_folder(root.path()));
                scope.spawn(move || assert!(ptx(&program).contains(&format!(", {};", 7 * n))));
            }
        });
        assert_eq!(entries(root.path()).len(), 2);
    }
}
