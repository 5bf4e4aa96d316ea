//! Running nvJitLink.

use std::ffi::c_void;
use std::ptr;

use super::part::Part;
use crate::base::arch::Arch;
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::base::text::until_nul;
use crate::compile::c_string;
use crate::compile::stack::on_compiler_stack;
use crate::ffi::major::{CallStatus, Major, library_call, library_of};
use cuda_loader::Version;

const UNRECOGNIZED_OPTION: u32 = 1;
const INCOMPATIBLE_OPTIONS: u32 = 11;

const NO_CACHE: &str = "-no-cache";

pub(super) const ADVICE: &str = "check that each part is relocatable, suits the architecture and is \
    no newer than the linker, and that each function is defined once";

/// The nvJitLink of one CUDA major, which may not be installed.
#[derive(Clone, Copy)]
pub(super) struct NvJitLink {
    pub(super) major: Major,
}

impl NvJitLink {
    /// Opens the library, if it is installed and knows this architecture, and gives its release.
    pub(super) fn open_for(self, arch: Arch) -> Result<Version> {
        let loaded = library_of!(self.major, nvjitlink).load()?;
        Link::new(self.major, arch, &[]).map_err(|_| {
            Error::new(
                ErrorKind::Unsupported,
                format!("nvJitLink {loaded} cannot link for {arch}."),
            )
        })?;
        // The first nvJitLinks have no `nvJitLinkVersion`.
        Ok(loaded.version().unwrap_or(Version::new(self.major.number(), 0)))
    }

    /// Links with `nvJitLinkComplete`, and gives the cubin and the warnings.
    pub(super) fn link(
        self,
        arch: Arch,
        options: &[String],
        parts: &[Part],
    ) -> Result<(Vec<u8>, String)> {
        on_compiler_stack(|| {
            let link = Link::new(self.major, arch, options)?;
            parts.iter().try_for_each(|part| link.add(part))?;
            Ok((link.complete()?, link.log()))
        })
    }
}

/// The error for a failed call. `call` describes it, and starts with the function's name.
fn failure(call: &str, status: CallStatus) -> Error {
    let (kind, advice) = match status.code {
        UNRECOGNIZED_OPTION | INCOMPATIBLE_OPTIONS => {
            (ErrorKind::InvalidInput, "correct the options")
        }
        _ => (ErrorKind::Compilation, ADVICE),
    };
    Error::of_call(kind, call, status.name, status.code).with_advice(advice)
}

/// Whether `nvJitLinkCreate` failed because it does not know [`NO_CACHE`], which its log then names.
fn lacks_no_cache(error: &Error) -> bool {
    error.kind() == ErrorKind::InvalidInput && error.log().is_some_and(|log| log.contains(NO_CACHE))
}

/// One run of the linker.
struct Link {
    major: Major,
    /// Null if it could not be made.
    raw: *mut c_void,
}

impl Link {
    /// nvJitLink's own cache starts the driver, after which a forked child cannot use CUDA. The first
    /// releases have neither that cache nor the option to turn it off.
    fn new(major: Major, arch: Arch, options: &[String]) -> Result<Self> {
        let uncached = [options, &[NO_CACHE.to_owned()]].concat();
        Self::create(major, arch, &uncached).or_else(|error| match lacks_no_cache(&error) {
            true => Self::create(major, arch, options),
            false => Err(error),
        })
    }

    fn create(major: Major, arch: Arch, options: &[String]) -> Result<Self> {
        let target = format!("-arch={arch}");
        let options = [&target].into_iter().chain(options);
        let options = options
            .map(|option| c_string("an option", option.trim()))
            .collect::<Result<Vec<_>>>()?;
        let mut pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let count = u32::try_from(options.len())
            .map_err(|_| Error::invalid("there are too many options"))?;
        let mut link = Self { major, raw: ptr::null_mut() };
        // SAFETY: there are that many C strings. On a bad option it still makes a link, for its log.
        let status = unsafe {
            library_call!(
                major,
                nvjitlink::nvJitLinkCreate(
                    (&raw mut link.raw).cast(),
                    count,
                    pointers.as_mut_ptr()
                )
            )
        };
        status.ok().map_err(|status| link.failure(status))?;
        Ok(link)
    }

    fn add(&self, part: &Part) -> Result<()> {
        let (bytes, len) = part.data();
        // SAFETY: the link is alive, and the part is whole, of that form, and outlives it.
        let status = unsafe {
            library_call!(
                self.major,
                nvjitlink::nvJitLinkAddData(
                    self.raw.cast(),
                    nvjitlink::nvJitLinkInputType(part.form as u32),
                    bytes,
                    len,
                    part.name.as_ptr()
                )
            )
        };
        status.ok().map_err(|status| {
            let call = format!("{} of {}", status.function, part.name.to_string_lossy());
            failure(&call, status).with_log(&self.log())
        })
    }

    /// Links what was added, and gives the cubin.
    fn complete(&self) -> Result<Vec<u8>> {
        let Self { major, raw } = *self;
        // SAFETY: the link is alive.
        let status = unsafe { library_call!(major, nvjitlink::nvJitLinkComplete(raw.cast())) };
        status.ok().map_err(|status| self.failure(status))?;
        // SAFETY: the link is alive.
        let cubin = unsafe {
            library_output!(major, nvjitlink::{nvJitLinkGetLinkedCubinSize, nvJitLinkGetLinkedCubin}(raw))
        };
        cubin.map_err(|status| self.failure(status))
    }

    fn failure(&self, status: CallStatus) -> Error {
        failure(status.function, status).with_log(&self.log())
    }

    /// The errors and then the notes so far.
    fn log(&self) -> String {
        let Self { major, raw } = *self;
        if raw.is_null() {
            return String::new();
        }
        // SAFETY: the link is alive.
        let logs = unsafe {
            [
                library_output!(major, nvjitlink::{nvJitLinkGetErrorLogSize, nvJitLinkGetErrorLog}(raw)),
                library_output!(major, nvjitlink::{nvJitLinkGetInfoLogSize, nvJitLinkGetInfoLog}(raw)),
            ]
        };
        logs.iter().flatten().map(|log| until_nul(log)).collect()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: this is the only owner.
            let status = unsafe {
                library_call!(self.major, nvjitlink::nvJitLinkDestroy((&raw mut self.raw).cast()))
            };
            log_failure(
                "destroy a link",
                status.ok().map_err(|status| failure(status.function, status)),
            );
        }
    }
}

#[test]
fn only_a_refusal_of_no_cache_is_tried_again_without_it() {
    let is_tried_again = |code, log| {
        let status = CallStatus { function: "nvJitLinkCreate", code, name: None };
        lacks_no_cache(&failure(status.function, status).with_log(log))
    };
    // The first is what nvJitLink 12.0 says.
    assert!(is_tried_again(UNRECOGNIZED_OPTION, "unrecognized option: -no-cache\n"));
    assert!(!is_tried_again(UNRECOGNIZED_OPTION, "unrecognized option: -bad\n"));
    assert!(!is_tried_again(17, "unsupported architecture (compute_11), with -no-cache\n"));
}
