//! Running a test against the fake driver, and inspecting and steering the fake from that test.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Barrier};
use std::{env, fs};

use crate::driver::{self, Config, Driver, Launch, LiveObjects};
use crate::faults::NextCallFault;
use crate::{LOADER_PATH, api, isolate};

const DRIVER_FILE_NAME: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// A shared library that the loader accepts as the CUDA driver.
#[derive(Clone, Copy, Debug)]
pub enum Shim {
    /// Returns `CUDA_ERROR_STUB_LIBRARY`, until [`run`] installs the fake driver behind it.
    Stub,
    /// Returns `CUDA_SUCCESS` at once and does no work, for benchmarks.
    Idle,
}

impl Shim {
    /// Writes the shim into a folder under the driver's file name, and returns its path.
    pub fn write_to(self, folder: &Path) -> PathBuf {
        let bytes: &[u8] = match self {
            Self::Stub => include_bytes!(concat!(env!("OUT_DIR"), "/forward")),
            Self::Idle => include_bytes!(concat!(env!("OUT_DIR"), "/idle")),
        };
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join(DRIVER_FILE_NAME), bytes).unwrap();
        folder.join(DRIVER_FILE_NAME)
    }
}

/// Runs a test against a fake driver, and fails it if the driver was misused.
pub fn run(config: Config, body: impl FnOnce(&Fake)) {
    run_each([config], body);
}

/// Runs a test against a fake driver of each configuration, each in a process of its own.
pub fn run_each(configs: impl IntoIterator<Item = Config>, body: impl FnOnce(&Fake)) {
    let folder = tempfile::tempdir().unwrap();
    Shim::Stub.write_to(folder.path());
    let inherited =
        || env::split_paths(&env::var_os(LOADER_PATH).unwrap_or_default()).collect::<Vec<_>>();
    // The fake's folder goes first. Only tests of the `real-libraries` tier also get the inherited
    // folders, which hold the real compilers.
    let sees_compilers =
        std::thread::current().name().is_some_and(|test| test.contains("real_libraries"));
    let compilers = inherited().into_iter().filter(|_| sees_compilers);
    let path = env::join_paths([folder.path().to_owned()].into_iter().chain(compilers)).unwrap();
    let configs: Vec<_> = configs.into_iter().collect();
    isolate(
        &configs,
        |_, command| _ = command.env(LOADER_PATH, &path),
        |config| {
            let fake = Fake::install(config, &inherited()[0].join(DRIVER_FILE_NAME));
            body(&fake);
            assert_eq!(fake.take_violations(), [""; 0]);
        },
    );
}

/// The fake driver of this process.
#[derive(Clone, Debug)]
pub struct Fake {
    config: Config,
}

impl Fake {
    fn install(config: &Config, shim: &Path) -> Self {
        driver::with(|driver| *driver = Driver::new(config.clone()));
        crate::memory::HostPages::prepare();
        // SAFETY: the file is the shim, whose function has this type.
        unsafe {
            let shim = Box::leak(Box::new(libloading::Library::new(shim).unwrap()));
            let install = shim.get::<extern "C" fn(i32, api::Lookup)>("install_fake").unwrap();
            install(config.encoded_version(), api::look_up);
        }
        Self { config: config.clone() }
    }

    /// The configuration that the fake driver was installed with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The names of the driver functions that `work` calls, on any thread.
    pub fn calls_of<T>(&self, work: impl FnOnce() -> T) -> Vec<&'static str> {
        let before = driver::with(|driver| driver.calls.len());
        let result = work();
        let calls = driver::with(|driver| driver.calls[before..].to_vec());
        drop(result);
        calls
    }

    /// Sets what `cuStreamIsCapturing` reports for every stream.
    pub fn set_capturing(&self, is_capturing: bool) {
        driver::with(|driver| driver.is_capturing = is_capturing);
    }

    /// Sets what `cuDeviceGetAttribute` reports for one attribute, on every device.
    pub fn set_attribute(&self, id: u32, value: i32) {
        driver::with(|driver| driver.attributes.insert(id, value));
    }

    /// Takes the log of copy attributes, `cuMemAdvise` calls and `cuMemPrefetchAsync` calls.
    ///
    /// An entry is the words of a `CUmemcpyAttributes`, or for managed memory the advice (0 for a
    /// prefetch), the location's type and id, and the number of bytes.
    pub fn take_hints(&self) -> Vec<[u32; 6]> {
        driver::with(|driver| std::mem::take(&mut driver.hints))
    }

    /// Makes the next call of a function fail with a status, and do nothing.
    pub fn fail_next(&self, function: &'static str, status: u32) {
        driver::with(|driver| {
            driver.next_call_faults.push(NextCallFault { function, status, does_work: false })
        });
    }

    /// Makes the next call of a function do its work, but report a status.
    pub fn misreport_next(&self, function: &'static str, status: u32) {
        driver::with(|driver| {
            driver.next_call_faults.push(NextCallFault { function, status, does_work: true })
        });
    }

    /// Makes the next call of a function block on entry, until [`PausedCall::during`] releases it.
    pub fn pause_next(&self, function: &'static str) -> PausedCall {
        let barrier = Arc::new(Barrier::new(2));
        driver::with(|driver| driver.pause = Some((function, Arc::clone(&barrier))));
        PausedCall(barrier)
    }

    /// Runs all queued work, without counting as a synchronization by the program.
    pub fn finish(&self) {
        driver::with(Driver::finish);
    }

    /// How many queued operations have not run yet.
    pub fn pending(&self) -> usize {
        driver::with(|driver| driver.timeline.pending())
    }

    /// The kernel launches so far, including those of graph replays.
    pub fn launches(&self) -> Vec<Launch> {
        driver::with(|driver| driver.launches.clone())
    }

    /// Counts the driver objects that have been created and not destroyed.
    pub fn live(&self) -> LiveObjects {
        driver::with(|driver| driver.live())
    }

    /// Takes the recorded misuses of the driver, which then no longer fail the test.
    pub fn take_violations(&self) -> Vec<String> {
        driver::with(|driver| std::mem::take(&mut driver.violations))
    }
}

/// A driver call that another thread will block in; see [`Fake::pause_next`].
#[derive(Debug)]
pub struct PausedCall(Arc<Barrier>);

impl PausedCall {
    /// Waits until a thread blocks in the call, runs `work`, and then lets the call continue.
    pub fn during(self, work: impl FnOnce()) {
        self.0.wait();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        self.0.wait();
        outcome.unwrap();
    }
}
