//! An open file, and the route that its bytes take.

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};
use std::{fs, io};

use cuda_core::{Device, Error, ErrorKind, Result, Stream};

use super::cufile::Registration;

/// The way that bytes take between a file and the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// Through cuFile if the kernel module `nvidia-fs` is there and cuFile takes the file and the
    /// buffer. Otherwise staged.
    #[default]
    Automatic,
    /// Through cuFile, or an error. Use it for GPUDirect Storage that needs no `nvidia-fs`.
    CuFile,
    /// Through pinned host memory, which needs no library.
    Staged,
}

/// A regular file for [`read`](super::read) and [`write`](super::write).
///
/// It has no position, so any threads, streams and devices can use it at once.
#[doc(alias = "CUfileHandle_t")]
#[derive(Debug)]
pub struct File {
    // It is dropped first, while its descriptor is still open.
    registration: OnceLock<Result<Registration>>,
    file: fs::File,
    path: PathBuf,
    is_writable: bool,
    route: Route,
}

impl File {
    /// Opens a file for reading.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path.as_ref(), &mut fs::File::options(), false)
    }

    /// Opens a file for writing and reading. It is created, or emptied if it exists.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path.as_ref(), fs::File::options().create(true).truncate(true), true)
    }

    /// Opens a file that exists for writing and reading, and keeps its contents.
    pub fn open_to_update(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path.as_ref(), &mut fs::File::options(), true)
    }

    fn open_with(path: &Path, options: &mut fs::OpenOptions, is_writable: bool) -> Result<Self> {
        // This is asked first because opening a pipe waits for its other end.
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            let cause = io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file");
            return Err(io_error("open", path, cause));
        }
        let file = options.read(true).write(is_writable).open(path);
        Ok(Self {
            registration: OnceLock::new(),
            file: file.map_err(|cause| io_error("open", path, cause))?,
            path: path.to_owned(),
            is_writable,
            route: Route::default(),
        })
    }

    /// Chooses the way that its bytes take.
    #[must_use]
    pub fn with_route(self, route: Route) -> Self {
        Self { route, ..self }
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its size in bytes now.
    #[allow(clippy::len_without_is_empty, reason = "it is the name that `fs::Metadata` has")]
    pub fn len(&self) -> Result<u64> {
        let metadata = self.file.metadata();
        Ok(metadata.map_err(|cause| io_error("get the size of", &self.path, cause))?.len())
    }

    /// Waits until what has been written is on the storage device.
    #[doc(alias = "fsync")]
    pub fn sync_all(&self) -> Result<()> {
        self.file.sync_all().map_err(|cause| io_error("sync", &self.path, cause))
    }

    /// Whether its transfers go to cuFile. This starts cuFile if the route may use it.
    pub fn uses_cufile(&self, device: &Device) -> bool {
        self.registration(device).is_some_and(|registration| registration.is_ok())
    }

    pub(super) fn as_std(&self) -> &fs::File {
        &self.file
    }

    pub(super) fn is_writable(&self) -> bool {
        self.is_writable
    }

    /// Makes a transfer through cuFile if the route says so. `false` leaves it to be staged.
    pub(super) fn try_cufile(
        &self,
        stream: &Stream,
        transfer: impl FnOnce(&Registration) -> Result<()>,
    ) -> Result<bool> {
        let Some(registration) = self.registration(stream.device()) else { return Ok(false) };
        match registration.and_then(transfer) {
            // A transfer can be made again from its start, and a real fault then shows again.
            Err(_) if self.route == Route::Automatic => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// The outcome of handing the file to cuFile, or `None` if the route does not go there.
    fn registration(&self, device: &Device) -> Option<Result<&Registration>> {
        // Without the module cuFile only stages too, and starting it takes seconds and leaves a log file.
        static HAS_MODULE: LazyLock<bool> = LazyLock::new(|| Path::new("/dev/nvidia-fs0").exists());
        match self.route {
            Route::Automatic if *HAS_MODULE => {}
            Route::CuFile => {}
            Route::Automatic | Route::Staged => return None,
        }
        if self.registration.get().is_none() {
            match Registration::new(device, self) {
                // These are about the moment, such as a call from a host function, and not the file.
                Err(error)
                    if matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::InvalidInput) =>
                {
                    return Some(Err(error));
                }
                outcome => _ = self.registration.set(outcome),
            }
        }
        let registration = self.registration.get()?;
        Some(registration.as_ref().map_err(Clone::clone))
    }
}

/// An error that reads "could not `action` `path`: `cause`".
pub(super) fn io_error(action: &str, path: &Path, cause: io::Error) -> Error {
    let message = format!("could not {action} {}: {cause}", path.display());
    Error::new(ErrorKind::Io, message).with_source(cause)
}
