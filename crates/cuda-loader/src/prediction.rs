//! Predicting which file a search would open, without opening it, which for a compiler is slow.

use std::path::PathBuf;

pub(crate) use self::system::files as system_files;
use crate::os;
use crate::search::{Candidate, Source};

/// The file that opening a candidate would load.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Prediction {
    File(PathBuf),
    Absent,
    /// Only opening the library can tell.
    Unknown,
}

/// The prediction for the first candidate that may exist.
pub(crate) fn predict(candidates: &[Candidate]) -> Prediction {
    let mut predictions = candidates.iter().map(|candidate| match &candidate.source {
        Source::Rejected(..) => Prediction::Absent,
        Source::File(file) => Prediction::File(file.clone()),
        Source::Loaded(name) => os::open_loaded(name).map_or(Prediction::Absent, |handle| {
            os::path_of(handle).1.map_or(Prediction::Unknown, Prediction::File)
        }),
        Source::System(name) => system::predict(name),
    });
    predictions.find(|prediction| *prediction != Prediction::Absent).unwrap_or(Prediction::Absent)
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod system {
    pub(super) fn predict(_: &str) -> super::Prediction {
        super::Prediction::Unknown
    }

    pub(crate) fn files(_: &str) -> Option<Vec<std::path::PathBuf>> {
        None
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod system {
    use std::ffi::{CStr, OsStr, c_char, c_uint};
    use std::io::Read;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};
    use std::{env, fs};

    use super::Prediction;
    use crate::os::Handle;

    /// Predicts which file `dlopen` would take for a bare name.
    ///
    /// glibc tries the program's own folders and `LD_LIBRARY_PATH`, then `/etc/ld.so.cache`, then
    /// its default folders.
    pub(super) fn predict(name: &str) -> Prediction {
        let Some(folders) = search_folders() else { return Prediction::Unknown };
        let mut files: Vec<_> = folders.iter().map(|folder| folder.join(name)).collect();
        files.retain(|file| would_try(file));
        let variable = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        if let Some(first) = files.first()
            && env::split_paths(&variable).any(|folder| folder.join(name) == *first)
        {
            return Prediction::File(first.clone());
        }
        let files: Vec<_> = cached_files(name).into_iter().chain(files).collect();
        let real = |file| fs::canonicalize(file).ok();
        match files.split_first() {
            None => Prediction::Absent,
            Some((first, rest)) if rest.iter().all(|file| real(file) == real(first)) => {
                Prediction::File(first.clone())
            }
            Some(_) => Prediction::Unknown,
        }
    }

    /// Every file that `dlopen` could take for a bare name, but one in a relative folder.
    pub(crate) fn files(name: &str) -> Option<Vec<PathBuf>> {
        let in_folders = search_folders()?.into_iter().map(|folder| folder.join(name));
        let in_folders = in_folders.filter(|file| file.is_absolute() && would_try(file));
        Some(in_folders.chain(cached_files(name)).collect())
    }

    /// The files of this name that `/etc/ld.so.cache` lists.
    fn cached_files(name: &str) -> Vec<PathBuf> {
        // The cache ends in a table of C strings, among them the path of each library.
        let cache = fs::read("/etc/ld.so.cache").unwrap_or_default();
        let listed = cache.split(|byte| *byte == 0).filter(|text| text.ends_with(name.as_bytes()));
        let listed = listed.map(|text| Path::new(OsStr::from_bytes(text)));
        let listed =
            listed.filter(|file| file.is_absolute() && file.ends_with(name) && would_try(file));
        listed.map(Path::to_owned).collect()
    }

    /// Whether there is a file that `dlopen` would not pass over as built for another processor.
    fn would_try(file: &Path) -> bool {
        /// The `e_machine` field of an ELF file.
        fn processor(file: &Path) -> Option<[u8; 2]> {
            let mut header = [0; 20];
            fs::File::open(file).ok()?.read_exact(&mut header).ok()?;
            header.starts_with(b"\x7fELF").then_some([header[18], header[19]])
        }
        let processors = || processor(file).zip(processor(Path::new("/proc/self/exe")));
        file.is_file() && processors().is_none_or(|(theirs, ours)| theirs == ours)
    }

    /// Every folder that `dlopen` searches for this program, in order, as `dlinfo` reports them.
    fn search_folders() -> Option<Vec<PathBuf>> {
        /// The layout of both `Dl_serinfo`'s head (a size and a count) and each `Dl_serpath` after
        /// it (a name and flags). The `libc` crate declares neither.
        #[derive(Clone, Copy)]
        #[repr(C)]
        struct Record(usize, c_uint);
        let program = Handle::this().into_raw();
        let mut head = Record(0, 0);
        // SAFETY: the first request fills the head. The second is given that head and as many bytes
        // as it states, and fills them with `count` records that point at C strings within them.
        unsafe {
            let _close = Handle::from_raw(program);
            if libc::dlinfo(program, libc::RTLD_DI_SERINFOSIZE, (&raw mut head).cast()) != 0 {
                return None;
            }
            let mut records = vec![head; head.0.div_ceil(size_of::<Record>()) + 1];
            if libc::dlinfo(program, libc::RTLD_DI_SERINFO, records.as_mut_ptr().cast()) != 0 {
                return None;
            }
            let text = |record: &Record| CStr::from_ptr(record.0 as *const c_char).to_bytes();
            let paths = records.get(1..=head.1 as usize)?.iter();
            Some(paths.map(|record| OsStr::from_bytes(text(record)).into()).collect())
        }
    }

    #[test]
    fn the_prediction_is_the_file_that_the_system_opens() {
        // Some of these are absent. Under an emulator, the cache lists the host's.
        let names = ["libm.so.6", "libz.so.1", "liblzma.so.5", "libacl.so.1", "libcrypt.so.1"];
        let mut compared = 0;
        for name in names {
            let Prediction::File(file) = predict(name) else { continue };
            // SAFETY: these are the system's own libraries.
            let opened = unsafe { crate::os::open(Path::new(name)) }.unwrap();
            let opened = crate::os::path_of(opened).1.unwrap();
            assert_eq!(fs::canonicalize(file).unwrap(), fs::canonicalize(opened).unwrap());
            compared += 1;
        }
        assert_ne!(compared, 0);
        assert_eq!(predict("libno-such-thing.so.6"), Prediction::Absent);
    }
}
