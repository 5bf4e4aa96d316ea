//! Packing a fatbin with nvFatbin.

use std::ffi::c_void;
use std::ptr;

use super::Fatbin;
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::compile::stack::on_compiler_stack;
use crate::compile::{Image, ImageKind, c_string};
use crate::ffi::major::{CallStatus, Major, library_call, library_of};

impl Fatbin {
    /// Packs images into a fatbin, with no compression. This needs the feature `nvfatbin` and that
    /// library, but no GPU.
    ///
    /// ```no_run
    /// use cuda_core::{Arch, Fatbin, ImageKind, Program};
    ///
    /// let program = Program::new("__global__ void nothing() {}");
    /// let fatbin = Fatbin::pack(&[
    ///     program.compile(ImageKind::Cubin, Arch::new(8, 0))?,
    ///     program.compile(ImageKind::Cubin, Arch::new(9, 0))?,
    ///     program.compile(ImageKind::Ptx, Arch::new(9, 0))?,
    /// ])?;
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `Unavailable` if nvFatbin is not installed. `InvalidInput` if there is no image, one is
    /// compressed, or two have the same kind and architecture.
    #[doc(alias = "nvFatbinCreate")]
    pub fn pack<'a>(images: impl IntoIterator<Item = &'a Image>) -> Result<Self> {
        let images: Vec<_> = images.into_iter().cloned().collect();
        check_packable(&images)?;
        let mut reasons = Vec::new();
        for major in Major::all() {
            match library_of!(major, nvfatbin).load() {
                Ok(_) => {
                    return Ok(Self {
                        bytes: pack_with(major, &images)?.into(),
                        images,
                        unreadable_entry: None,
                    });
                }
                Err(error) => reasons.push(error.to_string()),
            }
        }
        Err(Error::new(ErrorKind::Unavailable, reasons.join("\n")))
    }
}

fn check_packable(images: &[Image]) -> Result<()> {
    if images.is_empty() {
        return Err(Error::invalid("there is nothing to pack").with_advice("give it an image"));
    }
    for (index, image) in images.iter().enumerate() {
        if image.is_compressed() {
            return Err(Error::invalid(format!("nvFatbin cannot pack {image}"))
                .with_advice("build it with nvcc's `--no-compress`"));
        }
        let is_twin = |other: &Image| (other.kind(), other.arch()) == (image.kind(), image.arch());
        if images[..index].iter().any(is_twin) {
            let message = format!("{image} is given twice, and only one would be loaded");
            return Err(
                Error::invalid(message).with_advice("join different code with a `Linker` first")
            );
        }
    }
    Ok(())
}

/// The bytes of a fatbin that holds these images, from the nvFatbin of one major.
fn pack_with(major: Major, images: &[Image]) -> Result<Vec<u8>> {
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
    Error::of_call(ErrorKind::Other, call, status.name, status.code).with_advice(advice)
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
        let arch = arch.as_ptr();
        let name = name.as_ptr();
        let options = c"".as_ptr();
        let bytes = image.terminated().as_ptr();
        let len = image.as_bytes().len();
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
