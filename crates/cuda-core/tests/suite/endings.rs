//! Resources that outlive their device: after a trap, at exit, and in a child made by fork.

use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use cuda_core::{
    Array, ArrayShape, Buffer, Completion, Device, ErrorKind, Event, GraphExec, GrowableBuffer,
    ManagedBuffer, PinnedBuffer, Pool, PoolOptions, Result, Stream,
};
use fake_driver::{Fake, InjectedFault, in_child};

use crate::support::*;

/// One of each kind of thing that has a drop.
struct Resources {
    rig: Rig,
    at_home: Buffer<u32>,
    shared: Buffer<u32>,
    large: Buffer<u32>,
    pinned: PinnedBuffer<u32>,
    _managed: ManagedBuffer<u32>,
    growable: GrowableBuffer<u32>,
    pool: Pool,
    event: Event,
    graph: GraphExec,
    part: Stream,
    array: Array<f32>,
    future: Completion<Vec<u32>>,
    _adopted: (Stream, Event, Buffer<u32>),
}

static OWNERS_DROPPED: AtomicUsize = AtomicUsize::new(0);

struct Owner<T>(#[allow(dead_code, reason = "it is there to be dropped")] T);

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        OWNERS_DROPPED.fetch_add(1, Ordering::Relaxed);
    }
}

impl Resources {
    fn new() -> Self {
        let rig = Rig::new();
        let Rig { a, b, device, .. } = &rig;
        let (shared, mut pinned) = (a.upload(&[3, 4]).unwrap(), a.alloc_pinned(2).unwrap());
        b.copy(&shared, &mut pinned).unwrap();
        let mut growable = a.alloc_growable(1 << 20).unwrap();
        growable.grow(2).unwrap();
        let (stream, event, buffer) =
            (device.stream().unwrap(), a.record().unwrap(), a.zeros::<u32>(2).unwrap());
        // SAFETY: each owner keeps its handle alive, and the buffer's work is in `a`.
        let _adopted = unsafe {
            (
                Stream::from_raw(stream.as_raw(), Owner(stream)).unwrap(),
                Event::from_raw(device, event.as_raw(), Owner(event)).unwrap(),
                Buffer::from_raw(a, buffer.address(), 2, Owner(buffer)).unwrap(),
            )
        };
        let array = a.alloc_array(ArrayShape::Plane(2, 2)).unwrap();
        array.texture(&Default::default()).unwrap();
        let graph = a.capture(|stream| stream.copy(&shared, &mut growable)).unwrap();
        let mut graph = graph.instantiate().unwrap();
        b.replay(&mut graph).unwrap();
        // Its thread is left with nothing to do, so that it takes no test's pause or fault.
        let mut future = b.download_async(&shared);
        assert_eq!(pollster::block_on(&mut future).unwrap(), [3, 4]);
        let part = match is_too_old((12, 5), || device.split(&[16])) {
            true => device.stream(),
            false => device.split(&[16]).unwrap().0[0].stream(),
        };
        Self {
            part: part.unwrap(),
            graph,
            array,
            future,
            at_home: a.upload(&[1, 2]).unwrap(),
            large: a.upload(&vec![5; 2 << 20]).unwrap(),
            _managed: a.alloc_managed(2).unwrap(),
            pool: Pool::new(device, &PoolOptions::new()).unwrap(),
            event: b.record().unwrap(),
            shared,
            pinned,
            growable,
            _adopted,
            rig,
        }
    }
}

/// A program's logger, which makes any warning fail the test.
fn log_to_stderr() {
    struct Stderr;
    impl log::Log for Stderr {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }
        fn log(&self, record: &log::Record) {
            eprintln!("{}", record.args());
        }
        fn flush(&self) {}
    }
    log::set_logger(&Stderr).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
}

/// Defines a test on the fake and on a GPU, each time in a process of its own.
macro_rules! alone_on_fake_and_gpu {
    ($name:ident) => {
        mod $name {
            #[test]
            fn on_fake() {
                super::run_each(super::drivers(), |fake| super::$name(Some(fake)));
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn on_gpu() {
                fake_driver::isolate(&[()], |(), _| (), |()| super::$name(None));
            }
        }
    };
}

/// The sanitizer leaves these out.
mod faults {
    use super::*;

    alone_on_fake_and_gpu!(a_trap_is_fatal_and_every_drop_still_completes);
    fn a_trap_is_fatal_and_every_drop_still_completes(fake: Option<&Fake>) {
        let mut resources = Resources::new();
        let Resources { rig, at_home, shared, pinned, event, _adopted: adopted, .. } =
            &mut resources;
        let mut unfinished = rig.a.alloc_pinned::<u32>(2).unwrap();
        let crash = rig.module.kernel("crash").unwrap();
        rig.device.synchronize().unwrap();
        (0..10).for_each(|_| rig.stall(&rig.a));
        // SAFETY: a trap is well defined.
        unsafe { rig.a.launch(&crash, one_thread(), ()) }.unwrap();
        rig.a.copy(&adopted.2, &mut unfinished).unwrap();
        fake.inspect(|fake| fake.inject_fault(0, InjectedFault::LosesContext(719)));
        let outcomes = [
            rig.a.synchronize(),
            rig.c.download(&*at_home).map(drop),
            rig.a.download(&*shared).map(drop),
            unfinished.read().map(drop),
            event.synchronize(),
            rig.device.synchronize(),
        ];
        assert_eq!(outcomes.map(|o| error_of(o, ErrorKind::Fatal).status()), [Some(719); 6]);
        // What was seen to arrive before the trap needs no device.
        assert_eq!(*pinned.read().unwrap(), [3, 4]);
        drop((resources, unfinished, crash));
        // The adopted buffer's owner leaks, as memory does whose work cannot be waited for.
        assert_eq!((OWNERS_DROPPED.load(Ordering::Relaxed), current_context()), (2, 0));
    }

    alone_on_fake_and_gpu!(a_forked_child_gets_errors_and_frees_nothing);
    fn a_forked_child_gets_errors_and_frees_nothing(_: Option<&Fake>) {
        log_to_stderr();
        let mut resources = Some(Resources::new());
        assert_eq!(*resources.as_ref().unwrap().pinned.read().unwrap(), [3, 4]);
        assert_eq!(in_child(|| use_in_child(resources.take().unwrap())), Ok(REFUSAL.to_owned()));
        let Resources { rig: Rig { a, .. }, at_home, shared, large, pinned, .. } =
            &resources.unwrap();
        assert_eq!([at_home, shared].map(|buffer| a.download(buffer).unwrap()), [[1, 2], [3, 4]]);
        assert_eq!(*pinned.read().unwrap(), [3, 4]);
        assert!(a.download(large).unwrap() == vec![5; 2 << 20]);
    }

    alone_on_fake_and_gpu!(resources_left_at_exit_go_silently);
    fn resources_left_at_exit_go_silently(fake: Option<&Fake>) {
        static LEFT: Mutex<Option<(Resources, Option<Fake>)>> = Mutex::new(None);
        thread_local!(static OWN: RefCell<Option<Resources>> = const { RefCell::new(None) });
        extern "C" fn drop_what_is_left() {
            let (resources, fake) = LEFT.lock().unwrap().take().unwrap();
            fake.inspect(Fake::shut_down);
            // Those of both threads are gone by now.
            assert_eq!(OWNERS_DROPPED.load(Ordering::Relaxed), 6);
            drop(resources);
        }
        log_to_stderr();
        let exit = || {
            // Handlers run in reverse, so this one runs after those of the driver.
            // SAFETY: the handler is a function of this program, so it is still there at exit.
            assert_eq!(unsafe { libc::atexit(drop_what_is_left) }, 0);
            *LEFT.lock().unwrap() = Some((Resources::new(), fake.cloned()));
            thread::spawn(|| OWN.set(Some(Resources::new()))).join().unwrap();
            OWN.set(Some(Resources::new()));
            OWN.with_borrow(|own| own.iter().for_each(|own| own.rig.stall(&own.rig.a)));
            std::process::exit(0)
        };
        assert_eq!(in_child(exit), Ok(String::new()));
    }
}

const REFUSAL: &str = "Unavailable: CUDA cannot be used in a child made by fork after its parent \
                       used it: start a new process, or fork first";

/// Tries everything, drops everything, and gives the errors, of which there should be one kind.
fn use_in_child(mut all: Resources) -> String {
    let Rig { a, b, add, device, module, .. } = &all.rig;
    let (x, y) = (&all.large, &mut all.at_home);
    let outcomes: Vec<Result<()>> = vec![
        Device::new(0).map(drop),
        Device::count().map(drop),
        device.stream().map(drop),
        device.synchronize(),
        device.pool().and_then(Pool::statistics).map(drop),
        all.pool.set_threshold(0),
        all.pool.trim(),
        all.pool.alloc::<u8>(a, 1).map(drop),
        module.kernel("add").map(drop),
        add.allow_shared_memory(1 << 16),
        a.alloc::<u8>(1).map(drop),
        a.alloc_pinned::<u8>(1).map(drop),
        // SAFETY: it reads one element of each input and writes one.
        unsafe { a.launch(add, one_thread(), (x, x, &mut *y, 0)) },
        a.upload_into(&[0, 0], &mut *y),
        a.download(x).map(drop),
        a.fill(&mut *y, 0),
        b.fill(y, 0),
        a.fill(&mut all.shared, 0),
        all.pinned.write().map(|mut elements| elements.fill(0)),
        all.growable.grow(1 << 20),
        all.event.synchronize(),
        a.capture(|_| Ok(())).map(drop),
        b.replay(&mut all.graph),
        all.part.fork().map(drop),
        all.array.surface().map(drop),
        pollster::block_on(&mut all.future).map(drop),
        pollster::block_on(all.event.synchronize_async()),
        pollster::block_on(b.download_async(x)).map(drop),
        a.synchronize(),
    ];
    // Only the launch reaches the driver, and only where it needs no context.
    let before = fake_driver::calls_since_fork();
    assert!(before <= 2, "{before} calls, where one launch is a look-up and a call");
    drop(all);
    assert_eq!(
        (fake_driver::calls_since_fork(), OWNERS_DROPPED.load(Ordering::Relaxed)),
        (before, 0)
    );
    let describe =
        |outcome: Result<()>| outcome.map_or_else(|e| format!("{e:?}"), |()| "Ok".into());
    let mut texts: Vec<_> = outcomes.into_iter().map(describe).collect();
    texts.dedup();
    texts.join("\n")
}

#[test]
fn a_forked_child_waits_for_no_lock_that_another_thread_held() {
    /// A function that is called under a lock, and work that calls it.
    type Holder = (&'static str, fn(&Resources));
    let holders: [Holder; 8] = [
        ("cuDeviceGet", |_| _ = Device::new(1).unwrap()),
        ("cuMemCreate", |all| drop(all.pool.alloc::<u8>(&all.rig.a, 1).unwrap())),
        ("cuMemUnmap", |all| all.pool.trim().unwrap()),
        ("cuMemcpyHtoDAsync", |all| drop(all.rig.a.upload(&vec![0_u8; 8 << 20]).unwrap())),
        ("cuCtxRecordEvent", |all| all.rig.device.synchronize().unwrap()),
        ("cuSurfObjectCreate", |all| _ = all.array.surface().unwrap()),
        ("cuArrayDestroy", |all| {
            drop(all.rig.a.alloc_array::<u8>(ArrayShape::Line(1)).unwrap());
            all.pool.trim().unwrap();
        }),
        ("cuFuncSetAttribute", |all| all.rig.add.allow_shared_memory(1 << 16).unwrap()),
    ];
    run_each(with_devices(2), |fake| {
        let all = Resources::new();
        for (function, hold) in holders {
            let pause = fake.pause_next(function);
            thread::scope(|scope| {
                scope.spawn(|| hold(&all));
                // SAFETY: in the child, the thread that borrows them is gone, and they are not
                // dropped again.
                let child = || use_in_child(unsafe { std::ptr::read(&all) });
                pause.during(|| assert_eq!(in_child(child), Ok(REFUSAL.to_owned()), "{function}"));
            });
        }
    });
}
