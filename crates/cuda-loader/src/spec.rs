//! The description of a library: its file names, where it is installed and how to get it.

use crate::built_for::Evidence;
use crate::folders::Platform;
use crate::{Library, Version};

/// How to find and check one library, as a generated sys crate describes it.
///
/// Released sys crates call these methods, so they stay although they are hidden. It is a builder
/// so that it can learn more without breaking them.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub(crate) name: &'static str,
    /// The toolkit's major, or `None` for what is installed with the driver.
    pub(crate) major: Option<u32>,
    pub(crate) is_driver: bool,
    unix: &'static [&'static str],
    windows: &'static [&'static str],
    pub(crate) package: Option<&'static str>,
    pub(crate) remedy: Option<&'static str>,
    pub(crate) version_function: Option<&'static str>,
    companion: Option<(&'static str, &'static str)>,
    pub(crate) compiler: bool,
    pub(crate) reads_only_source: bool,
    pub(crate) same_name_in_every_major: bool,
    /// What shows a file's major, if its name does not and no other major's will do.
    pub(crate) evidence: Option<Evidence>,
    pub(crate) needs: &'static [&'static Library],
    pub(crate) may_open: &'static [&'static Library],
    unix_parts: &'static [&'static str],
    windows_parts: &'static [&'static str],
    pub(crate) runtime_version_function: Option<&'static str>,
}

impl Spec {
    // `libcuda.so` is listed so that an error can name the toolkit's stub, which has only that name.
    pub(crate) const DRIVER: Self = Self {
        is_driver: true,
        ..Self::with_driver("the CUDA driver")
            .files(&["libcuda.so.1", "libcuda.so"], &["nvcuda.dll"])
    };

    /// Describes a library that is part of the CUDA toolkit with this major.
    pub const fn toolkit(name: &'static str, major: u32) -> Self {
        Self {
            name,
            major: Some(major),
            is_driver: false,
            unix: &[],
            windows: &[],
            package: None,
            remedy: None,
            version_function: None,
            companion: None,
            compiler: false,
            reads_only_source: false,
            same_name_in_every_major: false,
            evidence: None,
            needs: &[],
            may_open: &[],
            unix_parts: &[],
            windows_parts: &[],
            runtime_version_function: None,
        }
    }

    /// Describes a library that is installed with the driver, and is looked for where the driver is.
    pub const fn with_driver(name: &'static str) -> Self {
        Self { major: None, ..Self::toolkit(name, 0) }
    }

    /// Sets the library's file names on Unix and on Windows, best first.
    pub const fn files(
        mut self,
        unix: &'static [&'static str],
        windows: &'static [&'static str],
    ) -> Self {
        (self.unix, self.windows) = (unix, windows);
        self
    }

    /// Sets the Python package that holds the library, which an error then suggests installing.
    pub const fn package(mut self, package: &'static str) -> Self {
        self.package = Some(package);
        self
    }

    /// Sets how to install the library, where that differs from the rest of the toolkit.
    ///
    /// The text starts a sentence that the error continues, so it has no full stop.
    pub const fn remedy(mut self, remedy: &'static str) -> Self {
        self.remedy = Some(remedy);
        self
    }

    /// Marks the library as having one file name in every major. Other majors' copies are tried
    /// last.
    pub const fn same_name_in_every_major(mut self) -> Self {
        self.same_name_in_every_major = true;
        self
    }

    /// Refuses a file whose linked CUDA runtime is of another major.
    pub const fn major_from_linked_runtime(mut self) -> Self {
        self.evidence = Some(Evidence::LinkedRuntime);
        self
    }

    /// Refuses a file of another major, told by a function that it exports from CUDA 13 on.
    pub const fn major_from_export_since_13(mut self, function: &'static str) -> Self {
        self.evidence = Some(Evidence::ExportSince13(function));
        self
    }

    /// Sets the libraries that it asks for by name and cannot do without, in the order to open them.
    pub const fn needs(mut self, libraries: &'static [&'static Library]) -> Self {
        self.needs = libraries;
        self
    }

    /// Sets the libraries that it asks for by name for only some of its work.
    pub const fn may_open(mut self, libraries: &'static [&'static Library]) -> Self {
        self.may_open = libraries;
        self
    }

    /// Sets the further files in its folder that it asks for by name, in the order to open them.
    ///
    /// The first must be there, and is the one that shows the library's major.
    pub const fn part_files(
        mut self,
        unix: &'static [&'static str],
        windows: &'static [&'static str],
    ) -> Self {
        (self.unix_parts, self.windows_parts) = (unix, windows);
        self
    }

    /// Sets the function that returns the version of the CUDA runtime that it was built with.
    ///
    /// # Safety
    ///
    /// In the files named, that symbol must have the C type `size_t (void)`.
    pub const unsafe fn runtime_version_function(mut self, symbol: &'static str) -> Self {
        self.runtime_version_function = Some(symbol);
        self
    }

    /// Sets the function that reports the library's CUDA major and minor, such as `nvrtcVersion`.
    ///
    /// # Safety
    ///
    /// In the files named, that symbol must have the C type `int (int*, int*)`.
    pub const unsafe fn version_function(mut self, symbol: &'static str) -> Self {
        self.version_function = Some(symbol);
        self
    }

    /// Sets a file that the library opens by bare name, such as NVRTC's builtins.
    ///
    /// In the name, `{version}` stands for the library's major and minor.
    pub const fn companion(mut self, unix: &'static str, windows: &'static str) -> Self {
        self.companion = Some((unix, windows));
        self
    }

    /// Marks the library as a compiler. All compilers of a major are loaded from one installation.
    ///
    /// Compilers read each other's output, so their versions must match.
    pub const fn compiler(mut self) -> Self {
        self.compiler = true;
        self
    }

    /// Marks a compiler as reading no other compiler's output. So it is looked for elsewhere too, if
    /// the installation in use lacks it.
    pub const fn reads_only_source(mut self) -> Self {
        self.reads_only_source = true;
        self
    }

    pub(crate) fn file_names(&self, platform: Platform) -> &'static [&'static str] {
        match platform {
            Platform::Unix => self.unix,
            Platform::Windows => self.windows,
        }
    }

    pub(crate) fn parts(&self, platform: Platform) -> &'static [&'static str] {
        match platform {
            Platform::Unix => self.unix_parts,
            Platform::Windows => self.windows_parts,
        }
    }

    /// Whether a file must be checked, or have its siblings opened, before it is opened itself.
    pub(crate) fn needs_preparing(&self) -> bool {
        self.evidence.is_some() || !self.needs.is_empty() || !self.may_open.is_empty()
    }

    /// What the companion's name starts with, whatever the version.
    pub(crate) fn companion_prefix(&self, platform: Platform) -> Option<&'static str> {
        let (unix, windows) = self.companion?;
        (if platform == Platform::Unix { unix } else { windows }).split("{version}").next()
    }

    pub(crate) fn companion_name(&self, platform: Platform, version: Version) -> Option<String> {
        let (unix, windows) = self.companion?;
        let (pattern, separator) = match platform {
            Platform::Unix => (unix, "."),
            Platform::Windows => (windows, ""),
        };
        let version = format!("{}{separator}{}", version.major(), version.minor());
        Some(pattern.replace("{version}", &version))
    }
}
