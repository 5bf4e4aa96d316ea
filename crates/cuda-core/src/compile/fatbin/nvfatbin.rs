//! Running nvFatbin.

use std::ffi::c_void;
use std::ptr;

use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::compile::stack::on_compiler_stack;
use crate::compile::{Image, ImageKind, c_string};
use crate::ffi::major::{CallStatus, Major};

/// Gives the bytes of a fatbin that holds these images.
pub(super) fn pack(major: Major, images: &[Image]) -> Result<Vec<u8>> {
    on_compiler_stack(|| {
        let packer = Packer::new(major)?;
        images.iter().try_for_each(|image| packer.add(image))?;
        // SAFETY: the handle is alive.
        let bytes =
            unsafe { library_output!(major, nvfatbin::{nvFatbinSize, nvFatbinGet}(packer.raw)) };
        bytes.map_err(|status| failure(major, status.function, status))
    })
}

/// The error for a failed call, which `call` describes.
fn failure(major: Major, call: &str, status: CallStatus) -> Error {
    let advice =
        format!("check that nvFatbin for CUDA {} is no older than the images", major.number());
    Error::of_call(ErrorKind::Other, call, status.name, status.code).advise(advice)
}

fn check(major: Major, status: CallStatus) -> Result<()> {
    status.ok().map_err(|status| failure(major, status.function, status))
}

/// An `nvFatbinHandle`.
struct Packer {
    major: Major,
    raw: *mut c_void,
}

impl Packer {
    fn new(major: Major) -> Result<Self> {
        let mut raw: *mut c_void = ptr::null_mut();
        let mut options = [c"-compress=false".as_ptr()];
        // SAFETY: there are that many C strings.
        let status = unsafe {
            library_call!(
                major,
                nvfatbin::nvFatbinCreate(
                    (&raw mut raw).cast(),
                    options.as_mut_ptr(),
                    options.len()
                )
            )
        };
        check(major, status)?;
        Ok(Self { major, raw })
    }

    fn add(&self, image: &Image) -> Result<()> {
        let Self { major, raw } = *self;
        let arch = c_string("an architecture", &image.arch().tail())?;
        let name = c_string("a name", &format!("{:?}_{}", image.kind(), image.arch()))?;
        let (bytes, len) = (image.terminated().as_ptr(), image.as_bytes().len());
        let (arch, name, options) = (arch.as_ptr(), name.as_ptr(), c"".as_ptr());
        // SAFETY: the handle is alive, and an `Image` is whole, of its kind, and ends in a NUL.
        let status = unsafe {
            match image.kind() {
                ImageKind::Cubin => library_call!(
                    major,
                    nvfatbin::nvFatbinAddCubin(raw.cast(), bytes.cast(), len, arch, name)
                ),
                ImageKind::Ptx => library_call!(
                    major,
                    nvfatbin::nvFatbinAddPTX(
                        raw.cast(),
                        bytes.cast(),
                        len + 1,
                        arch,
                        name,
                        options
                    )
                ),
                ImageKind::LtoIr => library_call!(
                    major,
                    nvfatbin::nvFatbinAddLTOIR(raw.cast(), bytes.cast(), len, arch, name, options)
                ),
            }
        };
        status.ok().map_err(|status| failure(major, &format!("adding {image} to a fatbin"), status))
    }
}

impl Drop for Packer {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        let status = unsafe {
            library_call!(self.major, nvfatbin::nvFatbinDestroy((&raw mut self.raw).cast()))
        };
        log_failure("destroy a fatbin", check(self.major, status));
    }
}
