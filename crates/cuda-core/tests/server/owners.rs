//! What the program hands over is never dropped inside an unrelated call, around which it may hold a
//! lock that the `Drop` takes.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use cuda_core::{Error, ErrorKind, Graph, Image, Module, ext};

use crate::harness::*;

/// An owner whose `Drop` takes a lock, and then sends the name of its thread.
struct Owner {
    words: Vec<u32>,
    lock: Arc<Mutex<()>>,
    dropped: mpsc::Sender<String>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        let _locked = self.lock.lock().unwrap();
        _ = self.dropped.send(thread::current().name().unwrap_or_default().to_owned());
    }
}

impl Deref for Owner {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.words
    }
}

impl DerefMut for Owner {
    fn deref_mut(&mut self) -> &mut [u32] {
        &mut self.words
    }
}

/// Drops registered memory, an adopted module and a graph that is being replayed, each with an owner.
fn drop_three_owners(server: &Server, lock: &Arc<Mutex<()>>) -> mpsc::Receiver<String> {
    let (dropped, receiver) = mpsc::channel();
    let owner = || Owner { words: vec![0; MIB], lock: Arc::clone(lock), dropped: dropped.clone() };
    let registered = server.a.register(owner()).unwrap();
    let theirs = Image::from_ptx(PTX).unwrap().load(&server.device).unwrap();
    // SAFETY: the owner keeps the module loaded.
    let module = unsafe { Module::from_raw(&server.device, theirs.as_raw(), (theirs, owner())) };
    let (mut graph, captured) = (Graph::new(&server.device).unwrap(), owner());
    graph.add_host(&[], move || assert_eq!(captured.len(), MIB)).unwrap();
    let mut step = graph.instantiate().unwrap();
    let hold = server.hold(&server.a);
    server.a.replay(&mut step).unwrap();
    drop((registered, module.unwrap(), graph, step));
    hold.release();
    receiver
}

/// Asks for room as a library does whose allocation has failed.
fn run_out_of_memory(server: &Server) {
    let no_room = || Err::<(), _>(Error::new(ErrorKind::OutOfMemory, "no room"));
    error_of(ext::set_up(&server.device, no_room), ErrorKind::OutOfMemory);
}

mod held {
    use super::*;

    test!(waits_and_running_out_of_memory_leave_owners_to_the_release_thread: fake, gpu);
    fn waits_and_running_out_of_memory_leave_owners_to_the_release_thread(server: &Server) {
        let lock = Arc::default();
        let dropped = drop_three_owners(server, &lock);
        let locked = lock.lock().unwrap();
        assert_eq!(value(&server.a, &word(&server.a, 3)), 3);
        server.a.synchronize().unwrap();
        server.device.synchronize().unwrap();
        run_out_of_memory(server);
        drop(locked);
        assert_eq!(Vec::from_iter(dropped), ["cuda release"; 3]);
    }

    test!(memory_that_a_dropped_graphs_host_function_holds_serves_an_allocation: fake);
    fn memory_that_a_dropped_graphs_host_function_holds_serves_an_allocation(server: &Server) {
        let bytes = server.device.free_memory().unwrap() / 3 * 2;
        let (mut graph, large) = (Graph::new(&server.device).unwrap(), server.a.alloc::<u8>(bytes));
        graph.add_host(&[], move || assert!(large.is_ok())).unwrap();
        let mut step = graph.instantiate().unwrap();
        server.a.replay(&mut step).unwrap();
        drop((graph, step));
        server.a.synchronize().unwrap();
        assert_eq!(server.a.alloc::<u8>(bytes).unwrap().len(), bytes);
    }

    test!(owners_are_gone_once_trim_returns_or_memory_has_run_out: fake, gpu);
    fn owners_are_gone_once_trim_returns_or_memory_has_run_out(server: &Server) {
        for make_room in [Server::trim, run_out_of_memory] {
            let dropped = drop_three_owners(server, &Arc::default());
            server.a.synchronize().unwrap();
            make_room(server);
            assert_eq!(dropped.try_iter().count(), 3);
        }
    }
}
