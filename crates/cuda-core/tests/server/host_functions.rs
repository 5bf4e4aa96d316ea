//! The program's own code that this crate calls, host functions and the logger, can call it in turn.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use cuda_core::{ArrayShape, Image, Stream};

use crate::harness::*;

test!(a_host_function_owns_or_drops_a_pinned_buffer: fake, gpu);
fn a_host_function_owns_or_drops_a_pinned_buffer(server: &Server) {
    let (a, (sender, receiver)) = (&server.a, mpsc::channel());
    for len in [1, 40 * MIB] {
        let (owned, sender) = (a.alloc_pinned::<u8>(len).unwrap(), sender.clone());
        let mut dropped = Some(a.alloc_pinned::<u8>(len).unwrap());
        let function = move || {
            drop(dropped.take());
            sender.send(owned.len()).unwrap();
        };
        a.launch_host(function).unwrap();
    }
    drop(sender);
    assert_eq!(value(a, &word(a, 3)), 3);
    assert_eq!(Vec::from_iter(receiver), [1, 40 * MIB]);
}

// The fake runs a host function inside one of its own calls, so that one cannot queue work.
test!(a_module_is_loaded_only_after_the_queued_host_functions: fake);
fn a_module_is_loaded_only_after_the_queued_host_functions(server: &Server) {
    let has_run = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&has_run);
    server.a.launch_host(move || flag.store(true, Ordering::SeqCst)).unwrap();
    let load = server.fake().pause_next("cuModuleLoadDataEx");
    std::thread::scope(|scope| {
        scope.spawn(|| Image::from_ptx(PTX).unwrap().load(&server.device).unwrap());
        load.during(|| assert!(has_run.load(Ordering::SeqCst)));
    });
}

test!(a_host_function_queues_work_while_another_thread_drops_trims_or_loads: gpu);
fn a_host_function_queues_work_while_another_thread_drops_trims_or_loads(server: &Server) {
    /// It lets the other thread get into its call. The test holds without it.
    const HEAD_START: Duration = Duration::from_millis(100);
    let Rig { a, b, device, .. } = &**server;
    let beside_host_function = |work: &mut dyn FnMut()| {
        let ((started, has_started), (filled, result)) = (mpsc::channel(), mpsc::channel());
        let (stream, mut x) = (b.clone(), Some(word(b, 0)));
        let function = move || {
            started.send(()).unwrap();
            std::thread::sleep(HEAD_START);
            stream.fill(x.as_mut().unwrap(), 7).unwrap();
            filled.send(x.take().unwrap()).unwrap();
        };
        a.launch_host(function).unwrap();
        has_started.recv().unwrap();
        work();
        assert_eq!(value(a, &result.recv().unwrap()), 7);
    };
    let mut pinned = Some(a.alloc_pinned::<u8>(40 * MIB).unwrap());
    beside_host_function(&mut || drop(pinned.take()));
    beside_host_function(&mut || drop(Image::from_ptx(PTX).unwrap().load(device).unwrap()));
    beside_host_function(&mut || server.trim());
    assert_eq!(server.statistics().deferred_objects, 0);
}

/// For each message, it notes the bytes in use and downloads a word.
struct CuriousLogger {
    stream: Stream,
    word: Word,
    seen: Mutex<Vec<(usize, u32)>>,
}

impl log::Log for CuriousLogger {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, _: &log::Record<'_>) {
        let used = self.stream.device().pool().unwrap().statistics().unwrap().used;
        let found = value(&self.stream, &self.word);
        self.seen.lock().unwrap().push((used, found));
    }

    fn flush(&self) {}
}

test!(a_logger_reads_statistics_and_downloads_after_a_driver_failure: fake);
fn a_logger_reads_statistics_and_downloads_after_a_driver_failure(server: &Server) {
    const UNKNOWN: u32 = 999;
    let (a, fake) = (&server.a, server.fake());
    let logger = CuriousLogger { stream: a.clone(), word: word(a, 7), seen: Mutex::default() };
    let logger: &'static _ = Box::leak(Box::new(logger));
    log::set_logger(logger).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    let used = server.statistics().used;

    drop(a.alloc_array::<u32>(ArrayShape::Line(4)).unwrap());
    fake.fail_next("cuArrayDestroy", UNKNOWN);
    server.trim();
    assert_eq!(*logger.seen.lock().unwrap(), [(used, 7)]);

    server.device.pool().unwrap().set_threshold(4 * MIB).unwrap();
    drop(a.alloc::<u8>(32 * MIB).unwrap());
    fake.fail_next("cuMemUnmap", UNKNOWN);
    a.synchronize().unwrap();
    assert_eq!(*logger.seen.lock().unwrap(), [(used, 7); 2]);
}
