//! What the headers of the libraries beyond the driver need.

use super::*;

const EXPORTED: Library =
    Library { loading: Loading::WithDriver { unix: "m.so", windows: "m.dll" }, ..LIBRARY };

fn exported(library: &Library, header: &str) -> Result<Files> {
    emit::module(library, 13, &translate(library, header, Vec::new(), &[])?)
}

#[test]
#[ignore = "needs libclang"]
fn a_struct_with_a_long_is_declared_for_each_system() {
    let files = generate("struct S { int a; long reserved[2]; };");
    assert_eq!(
        lines(&files, "structs").join(" "),
        "#[cfg(not(windows))] #[repr(C, align(8))] pub struct S { pub a: c_int, _hidden4: Hidden<20>, } \
         #[cfg(windows)] #[repr(C)] pub struct S { pub a: c_int, _hidden4: Hidden<8>, } record!(S: a);"
    );
}

#[test]
#[ignore = "needs libclang"]
fn an_array_of_an_unnamed_struct_is_named_after_its_field() {
    let files = generate("struct S { struct { char str[2]; } sensor[3]; };");
    let fields = lines(&files, "structs").into_iter().filter(|line| line.starts_with("pub "));
    assert_eq!(
        fields.collect::<String>(),
        "pub struct S {pub sensor: [S_sensor; 3],pub struct S_sensor {pub str: [c_char; 2],"
    );
}

#[test]
#[ignore = "needs libclang"]
fn macros_may_be_text_floats_types_and_initializers() {
    let files = generate(
        "#include <limits.h>\n#include <stddef.h>\n\
         typedef struct config_v23100 { size_t size; int n; const char *name; float time; } Config;\n\
         #define START { sizeof(Config), INT_MIN, NULL, -1.5f }\n#define FORMAT \"%d: \\\"\" \"a\"\n\
         #define HALF 0.5\n#define MASK 0x1LL\n#define TYPED ((Status)(1 << 2))\n#define Other Status",
    );
    assert_eq!(
        lines(&files, "constants").join(" "),
        "pub const FORMAT: &CStr = c\"%d: \\\"a\"; pub const HALF: f64 = 0.5; pub const MASK: u64 = 1; \
         pub const START: Config = { // SAFETY: as for its `Default`. \
         let mut it: Config = unsafe { core::mem::zeroed() }; it.size = 32; it.n = -2147483648; \
         it.name = core::ptr::without_provenance_mut(0); it.time = -1.5; it }; \
         pub const TYPED: Status = Status(4);"
    );
    // The tag that names a release is no part of the API.
    assert_eq!(lines(&files, "aliases"), ["pub use super::Status as Other;"]);
    assert_eq!(
        refusal("#define BITS 0:0"),
        "the generator cannot translate the macro BITS, which is 0:0"
    );
}

#[test]
#[ignore = "needs libclang"]
fn functions_for_cpp_only_and_inline_wrappers_are_callable() {
    let header = "#include <stddef.h>\ntypedef struct { int a; } T;\n\
        #if defined(__cplusplus)\nextern \"C\" {\n#endif\n\
        #if defined(__cplusplus)\nvoid half(int a);\n#endif\n\
        Status init_internal(T *t, size_t size, int a);\n\
        static inline Status init(T *t, int a) { return init_internal(t, sizeof(*t), a); }";
    let files = exported(&Library { cpp_header: Some("m.h"), ..EXPORTED }, header).unwrap();
    let code = lines(&files, "calls").into_iter().filter(|line| line.contains('('));
    assert_eq!(
        code.collect::<Vec<_>>(),
        [
            "pub unsafe fn half(a: c_int) {",
            "call!(half, fn(c_int) -> (), a)",
            "pub unsafe fn init_internal(t: *mut T, size: usize, a: c_int) -> Status {",
            "call!(init_internal, fn(*mut T, usize, c_int) -> Status, t, size, a)",
            "pub unsafe fn init(t: *mut T, a: c_int) -> Status {",
            "unsafe { init_internal(t, size_of::<T>(), a) }",
        ]
    );
}

#[test]
#[ignore = "needs libclang"]
fn a_result_that_cannot_be_given_without_the_library_is_refused() {
    let refusal = |header| exported(&EXPORTED, header).unwrap_err().to_string();
    assert_eq!(refusal("void *f(void);"), "f has no way to say that it is missing");
    assert_eq!(
        refusal("struct P { float x; }; struct P f(void);"),
        "f passes its result, a struct with floats, by value, which the generator cannot translate"
    );
}

#[test]
#[ignore = "needs libclang"]
fn the_habits_of_the_math_libraries_are_translated() {
    let files = exported(
        &EXPORTED,
        "#define API __attribute__((visibility(\"default\")))\n\
         typedef struct { float x, y; } Complex; typedef enum { LOWER, UPPER } Fill;\n\
         Status API prune(Complex tolerance); Fill API fill(void); Status __set_12_7(int a);",
    );
    let all: String = files.unwrap().into_values().collect();
    for expected in ["tolerance: Complex", "Self(!0)", r#""set", &[c"__set_12_7"])"#] {
        assert!(all.contains(expected), "{expected} is not in {all}");
    }
    assert!(!all.contains("const API"), "{all}");
}

#[test]
#[ignore = "needs libclang"]
fn a_type_that_a_lower_module_has_is_shared_and_must_be_the_same() {
    let lower =
        translate(&EXPORTED, "typedef struct H *Low; typedef int N;", Vec::new(), &[]).unwrap();
    let upper = |header| translate(&EXPORTED, header, Vec::new(), &[("low", &lower.api)]);
    let files = emit::module(&EXPORTED, 13, &upper("typedef struct H *High;").unwrap()).unwrap();
    assert_eq!(
        lines(&files, "aliases"),
        ["pub use crate::low::H;", "pub use crate::low::Status;", "pub type High = *mut H;"]
    );
    assert!(!files.contains_key("src/m/structs.rs") && !files.contains_key("src/m/enums.rs"));
    let error = upper("typedef short N;").unwrap_err();
    assert_eq!(error.to_string(), "N differs from the type of that name in `low`");
}

#[test]
#[ignore = "needs libclang"]
fn special_cases_keep_growing_arrays_and_new_consts_out_of_the_api() {
    let header = "struct S { void (*f)(const void *, const char *); int all[3]; };\n\
                  typedef struct { int data[2]; } AOpaque;";
    let changes = vec![
        Change::AsSlice { record: "S", field: "all" },
        Change::KeepMutable { record: "S", pointees: &["c_void"] },
        Change::HideFields { suffix: "Opaque" },
    ];
    assert_eq!(
        lines(&generate_with(header, changes).unwrap(), "structs").join(" "),
        "#[repr(C, align(4))] pub struct AOpaque { _hidden0: Hidden<8>, } record!(AOpaque:); \
         #[repr(C)] pub struct S { pub f: Option<unsafe extern \"C\" fn(*mut c_void, *const c_char)>, \
         _hidden8: Hidden<16>, } impl S { \
         pub fn all(&self) -> &[c_int] { let all: &[c_int; 3] = arm!(&self + 8); all } \
         pub fn all_mut(&mut self) -> &mut [c_int] { let all: &mut [c_int; 3] = arm!(&mut self + 8); all } \
         } record!(S: f);"
    );
}
