//! Choosing an NVRTC, and running it.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr;

use crate::backend::{NVRTCS, Nvrtc, Output};
use crate::error::log_failure;
use crate::{Arch, Error, ErrorKind, Result, driver};

const NVRTC_ERROR_OUT_OF_MEMORY: u32 = 1;
const NVRTC_ERROR_INVALID_OPTION: u32 = 5;
const NVRTC_ERROR_COMPILATION: u32 = 6;
const NVRTC_ERROR_BUILTIN_OPERATION_FAILURE: u32 = 7;

impl Nvrtc {
    /// The ones whose output the driver can load, newest first. With no driver, all of them.
    pub(crate) fn usable() -> impl Iterator<Item = &'static Self> {
        let driver = driver::driver_version().map_or(u32::MAX, |version| version.major());
        // A build for newer drivers only can still compile for other machines.
        let limit = driver.max(crate::backend::OLDEST_MAJOR);
        NVRTCS.iter().filter(move |nvrtc| nvrtc.major <= limit)
    }

    /// The newest usable one that is installed and knows this architecture.
    pub(super) fn for_arch(arch: Arch) -> Result<&'static Self> {
        let (mut kind, mut reasons) = (ErrorKind::Unavailable, Vec::new());
        for nvrtc in Self::usable() {
            match nvrtc.library.load() {
                Err(missing) => reasons.push(missing.to_string()),
                Ok(loaded) => {
                    let archs = nvrtc.supported_archs()?;
                    if archs.contains(&arch.plain()) {
                        return Ok(nvrtc);
                    }
                    kind = ErrorKind::Unsupported;
                    reasons.push(format!(
                        "NVRTC {loaded} cannot compile for {arch}, only for {archs:?}."
                    ));
                }
            }
        }
        Err(Error::new(kind, reasons.join("\n")))
    }

    fn supported_archs(&self) -> Result<Vec<Arch>> {
        let mut count: c_int = 0;
        // SAFETY: the count is all that it writes.
        self.check("nvrtcGetNumSupportedArchs", unsafe { (self.arch_count)(&mut count) })?;
        let mut numbers: Vec<c_int> = vec![0; count.unsigned_abs() as usize];
        // SAFETY: it writes as many as it counted.
        self.check("nvrtcGetSupportedArchs", unsafe { (self.archs)(numbers.as_mut_ptr()) })?;
        Ok(numbers.iter().map(|number| Arch::from_number(number.unsigned_abs())).collect())
    }

    fn check(&self, call: &str, status: u32) -> Result<()> {
        let (kind, advice) = match status {
            0 => return Ok(()),
            NVRTC_ERROR_OUT_OF_MEMORY => (ErrorKind::OutOfMemory, "free some host memory"),
            NVRTC_ERROR_INVALID_OPTION => (ErrorKind::InvalidInput, "correct the option"),
            NVRTC_ERROR_COMPILATION => (ErrorKind::Compilation, "correct the source"),
            NVRTC_ERROR_BUILTIN_OPERATION_FAILURE => (
                ErrorKind::Unavailable,
                "NVRTC's builtins library must be beside it; reinstall NVRTC",
            ),
            _ => (ErrorKind::Other, "look this status up in the NVRTC reference"),
        };
        let name = (self.status_name)(status).unwrap_or("a status newer than this program");
        Err(Error::new(kind, format!("{call} failed with {name} ({status})")).advise(advice))
    }
}

/// One run of the compiler.
pub(super) struct Compilation {
    nvrtc: &'static Nvrtc,
    raw: *mut c_void,
}

impl Compilation {
    pub(super) fn new(nvrtc: &'static Nvrtc, source: &CStr, name: &CStr) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: both texts are C strings, which it copies, and there are no headers.
        let status = unsafe {
            (nvrtc.create)(&mut raw, source.as_ptr(), name.as_ptr(), 0, ptr::null(), ptr::null())
        };
        nvrtc.check("nvrtcCreateProgram", status)?;
        Ok(Self { nvrtc, raw })
    }

    /// Compiles, and returns the warnings.
    pub(super) fn run(&mut self, options: &[CString]) -> Result<String> {
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let count = c_int::try_from(options.len())
            .map_err(|_| Error::invalid("there are too many options"))?;
        // SAFETY: the program is alive, and there are that many C strings.
        let status = unsafe { (self.nvrtc.compile)(self.raw, count, options.as_ptr()) };
        let log = driver::text(&self.read(&self.nvrtc.log)?);
        self.nvrtc.check("nvrtcCompileProgram", status).map_err(|error| error.with_log(&log))?;
        Ok(log)
    }

    pub(super) fn read(&self, output: &Output) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the program is alive, and the size is all that it writes.
        self.nvrtc.check(output.name, unsafe { (output.size)(self.raw, &mut size) })?;
        let mut bytes = vec![0_u8; size];
        if size > 0 {
            // SAFETY: it writes as many bytes as it said.
            self.nvrtc.check(output.name, unsafe {
                (output.read)(self.raw, bytes.as_mut_ptr().cast())
            })?;
        }
        Ok(bytes)
    }
}

impl Drop for Compilation {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        let status = unsafe { (self.nvrtc.destroy)(&mut self.raw) };
        log_failure("destroy a program", self.nvrtc.check("nvrtcDestroyProgram", status));
    }
}
