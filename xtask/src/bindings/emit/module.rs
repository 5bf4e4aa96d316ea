//! One library's folder.

use std::fmt::Write;

use anyhow::Result;

use super::{BANNER, constants, functions, libraries, types, unavailable};
use crate::bindings::libraries::{Library, Loading};
use crate::bindings::model::Api;
use crate::bindings::translate::Translation;
use crate::changes::Files;

/// The files, by their path in the crate.
pub fn files(library: &Library, major: u64, translation: &Translation) -> Result<Files> {
    let Translation { api, windows, entry_points } = translation;
    let mut parts = vec![
        ("aliases", types::aliases(api)?),
        ("calls", functions::calls(api, entry_points)?),
        ("constants", constants::constants(api)?),
        ("enums", types::enums(api)?),
        ("structs", types::structs(api, windows)?),
    ];
    parts.retain(|(_, text)| !text.is_empty());
    let names: Vec<_> = parts.iter().map(|(name, _)| *name).collect();
    let root = root(library, api, &names)?;
    parts.push(("layout", types::layout_test(api, windows)?));

    let file = |name: &str, text: &str| {
        (format!("src/{}/{name}.rs", library.module), format!("{BANNER}\n{}\n", text.trim_end()))
    };
    let mut files: Files =
        parts.iter().map(|(name, text)| file(name, &format!("use super::*;\n\n{text}"))).collect();
    files.extend([
        file("mod", &root),
        file("functions", &functions::table(library, major, api, entry_points)?),
    ]);
    Ok(files)
}

fn root(library: &Library, api: &Api, parts: &[&str]) -> Result<String> {
    let Library { title, no_library, no_function, .. } = library;
    let (answers, notes) = unavailable::answers(library, api)?;
    let mut out = format!(
        "//! The functions and types of {title}.\n//!\n\
         //! A call that cannot be made returns a status, and [`functions`] tells why:\n//!\n\
         //! - with no library, `{no_library}`;\n\
         //! - with a library that lacks the function, `{no_function}`.\n{notes}\n\
         use core::ffi::*;\n\nuse crate::support::{{Hidden, Unavailable}};\n\n"
    );
    for part in parts {
        writeln!(out, "mod {part};\npub use {part}::*;")?;
    }
    out += "#[cfg(test)]\nmod layout;\n\n\
            /// For each function, whether it can be called here and if not, why.\n\
            pub mod functions;\n\n";
    let source = match library.loading {
        Loading::Driver { .. } => "cuda_loader::DRIVER".to_owned(),
        _ => format!("crate::libraries::{}", libraries::name(library)),
    };
    writeln!(out, "#[doc(inline)]\npub use {source} as LIBRARY;")?;
    Ok(out + &answers)
}
