//! Running C front ends over a library's headers.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use regex::Regex;

use super::libraries::Library;
use crate::process;

/// The targets that the output must be right for. It is generated from the first.
pub const TARGETS: [&str; 3] =
    ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu", "x86_64-pc-windows-msvc"];

const STUBS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/bindings/stubs");

/// Fails with a remedy where bindgen would panic.
pub fn require_tools() -> Result<()> {
    if !clang_sys::is_loaded() {
        clang_sys::load().map_err(|error| anyhow!(error)).context(
            "regenerating needs libclang: install it (Debian: `apt-get install libclang-dev`), \
             or set LIBCLANG_PATH to its folder",
        )?;
    }
    let advice = "regenerating needs gcc or clang: install one, or name it in CC";
    process::output(c_compiler().arg("--version")).map(drop).context(advice)
}

fn c_compiler() -> Command {
    Command::new(std::env::var_os("CC").unwrap_or("cc".into()))
}

/// One library's headers, ready to have C code appended and be parsed.
#[derive(Debug)]
pub struct Headers<'a> {
    pub library: &'a Library,
    pub folders: &'a [PathBuf],
}

impl Headers<'_> {
    pub fn find(&self, name: &str) -> Result<PathBuf> {
        let folders = self.folders.iter().map(PathBuf::as_path).chain([Path::new(STUBS)]);
        let found = folders.map(|folder| folder.join(name)).find(|file| file.is_file());
        found.with_context(|| format!("the toolkit has no {name} in {:?}", self.folders))
    }

    fn source(&self, appended: &str) -> Result<String> {
        let mut source = String::new();
        for header in self.library.headers {
            self.find(header)?;
            source += &format!("#include <{header}>\n");
        }
        if let Some(header) = self.library.cpp_header {
            // With no brace in it, a block holds nothing but declarations of functions.
            let block = Regex::new(r"#if defined\(__cplusplus\)([^#{}]*)#endif")?;
            let text = std::fs::read(self.find(header)?)?;
            for found in block.captures_iter(&String::from_utf8_lossy(&text)) {
                source += &found[1];
            }
        }
        Ok(source + appended)
    }

    /// A pattern for the paths of the library's own headers.
    pub fn own_files(&self) -> String {
        let folders = self.folders.iter().map(|folder| regex::escape(&folder.to_string_lossy()));
        let folders = folders.collect::<Vec<_>>().join("|");
        format!(r"(?:{folders})[/\\](?-u:{})\.h", self.library.own_headers)
    }

    fn arguments(&self) -> Vec<String> {
        let mut arguments =
            ["-std=c11", "-nostdinc", "-w", &format!("-I{STUBS}")].map(String::from).to_vec();
        arguments.extend(self.folders.iter().map(|folder| format!("-I{}", folder.display())));
        arguments.extend(self.library.defines.iter().map(|name| format!("-D{name}")));
        arguments
    }

    fn clang(&self, target: &str, appended: &str) -> Result<bindgen::Builder> {
        Ok(bindgen::builder()
            .header_contents("library.h", &self.source(appended)?)
            .clang_args(self.arguments())
            .clang_arg(format!("--target={target}"))
            .detect_include_paths(false)
            .formatter(bindgen::Formatter::None))
    }

    /// Fails unless clang accepts the headers and `appended` on a target.
    pub fn check(&self, target: &str, appended: &str) -> Result<()> {
        let nothing_wanted = self.clang(target, appended)?.allowlist_var("@");
        nothing_wanted.generate().map(drop).with_context(|| format!("clang failed for {target}"))
    }

    /// What bindgen makes of the headers on a target.
    pub fn bindgen(&self, target: &str) -> Result<syn::File> {
        let builder = self
            .clang(target, "")?
            .use_core()
            .generate_comments(false)
            .layout_tests(false)
            .disable_nested_struct_naming()
            .default_enum_style(bindgen::EnumVariation::NewType {
                is_bitfield: false,
                is_global: false,
            })
            // Of the stubs and of other libraries' headers, only what these use is wanted.
            .allowlist_file(self.own_files())
            .allowlist_file(r".*library\.h");
        let bindings = builder.generate().with_context(|| format!("clang failed for {target}"))?;
        Ok(syn::parse_file(&bindings.to_string())?)
    }

    /// What the host's C compiler prints for the headers and `appended`.
    pub fn compile(&self, appended: &str, options: &[&str]) -> Result<String> {
        let folder = tempfile::tempdir()?;
        self.compile_in(folder.path(), appended, options)
    }

    /// What a program made of the headers and `appended` prints.
    pub fn run(&self, appended: &str) -> Result<String> {
        let folder = tempfile::tempdir()?;
        self.compile_in(folder.path(), appended, &["-o", "probe"])?;
        process::output(&mut Command::new(folder.path().join("probe")))
    }

    fn compile_in(&self, folder: &Path, appended: &str, options: &[&str]) -> Result<String> {
        std::fs::write(folder.join("probe.c"), self.source(appended)?)?;
        let mut command = c_compiler();
        command.current_dir(folder).args(self.arguments()).args(options).arg("probe.c");
        process::output(&mut command)
    }
}
