//! CUDA C++ source, and how to compile it.

use super::compiler::Compilation;
use super::{c_string, without_bom};
use crate::backend::Nvrtc;
use crate::{Arch, Device, Image, ImageKind, Module, Result, driver};

/// CUDA C++ source and the options to compile it with.
///
/// ```no_run
/// use cuda_core::{Arch, ImageKind, Program};
///
/// let program = Program::new(r#"extern "C" __global__ void nothing() {}"#).name("nothing.cu");
/// // This needs NVRTC, but no GPU and no driver.
/// let cubin = program.compile(ImageKind::Cubin, Arch::new(9, 0))?;
/// std::fs::write("nothing.cubin", cubin.bytes())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Program {
    source: String,
    name: String,
    options: Vec<String>,
}

impl Program {
    /// A program with this source.
    pub fn new(source: impl Into<String>) -> Self {
        Self { source: source.into(), name: "program.cu".to_owned(), options: Vec::new() }
    }

    /// Sets the file name that the compiler's messages give.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Passes one option to NVRTC as it is, such as `--extra-device-vectorization`.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// Compiles it for a device and loads it there.
    ///
    /// It goes by way of a cubin, which unlike PTX loads on drivers older than the compiler.
    pub fn load(&self, device: &Device) -> Result<Module> {
        self.compile(ImageKind::Cubin, device.arch())?.load(device)
    }

    /// Compiles it for an architecture, with the newest NVRTC whose output this driver can load.
    #[doc(alias = "nvrtcCompileProgram")]
    pub fn compile(&self, kind: ImageKind, arch: Arch) -> Result<Image> {
        let source = c_string(&self.name, without_bom(&self.source))?;
        let name = c_string("the program's name", &self.name)?;
        let target = match kind {
            ImageKind::Ptx => format!("--gpu-architecture=compute_{}", arch.tail()),
            ImageKind::Cubin => format!("--gpu-architecture={arch}"),
        };
        let options = [&target].into_iter().chain(&self.options);
        let options =
            options.map(|option| c_string("an option", option)).collect::<Result<Vec<_>>>()?;

        let nvrtc = Nvrtc::for_arch(arch)?;
        let mut compilation = Compilation::new(nvrtc, &source, &name)?;
        let log = compilation.run(&options)?;
        let mut image = match kind {
            ImageKind::Ptx => Image::from_ptx(&driver::text(&compilation.read(&nvrtc.ptx)?)),
            // SAFETY: the compiler has just written it.
            ImageKind::Cubin => unsafe { Image::from_cubin(&compilation.read(&nvrtc.cubin)?) },
        }?;
        image.log = log.into();
        Ok(image)
    }
}
