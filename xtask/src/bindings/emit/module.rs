//! One library's folder.

use std::fmt::Write;

use anyhow::Result;

use super::{BANNER, constants, functions, types};
use crate::bindings::entry_points::EntryPoints;
use crate::bindings::libraries::{Binary, Library, Loading};
use crate::bindings::model::Api;
use crate::changes::Files;
use crate::toolkit::Lock;

/// The files, by their path in the crate.
pub fn files(
    library: &Library,
    lock: &Lock,
    api: &Api,
    entry_points: &EntryPoints,
) -> Result<Files> {
    let mut parts = vec![
        ("aliases", types::aliases(api)?),
        ("calls", functions::calls(library, api, entry_points)?),
        ("constants", constants::constants(api)?),
        ("enums", types::enums(api)?),
        ("structs", types::structs(api)?),
    ];
    parts.retain(|(_, text)| !text.is_empty());
    let names: Vec<_> = parts.iter().map(|(name, _)| *name).collect();
    let root = root(library, lock, &names)?;
    parts.push(("layout", types::layout_test(api)?));

    let file = |name: &str, text: &str| {
        (format!("src/{}/{name}.rs", library.module), format!("{BANNER}\n{}\n", text.trim_end()))
    };
    let mut files: Files =
        parts.iter().map(|(name, text)| file(name, &format!("use super::*;\n\n{text}"))).collect();
    files.extend([
        file("mod", &root),
        file("functions", &functions::table(library, lock.toolkit.major, api, entry_points)?),
    ]);
    Ok(files)
}

fn root(library: &Library, lock: &Lock, parts: &[&str]) -> Result<String> {
    let Library { title, status, no_library, no_function, .. } = library;
    let mut out = format!(
        "//! The functions and types of {title}.\n//!\n\
         //! A call that cannot be made returns a status, and [`functions`] tells why:\n//!\n\
         //! - with no library, `{no_library}`;\n\
         //! - with a library that lacks the function, `{no_function}`.\n\n\
         use core::ffi::*;\n\nuse crate::support::Hidden;\n\n"
    );
    for part in parts {
        writeln!(out, "mod {part};\npub use {part}::*;")?;
    }
    out += "#[cfg(test)]\nmod layout;\n\n\
            /// For each function, whether it can be called here and if not, why.\n\
            pub mod functions;\n\n";
    match &library.loading {
        Loading::Driver { .. } => {
            out += "#[doc(inline)]\npub use cuda_loader::DRIVER as LIBRARY;\n"
        }
        Loading::Toolkit(binary) => out += &toolkit_library(title, binary, lock)?,
    }
    write!(
        out,
        "\nimpl crate::support::Unavailable for {status} {{\n    \
             fn because(error: cuda_loader::Error) -> Self {{\n        \
                 if matches!(error, cuda_loader::Error::NotFound {{ .. }}) {{\n            \
                     return Self::{no_library};\n        \
                 }}\n        \
                 Self::{no_function}\n    \
             }}\n\
         }}\n"
    )?;
    Ok(out)
}

fn toolkit_library(title: &str, binary: &Binary, lock: &Lock) -> Result<String> {
    let major = lock.toolkit.major.to_string();
    let [unix, windows] = [binary.unix, binary.windows].map(|name| name.replace("{major}", &major));
    let mut steps = vec![
        format!("toolkit({title:?}, {major}).files(&[{unix:?}], &[{windows:?}])"),
        format!("package({:?})", lock.component(binary.component)?.package),
    ];
    steps.extend(
        binary.companion.map(|(unix, windows)| format!("companion({unix:?}, {windows:?})")),
    );
    steps.extend(binary.compiler.then(|| "compiler()".to_owned()));
    let mut spec = format!("cuda_loader::Spec::{}", steps.join("\n        ."));
    if let Some(symbol) = binary.version_function {
        spec = format!(
            "let spec = {spec};\n    // SAFETY: the header declares it with two pointers to integers.\n    \
             unsafe {{ spec.version_function({symbol:?}) }}"
        );
    }
    Ok(format!(
        "/// The library that these functions are taken from.\n\
         pub static LIBRARY: cuda_loader::Library = cuda_loader::Library::new({{\n    {spec}\n}});\n"
    ))
}
