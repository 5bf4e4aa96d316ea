//! Programs in NVVM IR. NVVM makes PTX or LTO-IR of them, and a linker makes the cubin.

mod nvvm;

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_128;

use super::cache::Fields;
use super::stack::on_compiler_stack;
use super::toolkit::Toolkit;
use super::{c_string, without_bom};
use crate::base::arch::Arch;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text::until_nul;
use crate::compile::{Image, ImageKind, Linker, Program};
use crate::device::Device;
use crate::ffi::major::{Major, library_of};

impl Program {
    /// A program in the text form of NVVM IR, with the feature `nvvm`.
    ///
    /// It may call libdevice's functions, such as `__nv_sinf`. Options for C++, such as
    /// [`define`](Self::define), are an error, and [`option`](Self::option) goes to NVVM.
    /// Link-time optimization keeps only the kernels that are listed in `@llvm.used`.
    ///
    /// # Safety
    ///
    /// The text must be from a source that you trust. NVVM reports most mistakes, but ends the process
    /// on a `target datalayout` that it does not know, and overflows its stack on very deep nesting.
    #[doc(alias = "nvvmAddModuleToProgram")]
    pub unsafe fn from_nvvm_ir(text: &str) -> Self {
        // SAFETY: the caller vouches for it. Bitcode is not UTF-8, so NVVM parses this as text.
        unsafe { Self::from_nvvm_bitcode(without_bom(text).as_bytes()) }.name("program.ll")
    }

    /// As [`from_nvvm_ir`](Self::from_nvvm_ir), for bitcode. It needs the feature `nvvm` too.
    ///
    /// # Safety
    ///
    /// If the bytes pass for bitcode, they must be as a compiler wrote them: NVVM trusts them.
    pub unsafe fn from_nvvm_bitcode(bytes: &[u8]) -> Self {
        Self { ir: Some(bytes.into()), ..Self::new("").name("program.bc") }
    }
}

pub(super) fn image_for(program: &Program, ir: &[u8], device: &Device) -> Result<Image> {
    linker(program, &compile(program, ir, ImageKind::Ptx, device.arch())?).image_for(device)
}

/// With the newest NVVM that is installed, knows the architecture and suits the driver.
pub(super) fn compile(program: &Program, ir: &[u8], kind: ImageKind, arch: Arch) -> Result<Image> {
    let options = options(program, kind, arch)?;
    let (mut failure, mut reasons) = (ErrorKind::Unavailable, Vec::new());
    for major in Major::usable() {
        let (code, log) = match run(major, program, ir, &options) {
            Ok(output) => output,
            Err(error)
                if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Unsupported) =>
            {
                failure =
                    if error.kind() == ErrorKind::Unavailable { failure } else { error.kind() };
                reasons.push(error.to_string());
                continue;
            }
            Err(error) => return Err(error),
        };
        let ptx = Image::from_ptx(&until_nul(&code))?;
        let mut image = match kind {
            ImageKind::Ptx => ptx,
            ImageKind::Cubin => linker(program, &ptx).link(arch)?,
            // Only its PTX tells which release an NVVM is.
            ImageKind::LtoIr => {
                let options = [&options[..], &["-gen-lto".to_owned()]].concat();
                Image::new(&run(major, program, ir, &options)?.0, kind, arch, ptx.min_driver())
            }
        };
        image.log = Arc::from(log + image.log());
        return Ok(image);
    }
    Err(Error::new(failure, reasons.join("\n")))
}

fn linker(program: &Program, ptx: &Image) -> Linker {
    let limit = program.flags.max_registers.map(|count| format!("-maxrregcount={count}"));
    limit.into_iter().fold(Linker::new().image(ptx), Linker::option)
}

fn options(program: &Program, kind: ImageKind, arch: Arch) -> Result<Vec<String>> {
    let Program { defines, folders, headers, exports, flags, .. } = program;
    let for_cpp = [
        (!defines.is_empty(), "define"),
        (!folders.is_empty(), "include_folder"),
        (!headers.is_empty(), "header"),
        (!exports.is_empty(), "export"),
        (flags.standard.is_some(), "cpp_standard"),
    ];
    if let Some((_, method)) = for_cpp.iter().find(|(is_used, _)| *is_used) {
        return Err(Error::invalid(format!(
            "`{method}` is for C++, and {} is NVVM IR",
            program.name
        ))
        .with_advice("remove it"));
    }
    if flags.relocatable && kind == ImageKind::Cubin {
        return Err(Error::invalid("NVVM IR does not compile to a relocatable cubin")
            .with_advice("give the `Linker` the program, its PTX or its LTO-IR"));
    }
    let switches: [(_, &[_]); 3] = [
        (flags.fast_math, &["-ftz=1", "-prec-div=0", "-prec-sqrt=0", "-fma=1"]),
        (flags.line_info && !flags.debug, &["-generate-line-info"]),
        (flags.debug, &["-g", "-opt=0"]),
    ];
    let mut options = vec![format!("-arch=compute_{}", arch.tail())];
    for (_, words) in switches.iter().filter(|(is_on, _)| *is_on) {
        options.extend(words.iter().map(|word| (*word).to_owned()));
    }
    options.extend(program.options.iter().map(|option| option.trim().to_owned()));
    Ok(options)
}

/// The code and the log, from the cache if they are there.
fn run(
    major: Major,
    program: &Program,
    ir: &[u8],
    options: &[String],
) -> Result<(Vec<u8>, String)> {
    let library = library_of!(major, nvvm);
    let libdevice = libdevice(&Toolkit::around(library.load()?.path(), major));
    let store = program.cache.open()?;
    let key = library.identity().map(|identity| {
        let mut key = Fields::default();
        key.push(identity.stamp());
        key.push(format!("{:?} {options:?} {}", program.name, xxh3_128(&libdevice)));
        key.push(ir);
        key.into_bytes()
    });
    let cached = store.as_ref().zip(key);
    if let Some(fields) = cached.as_ref().and_then(|(store, key)| store.get(key))
        && let [code, log] = fields.iter().collect::<Vec<_>>()[..]
    {
        return Ok((code.to_vec(), until_nul(log)));
    }
    let name = c_string("the program's name", &program.name)?;
    let (code, log) = on_compiler_stack(|| nvvm::compile(major, (&name, ir), &libdevice, options))?;
    if let Some((store, key)) = cached {
        let mut fields = Fields::default();
        fields.push(&code);
        fields.push(&log);
        store.put(key, fields);
    }
    Ok((code, log))
}

/// The toolkit's math library. Without it, the linker names what is missing.
fn libdevice(toolkit: &Toolkit) -> Vec<u8> {
    // The second is where Debian and Ubuntu keep it.
    let paths =
        ["nvvm/libdevice/libdevice.10.bc", "lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc"];
    toolkit.find(&paths).and_then(|file| std::fs::read(file).ok()).unwrap_or_default()
}
