//! One compile as a message that holds all its settings, so that any process can answer it.

use std::collections::BTreeMap;

use cuda_core::{Arch, ImageKind};

use crate::archs::Target;
use crate::compiler::Compiler;
use crate::module::{Resolved, Unit};
use crate::options::Options;
use crate::workers::Message;
use crate::{Error, Result};

/// Asks for a module's code. The answer is a [`Built`](crate::compiler::Built).
pub(crate) fn build(module: &Resolved, target: Target) -> Message {
    let action = if target.kind == ImageKind::Cubin { "cubin" } else { "ptx" };
    let mut request = Request::new(action, target.arch, "", &module.options, &module.exports);
    module.sources.iter().for_each(|path| request.add("source", path, ""));
    module.binaries.iter().for_each(|path| request.add("binary", path, ""));
    request.0
}

/// Asks for [`Compiler::debug_ptx`]. The answer is the PTX.
pub(crate) fn debug_ptx(unit: Unit<'_>, appended: &str, arch: Arch) -> Message {
    let mut request = Request::new("debug ptx", arch, appended, unit.options, unit.exports);
    request.add("source", unit.path, "");
    request.0
}

pub(crate) fn answer(compiler: &Compiler, request: Message) -> Result<Message> {
    let fields: Result<Vec<_>, _> = request.into_iter().map(String::from_utf8).collect();
    let fields = fields.map_err(|_| garbled())?;
    let [action, arch, appended, records @ ..] = &fields[..] else { return Err(garbled()) };
    let (arch, module) = (arch.parse()?, module_of(records).ok_or_else(garbled)?);
    let kind = match &**action {
        "cubin" => ImageKind::Cubin,
        "ptx" => ImageKind::Ptx,
        _ => {
            let unit = module.units().next().ok_or_else(garbled)?;
            return Ok(vec![compiler.debug_ptx(unit, appended, arch)?.as_bytes().to_vec()]);
        }
    };
    Ok(compiler.build(&module, Target { kind, arch })?.into_message())
}

pub(crate) fn garbled() -> Error {
    Error::new("a message to or from the compiler's process is garbled")
}

/// The action, the architecture and the text to append. Then records, each a word and two values.
struct Request(Message);

impl Request {
    fn new(
        action: &str,
        arch: Arch,
        appended: &str,
        options: &Options,
        exports: &[String],
    ) -> Self {
        let Options {
            defines,
            folders,
            headers,
            standard,
            max_registers,
            fast_math,
            line_info,
            debug,
            relocatable,
            compiler_options,
            linker_options,
        } = options;
        let mut request = Self(vec![action.into(), arch.to_string().into(), appended.into()]);
        exports.iter().for_each(|name| request.add("export", name, ""));
        defines.iter().for_each(|(name, value)| request.add("define", name, value));
        folders.iter().for_each(|path| request.add("folder", &path.to_string_lossy(), ""));
        headers.iter().for_each(|(name, text)| request.add("header", name, text));
        compiler_options.iter().for_each(|option| request.add("option", option, ""));
        linker_options.iter().for_each(|option| request.add("link_option", option, ""));
        for (word, number) in [("standard", standard), ("max_registers", max_registers)] {
            number.iter().for_each(|number| request.add(word, &number.to_string(), ""));
        }
        for (word, is_on) in [
            ("fast_math", fast_math),
            ("line_info", line_info),
            ("debug", debug),
            ("relocatable", relocatable),
        ] {
            is_on.iter().for_each(|is_on| request.add(word, &is_on.to_string(), ""));
        }
        request
    }

    fn add(&mut self, word: &str, first: &str, second: &str) {
        self.0.extend([word, first, second].map(Vec::from));
    }
}

/// The module of a request's records, without the names that only the generated Rust has.
fn module_of(records: &[String]) -> Option<Resolved> {
    let (mut sources, mut binaries, mut exports) = (Vec::new(), Vec::new(), Vec::new());
    let mut options = Options::default();
    for record in records.chunks(3) {
        let [word, first, second] = <[String; 3]>::try_from(record.to_vec()).ok()?;
        match &*word {
            "source" => sources.push(first),
            "binary" => binaries.push(first),
            "export" => exports.push(first),
            "define" => drop(options.defines.insert(first, second)),
            "folder" => options.folders.push(first.into()),
            "header" => drop(options.headers.insert(first, second)),
            "option" => options.compiler_options.push(first),
            "link_option" => options.linker_options.push(first),
            "standard" => options.standard = Some(first.parse().ok()?),
            "max_registers" => options.max_registers = Some(first.parse().ok()?),
            "fast_math" => options.fast_math = Some(first.parse().ok()?),
            "line_info" => options.line_info = Some(first.parse().ok()?),
            "debug" => options.debug = Some(first.parse().ok()?),
            "relocatable" => options.relocatable = Some(first.parse().ok()?),
            _ => return None,
        }
    }
    let (name, renames) = (String::new(), BTreeMap::new());
    Some(Resolved { name, sources, binaries, exports, renames, options })
}
