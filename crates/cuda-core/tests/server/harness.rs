//! Running each test in a process of its own, on a device whose streams have all had work.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{PoisonError, RwLock};
use std::thread;
use std::time::Duration;

use cuda_core::{Buffer, Image, Kernel, PoolStatistics, Stream};
use fake_driver::Fake;

pub use crate::support::*;

pub const MIB: usize = 1 << 20;
pub const GIB: usize = 1 << 30;

/// After this long, a test is taken to be in a deadlock.
const PATIENCE: Duration = Duration::from_secs(120);

pub type Word = Buffer<u32>;

/// Defines tests that run a function of a [`Server`] in each of the places named.
macro_rules! test {
    ($name:ident: $($place:ident),+) => {
        mod $name {
            $(test!(@$place $name);)+
        }
    };
    (@fake $name:ident) => {
        #[test]
        fn on_fake() {
            crate::harness::on_fake(super::$name);
        }
    };
    (@gpu $name:ident) => {
        #[test]
        #[ignore = "needs a GPU"]
        fn on_gpu() {
            crate::harness::on_gpu(super::$name);
        }
    };
}

/// The oldest driver, and a recent one of each major.
pub fn server_drivers() -> impl Iterator<Item = Config> {
    let configs = usable([(12, 0)]).into_iter().chain(drivers());
    configs.map(|config| Config { memory: 16 * GIB, ..config })
}

pub fn on_fake(body: fn(&Server)) {
    run_each(server_drivers(), |fake| body(&Server::new(Some(fake.clone()))));
}

pub fn on_gpu(body: fn(&Server)) {
    static DEVICE: RwLock<()> = RwLock::new(());
    let is_in = |module| thread::current().name().is_some_and(|test| test.contains(module));
    let fills_device = is_in("::full::");
    let _alone = fills_device.then(|| DEVICE.write().unwrap_or_else(PoisonError::into_inner));
    let _beside = (!fills_device).then(|| DEVICE.read().unwrap_or_else(PoisonError::into_inner));
    // A stream that shared one of the driver's 8 hardware queues with a held one would wait for it.
    // More queues make a process slow to start, so the other tests do without.
    let queues = ["CUDA_DEVICE_MAX_CONNECTIONS", "CUDA_DEVICE_MAX_COPY_CONNECTIONS"];
    let settings = queues.iter().filter(|_| is_in("::held::")).map(|name| (name, "32"));
    fake_driver::isolate(
        &[()],
        |(), command| _ = command.envs(settings.clone()),
        |()| body(&Server::new(None)),
    );
}

/// A [`Rig`] whose kernels have all run once, since a first launch waits for the device.
pub struct Server {
    rig: Rig,
    pub fake: Option<Fake>,
    pub hold_kernel: Kernel,
}

impl Deref for Server {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Server {
    fn new(fake: Option<Fake>) -> Self {
        thread::spawn(|| {
            thread::sleep(PATIENCE);
            eprintln!("the test has not finished in {PATIENCE:?}");
            std::process::abort();
        });
        let rig = Rig::new();
        let module = Image::from_ptx(include_str!("hold.ptx")).unwrap().load(&rig.device).unwrap();
        let server = Self { rig, fake, hold_kernel: module.kernel("hold").unwrap() };
        server.hold(&server.a).release();
        server.stall(&server.a);
        for stream in [&server.a, &server.b, &server.c] {
            let (mut x, mut y) = (word(stream, 1), stream.zeros(1).unwrap());
            server.double(stream, &x, &mut y);
            stream.fill(&mut y, 2).and(stream.copy(&y, &mut x)).unwrap();
            assert_eq!(value(stream, &x), 2);
        }
        server.trim();
        server
    }

    /// The fake driver, for a test that runs nowhere else.
    pub fn fake(&self) -> &Fake {
        self.fake.as_ref().unwrap()
    }

    /// Launches a kernel that sets `output` to twice `input`.
    pub fn double(&self, stream: &Stream, input: &Word, output: &mut Word) {
        // SAFETY: the kernel reads one element of each input, and writes one of the output.
        unsafe { stream.launch(&self.add, one_thread(), (input, input, output, 0_u32)) }.unwrap();
    }

    /// Waits for what a kernel wrote, and checks it unless this is the fake, which runs no kernel.
    #[track_caller]
    pub fn assert_computed(&self, stream: &Stream, output: &Word, expected: u32) {
        let found = value(stream, output);
        assert!(self.fake.is_some() || found == expected, "{found} is not {expected}");
    }

    /// Allocates, launches and downloads on another thread, as an unrelated request would.
    pub fn serve_a_bystander(&self) {
        on_another_thread(|| {
            let mut output = word(&self.c, 0);
            self.double(&self.c, &word(&self.c, 21), &mut output);
            self.assert_computed(&self.c, &output, 42);
        });
    }

    pub fn statistics(&self) -> PoolStatistics {
        self.device.pool().unwrap().statistics().unwrap()
    }

    pub fn trim(&self) {
        self.device.pool().unwrap().trim().unwrap();
    }
}

pub fn word(stream: &Stream, value: u32) -> Word {
    stream.upload(&[value]).unwrap()
}

pub fn words(stream: &Stream, values: impl IntoIterator<Item = u32>) -> Vec<Word> {
    values.into_iter().map(|value| word(stream, value)).collect()
}

pub fn value<M>(stream: &Stream, buffer: &Buffer<u32, M>) -> u32 {
    stream.download(buffer.slice(..1).unwrap()).unwrap()[0]
}

pub fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

/// Runs `work` while other threads repeat `step`, each with its index. `work` is given a function
/// for the fewest steps that any of them has made.
pub fn beside_loops(
    threads: usize,
    step: impl Fn(usize) + Sync,
    work: impl FnOnce(&dyn Fn() -> usize),
) {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    let counts = Vec::from_iter((0..threads).map(|_| AtomicUsize::new(0)));
    thread::scope(|scope| {
        let _stop = StopOnDrop(&is_over);
        for (index, count) in counts.iter().enumerate() {
            let (step, is_over) = (&step, &is_over);
            scope.spawn(move || {
                while !is_over.load(Ordering::Relaxed) {
                    step(index);
                    count.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        work(&|| counts.iter().map(|count| count.load(Ordering::Relaxed)).min().unwrap());
    });
}
