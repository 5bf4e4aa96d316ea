//! A `libcuda.so.1` that makes the system's driver look like an older one.
//!
//! It reports an older version, withholds the functions that are newer, and refuses PTX that is
//! newer. All else goes to the real driver, so it shows how our code for that version behaves on a
//! GPU. It has none of an old driver's own faults.
//!
//! This is a crate of its own, which `mod.rs` compiles once for each version. It must have no
//! soname, or the `dlopen` below would find this library again.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{LazyLock, OnceLock};

/// The CUDA version to report, as in 12040.
const CUDA_VERSION: c_int = number(env!("CUDA_VERSION"));
/// The newest PTX to take, as a major and a minor.
const NEWEST_PTX: (c_int, c_int) = (number(env!("PTX_MAJOR")), number(env!("PTX_MINOR")));

const SUCCESS: c_int = 0;
const INVALID_VALUE: c_int = 1;
const NO_DEVICE: c_int = 100;
const UNSUPPORTED_PTX_VERSION: c_int = 222;
const CU_JIT_INPUT_PTX: c_int = 1;
const RTLD_NOW: c_int = 2;

type Pointer = *mut c_void;
type GetProcAddress =
    unsafe extern "C" fn(*const c_char, *mut Pointer, c_int, u64, *mut c_int) -> c_int;
type ModuleLoadDataEx = unsafe extern "C" fn(Pointer, *const u8, u32, Pointer, Pointer) -> c_int;
type LinkAddData =
    unsafe extern "C" fn(Pointer, c_int, *const u8, usize, Pointer, u32, Pointer, Pointer) -> c_int;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> Pointer;
    fn dlsym(library: Pointer, name: *const c_char) -> Option<GetProcAddress>;
}

static REAL_GET_PROC_ADDRESS: LazyLock<Option<GetProcAddress>> = LazyLock::new(|| {
    // SAFETY: both names are C strings, and the symbol has this type.
    unsafe {
        let driver = dlopen(c"libcuda.so.1".as_ptr(), RTLD_NOW);
        if driver.is_null() { None } else { dlsym(driver, c"cuGetProcAddress_v2".as_ptr()) }
    }
});
static REAL_MODULE_LOAD_DATA_EX: OnceLock<ModuleLoadDataEx> = OnceLock::new();
static REAL_LINK_ADD_DATA: OnceLock<LinkAddData> = OnceLock::new();

const fn number(digits: &str) -> c_int {
    match c_int::from_str_radix(digits, 10) {
        Ok(number) => number,
        Err(_) => panic!("a version must be a number"),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: &mut c_int) -> c_int {
    *version = CUDA_VERSION;
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetProcAddress_v2(
    name: *const c_char,
    address: &mut Pointer,
    version: c_int,
    flags: u64,
    detail: *mut c_int,
) -> c_int {
    let Some(real) = *REAL_GET_PROC_ADDRESS else { return NO_DEVICE };
    if version > CUDA_VERSION {
        return INVALID_VALUE;
    }
    // SAFETY: the arguments are the caller's.
    let status = unsafe { real(name, address, version, flags, detail) };
    if status != SUCCESS || address.is_null() {
        return status;
    }
    // SAFETY: the name is a C string, and each address is of the function that it names.
    unsafe {
        match CStr::from_ptr(name).to_bytes() {
            b"cuDriverGetVersion" => *address = cuDriverGetVersion as Pointer,
            b"cuModuleLoadDataEx" => {
                REAL_MODULE_LOAD_DATA_EX.get_or_init(|| std::mem::transmute(*address));
                *address = module_load_data_ex as Pointer;
            }
            b"cuLinkAddData" => {
                REAL_LINK_ADD_DATA.get_or_init(|| std::mem::transmute(*address));
                *address = link_add_data as Pointer;
            }
            _ => {}
        }
    }
    SUCCESS
}

/// Whether this is PTX whose `.version` is newer than [`NEWEST_PTX`].
fn is_newer_ptx(image: &[u8]) -> bool {
    let version = || {
        let text = String::from_utf8_lossy(image);
        let rest = text.lines().find_map(|line| line.trim_start().strip_prefix(".version"))?;
        let (major, minor) = rest.split_whitespace().next()?.split_once('.')?;
        Some((major.parse().ok()?, minor.parse().ok()?))
    };
    version().is_some_and(|version| version > NEWEST_PTX)
}

unsafe extern "C" fn module_load_data_ex(
    module: Pointer,
    image: *const u8,
    option_count: u32,
    options: Pointer,
    values: Pointer,
) -> c_int {
    // SAFETY: PTX ends with a NUL, and a cubin or a fatbin has one in its header. The real function
    // was stored before this one was given out, and its arguments are the caller's.
    unsafe {
        if is_newer_ptx(CStr::from_ptr(image.cast()).to_bytes()) {
            return UNSUPPORTED_PTX_VERSION;
        }
        REAL_MODULE_LOAD_DATA_EX.wait()(module, image, option_count, options, values)
    }
}

unsafe extern "C" fn link_add_data(
    state: Pointer,
    kind: c_int,
    data: *const u8,
    size: usize,
    name: Pointer,
    option_count: u32,
    options: Pointer,
    values: Pointer,
) -> c_int {
    // SAFETY: `data` has `size` bytes. The real function was stored before this one was given out,
    // and its arguments are the caller's.
    unsafe {
        if kind == CU_JIT_INPUT_PTX && is_newer_ptx(std::slice::from_raw_parts(data, size)) {
            return UNSUPPORTED_PTX_VERSION;
        }
        REAL_LINK_ADD_DATA.wait()(state, kind, data, size, name, option_count, options, values)
    }
}
