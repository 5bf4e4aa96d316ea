//! Memory and pools that other processes map.

use std::fs::File;
use std::os::fd::AsFd;

use cuda_core::sharing::*;
use cuda_core::{Ability, ErrorKind};

use crate::support::*;

const MIB: usize = 1 << 20;
const FD: HandleKind = HandleKind::FileDescriptor;

on_fake_and_gpu!(imported_memory_is_the_same_memory_and_outlives_its_owner);
fn imported_memory_is_the_same_memory_and_outlives_its_owner(rig: &Rig) {
    share_by(rig, FD);
}

fn share_by(rig: &Rig, kind: HandleKind) {
    let memory = IpcMemory::new(&rig.device, 3 * MIB, kind).unwrap();
    let handle = memory.export().unwrap();
    let mut own = memory.into_buffer::<u32>(&rig.a).unwrap();
    rig.a.fill(&mut own, 7).and_then(|()| rig.a.synchronize()).unwrap();
    // SAFETY: the owner's work is complete, and it is dropped before the import is used.
    let imported = unsafe { IpcMemory::import(&rig.device, &handle, 3 * MIB) }.unwrap();
    assert_eq!((handle.kind(), own.len()), (kind, 3 * MIB / 4));
    drop((own, handle));
    rig.device.pool().unwrap().trim().unwrap();
    assert!(refusal(imported.export()).starts_with("imported memory cannot be exported"));
    let imported = imported.into_buffer::<u32>(&rig.b).unwrap();
    assert_eq!(rig.c.download(&imported).unwrap(), vec![7; 3 * MIB / 4]);
}

#[test]
fn a_fabric_handle_shares_where_the_driver_has_them_and_all_is_given_back() {
    run_each(every_driver(), |fake| {
        let rig = Rig::new();
        if fake.config().version < (12, 3) {
            error_of(IpcMemory::new(&rig.device, 1, HandleKind::Fabric), ErrorKind::Unsupported);
            return;
        }
        share_by(&rig, HandleKind::Fabric);
        rig.device.pool().unwrap().trim().unwrap();
        let live = fake.count_live_objects();
        assert_eq!(["cuMemCreate", "cuMemAddressReserve"].map(|kind| live.get(kind)), [None; 2]);

        fake.fail_next("cuMemCreate", 800);
        let forbidden =
            error_of(IpcMemory::new(&rig.device, 1, HandleKind::Fabric), ErrorKind::Unsupported);
        assert!(forbidden.to_string().contains("/dev/nvidia-caps-imex-channels"), "{forbidden}");
    });
}

#[test]
#[ignore = "needs a GPU"]
fn on_gpu_a_fabric_handle_shares_or_is_unsupported() {
    let rig = Rig::new();
    let made = IpcMemory::new(&rig.device, 1, HandleKind::Fabric);
    if made.is_ok() {
        return share_by(&rig, HandleKind::Fabric);
    }
    let ability = rig.device.supports(Ability::FabricSharing);
    println!("sharing skipped: {} ({ability:?})", error_of(made, ErrorKind::Unsupported));
}

#[test]
#[ignore = "needs a GPU"]
fn on_gpu_another_process_reads_and_writes_a_pools_buffers() {
    const OFFSETS: &str = "SHARED_POOL_OFFSETS";
    let rig = Rig::new();
    if let Ok(offsets) = std::env::var(OFFSETS) {
        let handle =
            IpcHandle::FileDescriptor(std::io::stdin().as_fd().try_clone_to_owned().unwrap());
        let (from, to) = offsets.split_once(' ').unwrap();
        // SAFETY: the two do not overlap, and the parent waits for this process.
        let [from, mut to] = unsafe {
            let memory = IpcMemory::import(&rig.device, &handle, 5 * MIB).unwrap();
            [from, to].map(|at| memory.buffer::<u32>(&rig.a, at.parse().unwrap(), 1).unwrap())
        };
        // SAFETY: the kernel reads one element of each input, and writes one.
        unsafe { rig.a.launch(&rig.add, one_thread(), (&from, &from, &mut to, 2_u32)) }.unwrap();
        return rig.a.synchronize().unwrap();
    }
    let pool = IpcPool::new(&rig.device, 5 * MIB, FD).unwrap();
    let [mut input, mut output] = [MIB, 2].map(|len| pool.alloc::<u32>(&rig.a, len).unwrap());
    rig.a.fill(&mut input, 20).and_then(|()| rig.a.fill(&mut output, 1)).unwrap();
    rig.a.synchronize().unwrap();
    let (from, to) =
        (pool.offset_of(&input).unwrap(), pool.offset_of(output.slice(1..).unwrap()).unwrap());
    let IpcHandle::FileDescriptor(file) = pool.export().unwrap() else { unreachable!() };
    let child = fake_driver::this_program()
        .args([std::thread::current().name().unwrap(), "--exact", "--ignored"])
        .env(OFFSETS, format!("{from} {to}"))
        .stdin(file)
        .output()
        .unwrap();
    assert!(child.status.success(), "{}", String::from_utf8_lossy(&child.stdout));
    assert_eq!(rig.b.download(&output).unwrap(), [1, 42]);
}

on_fake_and_gpu!(a_pool_reuses_bytes_only_once_their_work_is_complete);
fn a_pool_reuses_bytes_only_once_their_work_is_complete(rig: &Rig) {
    let pool = IpcPool::new(&rig.device, 2000, FD).unwrap();
    let [mut first, second, third] =
        [1024, 1, 512].map(|len| pool.alloc::<u8>(&rig.a, len).unwrap());
    assert_eq!([&first, &second, &third].map(|it| pool.offset_of(it).unwrap()), [0, 1024, 1536]);
    assert_eq!(
        error_of(pool.alloc::<u8>(&rig.a, 1), ErrorKind::OutOfMemory).to_string(),
        "an IPC pool of 2048 bytes, with 0 free, has no room for 512: drop other buffers, or make a larger pool"
    );
    rig.stall(&rig.a);
    rig.a.fill(&mut first, 5).unwrap();
    drop((first, second));
    let merged = pool.alloc::<u8>(&rig.b, 1536).unwrap();
    // SAFETY: `merged` is never used.
    let theirs = unsafe {
        let memory = IpcMemory::import(&rig.device, &pool.export().unwrap(), pool.bytes()).unwrap();
        memory.buffer::<u8>(&rig.c, pool.offset_of(&merged).unwrap(), 1024).unwrap()
    };
    assert_eq!(rig.c.download(&theirs).unwrap(), [5; 1024]);
}

#[test]
fn a_full_pool_waits_only_until_it_has_room() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let [pool, other] = [1024, 512].map(|bytes| IpcPool::new(&rig.device, bytes, FD).unwrap());
        let buffers = [(&pool, &rig.a), (&pool, &rig.b), (&other, &rig.c)].map(|(pool, stream)| {
            let mut buffer = pool.alloc::<u8>(stream, 512).unwrap();
            stream.fill(&mut buffer, 1).unwrap();
            buffer
        });
        drop(buffers);
        // Another call ends the drops' run of queries, so that the fake completes the oldest work first.
        rig.device.free_memory().unwrap();
        assert_eq!(fake.pending(), 3);
        let buffer = pool.alloc::<u8>(&rig.a, 512).unwrap();
        assert_eq!((pool.offset_of(&buffer).unwrap(), fake.pending()), (0, 2));
    });
}

on_fake_and_gpu!(many_threads_share_a_pool_that_is_often_full);
fn many_threads_share_a_pool_that_is_often_full(rig: &Rig) {
    let pool = IpcPool::new(&rig.device, 12 * 512, FD).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (pool, stream) = (pool.clone(), rig.device.stream().unwrap());
            scope.spawn(move || {
                for round in 0..40 {
                    let mut buffer = pool.alloc::<u32>(&stream, 128).unwrap();
                    stream.fill(&mut buffer, 1000 * thread + round).unwrap();
                    if round % 8 == 7 {
                        assert_eq!(stream.download(&buffer).unwrap(), [1000 * thread + round; 128]);
                    }
                }
            });
        }
    });
}

on_fake_and_gpu!(a_captured_pool_buffer_outlives_its_pool);
fn a_captured_pool_buffer_outlives_its_pool(rig: &Rig) {
    let mut output = rig.a.zeros::<u32>(4).unwrap();
    let graph = rig.a.capture(|stream| {
        let mut shared = IpcPool::new(&rig.device, MIB, FD)?.alloc::<u32>(stream, 4)?;
        stream.fill(&mut shared, 6)?;
        stream.copy(&shared, &mut output)
    });
    let mut graph = graph.unwrap().instantiate().unwrap();
    rig.device.pool().unwrap().trim().unwrap();
    rig.b.replay(&mut graph).unwrap();
    assert_eq!(rig.c.download(&output).unwrap(), [6; 4]);
}

on_fake_and_gpu!(wrong_handles_and_buffers_are_refused);
fn wrong_handles_and_buffers_are_refused(rig: &Rig) {
    let empty_file = IpcHandle::FileDescriptor(File::open("/dev/null").unwrap().into());
    // SAFETY: it is refused.
    let imported = refusal(unsafe { IpcMemory::import(&rig.device, &empty_file, MIB) });
    assert!(imported.contains("the handle must be from `export`"), "{imported}");
    assert!(refusal(IpcPool::new(&rig.device, 0, FD)).ends_with("cannot have 0 bytes"));
    let [pool, other] = [(); 2].map(|()| IpcPool::new(&rig.device, MIB, FD).unwrap());
    let foreign = refusal(pool.offset_of(&other.alloc::<u8>(&rig.a, 1).unwrap()));
    assert!(foreign.starts_with("the buffer is not from this IPC pool"), "{foreign}");
    error_of(IpcMemory::new(&rig.device, 1 << 46, FD), ErrorKind::OutOfMemory);
}

/// The fake takes this for a misuse of `cuMemMap`, though only that call can tell the size.
#[test]
#[ignore = "needs a GPU"]
fn on_gpu_an_import_of_more_than_there_is_is_refused() {
    let device = Rig::new().device;
    let handle = IpcMemory::new(&device, MIB, FD).unwrap().export().unwrap();
    // SAFETY: it is refused.
    let longer = refusal(unsafe { IpcMemory::import(&device, &handle, 8 * MIB) });
    assert!(longer.ends_with("made with 8388608 bytes, on this device or a peer"), "{longer}");
}

#[test]
fn dropping_shared_memory_that_is_in_use_waits_for_nothing() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let mut buffer =
            IpcPool::new(&rig.device, MIB, FD).unwrap().alloc::<u8>(&rig.a, 1).unwrap();
        rig.a.fill(&mut buffer, 1).unwrap();
        drop(buffer);
        assert_eq!((fake.pending(), fake.take_stalls()), (1, vec![]));
        assert_eq!(fake.count_live_objects()["cuMemCreate"], 1);
        rig.a.synchronize().unwrap();
        assert_once_released(|| fake.count_live_objects().get("cuMemCreate").copied(), None);
    });
}

#[test]
fn a_peer_can_use_shared_memory_and_a_stranger_cannot() {
    run_each(with_devices(3), |_| {
        let [own, peer, stranger] = [0, 1, 2].map(Rig::on);
        let memory = IpcMemory::new(&own.device, 8, FD).unwrap();
        let mut buffer = memory.into_buffer::<u32>(&own.a).unwrap();
        peer.a.fill(&mut buffer, 4).unwrap();
        assert!(refusal(stranger.a.fill(&mut buffer, 5)).starts_with("the buffer is on device 0"));
        assert_eq!(own.a.download(&buffer).unwrap(), [4; 2]);
    });
}
