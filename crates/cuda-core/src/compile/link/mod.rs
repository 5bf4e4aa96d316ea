//! Joining separately compiled code into one cubin.

mod driver;
mod gathered;
mod nvjitlink;
mod options;
mod part;
mod whole_program;

use std::path::Path;

use self::gathered::Gathered;
use self::nvjitlink::NvJitLink;
use self::part::Part;
use super::build::Build;
use super::compiler::majors_to_try;
use super::names::Names;
use crate::base::arch::Arch;
use crate::base::error::{Error, ErrorKind, Result};
use crate::compile::{Image, ImageKind, Program};
use crate::device::Device;
use cuda_loader::Version;

/// Joins code that was compiled apart, with nvJitLink or else the driver's own linker.
///
/// Parts that are LTO-IR are optimized as a whole. PTX may come from any CUDA release, even a
/// later one than the linker's, as long as the linker knows the instructions in it.
///
/// ```no_run
/// # use cuda_core::{Image, Linker, Program};
/// # fn f(device: cuda_core::Device, shipped: Vec<Image>) -> cuda_core::Result<()> {
/// let function = Program::new(r#"extern "C" __device__ float f(float x) { return x * x; }"#);
/// let module = Linker::new().best_of(shipped).program(function).load(&device)?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Linker {
    inputs: Vec<Input>,
    options: Vec<String>,
    cuda_major: Option<u32>,
}

#[derive(Clone, Debug)]
enum Input {
    BestOf(Vec<Image>),
    Program(Box<Program>),
    Part(Part),
}

impl Linker {
    /// A linker with nothing to link.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds PTX, LTO-IR or a cubin, compiled as [`relocatable`](Program::relocatable).
    pub fn image(self, image: &Image) -> Self {
        self.best_of([image.clone()])
    }

    /// Adds whichever of several builds of the same code suits the target best.
    pub fn best_of(mut self, images: impl IntoIterator<Item = Image>) -> Self {
        self.inputs.push(Input::BestOf(images.into_iter().collect()));
        self
    }

    /// Adds source. It is compiled to LTO-IR if the linker can read this NVRTC's, or else to PTX.
    pub fn program(mut self, program: Program) -> Self {
        self.inputs.push(Input::Program(Box::new(program.relocatable(true))));
        self
    }

    /// Adds PTX, LTO-IR, a cubin, a fatbin, an object file or a static library, told apart by
    /// their contents. The name is for messages.
    ///
    /// Machine code that nvcc built without `-rdc=true` cannot be linked. The PTX beside it in a
    /// fatbin or an object is linked in its place, and with no such PTX the link is an error.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the bytes are none of those.
    ///
    /// # Safety
    ///
    /// If they pass for a binary, they must be one as a compiler wrote it: the linker trusts the
    /// offsets in it.
    #[doc(alias = "nvJitLinkAddData", alias = "cuLinkAddData")]
    pub unsafe fn bytes(mut self, name: &str, bytes: &[u8]) -> Result<Self> {
        self.inputs.push(Input::Part(Part::recognize(name, bytes)?));
        Ok(self)
    }

    /// Adds a file, of any kind that [`bytes`](Self::bytes) takes.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the file cannot be read, or is of another kind.
    ///
    /// # Safety
    ///
    /// As for [`bytes`](Self::bytes).
    #[doc(alias = "nvJitLinkAddFile", alias = "cuLinkAddFile")]
    pub unsafe fn file(self, path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().to_string_lossy();
        let bytes = std::fs::read(&path).map_err(|error| {
            Error::invalid(format!("cannot read {name}: {error}")).with_advice("check the path")
        })?;
        // SAFETY: the caller's contract is the same.
        unsafe { self.bytes(&name, &bytes) }
    }

    /// Passes one option to nvJitLink as it is, such as `-lineinfo`, or `-lto` for LTO-IR that is
    /// inside a fatbin.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// Links with the nvJitLink of this CUDA major, whatever driver this machine has.
    pub fn cuda_major(mut self, major: u32) -> Self {
        self.cuda_major = Some(major);
        self
    }

    /// Links for an architecture. This needs nvJitLink, but no GPU.
    ///
    /// # Errors
    ///
    /// `Compilation`, with the log, if a program does not compile or the parts do not link.
    /// `InvalidInput` for a bad option or a part that is not relocatable, `Unsupported` if no build
    /// suits the architecture, and `Unavailable` if nvJitLink is not installed.
    #[doc(alias = "nvJitLinkComplete")]
    pub fn link(&self, arch: Arch) -> Result<Image> {
        self.with_nvjitlink(arch)?
    }

    /// Links for a device, with the driver's linker if there is no nvJitLink.
    pub(crate) fn image_for(&self, device: &Device) -> Result<Image> {
        self.with_nvjitlink(device.arch()).unwrap_or_else(|absent| {
            let gathered = self.gather(device.arch(), device.0.driver, false)?;
            if gathered.has_lto_ir() || !self.options.is_empty() {
                let why = format!("LTO-IR and options need nvJitLink: {absent}");
                return Err(Error::new(absent.kind(), why));
            }
            gathered.link(&[], &|arch, _, parts| driver::link(device, arch, parts))
        })
    }

    /// The outer error is that no nvJitLink can be used, and the inner one that the link failed.
    fn with_nvjitlink(&self, arch: Arch) -> Result<Result<Image>> {
        let usable = majors_to_try(self.cuda_major)?.into_iter().map(|major| NvJitLink { major });
        // LTO-IR is read only within its own major.
        let (mut linkers, others): (Vec<_>, Vec<_>) =
            usable.partition(|linker| self.has_lto_ir_of(linker.major.number()));
        linkers.extend(others);
        let mut kind = ErrorKind::Unavailable;
        let mut reasons = Vec::new();
        for linker in linkers {
            match linker.open_for(arch) {
                Ok(release) => {
                    return Ok(self.gather(arch, release, true).and_then(|gathered| {
                        let mut options = self.options.clone();
                        if gathered.has_lto_ir() && !options.iter().any(|option| option == "-lto") {
                            options.push("-lto".to_owned());
                        }
                        gathered.link(&options, &|arch, options, parts| {
                            linker.link(arch, options, parts)
                        })
                    }));
                }
                Err(error) => {
                    kind = if error.kind() == ErrorKind::Unavailable { kind } else { error.kind() };
                    reasons.push(error.to_string());
                }
            }
        }
        Err(Error::new(kind, reasons.join("\n")))
    }

    fn has_lto_ir_of(&self, major: u32) -> bool {
        let is_it =
            |image: &Image| image.kind() == ImageKind::LtoIr && image.min_driver().major() == major;
        self.inputs
            .iter()
            .any(|input| matches!(input, Input::BestOf(images) if images.iter().any(is_it)))
    }

    /// Makes each input into something that a linker of this CUDA release can read.
    fn gather(&self, arch: Arch, release: Version, optimizes: bool) -> Result<Gathered> {
        if self.inputs.is_empty() {
            return Err(
                Error::invalid("there is nothing to link").with_advice("add an image or a program")
            );
        }
        self.options.iter().try_for_each(|option| options::check(option))?;
        let reads = |written: Version| {
            optimizes && written.major() == release.major() && written <= release
        };
        let mut all = Gathered {
            arch,
            release,
            parts: Vec::new(),
            names: Names::default(),
            log: String::new(),
        };
        for input in &self.inputs {
            let (name, image) = match input {
                Input::Part(part) => {
                    all.parts.push(part.clone().restamped(release));
                    continue;
                }
                Input::BestOf(images) => {
                    let image = best(images, arch, |image| match image.kind() {
                        ImageKind::LtoIr => reads(image.min_driver()),
                        _ => image.min_driver() <= release,
                    })?;
                    (image.to_string(), image.clone())
                }
                #[cfg(feature = "nvvm")]
                Input::Program(program) if program.ir.is_some() => {
                    let image = program.compile(ImageKind::Ptx, arch)?;
                    all.log += image.log();
                    (program.name.clone(), image)
                }
                Input::Program(program) => {
                    let compilers: Vec<_> = program.compilers()?.collect();
                    let same_major = || {
                        compilers
                            .iter()
                            .copied()
                            .filter(|nvrtc| optimizes && nvrtc.major.number() == release.major())
                    };
                    let image = match Build::new(program, ImageKind::LtoIr, arch)?.run(same_major())
                    {
                        Ok(image) if reads(image.min_driver()) => image,
                        Err(error) if error.kind() == ErrorKind::Compilation => return Err(error),
                        _ => program.compile_or_older_ptx(ImageKind::Ptx, arch)?,
                    };
                    all.log += image.log();
                    (program.name.clone(), image)
                }
            };
            all.allow_features_of(&image);
            all.names.exports.extend(image.names.exports.iter().cloned());
            all.names.origins.extend(image.names.origins.iter().cloned());
            all.parts.push(Part::of_image(&name, &image)?.restamped(release));
        }
        Ok(all)
    }
}

/// The image to link, of those that suit the architecture: one that the linker is sure to read,
/// and then the latest.
fn best(images: &[Image], arch: Arch, is_readable: impl Fn(&Image) -> bool) -> Result<&Image> {
    let suitable = images.iter().filter(|image| image.check_arch(arch).is_ok());
    let rank = |image: &&Image| {
        (is_readable(image), is_readable(image) || image.kind() == ImageKind::Ptx, image.arch())
    };
    suitable.max_by_key(rank).ok_or_else(|| {
        let images: Vec<_> = images.iter().map(Image::to_string).collect();
        Error::new(ErrorKind::Unsupported, format!("none of {images:?} can be linked for {arch}"))
            .with_advice(format!("add a build for {arch}"))
    })
}
