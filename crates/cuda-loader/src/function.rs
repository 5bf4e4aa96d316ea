use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::{DRIVER, Error, Library, Loaded, Version};

pub(crate) type GetProcAddress =
    unsafe extern "C" fn(*const c_char, *mut *mut c_void, c_int, u64, *mut c_int) -> c_int;

/// Asks for the variant in which a null stream is the legacy default stream, as in C by default.
const CU_GET_PROC_ADDRESS_LEGACY_STREAM: u64 = 1;

/// One function of a [`Library`], resolved on first use.
#[derive(Debug)]
pub struct Function {
    address: AtomicPtr<c_void>,
    library: &'static Library,
    name: &'static str,
    lookup: Lookup,
}

#[derive(Debug)]
enum Lookup {
    /// The driver keeps several signatures under one symbol, each under the version that added it.
    Driver { symbol: &'static CStr, version: u32 },
    /// The first of these symbols that the library exports.
    Exported(&'static [&'static CStr]),
}

impl Function {
    #[doc(hidden)]
    pub const fn driver(name: &'static str, symbol: &'static CStr, version: u32) -> Self {
        Self::new(&DRIVER, name, Lookup::Driver { symbol, version })
    }

    #[doc(hidden)]
    pub const fn exported(
        library: &'static Library,
        name: &'static str,
        symbols: &'static [&'static CStr],
    ) -> Self {
        Self::new(library, name, Lookup::Exported(symbols))
    }

    const fn new(library: &'static Library, name: &'static str, lookup: Lookup) -> Self {
        Self { address: AtomicPtr::new(ptr::null_mut()), library, name, lookup }
    }

    /// The name that the header declares it under, after macros: `cuMemAlloc_v2`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// For a driver function, the first CUDA version that has it with this signature.
    pub fn min_driver(&self) -> Option<Version> {
        match self.lookup {
            Lookup::Driver { version, .. } => Some(Version::from_encoded(version)),
            Lookup::Exported(_) => None,
        }
    }

    /// The function's address, or why it cannot be called here.
    #[inline]
    pub fn address(&self) -> Result<NonNull<c_void>, Error> {
        self.cached().map_or_else(|| self.resolve(), Ok)
    }

    /// The address if it is already known: all that a call site needs to inline.
    #[doc(hidden)]
    #[inline(always)]
    pub fn cached(&self) -> Option<NonNull<c_void>> {
        NonNull::new(self.address.load(Ordering::Acquire))
    }

    #[cold]
    fn resolve(&self) -> Result<NonNull<c_void>, Error> {
        let loaded = self.library.load()?;
        if let (Some(needs), Some(found)) = (self.min_driver(), loaded.version)
            && needs > found
        {
            return Err(Error::DriverTooOld { function: self.name, needs, found });
        }
        let missing = Error::MissingFunction { function: self.name, library: self.library };
        let address = self.look_up(loaded).ok_or(missing)?;
        self.address.store(address.as_ptr(), Ordering::Release);
        Ok(address)
    }

    fn look_up(&self, loaded: &Loaded) -> Option<NonNull<c_void>> {
        match self.lookup {
            Lookup::Driver { symbol, version } => {
                let (mut address, mut detail) = (ptr::null_mut(), 0);
                let (version, flags) =
                    (version.try_into().ok()?, CU_GET_PROC_ADDRESS_LEGACY_STREAM);
                // SAFETY: the symbol is a C string and both outputs are writable.
                let status = unsafe {
                    loaded.lookup?(symbol.as_ptr(), &mut address, version, flags, &mut detail)
                };
                NonNull::new(address).filter(|_| status == 0)
            }
            Lookup::Exported(symbols) => symbols.iter().find_map(|&symbol| {
                // SAFETY: the symbol is read as an untyped address, and never dereferenced here.
                NonNull::new(*unsafe { loaded.handle.get::<*mut c_void>(symbol) }.ok()?)
            }),
        }
    }
}
