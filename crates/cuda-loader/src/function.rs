//! Resolving a function, by `cuGetProcAddress_v2` in the driver and by its symbol elsewhere.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::{DRIVER, Error, Library, Loaded, Version};

/// The type of `cuGetProcAddress_v2`.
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

    /// The function's name in the C header, after macros are expanded: `cuMemAlloc_v2`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The first CUDA version whose driver has the function with this signature.
    ///
    /// This is `None` for a function of any other library.
    pub fn min_driver(&self) -> Option<Version> {
        match self.lookup {
            Lookup::Driver { version, .. } => Some(Version::from_encoded(version)),
            Lookup::Exported(_) => None,
        }
    }

    /// The function's address, which the first call resolves, loading the library if need be.
    ///
    /// # Errors
    ///
    /// - [`Error::NotFound`] if the library cannot be loaded.
    /// - [`Error::DriverTooOld`] if the driver predates the function.
    /// - [`Error::MissingFunction`] if the library does not have the function.
    #[inline]
    pub fn address(&self) -> Result<NonNull<c_void>, Error> {
        self.cached().map_or_else(|| self.resolve(), Ok)
    }

    /// The function's address if it is already resolved. Call sites inline only this check.
    #[doc(hidden)]
    #[inline(always)]
    pub fn cached(&self) -> Option<NonNull<c_void>> {
        NonNull::new(self.address.load(Ordering::Acquire))
    }

    /// Looks the address up and caches it. Threads that race here all store the same address.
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
                let get_proc_address = loaded.get_proc_address?;
                let version = version.try_into().ok()?;
                let flags = CU_GET_PROC_ADDRESS_LEGACY_STREAM;
                let mut address = ptr::null_mut();
                let mut symbol_status = 0;
                // SAFETY: the symbol is a C string and both outputs are writable.
                let status = unsafe {
                    get_proc_address(
                        symbol.as_ptr(),
                        &mut address,
                        version,
                        flags,
                        &mut symbol_status,
                    )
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
