//! Choosing an NVRTC, and running it.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr;

use cuda_loader::{Library, Loaded};

use crate::base::arch::Arch;
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::base::text::until_nul;
use crate::compile::ImageKind;
use crate::ffi::major::{CallStatus, Major, library_call, library_of};

const NVRTC_ERROR_OUT_OF_MEMORY: u32 = 1;
const NVRTC_ERROR_INVALID_OPTION: u32 = 5;
const NVRTC_ERROR_COMPILATION: u32 = 6;
const NVRTC_ERROR_BUILTIN_OPERATION_FAILURE: u32 = 7;

/// The NVRTC of one CUDA major, which may not be installed.
#[derive(Clone, Copy)]
pub(super) struct Nvrtc {
    pub(super) major: Major,
}

/// The major that was asked for, or else those whose code the driver can load, newest first.
pub(super) fn majors_to_try(asked: Option<u32>) -> Result<Vec<Major>> {
    let Some(asked) = asked else { return Ok(Major::usable().collect()) };
    let major = Major::all().find(|major| major.number() == asked).ok_or_else(|| {
        let known: Vec<_> = Major::all().map(Major::number).collect();
        Error::new(ErrorKind::Unsupported, format!("this build has no bindings for CUDA {asked}"))
            .with_advice(format!("choose one of {known:?}, or turn on that major's feature"))
    })?;
    Ok(vec![major])
}

impl Nvrtc {
    pub(super) fn library(self) -> &'static Library {
        library_of!(self.major, nvrtc)
    }

    /// Opens this NVRTC, if it is installed and knows the architecture.
    pub(super) fn open_for(self, arch: Arch) -> Result<&'static Loaded> {
        let loaded = self.library().load()?;
        if self.supported_archs()?.contains(&arch.plain()) {
            return Ok(loaded);
        }
        Err(self.refuse(arch))
    }

    /// The error for an architecture that this NVRTC does not know.
    pub(super) fn refuse(self, arch: Arch) -> Error {
        let describe = || -> Result<_> {
            let (loaded, archs) = (self.library().load()?, self.supported_archs()?);
            Ok(format!("NVRTC {loaded} cannot compile for {arch}, only for {archs:?}."))
        };
        describe().map_or_else(|error| error, |text| Error::new(ErrorKind::Unsupported, text))
    }

    pub(super) fn supported_archs(self) -> Result<Vec<Arch>> {
        let mut count: c_int = 0;
        // SAFETY: the count is all that it writes.
        check(unsafe { library_call!(self.major, nvrtc::nvrtcGetNumSupportedArchs(&mut count)) })?;
        let mut numbers: Vec<c_int> = vec![0; count.unsigned_abs() as usize];
        // SAFETY: it writes as many as it counted.
        check(unsafe {
            library_call!(self.major, nvrtc::nvrtcGetSupportedArchs(numbers.as_mut_ptr()))
        })?;
        Ok(numbers.iter().map(|number| Arch::from_number(number.unsigned_abs())).collect())
    }
}

fn check(status: CallStatus) -> Result<()> {
    status.ok().map_err(failure)
}

fn failure(status: CallStatus) -> Error {
    let (kind, advice) = match status.code {
        NVRTC_ERROR_OUT_OF_MEMORY => (ErrorKind::OutOfMemory, "free some host memory"),
        NVRTC_ERROR_INVALID_OPTION => (ErrorKind::InvalidInput, "correct the option"),
        NVRTC_ERROR_COMPILATION => (ErrorKind::Compilation, "correct the source"),
        NVRTC_ERROR_BUILTIN_OPERATION_FAILURE => {
            (ErrorKind::Unavailable, "NVRTC's builtins library must be beside it; reinstall NVRTC")
        }
        _ => (ErrorKind::Other, "look this status up in the NVRTC reference"),
    };
    status.to_error(kind).with_advice(advice)
}

/// An `nvrtcProgram`, for one run of the compiler.
pub(super) struct Compilation {
    major: Major,
    raw: *mut c_void,
}

impl Compilation {
    /// Each header is a name and a text.
    pub(super) fn new(
        Nvrtc { major }: Nvrtc,
        source: &CStr,
        name: &CStr,
        headers: &[(CString, CString)],
    ) -> Result<Self> {
        let (names, texts): (Vec<_>, Vec<_>) =
            headers.iter().map(|(name, text)| (name.as_ptr(), text.as_ptr())).unzip();
        let count = c_int::try_from(headers.len())
            .map_err(|_| Error::invalid("there are too many headers"))?;
        let mut raw: *mut c_void = ptr::null_mut();
        // SAFETY: all are C strings, which it copies, and both lists have that many.
        check(unsafe {
            library_call!(
                major,
                nvrtc::nvrtcCreateProgram(
                    (&raw mut raw).cast(),
                    source.as_ptr(),
                    name.as_ptr(),
                    count,
                    texts.as_ptr(),
                    names.as_ptr()
                )
            )
        })?;
        Ok(Self { major, raw })
    }

    /// Asks, before compiling, for the symbol that a C++ expression stands for.
    pub(super) fn add_name(&mut self, expression: &CStr) -> Result<()> {
        // SAFETY: the program is alive, and the expression is a C string.
        check(unsafe {
            library_call!(
                self.major,
                nvrtc::nvrtcAddNameExpression(self.raw.cast(), expression.as_ptr())
            )
        })
    }

    pub(super) fn lowered_name(&self, expression: &CStr) -> Result<Vec<u8>> {
        let mut name = c"".as_ptr();
        // SAFETY: the program is alive, and the expression is a C string.
        check(unsafe {
            library_call!(
                self.major,
                nvrtc::nvrtcGetLoweredName(self.raw.cast(), expression.as_ptr(), &mut name)
            )
        })?;
        // SAFETY: it is a C string that lives as long as the program.
        Ok(unsafe { CStr::from_ptr(name) }.to_bytes().to_vec())
    }

    /// Compiles, and returns the warnings.
    pub(super) fn run(&mut self, options: &[CString]) -> Result<String> {
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let count = c_int::try_from(options.len())
            .map_err(|_| Error::invalid("there are too many options"))?;
        // SAFETY: the program is alive, and there are that many C strings.
        let status = unsafe {
            library_call!(
                self.major,
                nvrtc::nvrtcCompileProgram(self.raw.cast(), count, options.as_ptr())
            )
        };
        let log = self.log()?;
        check(status).map_err(|error| error.with_log(&log))?;
        Ok(log)
    }

    fn log(&self) -> Result<String> {
        let Self { major, raw } = *self;
        // SAFETY: the program is alive.
        let log = unsafe {
            library_output!(major, nvrtc::{nvrtcGetProgramLogSize, nvrtcGetProgramLog}(raw))
        };
        Ok(until_nul(&log.map_err(failure)?))
    }

    /// The compiled code, which is empty if the options asked for another kind.
    pub(super) fn code(&self, kind: ImageKind) -> Result<Vec<u8>> {
        let Self { major, raw } = *self;
        // SAFETY: the program is alive.
        let code = unsafe {
            match kind {
                ImageKind::Ptx => {
                    library_output!(major, nvrtc::{nvrtcGetPTXSize, nvrtcGetPTX}(raw))
                }
                ImageKind::Cubin => {
                    library_output!(major, nvrtc::{nvrtcGetCUBINSize, nvrtcGetCUBIN}(raw))
                }
                ImageKind::LtoIr => {
                    library_output!(major, nvrtc::{nvrtcGetLTOIRSize, nvrtcGetLTOIR}(raw))
                }
            }
        };
        code.map_err(failure)
    }
}

impl Drop for Compilation {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        let status = unsafe {
            library_call!(self.major, nvrtc::nvrtcDestroyProgram((&raw mut self.raw).cast()))
        };
        log_failure("destroy a program", check(status));
    }
}
