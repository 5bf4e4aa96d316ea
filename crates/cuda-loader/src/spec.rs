use crate::Version;
use crate::folders::Platform;

/// What the generator's table says about one library.
///
/// Released sys crates call these methods, so they stay although they are hidden. It is a builder
/// so that it can learn more without breaking them.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub(crate) name: &'static str,
    /// The toolkit's major, or `None` for the driver, which belongs to no toolkit.
    pub(crate) major: Option<u32>,
    unix: &'static [&'static str],
    windows: &'static [&'static str],
    pub(crate) package: Option<&'static str>,
    pub(crate) version_function: Option<&'static str>,
    companion: Option<(&'static str, &'static str)>,
    pub(crate) compiler: bool,
}

impl Spec {
    // The unversioned name is there to recognize the toolkit's stub, which has no other.
    pub(crate) const DRIVER: Self = Self {
        major: None,
        ..Self::toolkit("the CUDA driver", 0)
            .files(&["libcuda.so.1", "libcuda.so"], &["nvcuda.dll"])
    };

    /// A library of the toolkit with this major.
    pub const fn toolkit(name: &'static str, major: u32) -> Self {
        Self {
            name,
            major: Some(major),
            unix: &[],
            windows: &[],
            package: None,
            version_function: None,
            companion: None,
            compiler: false,
        }
    }

    /// Its file names, best first.
    pub const fn files(
        mut self,
        unix: &'static [&'static str],
        windows: &'static [&'static str],
    ) -> Self {
        (self.unix, self.windows) = (unix, windows);
        self
    }

    /// The Python package that holds it.
    pub const fn package(mut self, package: &'static str) -> Self {
        self.package = Some(package);
        self
    }

    /// The function that writes its major and minor, which are the toolkit's.
    ///
    /// # Safety
    ///
    /// In the files named, that symbol must have the C type `int (int*, int*)`.
    pub const unsafe fn version_function(mut self, symbol: &'static str) -> Self {
        self.version_function = Some(symbol);
        self
    }

    /// A file that it opens by bare name, in which `{version}` stands for its major and minor.
    pub const fn companion(mut self, unix: &'static str, windows: &'static str) -> Self {
        self.companion = Some((unix, windows));
        self
    }

    /// Marks it as reading or writing what the other compilers do, so they must match.
    pub const fn compiler(mut self) -> Self {
        self.compiler = true;
        self
    }

    pub(crate) fn is_driver(&self) -> bool {
        self.major.is_none()
    }

    pub(crate) fn file_names(&self, platform: Platform) -> &'static [&'static str] {
        match platform {
            Platform::Unix => self.unix,
            Platform::Windows => self.windows,
        }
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
