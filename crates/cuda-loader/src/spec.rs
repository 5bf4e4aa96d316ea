use crate::Version;
use crate::folders::Platform;

/// What the generator's table says about one library.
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
    pub(crate) same_name_in_every_major: bool,
}

impl Spec {
    // The unversioned name is there to recognize the toolkit's stub, which has no other.
    pub(crate) const DRIVER: Self = Self {
        is_driver: true,
        ..Self::with_driver("the CUDA driver")
            .files(&["libcuda.so.1", "libcuda.so"], &["nvcuda.dll"])
    };

    /// A library of the toolkit with this major.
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
            same_name_in_every_major: false,
        }
    }

    /// A library that is installed with the driver, and is looked for where the driver is.
    pub const fn with_driver(name: &'static str) -> Self {
        Self { major: None, ..Self::toolkit(name, 0) }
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

    /// How to install it, where that is not as for the rest of the toolkit. It has no full stop.
    pub const fn remedy(mut self, remedy: &'static str) -> Self {
        self.remedy = Some(remedy);
        self
    }

    /// Marks a file name that other majors' toolkits have too. Their copies are tried last.
    pub const fn same_name_in_every_major(mut self) -> Self {
        self.same_name_in_every_major = true;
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
