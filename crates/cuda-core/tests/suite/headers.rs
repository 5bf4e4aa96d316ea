//! The standard headers, and source and headers as people save them.

use cuda_core::Program;

use crate::support::*;

#[test]
#[ignore = "needs a GPU"]
fn the_standard_headers_give_the_hosts_values_on_gpu() {
    let source = r#"
        #include <algorithm>
        #include <cfloat>
        #include <cmath>
        #include <complex>
        #include <cstdint>
        extern "C" __global__ void k(double* out, int nine, float half) {
            double values[] = {
                FLT_MAX, FLT_MIN, FLT_EPSILON, FLT_TRUE_MIN, DBL_MAX, DBL_MIN, DBL_EPSILON,
                DBL_TRUE_MIN, -INFINITY, M_PI, M_E, M_SQRT1_2, (double)std::isnan(NAN),
                std::sqrt(nine), std::fmax(half, nine), std::fma(half, nine, 1.0),
                (double)std::isnormal(FLT_MIN * half), (double)std::isnormal(DBL_MIN * nine),
                (double)std::clamp(nine, 0, 4), std::abs(std::complex<double>(nine, 0)),
            };
            memcpy(out, values, sizeof values);
        }"#;
    let singles = [f32::MAX, f32::MIN_POSITIVE, f32::EPSILON, f32::from_bits(1)].map(f64::from);
    let doubles = [f64::MAX, f64::MIN_POSITIVE, f64::EPSILON, f64::from_bits(1), f64::NEG_INFINITY];
    let constants = [std::f64::consts::PI, std::f64::consts::E, std::f64::consts::FRAC_1_SQRT_2];
    let results = [1.0, 3.0, 9.0, 5.5, 0.0, 1.0, 4.0, 9.0];
    let expected = [&singles[..], &doubles, &constants, &results].concat();

    let Rig { a, device, .. } = &Rig::new();
    let kernel = Program::new(source).load(device).unwrap().kernel("k").unwrap();
    let mut out = a.zeros::<f64>(expected.len()).unwrap();
    // SAFETY: it writes that many elements.
    unsafe { a.launch(&kernel, one_thread(), (&mut out, 9, 0.5_f32)) }.unwrap();
    assert_eq!(a.download(&out).unwrap(), expected);
}

mod real_libraries {
    use cuda_core::{Cache, ErrorKind};

    use super::*;
    use crate::support::sources::*;

    #[test]
    #[ignore = "needs NVRTC"]
    fn the_c_headers_need_only_nvrtc_of_any_release() {
        let source = r#"
            #include <assert.h>
            #include <cstddef>
            #include <cstdint>
            #include <cstdlib>
            #include <cstring>
            #include <float.h>
            #include <inttypes.h>
            #include <limits.h>
            #include <math.h>
            #include <stdbool.h>
            #include <stdint.h>
            #include <stdio.h>
            struct Pair { char first; double second; };
            static_assert(offsetof(Pair, second) == 8 && sizeof(std::uintptr_t) == 8, "");
            static_assert(INT64_MIN == LLONG_MIN && UINT32_MAX + 1 == 0 && SIZE_MAX == ~0ull, "");
            static_assert(-INFINITY < -FLT_MAX && sizeof(std::sqrt(1.f)) == 4 && sizeof(sqrt(1)) == 8, "");
            __device__ uint64_t answer = UINT64_C(1) << 40 | INT8_MAX;
            __global__ void k(int64_t* n) { assert(*n); printf("%" PRId64, *n); }"#;
        let wheels: Vec<_> =
            std::env::split_paths(&std::env::var_os("TEST_NVRTCS").unwrap()).collect();
        let usable = wheels.iter().filter(|wheel| match wheel.join("nvidia/cu13").exists() {
            true => cfg!(feature = "cuda-13"),
            false => cfg!(feature = "cuda-12"),
        });
        let prepare = |wheel: &&std::path::PathBuf, command: &mut std::process::Command| {
            command.env("CUDA_LOADER_PATH", wheel).env_remove("CUDA_PATH").env_remove("CUDA_HOME");
        };
        fake_driver::isolate(&usable.collect::<Vec<_>>(), prepare, |_| {
            // Short macros must not reach into the headers.
            let program = Program::new(source).define("x", "?").define("T", "?").cpp_standard(11);
            assert_eq!(answer(&program), (1 << 40) + 127);
            let error = error_of(ptx(&Program::new("#include <limits>")), ErrorKind::Compilation);
            assert!(error.to_string().contains("pip install \"cuda-toolkit[cccl]=="), "{error}");
        });
    }

    #[test]
    #[ignore = "needs NVRTC"]
    #[cfg(feature = "cuda-12")]
    fn the_cpp_headers_mix_with_the_libcudacxx_of_cuda_12_4() {
        let first_in = |name| std::env::split_paths(&std::env::var_os(name).unwrap()).next();
        let prepare = |(): &(), command: &mut std::process::Command| {
            command.env("CUDA_LOADER_PATH", first_in("TEST_NVRTCS").unwrap());
            command.env("CUDA_PATH", first_in("TEST_EARLY_LIBCUDACXX").unwrap());
        };
        fake_driver::isolate(&[()], prepare, |()| {
            let folder = tempfile::tempdir().unwrap();
            write(folder.path(), "mine.h", "#include <cstdint>\n#include <limits>\n");
            let source = "#include <cuda/std/array>\n#include <cuda/std/limits>\n#include <mine.h>\n\
                #include <algorithm>\n#include <cmath>\n#include <tuple>\n\
                __device__ int answer = std::numeric_limits<std::int16_t>::max() + std::clamp(9, 0, 4)\
                + std::get<1>(std::make_tuple(1, 20)) + cuda::std::array<int, 2>{0, 100}[1];";
            assert_eq!(answer(&Program::new(source).include_folder(folder.path())), 32891);
        });
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn the_cpp_headers_mix_with_the_c_ones_and_libcudacxx_with_no_warning() {
        let c = "#include <cmath>\n#include <cstdint>\n#include <climits>\n#include <cfloat>\n";
        let cpp = "#include <limits>\n#include <type_traits>\n#include <cuda/std/cstdint>\n";
        let all = "algorithm array bit bitset chrono complex concepts functional iterator memory \
                   numeric optional ratio span tuple utility variant";
        let all: String = all.split(' ').map(|name| format!("#include <{name}>\n")).collect();
        let uses = "static_assert(std::is_same<std::int64_t, cuda::std::int64_t>::value, \"\");\n\
                    __device__ int answer = std::numeric_limits<std::int16_t>::max()";
        let more =
            "+ std::get<1>(std::make_tuple(1, std::max(2, 3))) + std::array<int, 2>{10, 20}[1]";
        for (source, expected) in
            [(format!("{c}{cpp}{uses};"), 32767), (format!("{cpp}{all}{c}{uses}{more};"), 32790)]
        {
            let image = ptx(&Program::new(source)).unwrap();
            assert_eq!((answer_in(&image), image.log()), (expected, ""));
        }
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn what_nvcc_includes_unasked_is_there_and_unused_host_code_is_no_error() {
        let source = "#include <iostream>\n#include <cuda.h>\n\
                      constexpr uint twice(uint n) { return 2 * n; }\n\
                      __host__ int on_host() { return 1; }\n\
                      __device__ int answer = twice(CHAR_BIT) + (INFINITY > M_PI);";
        assert_eq!(answer(&Program::new(source)), 17);
        // Source for NVRTC declares such names itself.
        let own = "typedef long int64_t; typedef char uint; __device__ int answer = sizeof(uint);";
        assert_eq!(answer(&Program::new(own)), 1);

        let errors = |source: &str| {
            let error = error_of(ptx(&Program::new(source)), ErrorKind::Compilation).to_string();
            let errors =
                error.lines().filter_map(|line| Some(line.split_once("): error: ")?.1.to_owned()));
            (errors.collect::<Vec<_>>(), error.contains("inside `#ifndef __CUDACC_RTC__`"))
        };
        let typo = vec!["identifier \"oops\" is undefined".to_owned()];
        assert_eq!(errors(&format!("{own} __device__ int n = oops;")), (typo.clone(), false));
        assert_eq!(errors("__device__ float n = INFINITY + oops;").0, typo);
        assert_eq!(
            errors("#include <iostream>\nint main() { std::cout << 1; }"),
            (vec!["namespace \"std\" has no member \"cout\"".to_owned()], true)
        );
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_users_own_header_of_a_standard_name_wins() {
        let root = tempfile::tempdir().unwrap();
        write(root.path(), "folder/stdint.h", "#define N 2");
        write(root.path(), "lib/api.h", "#include \"math.h\"");
        write(root.path(), "lib/math.h", "#include <math.h>\n#define N (int)M_PI");
        let folder = root.path().join("folder");
        let program =
            |include| Program::new(format!("#include {include}\n__device__ int answer = N;"));
        let programs = [
            program("<stdint.h>").header("stdint.h", "#define N 1"),
            program("<stdint.h>").include_folder(&folder),
            program("<stdint.h>").option(format!("-I{}", folder.display())),
            program("\"stdint.h\"").name(folder.join("k.cu").to_str().unwrap()),
            program("<lib/api.h>").include_folder(root.path()),
        ];
        assert_eq!(programs.each_ref().map(answer), [1, 2, 2, 2, 3]);
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn files_in_any_encoding_and_with_any_line_ends_compile_like_clean_ones() {
        // Two headers have one name, and one header has two spellings.
        let files = [
            (
                "k.cu",
                "#include \"a/api.h\"\n#include <b/api.h>\n#include \"b/../a/n.h\"\n__device__ int answer = A + B;\n",
            ),
            ("a/api.h", "#include \"n.h\"\n"),
            ("a/n.h", "#pragma once\nenum { A = \\\n 1000 };\n"),
            ("b/api.h", "#include \"n.h\"\n"),
            ("b/n.h", "#include \"plain.h\"\n"),
        ];
        let savings: [(&[u8], &str); 6] = [
            (b"", "\n"),
            (b"// caf\xe9\n", "\n"),
            (b"/* \xd6\xd0\xce\xc4 */\n", "\r\n"),
            (b"\xef\xbb\xbf", "\n"),
            (b"\xef\xbb\xbf", "\r\n"),
            (b"", "\r"),
        ];
        for (start, line_end) in savings {
            for affected in [".", "n.h"] {
                let root = tempfile::Builder::new().prefix("my files, é").tempdir().unwrap();
                write(root.path(), "b/plain.h", "enum { B = 7 };");
                for (name, text) in files {
                    let saved = [start, text.replace('\n', line_end).as_bytes()].concat();
                    write(
                        root.path(),
                        name,
                        if name.contains(affected) { &saved } else { text.as_bytes() },
                    );
                }
                let program = Program::from_file(root.path().join("k.cu")).unwrap();
                assert_eq!(
                    answer(&program.include_folder(root.path())),
                    1007,
                    "{start:?} {line_end:?}"
                );
            }
        }
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_string_keeps_its_bytes_and_an_error_keeps_its_file_and_line() {
        let root = tempfile::tempdir().unwrap();
        write(root.path(), "k.cu", b"__device__ int answer = (unsigned char)\"\xe9\"[0];");
        assert_eq!(answer(&Program::from_file(root.path().join("k.cu")).unwrap()), 0xe9);
        write(root.path(), "h.h", "\u{feff}\n__device__ int n = oops;");
        let program = Program::new("#include <h.h>").include_folder(root.path());
        let error = error_of(ptx(&program), ErrorKind::Compilation);
        let place = format!("{}(2): error", root.path().join("h.h").display());
        assert!(error.log().unwrap().starts_with(&place), "{error}");
    }

    #[test]
    #[ignore = "needs NVRTC"]
    #[cfg(unix)]
    fn a_folder_with_a_space_at_its_end_is_never_stale() {
        let root = tempfile::tempdir().unwrap();
        let program = Program::new("#include <n.h>\n__device__ int answer = N;")
            .include_folder(root.path().join("p "))
            .cache(Cache::in_folder(root.path()));
        for (file, value) in [("p/n.h", 1), ("p/n.h", 2), ("p /n.h", 3), ("p /n.h", 4)] {
            write(root.path(), file, format!("#define N {value}"));
            assert_eq!(answer(&program), value);
        }
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_header_that_a_macro_names_is_cached_and_never_stale() {
        let root = tempfile::tempdir().unwrap();
        let text = "/* Keep the\n#include's in order. */\n#define IN(folder) <folder/n.h>\n#include IN(WHERE)";
        write(root.path(), "pick.h", text);
        let program = Program::new("#include <pick.h>\n__device__ int answer = N;")
            .option(format!("--include-path={}", root.path().display()))
            .cache(Cache::in_folder(root.path()));
        for (folder, value) in [("a", 1), ("a", 2), ("b", 3), ("b", 4)] {
            write(root.path(), &format!("{folder}/n.h"), format!("#define N {value}"));
            assert_eq!(answer(&program.clone().option(format!("-DWHERE={folder}"))), value);
        }
        assert_eq!(cached_results(root.path()), 4);
    }

    #[test]
    #[ignore = "needs NVRTC"]
    #[cfg(target_os = "linux")]
    fn cub_and_thrust_are_hits_in_a_new_process() {
        let source = "#include <cub/block/block_reduce.cuh>\n#include <thrust/iterator/counting_iterator.h>\n\
                      __device__ int answer = sizeof(cub::BlockReduce<int, 64>::TempStorage) > 0;";
        let root = tempfile::tempdir().unwrap();
        let prepare = |_: &bool, command: &mut std::process::Command| {
            command.env("CUDA_CORE_CACHE", root.path());
        };
        fake_driver::isolate(&[true, false], prepare, |must_compile| {
            assert_eq!(answer(&Program::new(source)), 1);
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            assert_eq!(maps.contains("libnvrtc"), *must_compile);
        });
    }
}
