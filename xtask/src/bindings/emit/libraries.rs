//! Where each library is loaded from. No feature gates this, so that a diagnosis can list them all.

use std::fmt::Write;

use anyhow::{Context, Result};

use crate::bindings::libraries::{self, Binary, Evidence, LIBRARIES, Library, Loading};
use crate::pins;
use crate::toolkit::Lock;

/// The name of a library's static.
pub fn name(library: &Library) -> String {
    library.module.to_uppercase()
}

pub fn statics(lock: &Lock) -> Result<String> {
    let (mut out, mut all) = (String::from("use cuda_loader::{Library, Spec};\n\n"), String::new());
    for library in LIBRARIES {
        let title = library.title;
        let spec = match &library.loading {
            Loading::Driver { .. } => continue,
            Loading::WithDriver { unix, windows } => format!(
                "Spec::with_driver({title:?}).files(&[{unix:?}], &[{windows:?}])\n        \
                 .remedy(\"Install an NVIDIA driver; in a container, give it the GPU with the `utility` capability\")"
            ),
            Loading::Wheel(binary) => spec(title, binary, lock)?,
        };
        writeln!(
            out,
            "/// The library that these functions are taken from.\n\
             pub static {}: Library = Library::new({{\n    {spec}\n}});\n",
            name(library)
        )?;
        writeln!(all, "    &{},", name(library))?;
    }
    Ok(format!(
        "{out}/// Every library but the driver that this crate has a module for, whether or not it is on.\n\
         pub static LIBRARIES: &[&Library] = &[\n{all}];\n"
    ))
}

fn spec(title: &str, binary: &Binary, lock: &Lock) -> Result<String> {
    let major = lock.toolkit.major.to_string();
    let component = lock.component(libraries::extra(binary.component, lock.toolkit.major))?;
    let own_major = component.version.split('.').next().context("an empty version")?;
    let [unix, windows] = [binary.unix, binary.windows].map(|names| {
        let name = |name: &&str| name.replace("{major}", &major).replace("{own_major}", own_major);
        Vec::from_iter(names.iter().map(name))
    });
    let pip = format!(
        "run `pip install \"{}=={own_major}.*\"` in the active Python environment",
        component.package
    );
    let mut steps = vec![
        format!("toolkit({title:?}, {major}).files(&{unix:?}, &{windows:?})"),
        if pins::is_standalone(binary.component) {
            format!("remedy({:?})", format!("Install {title}, or {pip}"))
        } else if own_major != major {
            format!("remedy({:?})", format!("Install a CUDA {major} toolkit, or {pip}"))
        } else {
            format!("package({:?})", component.package)
        },
    ];
    // The folder of NCCL or cuDNN says nothing of its major.
    if !pins::is_standalone(binary.component) && !binary.unix[0].contains("major}") {
        steps.push("same_name_in_every_major()".to_owned());
    }
    steps.extend(
        binary.companion.map(|(unix, windows)| format!("companion({unix:?}, {windows:?})")),
    );
    steps.extend(binary.compiler.then(|| "compiler()".to_owned()));
    steps.extend(binary.reads_only_source.then(|| "reads_only_source()".to_owned()));
    steps.extend(binary.evidence.as_ref().map(|evidence| match evidence {
        Evidence::LinkedRuntime => "major_from_linked_runtime()".to_owned(),
        Evidence::ExportSince13(function) => format!("major_from_export_since_13({function:?})"),
    }));
    for (method, modules) in [("needs", binary.needs), ("may_open", binary.may_open)] {
        let statics = Vec::from_iter(modules.iter().map(|it| format!("&{}", it.to_uppercase())));
        steps.extend((!modules.is_empty()).then(|| format!("{method}(&[{}])", statics.join(", "))));
    }
    if !binary.parts.is_empty() {
        let [unix, windows] = [(&unix, ".so"), (&windows, "64_")].map(|(names, end_of_stem)| {
            let name = |part| names[0].replacen(end_of_stem, &format!("_{part}{end_of_stem}"), 1);
            Vec::from_iter(binary.parts.iter().map(name))
        });
        steps.push(format!(
            "part_files(\n            &{unix:?},\n            &{windows:?},\n        )"
        ));
    }
    let spec = format!("Spec::{}", steps.join("\n        ."));
    let (method, symbol, declared) =
        match (binary.version_function, binary.runtime_version_function) {
            (Some(symbol), _) => ("version_function", symbol, "with two pointers to integers"),
            (_, Some(symbol)) => ("runtime_version_function", symbol, "to return a `size_t`"),
            (None, None) => return Ok(spec),
        };
    Ok(format!(
        "let spec = {spec};\n    // SAFETY: the header declares it {declared}.\n    \
         unsafe {{ spec.{method}({symbol:?}) }}"
    ))
}
