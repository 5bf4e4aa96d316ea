//! The compiler options, which a whole build and each of its modules take alike.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::{Error, Result, cargo};

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) defines: BTreeMap<String, String>,
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) standard: Option<u32>,
    pub(crate) max_registers: Option<u32>,
    pub(crate) fast_math: Option<bool>,
    pub(crate) line_info: Option<bool>,
    pub(crate) debug: Option<bool>,
    pub(crate) relocatable: Option<bool>,
    pub(crate) compiler_options: Vec<String>,
    pub(crate) linker_options: Vec<String>,
}

impl Options {
    /// A module's options over those of its build, with [portable](cargo::portable) folders.
    pub(crate) fn over(&self, shared: &Self) -> Result<Self> {
        let merged = |shared: &BTreeMap<String, String>, own: &BTreeMap<String, String>| {
            shared.clone().into_iter().chain(own.clone()).collect()
        };
        refuse_options_file(shared.compiler_options.iter().chain(&self.compiler_options))?;
        let folders = self.folders.iter().chain(&shared.folders);
        Ok(Self {
            defines: merged(&shared.defines, &self.defines),
            folders: folders
                .map(|path| Ok(cargo::portable(path)?.into()))
                .collect::<Result<_>>()?,
            headers: merged(&shared.headers, &self.headers),
            standard: self.standard.or(shared.standard),
            max_registers: self.max_registers.or(shared.max_registers),
            fast_math: self.fast_math.or(shared.fast_math),
            line_info: self.line_info.or(shared.line_info),
            debug: self.debug.or(shared.debug),
            relocatable: self.relocatable.or(shared.relocatable),
            compiler_options: [&shared.compiler_options[..], &self.compiler_options].concat(),
            linker_options: [&shared.linker_options[..], &self.linker_options].concat(),
        })
    }

    /// Adds a line for each option that is set. Committed files record a hash of these lines, so an
    /// option's line must stay the same in every release.
    pub(crate) fn describe(&self, settings: &mut Settings) {
        let Self {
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
        } = self;
        defines.iter().for_each(|(name, value)| settings.add("define", &[name, value]));
        folders.iter().for_each(|path| settings.add("include_folder", &[&path.to_string_lossy()]));
        headers.iter().for_each(|(name, text)| settings.add("header", &[name, text]));
        for (name, number) in [("cpp_standard", standard), ("max_registers", max_registers)] {
            number.iter().for_each(|number| settings.add(name, &[&number.to_string()]));
        }
        let switches = [
            ("fast_math", fast_math),
            ("line_info", line_info),
            ("debug", debug),
            ("relocatable", relocatable),
        ];
        let switches = switches.into_iter().filter(|(_, is_on)| **is_on == Some(true));
        switches.for_each(|(name, _)| settings.add(name, &[]));
        compiler_options.iter().for_each(|option| settings.add("option", &[option]));
        linker_options.iter().for_each(|option| settings.add("link_option", &[option]));
    }
}

/// nvcc can read options from a file, whose changes would reach neither the cache's key nor Cargo.
pub(crate) fn refuse_options_file<'a>(options: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let mut words = options.into_iter().flat_map(|option| option.split([' ', ',', '=']));
    match words.find(|word| matches!(*word, "--options-file" | "-optf")) {
        Some(word) => Err(Error::new(format!(
            "`{word}` is refused, since a change to its file would go unnoticed: \
             give each of the file's options to `option`"
        ))),
        None => Ok(()),
    }
}

/// What a build script asked for, as text that differs whenever that does.
#[derive(Clone, Default)]
pub(crate) struct Settings(pub(crate) String);

impl Settings {
    pub(crate) fn add(&mut self, name: &str, values: &[&str]) {
        self.0 += name;
        for value in values {
            // A header's text may come from `include_str!`, and so have the checkout's line ends.
            let value = value.replace("\r\n", "\n");
            self.0 += &format!(" {}:{value}", value.len());
        }
        self.0.push('\n');
    }
}

/// The methods that set a builder's field `options`.
macro_rules! option_methods {
    () => {
        /// Defines a macro, in place of any earlier one of that name.
        pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Self {
            self.options.defines.insert(name.into(), value.to_string());
            self
        }

        /// Adds a folder to look for headers in, ahead of the toolkit's.
        pub fn include_folder(mut self, folder: impl Into<std::path::PathBuf>) -> Self {
            self.options.folders.push(folder.into());
            self
        }

        /// Gives the text of the header that is included by this name.
        pub fn header(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
            self.options.headers.insert(name.into(), text.into());
            self
        }

        /// Chooses the C++ standard: 20 for C++20. The compilers' default is 17.
        pub fn cpp_standard(mut self, year: u32) -> Self {
            self.options.standard = Some(year);
            self
        }

        /// Trades the accuracy of `float` arithmetic for speed.
        pub fn fast_math(mut self, is_on: bool) -> Self {
            self.options.fast_math = Some(is_on);
            self
        }

        /// Records source lines for profilers. On Linux, their paths are `/proc/self/cwd/` and the path
        /// from the crate's root, so a profiler finds the files if it is started there.
        pub fn line_info(mut self, is_on: bool) -> Self {
            self.options.line_info = Some(is_on);
            self
        }

        /// Compiles for a debugger, with no optimization. Paths are as for [`line_info`](Self::line_info).
        pub fn debug(mut self, is_on: bool) -> Self {
            self.options.debug = Some(is_on);
            self
        }

        /// Limits the registers that each thread uses.
        pub fn max_registers(mut self, count: u32) -> Self {
            self.options.max_registers = Some(count);
            self
        }

        /// Compiles as relocatable code and links it, as a kernel that launches kernels needs.
        /// [`Module::link`](crate::Module::link) implies it.
        pub fn relocatable(mut self, is_on: bool) -> Self {
            self.options.relocatable = Some(is_on);
            self
        }

        /// Passes one option to the compiler as it is, such as `--extra-device-vectorization`.
        pub fn option(mut self, option: impl Into<String>) -> Self {
            self.options.compiler_options.push(option.into());
            self
        }

        /// Passes one option to nvJitLink as it is, for a module that is linked.
        pub fn link_option(mut self, option: impl Into<String>) -> Self {
            self.options.linker_options.push(option.into());
            self
        }
    };
}

pub(crate) use option_methods;
