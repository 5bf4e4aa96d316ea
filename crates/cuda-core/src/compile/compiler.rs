//! Choosing an NVRTC, and running it.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr;

use cuda_loader::Loaded;

use crate::base::arch::Arch;
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::base::text::until_nul;
use crate::ffi::{Nvrtc, Output};

const NVRTC_ERROR_OUT_OF_MEMORY: u32 = 1;
const NVRTC_ERROR_INVALID_OPTION: u32 = 5;
const NVRTC_ERROR_COMPILATION: u32 = 6;
const NVRTC_ERROR_BUILTIN_OPERATION_FAILURE: u32 = 7;

impl Nvrtc {
    /// Opens it, if it is installed and knows this architecture.
    pub(super) fn open_for(&self, arch: Arch) -> Result<&'static Loaded> {
        let loaded = self.library.load()?;
        if self.supported_archs()?.contains(&arch.plain()) {
            return Ok(loaded);
        }
        Err(self.refuse(arch))
    }

    pub(super) fn refuse(&self, arch: Arch) -> Error {
        let describe = || -> Result<_> {
            let (loaded, archs) = (self.library.load()?, self.supported_archs()?);
            Ok(format!("NVRTC {loaded} cannot compile for {arch}, only for {archs:?}."))
        };
        describe().map_or_else(|error| error, |text| Error::new(ErrorKind::Unsupported, text))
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
        Err(Error::of_call(kind, call, (self.status_name)(status), status).advise(advice))
    }
}

/// One run of the compiler.
pub(super) struct Compilation {
    nvrtc: &'static Nvrtc,
    raw: *mut c_void,
}

impl Compilation {
    /// Each header is a name and a text.
    pub(super) fn new(
        nvrtc: &'static Nvrtc,
        source: &CStr,
        name: &CStr,
        headers: &[(CString, CString)],
    ) -> Result<Self> {
        let (names, texts): (Vec<_>, Vec<_>) =
            headers.iter().map(|(name, text)| (name.as_ptr(), text.as_ptr())).unzip();
        let count = c_int::try_from(headers.len())
            .map_err(|_| Error::invalid("there are too many headers"))?;
        let (mut raw, source, name) = (ptr::null_mut(), source.as_ptr(), name.as_ptr());
        // SAFETY: all are C strings, which it copies, and both lists have that many.
        let status = unsafe {
            (nvrtc.create)(&mut raw, source, name, count, texts.as_ptr(), names.as_ptr())
        };
        nvrtc.check("nvrtcCreateProgram", status)?;
        Ok(Self { nvrtc, raw })
    }

    /// Asks, before compiling, for the symbol that a C++ expression stands for.
    pub(super) fn add_name(&mut self, expression: &CStr) -> Result<()> {
        // SAFETY: the program is alive, and the expression is a C string.
        let status = unsafe { (self.nvrtc.add_name)(self.raw, expression.as_ptr()) };
        self.nvrtc.check("nvrtcAddNameExpression", status)
    }

    pub(super) fn lowered_name(&self, expression: &CStr) -> Result<Vec<u8>> {
        let mut name = c"".as_ptr();
        // SAFETY: the program is alive, and the expression is a C string.
        let status = unsafe { (self.nvrtc.lowered_name)(self.raw, expression.as_ptr(), &mut name) };
        self.nvrtc.check("nvrtcGetLoweredName", status)?;
        // SAFETY: it is a C string that lives as long as the program.
        Ok(unsafe { CStr::from_ptr(name) }.to_bytes().to_vec())
    }

    /// Compiles, and returns the warnings.
    pub(super) fn run(&mut self, options: &[CString]) -> Result<String> {
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let count = c_int::try_from(options.len())
            .map_err(|_| Error::invalid("there are too many options"))?;
        // SAFETY: the program is alive, and there are that many C strings.
        let status = unsafe { (self.nvrtc.compile)(self.raw, count, options.as_ptr()) };
        let log = until_nul(&self.read(&self.nvrtc.log)?);
        self.nvrtc.check("nvrtcCompileProgram", status).map_err(|error| error.with_log(&log))?;
        Ok(log)
    }

    pub(super) fn read(&self, output: &Output) -> Result<Vec<u8>> {
        // SAFETY: the program is alive, and the output is of its library.
        unsafe { output.bytes(self.raw, &|call, status| self.nvrtc.check(call, status)) }
    }
}

impl Drop for Compilation {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        let status = unsafe { (self.nvrtc.destroy)(&mut self.raw) };
        log_failure("destroy a program", self.nvrtc.check("nvrtcDestroyProgram", status));
    }
}
