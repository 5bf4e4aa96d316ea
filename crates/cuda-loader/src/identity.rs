//! Telling which file a library is without opening it, which for a compiler is slow.

use std::fs;
use std::path::{Path, PathBuf};

use crate::folders::Platform;
use crate::search::{Candidate, Source};
use crate::{Spec, os};

/// A library's file as it was at one moment; see [`Library::identity`](crate::Library::identity).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    path: PathBuf,
    stamp: Vec<u8>,
}

impl Identity {
    pub(crate) fn of(spec: &Spec, path: &Path) -> Option<Self> {
        let mut files = Vec::new();
        if let Some(prefix) = spec.companion_prefix(Platform::HOST) {
            let siblings = path.parent()?.read_dir().ok()?.flatten();
            let companions = siblings.filter(|entry| {
                entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
            });
            files.extend(companions.map(|entry| entry.path()).filter(|file| file.is_file()));
            files = std::collections::BinaryHeap::from(files).into_sorted_vec();
        }
        files.push(path.to_owned());
        let stamps: Option<Vec<_>> = files.iter().map(|file| stamp(file)).collect();
        Some(Self { path: path.to_owned(), stamp: stamps?.concat().into_bytes() })
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Bytes that differ once the file, or one that it loads from beside it, is written or replaced.
    pub fn stamp(&self) -> &[u8] {
        &self.stamp
    }
}

fn stamp(file: &Path) -> Option<String> {
    let (real, metadata) = (fs::canonicalize(file).ok()?, fs::metadata(file).ok()?);
    // Installers set the time of modification as they like, but cannot set these.
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
    };
    #[cfg(not(unix))]
    let changed = metadata.created().ok();
    Some(format!("{real:?} {} {:?} {changed:?}\n", metadata.len(), metadata.modified().ok()?))
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Forecast {
    File(PathBuf),
    Absent,
    Unknown,
}

/// The first candidate that exists.
pub(crate) fn forecast(candidates: &[Candidate]) -> Forecast {
    let each = candidates.iter().map(|candidate| match &candidate.source {
        Source::Refused(..) => Forecast::Absent,
        Source::File(file) => Forecast::File(file.clone()),
        Source::Loaded(name) => os::open_loaded(name).map_or(Forecast::Absent, |handle| {
            os::locate(handle).1.map_or(Forecast::Unknown, Forecast::File)
        }),
        Source::System(name) => system::forecast(name),
    });
    { each }.find(|forecast| *forecast != Forecast::Absent).unwrap_or(Forecast::Absent)
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod system {
    pub(super) fn forecast(_: &str) -> super::Forecast {
        super::Forecast::Unknown
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod system {
    use std::ffi::{CStr, OsStr, c_char, c_uint};
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};
    use std::{env, fs};

    use super::Forecast;
    use crate::os::Handle;

    /// glibc tries the program's own folders and `LD_LIBRARY_PATH`, its cache, then its defaults.
    pub(super) fn forecast(name: &str) -> Forecast {
        let Some(folders) = folders() else { return Forecast::Unknown };
        let mut files: Vec<_> = folders.iter().map(|folder| folder.join(name)).collect();
        files.retain(|file| file.is_file());
        let variable = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        if let Some(first) = files.first()
            && env::split_paths(&variable).any(|folder| folder.join(name) == *first)
        {
            return Forecast::File(first.clone());
        }
        // The cache ends in a table of C strings, among them the path of each library.
        let cache = fs::read("/etc/ld.so.cache").unwrap_or_default();
        let listed = cache.split(|byte| *byte == 0).filter(|text| text.ends_with(name.as_bytes()));
        let listed = listed.map(|text| Path::new(OsStr::from_bytes(text)));
        let listed =
            listed.filter(|file| file.is_absolute() && file.ends_with(name) && file.is_file());
        let files: Vec<_> = listed.map(Path::to_owned).chain(files).collect();
        let real = |file| fs::canonicalize(file).ok();
        match files.split_first() {
            None => Forecast::Absent,
            Some((first, rest)) if rest.iter().all(|file| real(file) == real(first)) => {
                Forecast::File(first.clone())
            }
            Some(_) => Forecast::Unknown,
        }
    }

    /// Every folder that the loader searches for this program, in order.
    fn folders() -> Option<Vec<PathBuf>> {
        /// `Dl_serinfo` starts with a size and a count, and goes on in `Dl_serpath`s of this shape.
        #[derive(Clone, Copy)]
        #[repr(C)]
        struct Record(usize, c_uint);
        const RTLD_DI_SERINFO: i32 = 4;
        const RTLD_DI_SERINFOSIZE: i32 = 5;
        let program = Handle::this().into_raw();
        let mut head = Record(0, 0);
        // SAFETY: the first request fills the head. The second is given that head and as many bytes
        // as it states, and fills them with `count` records that point at C strings within them.
        unsafe {
            let _close = Handle::from_raw(program);
            if crate::os::dlinfo(program, RTLD_DI_SERINFOSIZE, (&raw mut head).cast()) != 0 {
                return None;
            }
            let mut records = vec![head; head.0.div_ceil(size_of::<Record>()) + 1];
            if crate::os::dlinfo(program, RTLD_DI_SERINFO, records.as_mut_ptr().cast()) != 0 {
                return None;
            }
            let text = |record: &Record| CStr::from_ptr(record.0 as *const c_char).to_bytes();
            let paths = records.get(1..=head.1 as usize)?.iter();
            Some(paths.map(|record| OsStr::from_bytes(text(record)).into()).collect())
        }
    }

    #[test]
    fn the_forecast_is_the_file_that_the_system_opens() {
        // Some of these are absent, or have a 32-bit twin that leaves the forecast unknown.
        let names = ["libm.so.6", "libz.so.1", "liblzma.so.5", "libacl.so.1", "libcrypt.so.1"];
        let mut compared = 0;
        for name in names {
            let Forecast::File(file) = forecast(name) else { continue };
            // SAFETY: these are the system's own libraries.
            let opened = unsafe { crate::os::open(Path::new(name)) }.unwrap();
            let opened = crate::os::locate(opened).1.unwrap();
            assert_eq!(fs::canonicalize(file).unwrap(), fs::canonicalize(opened).unwrap());
            compared += 1;
        }
        assert_ne!(compared, 0);
        assert_eq!(forecast("libno-such-thing.so.6"), Forecast::Absent);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replacing_a_library_or_its_companion_changes_the_stamp() {
        let folder = tempfile::tempdir().unwrap();
        let spec = Spec::toolkit("it", 13).companion("extra.{version}", "extra.{version}");
        let stamp_after = |name: &str| {
            // Of the same size and age, as a package manager may leave it.
            let new = folder.path().join("new");
            fs::File::create(&new).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
            fs::rename(new, folder.path().join(name)).unwrap();
            Identity::of(&spec, &folder.path().join("it")).unwrap().stamp
        };
        let stamps = ["it", "unrelated", "it", "extra.13.0", "extra.13.0"].map(stamp_after);
        let changed: Vec<_> = stamps.windows(2).map(|pair| pair[0] != pair[1]).collect();
        assert_eq!(changed, [false, true, true, true]);
    }
}
