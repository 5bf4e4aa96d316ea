//! What a test sees of the fake.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Barrier};
use std::{env, fs};

use crate::driver::{self, Config, Driver, Launch, Live};
use crate::{LOADER_PATH, api, isolate};

const FILE: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// A file that passes for the driver.
#[derive(Clone, Copy, Debug)]
pub enum Shim {
    /// Answers as the toolkit's stub does, until [`run`] puts the fake behind it.
    Stub,
    /// Succeeds at once, and does nothing.
    Idle,
}

impl Shim {
    /// Writes it into a folder under the driver's name.
    pub fn write_to(self, folder: &Path) -> PathBuf {
        let bytes: &[u8] = match self {
            Self::Stub => include_bytes!(concat!(env!("OUT_DIR"), "/forward")),
            Self::Idle => include_bytes!(concat!(env!("OUT_DIR"), "/idle")),
        };
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join(FILE), bytes).unwrap();
        folder.join(FILE)
    }
}

/// Runs a test against a fake driver, and fails it if the driver was misused.
pub fn run(config: Config, body: impl FnOnce(&Fake)) {
    run_each([config], body);
}

/// Runs a test once for each of several drivers.
pub fn run_each(configs: impl IntoIterator<Item = Config>, body: impl FnOnce(&Fake)) {
    let folder = tempfile::tempdir().unwrap();
    Shim::Stub.write_to(folder.path());
    let inherited =
        || env::split_paths(&env::var_os(LOADER_PATH).unwrap_or_default()).collect::<Vec<_>>();
    // The fake's folder goes first. Only the tier that is about them sees any compilers.
    let sees_compilers =
        std::thread::current().name().is_some_and(|test| test.contains("real_libraries"));
    let compilers = inherited().into_iter().filter(|_| sees_compilers);
    let path = env::join_paths([folder.path().to_owned()].into_iter().chain(compilers)).unwrap();
    let configs: Vec<_> = configs.into_iter().collect();
    isolate(
        &configs,
        |_, command| _ = command.env(LOADER_PATH, &path),
        |config| {
            let fake = Fake::install(config, &inherited()[0].join(FILE));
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
        // SAFETY: the file is the shim, whose function has this type.
        unsafe {
            let shim = Box::leak(Box::new(libloading::Library::new(shim).unwrap()));
            let install = shim.get::<extern "C" fn(i32, api::Lookup)>("install_fake").unwrap();
            install(config.encoded_version(), api::look_up);
        }
        Self { config: config.clone() }
    }

    /// What it was set up as.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The names of the functions that `work` calls, on any thread.
    pub fn calls_of<T>(&self, work: impl FnOnce() -> T) -> Vec<&'static str> {
        let before = driver::with(|driver| driver.calls.len());
        let result = work();
        let calls = driver::with(|driver| driver.calls[before..].to_vec());
        drop(result);
        calls
    }

    /// Sets whether every stream is being captured.
    pub fn set_capturing(&self, is_capturing: bool) {
        driver::with(|driver| driver.is_capturing = is_capturing);
    }

    /// Sets an attribute of every device.
    pub fn set_attribute(&self, id: u32, value: i32) {
        driver::with(|driver| driver.attributes.insert(id, value));
    }

    /// Takes the hints so far: each `CUmemcpyAttributes`, and for managed memory the advice (0 for
    /// a prefetch), the location and the bytes.
    pub fn take_hints(&self) -> Vec<[u32; 6]> {
        driver::with(|driver| std::mem::take(&mut driver.hints))
    }

    /// Makes the next call of a function fail with a status, and do nothing.
    pub fn fail_next(&self, function: &'static str, status: u32) {
        driver::with(|driver| driver.faults.push((function, status, false)));
    }

    /// Makes the next call of a function do its work, but report a status.
    pub fn misreport_next(&self, function: &'static str, status: u32) {
        driver::with(|driver| driver.faults.push((function, status, true)));
    }

    /// Makes the next call of a function stop before it does anything.
    pub fn pause_next(&self, function: &'static str) -> Pause {
        let meeting = Arc::new(Barrier::new(2));
        driver::with(|driver| driver.pause = Some((function, Arc::clone(&meeting))));
        Pause(meeting)
    }

    /// Does all queued work, without the program's knowing.
    pub fn finish(&self) {
        driver::with(Driver::finish);
    }

    /// Has pools give back idle memory as a wait would, but orders nothing.
    pub fn release_idle(&self) {
        driver::with(crate::api::release_idle);
    }

    /// How many queued operations have not been done.
    pub fn pending(&self) -> usize {
        driver::with(|driver| driver.timeline.pending())
    }

    /// The launches so far.
    pub fn launches(&self) -> Vec<Launch> {
        driver::with(|driver| driver.launches.clone())
    }

    /// What has been created and not destroyed.
    pub fn live(&self) -> Live {
        driver::with(|driver| driver.live())
    }

    /// The misuses so far, which then no longer fail the test.
    pub fn take_violations(&self) -> Vec<String> {
        driver::with(|driver| std::mem::take(&mut driver.violations))
    }
}

/// A call that another thread will stop in.
#[derive(Debug)]
pub struct Pause(Arc<Barrier>);

impl Pause {
    /// Waits for the call, does some work, and lets the call go on.
    pub fn during(self, work: impl FnOnce()) {
        self.0.wait();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        self.0.wait();
        outcome.unwrap();
    }
}
