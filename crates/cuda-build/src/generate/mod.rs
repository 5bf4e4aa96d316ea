//! Writing the Rust side of the kernels.
//!
//! The code names every item by its whole path and allows the lints that C++ names trip, so it
//! compiles wherever it is included, in any edition since 2018.

mod kernels;
pub(crate) mod names;
mod types;

use std::collections::{HashMap, HashSet};

use cuda_core::{Arch, ImageKind};

use self::names::quoted;
use self::types::Types;
use crate::builder::Plan;
use crate::compiled::{Compiled, GeneratedType};
use crate::compiler::{Built, Compiler};
use crate::module::Resolved;
use crate::pipeline::Files;
use crate::reflect::Interface;
use crate::{Error, Result};

const ALLOWED_LINTS: &str =
    "#[allow(dead_code, non_camel_case_types, non_snake_case, non_upper_case_globals)]
#[allow(private_interfaces, unreachable_pub, unsafe_code, unused_imports, unused_qualifications)]
#[allow(clippy::all, clippy::nursery, clippy::pedantic, clippy::restriction)]";

/// A type of the user's that stands for a C++ one.
#[derive(Clone, Debug)]
pub(crate) struct RustType {
    pub(crate) path: String,
    pub(crate) checks_fields: bool,
}

impl RustType {
    /// Refuses text that would be more than a path in the generated code.
    pub(crate) fn check(&self) -> Result<()> {
        let is_allowed = |c: char| c.is_alphanumeric() || "_:<>,# ".contains(c);
        match self.path.chars().all(is_allowed) && !self.path.trim().is_empty() {
            true => Ok(()),
            false => Err(Error::new(format!(
                "{:?} is not the path of a Rust type: write it like `crate::Particle`",
                self.path
            ))),
        }
    }
}

/// All that one module contributes.
pub(crate) fn module(
    plan: &Plan,
    compiler: &Compiler,
    module: &Resolved,
    builds: Vec<Built>,
    interfaces: &[(Arch, Interface)],
) -> Result<Compiled> {
    let mut compiled = Compiled { warnings: warnings(&builds, interfaces), ..Compiled::default() };
    let mut types = Types::new(&plan.rust_types);
    let kernels = kernels::gather(module, &builds, interfaces, &mut compiled.warnings)?;
    let mut embedded = String::new();
    for built in builds {
        compiled.read.extend(built.read.iter().cloned());
        embedded += &embed(&plan.name, module, built, &mut compiled.files);
    }
    compiled.code =
        kernels::module_type(module, compiler, &kernels, interfaces, &embedded, &mut types);
    (compiled.types, compiled.used_rust_types) = types.finish();
    Ok(compiled)
}

/// The compiler's messages, which have blank lines between them, without those that tell nothing.
fn warnings(builds: &[Built], interfaces: &[(Arch, Interface)]) -> Vec<String> {
    // Only the host uses a kernel that is `static` or in an unnamed namespace.
    let kernels = interfaces.iter().flat_map(|(_, interface)| interface.kernels.values());
    let kernels: HashSet<_> = kernels.map(|kernel| &*kernel.name).collect();
    let calls_a_kernel_unused = |message: &str| {
        let name = message
            .split_once("#177-D: function \"")
            .and_then(|(_, rest)| rest.split_once(['"', '(']));
        name.is_some_and(|(name, _)| kernels.contains(&*name.replace("<unnamed>::", "")))
    };
    let messages = builds.iter().flat_map(|built| built.log.split("\n\n"));
    let messages = messages.map(str::trim).filter(|message| {
        !(message.is_empty() || message.starts_with("Remark:") || calls_a_kernel_unused(message))
    });
    let own = interfaces.iter().flat_map(|(_, interface)| &interface.warnings);
    let mut seen = HashSet::new();
    messages
        .chain(own.map(String::as_str))
        .filter(|it| seen.insert(*it))
        .map(str::to_owned)
        .collect()
}

/// Adds a build's files, and gives the line of the `embedded::Code` that includes them.
fn embed(build: &str, module: &Resolved, built: Built, files: &mut Files) -> String {
    let (arch, is_cubin) = (built.target.arch, built.target.kind == ImageKind::Cubin);
    let stem = format!("{build}.{}.{arch}", module.name.trim_start_matches("r#"));
    let includes = built.parts.into_iter().enumerate().map(|(index, bytes)| {
        let name = match index {
            _ if is_cubin => format!("{stem}.cubin"),
            0 => format!("{stem}.ptx"),
            _ if index < module.sources.len() => format!("{stem}.{index}.ptx"),
            _ => format!("{stem}.{index}.bin"),
        };
        let include = format!("include_bytes!({name:?})");
        files.insert(name, bytes);
        include
    });
    let includes = includes.collect::<Vec<_>>().join(", ");
    let capability = arch.compute_capability();
    let suffix = match arch {
        _ if arch == arch.specific() => ".specific()",
        _ if arch == arch.family() => ".family()",
        _ => "",
    };
    let arch =
        format!("::cuda_core::Arch::new({}, {}){suffix}", capability.major(), capability.minor());
    let code = match (is_cubin, module.is_linked()) {
        (true, _) => format!("Cubin({arch}, {includes})"),
        (false, false) => format!("Ptx({arch}, {includes})"),
        (false, true) => format!("Parts({arch}, &[{includes}])"),
    };
    format!("            ::cuda_core::embedded::Code::{code},\n")
}

/// The Rust file, and the code that it embeds. A type that modules define alike is one Rust type.
pub(crate) fn files(
    plan: &Plan,
    compiler: &Compiler,
    modules: Vec<(&Resolved, Compiled)>,
) -> Result<Files> {
    let is_used = |name: &&String| modules.iter().any(|(_, it)| it.used_rust_types.contains(*name));
    if let Some(name) = plan.rust_types.keys().find(|name| !is_used(name)) {
        return Err(Error::new(format!(
            "no kernel takes the C++ type `{name}`, which was given a Rust type: \
             write its own name with any namespace, and not a typedef's"
        )));
    }
    let mut rust = format!(
        "// @generated by cuda-build with {compiler}. Edit the kernels, and not this file.\n"
    );
    let (mut files, mut defined) = (Files::new(), HashMap::new());
    for (module, compiled) in modules {
        let mut body = String::new();
        for GeneratedType { identity, name, code } in compiled.types {
            match defined.get(&identity) {
                Some(first) => body += &format!("pub use super::{first} as {name};\n"),
                None => {
                    defined.insert(identity, format!("{}::{name}", module.name));
                    body += &code;
                }
            }
            body.push('\n');
        }
        body += &compiled.code;
        rust += &format!("\n/// The kernels of {}.\n{ALLOWED_LINTS}\n", quoted(module.file()));
        rust += &format!("#[rustfmt::skip]\npub mod {} {{\n", module.name);
        for line in body.lines() {
            rust += if line.is_empty() { "" } else { "    " };
            rust += line;
            rust.push('\n');
        }
        rust += "}\n";
        files.extend(compiled.files);
    }
    files.insert(format!("{}.rs", plan.name), rust.into_bytes());
    Ok(files)
}
