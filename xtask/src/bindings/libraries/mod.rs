//! What the generator must know of a library. The libraries themselves are in `table`.

mod table;

use anyhow::{Context, Result};

pub use self::table::LIBRARIES;
use crate::toolkit::{Platform, Wanted};

/// In its strings, `{major}` stands for the toolkit's major. In a file name, `{own_major}` stands
/// for the major of the library's wheel: CUDA 13 has cuFFT 12.
#[derive(Debug)]
pub struct Library {
    /// The name of its module and of its Cargo feature.
    pub module: &'static str,
    pub title: &'static str,
    /// An earlier module. It has the types that both declare, and its feature is turned on too.
    pub builds_on: Option<&'static str>,
    /// The components that it needs only for their headers.
    pub header_components: &'static [&'static str],
    /// In the order of inclusion.
    pub headers: &'static [&'static str],
    /// A pattern for the names of its own headers. Of others, it gets only the types that it uses.
    pub own_headers: &'static str,
    /// A header that shows some plain C functions only to C++.
    pub cpp_header: Option<&'static str>,
    pub defines: &'static [&'static str],
    /// The enum that its functions return.
    pub status: &'static str,
    /// The status of a call that finds no library.
    pub no_library: &'static str,
    /// The status of a call that the library is too old for.
    pub no_function: &'static str,
    pub loading: Loading,
}

#[derive(Debug)]
pub enum Loading {
    /// Through `cuGetProcAddress`, at the versions that these headers give.
    Driver {
        typedefs: &'static [&'static str],
    },
    /// A file that is installed with the driver, so no wheel has it.
    WithDriver {
        unix: &'static str,
        windows: &'static str,
    },
    Wheel(Binary),
}

/// A shared library that has a wheel.
#[derive(Debug)]
pub struct Binary {
    /// The `cuda-toolkit` extra that holds it and its headers, or the key of its own pin.
    pub component: &'static str,
    /// Whether its wheel is left to the release check.
    pub large: bool,
    /// Its file names, best first.
    pub unix: &'static [&'static str],
    /// Empty if there is no Windows build.
    pub windows: &'static [&'static str],
    /// A function that writes the toolkit's major and minor.
    pub version_function: Option<&'static str>,
    /// A file that it opens by bare name, on Unix and on Windows.
    pub companion: Option<(&'static str, &'static str)>,
    /// Whether it must come from the same installation as the other compilers.
    pub compiler: bool,
    /// Whether it is a compiler that reads no other's output, and so may come from elsewhere.
    pub reads_only_source: bool,
    /// The symbol that early releases export in place of `{name}`.
    pub early_symbol: Option<&'static str>,
    /// What shows a file's CUDA major where its name does not. With none, any major's is taken.
    pub evidence: Option<Evidence>,
    /// The modules whose libraries it asks for by name and cannot do without, the lowest first.
    pub needs: &'static [&'static str],
    /// Those that it asks for by name for only some of its work.
    pub may_open: &'static [&'static str],
    /// Its further files, the lowest first. Each is named like its own, with `_part` after the stem.
    pub parts: &'static [&'static str],
    /// A function that returns the version of the CUDA runtime that it was built with.
    pub runtime_version_function: Option<&'static str>,
}

/// What in a library's file shows the CUDA major that it was built for.
#[derive(Debug)]
pub enum Evidence {
    /// The CUDA runtime that is linked into it.
    LinkedRuntime,
    /// A function that it exports from CUDA 13 on.
    ExportSince13(&'static str),
}

/// Which libraries a command covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Small,
    All,
}

impl Scope {
    pub fn has(self, library: &Library) -> bool {
        self == Self::All || library.binary().is_none_or(|binary| !binary.large)
    }

    pub fn libraries(self) -> impl Iterator<Item = &'static Library> {
        LIBRARIES.iter().filter(move |library| self.has(library))
    }
}

impl Library {
    pub fn binary(&self) -> Option<&Binary> {
        match &self.loading {
            Loading::Wheel(binary) => Some(binary),
            Loading::Driver { .. } | Loading::WithDriver { .. } => None,
        }
    }

    pub fn components(&self, major: u64) -> impl Iterator<Item = &'static str> {
        let own = self.binary().map(|binary| binary.component);
        own.into_iter().chain(self.header_components.to_vec()).map(move |name| extra(name, major))
    }

    /// The modules that it builds on, directly or not, the lowest first.
    pub fn foundations(&self) -> Result<Vec<&'static str>> {
        let Some(module) = self.builds_on else { return Ok(Vec::new()) };
        let below = LIBRARIES.iter().find(|library| library.module == module);
        let mut all =
            below.with_context(|| format!("no library is named {module}"))?.foundations()?;
        all.push(module);
        Ok(all)
    }
}

/// A component's name in the toolkits of one major.
pub fn extra(component: &'static str, major: u64) -> &'static str {
    match component {
        "crt" | "nvvm" if major < 13 => "nvcc",
        _ => component,
    }
}

/// Every component that the table names. Those that are run are locked wherever they are built.
pub fn components(major: u64) -> Vec<Wanted> {
    let run = binaries().map(|binary| {
        let platforms =
            if binary.windows.is_empty() { &Platform::LINUX[..] } else { &Platform::ALL };
        (extra(binary.component, major), platforms)
    });
    let read = LIBRARIES.iter().flat_map(|library| library.components(major));
    let mut wanted = Vec::<Wanted>::new();
    for (extra, platforms) in run.chain(read.map(|extra| (extra, &[Platform::HEADERS][..]))) {
        if !wanted.iter().any(|(name, _)| *name == extra) {
            wanted.push((extra, platforms));
        }
    }
    wanted
}

pub fn binaries() -> impl Iterator<Item = &'static Binary> {
    LIBRARIES.iter().filter_map(Library::binary)
}
