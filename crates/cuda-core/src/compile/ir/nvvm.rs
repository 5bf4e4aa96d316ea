//! Running NVVM.

use std::ffi::{CStr, c_int, c_void};
use std::ptr;

use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::base::text::until_nul;
use crate::compile::c_string;
use crate::ffi::{Nvvm, Output};

const NVVM_ERROR_OUT_OF_MEMORY: u32 = 1;
const NVVM_ERROR_IR_VERSION_MISMATCH: u32 = 3;
const NVVM_ERROR_INVALID_OPTION: u32 = 7;

impl Nvvm {
    /// Gives the code and the warnings. The first option is the architecture.
    pub(super) fn run(
        &'static self,
        (name, ir): (&CStr, &[u8]),
        libdevice: &[u8],
        options: &[String],
    ) -> Result<(Vec<u8>, String)> {
        let texts = options.iter().map(|option| c_string("an option", option));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let mut pointers: Vec<_> = texts.iter().map(|option| option.as_ptr()).collect();
        let count = c_int::try_from(pointers.len())
            .map_err(|_| Error::invalid("there are too many options"))?;
        let mut raw = ptr::null_mut();
        // SAFETY: the result is all that it writes.
        self.check("nvvmCreateProgram", unsafe { (self.create)(&mut raw) })?;
        let program = Compilation { nvvm: self, raw };
        // SAFETY: the program is alive, each module has that length, and there are `count` C strings.
        let outcome = (|| unsafe {
            self.check(
                "nvvmAddModuleToProgram",
                (self.add)(raw, ir.as_ptr(), ir.len(), name.as_ptr()),
            )?;
            // The compiler itself takes for granted that the IR is valid.
            self.check("nvvmVerifyProgram", (self.verify)(raw, count, pointers.as_mut_ptr()))?;
            if !libdevice.is_empty() {
                let status = (self.add_if_used)(
                    raw,
                    libdevice.as_ptr(),
                    libdevice.len(),
                    c"libdevice".as_ptr(),
                );
                self.check("nvvmLazyAddModuleToProgram", status)?;
            }
            self.check("nvvmCompileProgram", (self.compile)(raw, count, pointers.as_mut_ptr()))
        })();
        let log = until_nul(&program.read(&self.log)?);
        match outcome {
            Ok(()) => Ok((program.read(&self.result)?, log)),
            Err(error) if error.kind() == ErrorKind::InvalidInput && log.contains(&options[0]) => {
                let message =
                    format!("NVVM at {} does not know {}.", self.library.load()?, options[0]);
                Err(Error::new(ErrorKind::Unsupported, message))
            }
            Err(error) => Err(error.with_log(&log)),
        }
    }

    fn check(&self, call: &str, status: u32) -> Result<()> {
        let (kind, advice) = match status {
            0 => return Ok(()),
            NVVM_ERROR_OUT_OF_MEMORY => (ErrorKind::OutOfMemory, "free some host memory"),
            NVVM_ERROR_IR_VERSION_MISMATCH => {
                (ErrorKind::Compilation, "write NVVM IR 2.0, and say so in `!nvvmir.version`")
            }
            NVVM_ERROR_INVALID_OPTION => (ErrorKind::InvalidInput, "correct the option"),
            _ => (ErrorKind::Compilation, "correct the IR"),
        };
        Err(Error::of_call(kind, call, (self.status_name)(status), status).advise(advice))
    }
}

/// One run of the compiler.
struct Compilation {
    nvvm: &'static Nvvm,
    raw: *mut c_void,
}

impl Compilation {
    fn read(&self, output: &Output) -> Result<Vec<u8>> {
        // SAFETY: the program is alive, and the output is of its library.
        unsafe { output.bytes(self.raw, &|call, status| self.nvvm.check(call, status)) }
    }
}

impl Drop for Compilation {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        let status = unsafe { (self.nvvm.destroy)(&mut self.raw) };
        log_failure("destroy a program", self.nvvm.check("nvvmDestroyProgram", status));
    }
}
