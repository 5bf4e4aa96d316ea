//! Running NVVM.

use std::ffi::{CStr, c_int, c_void};
use std::ptr;

use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::base::text::until_nul;
use crate::compile::c_string;
use crate::ffi::major::{CallStatus, Major, library_call, library_of};

const NVVM_ERROR_OUT_OF_MEMORY: u32 = 1;
const NVVM_ERROR_IR_VERSION_MISMATCH: u32 = 3;
const NVVM_ERROR_INVALID_OPTION: u32 = 7;

/// Gives the code and the warnings. The first option is the architecture.
pub(super) fn compile(
    major: Major,
    (name, ir): (&CStr, &[u8]),
    libdevice: &[u8],
    options: &[String],
) -> Result<(Vec<u8>, String)> {
    let compilation = Compilation::new(major)?;
    let outcome = compilation.run(name, ir, libdevice, options);
    let raw = compilation.raw;
    // SAFETY: the program is alive.
    let log =
        unsafe { library_output!(major, nvvm::{nvvmGetProgramLogSize, nvvmGetProgramLog}(raw)) };
    let log = until_nul(&log.map_err(failure)?);
    match outcome {
        Ok(code) => Ok((code, log)),
        Err(error) if error.kind() == ErrorKind::InvalidInput && log.contains(&options[0]) => {
            let loaded = library_of!(major, nvvm).load()?;
            let message = format!("NVVM at {loaded} does not know {}.", options[0]);
            Err(Error::new(ErrorKind::Unsupported, message))
        }
        Err(error) => Err(error.with_log(&log)),
    }
}

fn check(status: CallStatus) -> Result<()> {
    status.ok().map_err(failure)
}

fn failure(status: CallStatus) -> Error {
    let (kind, advice) = match status.code {
        NVVM_ERROR_OUT_OF_MEMORY => (ErrorKind::OutOfMemory, "free some host memory"),
        NVVM_ERROR_IR_VERSION_MISMATCH => {
            (ErrorKind::Compilation, "write NVVM IR 2.0, and say so in `!nvvmir.version`")
        }
        NVVM_ERROR_INVALID_OPTION => (ErrorKind::InvalidInput, "correct the option"),
        _ => (ErrorKind::Compilation, "correct the IR"),
    };
    status.to_error(kind).with_advice(advice)
}

/// An `nvvmProgram`.
struct Compilation {
    major: Major,
    raw: *mut c_void,
}

impl Compilation {
    fn new(major: Major) -> Result<Self> {
        let mut raw: *mut c_void = ptr::null_mut();
        // SAFETY: the handle is all that it writes.
        check(unsafe { library_call!(major, nvvm::nvvmCreateProgram((&raw mut raw).cast())) })?;
        Ok(Self { major, raw })
    }

    /// Verifies and compiles the IR, and gives the code.
    fn run(&self, name: &CStr, ir: &[u8], libdevice: &[u8], options: &[String]) -> Result<Vec<u8>> {
        let Self { major, raw } = *self;
        let texts = options.iter().map(|option| c_string("an option", option));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let mut pointers: Vec<_> = texts.iter().map(|option| option.as_ptr()).collect();
        let count = c_int::try_from(pointers.len())
            .map_err(|_| Error::invalid("there are too many options"))?;
        let options = pointers.as_mut_ptr();
        // SAFETY: the program is alive, each module has that length, and there are `count` C strings.
        unsafe {
            check(library_call!(
                major,
                nvvm::nvvmAddModuleToProgram(
                    raw.cast(),
                    ir.as_ptr().cast(),
                    ir.len(),
                    name.as_ptr()
                )
            ))?;
            // The compiler itself takes for granted that the IR is valid.
            check(library_call!(major, nvvm::nvvmVerifyProgram(raw.cast(), count, options)))?;
            if !libdevice.is_empty() {
                check(library_call!(
                    major,
                    nvvm::nvvmLazyAddModuleToProgram(
                        raw.cast(),
                        libdevice.as_ptr().cast(),
                        libdevice.len(),
                        c"libdevice".as_ptr()
                    )
                ))?;
            }
            check(library_call!(major, nvvm::nvvmCompileProgram(raw.cast(), count, options)))?;
            library_output!(major, nvvm::{nvvmGetCompiledResultSize, nvvmGetCompiledResult}(raw))
                .map_err(failure)
        }
    }
}

impl Drop for Compilation {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        let status = unsafe {
            library_call!(self.major, nvvm::nvvmDestroyProgram((&raw mut self.raw).cast()))
        };
        log_failure("destroy a program", check(status));
    }
}
