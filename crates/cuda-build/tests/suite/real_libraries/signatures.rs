//! The Rust that is generated from C++, and what rustc makes of it.

use cuda_build::{Build, Module};

use crate::rustc;
use crate::script::{LOADER_PATH, crate_with, folders, pinned_libraries, quick};

pub const TYPES: &str = include_str!("../../fixtures/types.cu");
pub const DECLARATIONS: &str = include_str!("../../fixtures/types.txt");

pub fn types_module() -> Module {
    let exports = [
        "outer::inner::fill<float>",
        "outer::inner::fill<geo::Label>",
        "outer::inner::table",
        "dependent<char>",
        "variadic<int, float*>",
    ];
    exports
        .into_iter()
        .fold(Module::new("types.cu"), Module::export)
        .rename("scale(float *, int)", "scale_floats")
}

/// `sm_120` has another back end than the architectures before `sm_100`.
#[test]
#[ignore = "needs NVRTC"]
fn every_nvrtc_gives_the_same_rust_for_every_kind_of_parameter() {
    let mut krate = crate_with(|arch| Build::new().archs([arch]).module(types_module()));
    krate.write("types.cu", TYPES);
    let pinned = pinned_libraries().map(|folder| (folder, "sm_120a"));
    for (folder, arch) in
        folders("TEST_NVRTCS").into_iter().map(|folder| (folder, "sm_90a")).chain(pinned)
    {
        let run = krate.set(LOADER_PATH, &folder).build(arch);
        assert!(run.declarations() == DECLARATIONS, "{folder:?} gave\n{}", run.declarations());
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn the_generated_code_compiles_without_a_warning_and_takes_the_right_arguments() {
    let krate = crate_with(|_| quick().module(types_module()));
    let run = krate.write("types.cu", TYPES).build("");
    assert_eq!(run.told("warning"), [""; 0]);
    let source = r#"
        use cuda_core::{Array, Buffer, Indirect, LaunchConfig, Stream, Surface, TensorMap, Texture, View};
        use cuda_core::arguments::Nullable;
        use types::*;
        const _: () = assert!(align_of::<Everything>() == 16 && align_of::<float4>() == 16 && align_of::<Packed>() == 1);
        const _: () = assert!(matches!(geo_Mode::On, geo_Mode::On) && Wide::Top.value == u64::MAX);
        /// Launches.
        pub unsafe fn f(s: &Stream, m: &Module, c: LaunchConfig, x: &mut Buffer<u8>, y: &Buffer<[f32; 3]>, n: &Buffer<Narrow>,
            texture: &Texture<&Array<f32>>, surface: &mut Surface<&mut Array<u8>>, map: &TensorMap<View<'_, u16>>) {
            unsafe {
                let _ = s.launch(&m.numbers, c, (1.0, 2.0, -3, 4, 5, 6, x.len(), true));
                let _ = s.launch(&m.opaque, c, (&mut *x, y, Nullable(None::<&mut Buffer<f32>>)));
                let _ = s.launch(&m.enums, c, (geo_Mode::On, Wide::default(), n));
                let _ = s.launch(&m.handles, c, (texture, surface, map));
                let _ = s.launch(m.r#loop.indirect::<*mut u8>(), c, (Indirect(x),));
            }
        }"#;
    for edition in ["2018", "2024"] {
        assert_eq!(rustc::messages(&run, edition, source), [""; 0]);
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn the_manuals_first_program_compiles_until_its_parameter_is_changed() {
    let manual = include_str!("../../../../../docs/build-scripts.md");
    let block = |language: &str| {
        manual.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap()
    };
    let program = block("rust,ignore")
        .replace("include!", "// ")
        .replace("fn main", "/** Runs. */ pub fn main");
    let krate = crate_with(|_| quick().file("kernels/saxpy.cu"));
    let messages = |source: &str| {
        rustc::messages(&krate.write("kernels/saxpy.cu", source).build(""), "2024", &program)
    };
    assert_eq!(messages(block("cpp")), [""; 0]);
    let changed = messages(&block("cpp").replace("const float*", "const double*"));
    assert!(
        matches!(&changed[..], [only] if only.starts_with("10: error[E0277]: `&Buffer<f32>` cannot")),
        "{changed:?}"
    );
}

const LAUNCH: &str = "/// Launches.
pub unsafe fn f(s: &cuda_core::Stream, m: &k::Module, x: &cuda_core::Buffer<f32>) {
    let options = k::Options::new(2.0f32, 7u32);
    let _ = unsafe { s.launch(&m.run, cuda_core::LaunchConfig::for_len(1), (x, options)) };
}";

#[test]
#[ignore = "needs NVRTC"]
fn a_changed_parameter_or_field_breaks_the_build_where_it_is_used() {
    let krate = crate_with(|_| quick().file("k.cu"));
    let messages = |from: &str, to: &str| {
        let source = "struct Options { float scale; unsigned count; };\n\
                      extern \"C\" __global__ void run(const float* x, Options options) {}";
        rustc::messages(&krate.write("k.cu", source.replace(from, to)).build(""), "2024", LAUNCH)
    };
    assert_eq!(messages("", ""), [""; 0]);
    for (from, to, start) in [
        (
            "const float*",
            "const double*",
            "4: error[E0277]: `&Buffer<f32>` cannot be passed for a kernel's parameter of type `*const f64`",
        ),
        (
            "const float*",
            "float*",
            "4: error[E0277]: `&Buffer<f32>` cannot be passed for a kernel's parameter of type `*mut f32`",
        ),
        (
            "options)",
            "options, int added)",
            "4: error[E0277]: `(&Buffer<f32>, Options)` is not a list of arguments for a",
        ),
        (
            "float scale",
            "double scale",
            "3: error[E0308]: mismatched types: expected `f64`, found `f32`",
        ),
        (
            "count;",
            "count, added;",
            "3: error[E0061]: this function takes 3 arguments but 2 arguments were supplied",
        ),
    ] {
        let messages = messages(from, to);
        assert!(matches!(&messages[..], [only] if only.starts_with(start)), "{to}: {messages:#?}");
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn a_type_of_the_users_is_checked_field_by_field() {
    let krate = crate_with(|_| {
        let build = quick().files(["k.cu", "other.cu"]).rust_type_by_size("float2", "u64");
        build.rust_type("n::Body", "crate::Body").rust_type("n::Kind", "crate::Kind")
    });
    let rust = "
        #[allow(missing_docs)] #[derive(Clone, Copy, Debug)] #[repr(C)]
        pub struct Body { pub mass: f32, pub charge: f32, pub place: u64, pub alive: [cuda_core::element::Bool; 8] }
        unsafe impl cuda_core::embedded::Zeroable for Body {}
        unsafe impl cuda_core::embedded::Pod for Body {}
        #[allow(missing_docs)] #[derive(Clone, Copy, Debug)] #[repr(u8)]
        pub enum Kind { Rock, Gas }
        unsafe impl cuda_core::embedded::NoUninit for Kind {}";
    krate.write("k.cu", "#include \"body.h\"\n__global__ void run(n::Body*, n::Kind) {}");
    krate.write("other.cu", "#include \"body.h\"\n__global__ void read(const n::Body*) {}");
    let messages = |from: &str, to: &str| {
        let header = "namespace n { struct Body { float mass, charge; float2 place; bool alive[8]; };\n\
                      enum class Kind : char { Rock, Gas }; }";
        rustc::messages(&krate.write("body.h", header.replace(from, to)).build(""), "2024", rust)
    };
    assert_eq!(messages("", ""), [""; 0]);
    for (from, to, part) in [
        ("float mass, charge", "float charge, mass", "in C++, `n::Body::charge` is at offset 0"),
        (
            "float mass, charge",
            "float mass; int charge",
            "mismatched types: expected `i32`, found `f32`",
        ),
        ("charge", "spin", "no field `spin` on type `Body`"),
        ("alive[8];", "alive[8], added;", "no field `added` on type `Body`"),
        ("bool alive[8];", "", "in C++, `n::Body` has 16 bytes"),
        ("Rock, Gas", "Gas, Rock", "in C++, `n::Kind::Gas` is 0"),
    ] {
        let messages = messages(from, to);
        assert!(messages.first().is_some_and(|first| first.contains(part)), "{to}: {messages:#?}");
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn modules_share_a_type_only_if_they_define_it_alike() {
    let krate = crate_with(|_| quick().files(["c.cu", "b.cu", "a.cu"]));
    let source = |inner| {
        format!("struct In {{ {inner} x; }}; struct Out {{ In in; }}; __global__ void k(Out*) {{}}")
    };
    let run = krate
        .write("a.cu", source("int"))
        .write("b.cu", source("int"))
        .write("c.cu", source("float"))
        .build("");
    let source =
        "const _: fn(a::Out) -> b::Out = |it| it;\nconst _: fn(a::Out) -> c::Out = |it| it;";
    assert_eq!(
        rustc::messages(&run, "2024", source),
        ["2: error[E0308]: mismatched types: expected `c::Out`, found `a::Out`"]
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn the_toolkits_numbers_are_those_of_their_crates_and_a_kernel_of_some_architectures_is_optional() {
    let krate = crate_with(|_| Build::new().archs(["sm_75", "sm_80"]).file("k.cu"));
    let source = "#include <cuda_fp8.h>
        struct Pair { struct { short left, right; }; half2 both; };
        __global__ void pair(Pair) {}
        __global__ void old(const half* a, __half b, __nv_fp8_e4m3* c, const __nv_fp8_e5m2* d) {}
        #if __CUDA_ARCH__ >= 800
        __global__ void recent(nv_bfloat16* a) {}
        #endif";
    assert_eq!(
        krate.write("k.cu", source).build("").declarations(),
        "mod k {\n#[repr(C, align(4))]\nstruct __half2 {\nx: f16,\ny: f16,\n\
         #[repr(C)]\nstruct Pair {\nleft: i16,\nright: i16,\nboth: __half2,\nstruct Module {\n\
         old: Kernel<fn(a: *const f16, b: f16, c: *mut F8E4M3, d: *const F8E5M2)>,\n\
         pair: Kernel<fn(Pair)>,\n\
         recent: Option<Kernel<fn(a: *mut bf16)>>,\n"
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn a_generated_struct_cannot_hold_a_type_that_is_not_pod() {
    let krate = crate_with(|rust| quick().file("k.cu").rust_type_by_size("H", rust));
    let source =
        "struct H { long long id; }; struct Params { H all[37]; }; __global__ void k(Params) {}";
    krate.write("k.cu", source);
    assert_eq!(rustc::messages(&krate.build("u64"), "2024", ""), [""; 0]);
    let messages = rustc::messages(&krate.build("core::num::NonZeroU64"), "2024", "");
    let is_refusal = |it: &str| it.contains("error[E0277]") && it.contains("Pod` is not satisfied");
    assert!(matches!(&messages[..], [only] if is_refusal(only)), "{messages:#?}");
}

#[test]
#[ignore = "needs NVRTC"]
fn a_type_of_the_users_does_not_lower_an_alignment() {
    let krate = crate_with(|variant| match variant {
        "by size" => quick().file("k.cu").rust_type_by_size("float2", "crate::Pair"),
        _ => quick().file("k.cu").rust_type("float2", "crate::Pair"),
    });
    krate.write(
        "k.cu",
        "struct Wave { float2 at; char tag; }; __global__ void k(Wave*, float2*) {}",
    );
    let rust = "
        #[allow(missing_docs)] #[derive(Clone, Copy, Debug, PartialEq)] #[repr(C)]
        pub struct Pair { pub x: f32, pub y: f32 }
        unsafe impl cuda_core::embedded::Zeroable for Pair {}
        unsafe impl cuda_core::embedded::Pod for Pair {}
        const _: () = assert!(align_of::<k::Wave>() == 8);";
    let (by_size, by_fields) = (krate.build("by size"), krate.build(""));
    assert_eq!(rustc::messages(&by_size, "2024", rust), [""; 0]);
    for part in ["pointer to it is aligned to 8 bytes", "#[doc(hidden)]\n        pub _padding_9"] {
        assert!(by_size.text("kernels.rs").contains(part), "{part}");
    }
    let messages = rustc::messages(&by_fields, "2024", rust);
    let reason = "in C++, `float2` is aligned to 8 bytes";
    assert!(matches!(&messages[..], [only] if only.contains(reason)), "{messages:#?}");
    let aligned = rust.replace("repr(C)", "repr(C, align(8))");
    assert_eq!(rustc::messages(&by_fields, "2024", &aligned), [""; 0]);
}

#[test]
#[ignore = "needs NVRTC"]
fn types_that_differ_by_architecture_are_noticed_however_it_is_asked_for() {
    let krate = crate_with(|variant| {
        let build = Build::new().archs(["sm_75", "sm_80"]).file("k.cu");
        if variant == "option" { build.option("-DLEVEL=__CUDA_ARCH__") } else { build }
    });
    let kernel = "struct S { char bytes[LEVEL]; }; __global__ void k(S*) {}";
    // Not every compiler defines this macro, so the source does, without spelling `__CUDA_ARCH__`.
    let minimum = "#define JOIN(a, b) a##b\n#undef __CUDA_MINIMUM_ARCH__\n#define __CUDA_MINIMUM_ARCH__ JOIN(__CUDA, _ARCH__)\n\
                   #define LEVEL __CUDA_MINIMUM_ARCH__\n";
    for (variant, start) in [("option", ""), ("", minimum)] {
        let error = krate.write("k.cu", format!("{start}{kernel}")).run(variant).error;
        assert!(error.contains("takes other types for sm_80 than for sm_75"), "{variant}: {error}");
    }
}
