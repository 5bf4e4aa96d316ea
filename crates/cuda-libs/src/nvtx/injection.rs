//! The program's side of NVTX 3, which NVIDIA ships as C headers and not as a library.
//!
//! A tool names its *injection library* in `NVTX_INJECTION64_PATH`. The program opens that and calls
//! its `InitializeInjectionNvtx2`. The tool then asks, for each *module* of NVTX, for a table of the
//! addresses of *slots*, and writes its functions into those that it wants. A call of NVTX is a call
//! of whatever is in its slot. The numbers here are those of `nvtxTypes.h`.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::marker::PhantomData;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::Payload;

const NVTX_VERSION: u16 = 3;

/// How many ids each module has, counting id 0, which names nothing. Module 0 is none either.
const IDS_OF_MODULE: [usize; 7] = [0, 16, 9, 15, 7, 16, 7];
const MOST_IDS: usize = 16;
const CORE: usize = 1;
/// The module of the functions that take a domain.
const CORE2: usize = 5;

type Slot = AtomicPtr<c_void>;

/// The tool may write these at any time, so each call reads its slot anew.
static SLOTS: [[Slot; MOST_IDS]; 7] =
    [const { [const { Slot::new(ptr::null_mut()) }; MOST_IDS] }; 7];

/// For each module, the address of each id's slot. Id 0 has none, and a null ends the table.
static TABLES: [[Option<&Slot>; MOST_IDS + 1]; 7] = {
    let mut tables = [[None; MOST_IDS + 1]; 7];
    let mut module = 0;
    while module < tables.len() {
        let mut id = 1;
        while id < IDS_OF_MODULE[module] {
            tables[module][id] = Some(&SLOTS[module][id]);
            id += 1;
        }
        module += 1;
    }
    tables
};

/// `NvtxExportTableCallbacks`.
#[repr(C)]
struct Callbacks {
    size: usize,
    table_of_module: unsafe extern "C" fn(c_uint, *mut *const c_void, *mut c_uint) -> c_int,
}

/// `NvtxExportTableVersionInfo`.
#[repr(C)]
struct VersionInfo {
    size: usize,
    version: u32,
    reserved: u32,
    set_version_of_tool: extern "C" fn(u32),
}

extern "C" fn export_table(id: u32) -> *const c_void {
    extern "C" fn ignore(_: u32) {}
    static CALLBACKS: Callbacks = Callbacks { size: size_of::<Callbacks>(), table_of_module };
    static VERSION_INFO: VersionInfo = VersionInfo {
        size: size_of::<VersionInfo>(),
        version: NVTX_VERSION as u32,
        reserved: 0,
        set_version_of_tool: ignore,
    };
    match id {
        1 => (&raw const CALLBACKS).cast(),
        3 => (&raw const VERSION_INFO).cast(),
        _ => ptr::null(),
    }
}

/// # Safety
///
/// Each pointer is null or can be written.
unsafe extern "C" fn table_of_module(
    module: c_uint,
    table: *mut *const c_void,
    ids: *mut c_uint,
) -> c_int {
    let module = module as usize;
    let Some(count) = IDS_OF_MODULE.get(module).filter(|count| **count > 0) else { return 0 };
    if !table.is_null() {
        // SAFETY: the caller's contract.
        unsafe { table.write(TABLES[module].as_ptr().cast()) };
    }
    if !ids.is_null() {
        // SAFETY: the caller's contract.
        unsafe { ids.write(*count as c_uint) };
    }
    1
}

#[inline]
pub(super) fn is_attached() -> bool {
    static IS_ATTACHED: OnceLock<bool> = OnceLock::new();
    *IS_ATTACHED.get_or_init(|| attach().is_some())
}

#[cold]
fn attach() -> Option<()> {
    type Initialize = unsafe extern "C" fn(extern "C" fn(u32) -> *const c_void) -> c_int;
    let path = std::env::var_os("NVTX_INJECTION64_PATH").filter(|path| !path.is_empty())?;
    // SAFETY: the variable names a tool's library, which every program with NVTX trusts. The symbol
    // has this type, and the library is never closed once it may have written a slot.
    unsafe {
        let tool = libloading::Library::new(path).ok()?;
        let initialize = *tool.get::<Initialize>("InitializeInjectionNvtx2").ok()?;
        std::mem::forget(tool);
        (initialize(export_table) != 0).then_some(())
    }
}

/// `nvtxDomainHandle_t`, which only the tool looks into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct DomainHandle(usize);

impl DomainHandle {
    pub(super) const DEFAULT: Self = Self(0);
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
pub(super) struct Attributes<'a> {
    version: u16,
    size: u16,
    category: u32,
    color_type: i32,
    color: u32,
    payload_type: i32,
    reserved: i32,
    payload: u64,
    message_type: i32,
    message: *const c_char,
    name: PhantomData<&'a CStr>,
}

impl<'a> Attributes<'a> {
    pub(super) fn new(
        name: &'a CStr,
        rgb: Option<u32>,
        category: u32,
        payload: Option<Payload>,
    ) -> Self {
        const OPAQUE: u32 = 0xff00_0000;
        const NARROW_TEXT: i32 = 1;
        let (payload_type, payload) = match payload {
            None => (0, 0),
            Some(Payload::Unsigned(number)) => (1, number),
            Some(Payload::Signed(number)) => (2, number.cast_unsigned()),
            Some(Payload::Float(number)) => (3, number.to_bits()),
        };
        Self {
            version: NVTX_VERSION,
            size: size_of::<Self>() as u16,
            category,
            color_type: rgb.is_some().into(),
            color: rgb.map_or(0, |rgb| OPAQUE | rgb),
            payload_type,
            reserved: 0,
            payload,
            message_type: NARROW_TEXT,
            message: name.as_ptr(),
            name: PhantomData,
        }
    }
}

/// Calls what is in a slot, or gives 0 if the tool left it empty. Each argument has its C type.
macro_rules! call_slot {
    ($module:ident[$id:literal]($($argument:ident: $type:ty),*) -> $output:ty) => {{
        let address = SLOTS[$module][$id].load(Ordering::Acquire);
        // SAFETY: NVTX gives this slot this type, and a null is the `None`. The tool keeps no pointer.
        unsafe {
            std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn($($type),*) -> $output>>(address)
                .map_or_else(<$output>::default, |function| function($($argument),*))
        }
    }};
}

/// Defines a call that has one slot for the default domain, and one that also takes a domain.
macro_rules! calls {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty = $core:literal, $core2:literal;)*) => {$(
        pub(super) fn $name(domain: DomainHandle, $($argument: $type),*) -> $output {
            match domain {
                DomainHandle::DEFAULT => call_slot!(CORE[$core]($($argument: $type),*) -> $output),
                _ => call_slot!(CORE2[$core2](domain: DomainHandle $(, $argument: $type)*) -> $output),
            }
        }
    )*};
}

// `push` and `pop` give the depth of the range.
calls! {
    fn mark(attributes: &Attributes<'_>) -> () = 1, 1;
    fn start(attributes: &Attributes<'_>) -> u64 = 4, 2;
    fn end(id: u64) -> () = 7, 3;
    fn push(attributes: &Attributes<'_>) -> c_int = 8, 4;
    fn pop() -> c_int = 11, 5;
}

/// With a tool that has no domains, it gives the default one.
pub(super) fn create_domain(name: &CStr) -> DomainHandle {
    let name = name.as_ptr();
    DomainHandle(call_slot!(CORE2[12](name: *const c_char) -> usize))
}
