//! Running nvJitLink.

use std::ffi::c_void;
use std::ptr;

use super::part::Part;
use crate::base::arch::Arch;
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::base::text::until_nul;
use crate::compile::c_string;
use crate::ffi::{NvJitLink, Output};
use cuda_loader::Version;

const UNRECOGNIZED_OPTION: u32 = 1;
const INCOMPATIBLE_OPTIONS: u32 = 11;

pub(super) const ADVICE: &str = "check that each part is relocatable, suits the architecture and is \
    no newer than the linker, and that each function is defined once";

impl NvJitLink {
    /// Opens it, if it is installed and knows this architecture, and gives its release.
    pub(super) fn open_for(&'static self, arch: Arch) -> Result<Version> {
        let loaded = self.library.load()?;
        Link::new(self, arch, &[]).map_err(|_| {
            Error::new(
                ErrorKind::Unsupported,
                format!("nvJitLink {loaded} cannot link for {arch}."),
            )
        })?;
        // The first ones cannot tell.
        Ok(loaded.version().unwrap_or(Version::new(self.major, 0)))
    }

    /// Gives the cubin and the warnings.
    pub(super) fn link(
        &'static self,
        arch: Arch,
        options: &[String],
        parts: &[Part],
    ) -> Result<(Vec<u8>, String)> {
        let link = Link::new(self, arch, options)?;
        for part in parts {
            let (bytes, len) = part.data();
            // SAFETY: the link is alive, and the part is whole, of that form, and outlives it.
            let status =
                unsafe { (self.add)(link.raw, part.form as u32, bytes, len, part.name.as_ptr()) };
            link.check(&format!("nvJitLinkAddData of {}", part.name.to_string_lossy()), status)?;
        }
        // SAFETY: the link is alive.
        link.check("nvJitLinkComplete", unsafe { (self.complete)(link.raw) })?;
        let cubin = link.read(&self.cubin).map_err(|error| error.with_log(&link.log()))?;
        Ok((cubin, link.log()))
    }

    fn check(&self, call: &str, status: u32) -> Result<()> {
        let (kind, advice) = match status {
            0 => return Ok(()),
            UNRECOGNIZED_OPTION | INCOMPATIBLE_OPTIONS => {
                (ErrorKind::InvalidInput, "correct the options")
            }
            _ => (ErrorKind::Compilation, ADVICE),
        };
        Err(Error::of_call(kind, call, (self.status_name)(status), status).advise(advice))
    }
}

/// One run of the linker.
struct Link {
    linker: &'static NvJitLink,
    /// Null if it could not be made.
    raw: *mut c_void,
}

impl Link {
    fn new(linker: &'static NvJitLink, arch: Arch, options: &[String]) -> Result<Self> {
        let target = format!("-arch={arch}");
        let options = [&target].into_iter().chain(options);
        let options = options
            .map(|option| c_string("an option", option.trim()))
            .collect::<Result<Vec<_>>>()?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let count = u32::try_from(options.len())
            .map_err(|_| Error::invalid("there are too many options"))?;
        let mut link = Self { linker, raw: ptr::null_mut() };
        // SAFETY: there are that many C strings. On a bad option it still makes a link, for its log.
        let status = unsafe { (linker.create)(&mut link.raw, count, pointers.as_ptr()) };
        link.check("nvJitLinkCreate", status)?;
        Ok(link)
    }

    fn check(&self, call: &str, status: u32) -> Result<()> {
        self.linker.check(call, status).map_err(|error| error.with_log(&self.log()))
    }

    fn log(&self) -> String {
        let logs =
            [&self.linker.errors, &self.linker.notes].into_iter().filter(|_| !self.raw.is_null());
        logs.map(|log| until_nul(&self.read(log).unwrap_or_default())).collect()
    }

    fn read(&self, output: &Output) -> Result<Vec<u8>> {
        // SAFETY: the link is alive, and the output is of its library.
        unsafe { output.bytes(self.raw, &|call, status| self.linker.check(call, status)) }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: this is the only owner.
            let status = unsafe { (self.linker.destroy)(&mut self.raw) };
            log_failure("destroy a link", self.linker.check("nvJitLinkDestroy", status));
        }
    }
}
