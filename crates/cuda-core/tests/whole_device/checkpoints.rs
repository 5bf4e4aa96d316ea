//! Checkpointing and restoring a process. On a GPU, that is only ever a child of the test.

use std::time::Duration;

use cuda_core::checkpoint::{Process, State};
use cuda_core::{Ability, Device, ErrorKind};
use fake_driver::Fake;

use crate::child::{Child, report_and_pause};
use crate::support::*;

#[test]
fn each_step_needs_its_state_and_old_drivers_refuse() {
    run_each(every_driver(), |fake| {
        let process = Process::new(Fake::OTHER_PROCESS).unwrap();
        let is_supported = Device::new(0).unwrap().supports(Ability::Checkpoints).is_ok();
        assert_eq!(is_supported, fake.config().version >= (12, 8));
        if !is_supported {
            return drop(error_of(process.lock(None), ErrorKind::Unsupported));
        }
        assert_eq!(
            refusal(process.checkpoint()),
            "process 1879048192 is Running, but must be Locked: \
             the order is `lock`, `checkpoint`, `restore`, `unlock`"
        );
        for timeout in [None, Some(Duration::ZERO), Some(Duration::MAX)] {
            process.lock(timeout).and(process.unlock()).unwrap();
        }
        let locks = ["lock 0", "unlock", "lock 1", "unlock", "lock 4294967295", "unlock"];
        assert_eq!(fake.take_descriptions(), locks);
        let after = |step: cuda_core::Result<()>| step.and(process.state()).unwrap();
        assert_eq!(after(process.lock(None)), State::Locked);
        assert_eq!(after(process.checkpoint()), State::Checkpointed);
        assert_eq!(after(process.restore()), State::Locked);
        assert_eq!(after(process.unlock()), State::Running);
        assert_eq!(process.restore_thread_id().unwrap(), Fake::OTHER_PROCESS + 1);
    });
}

#[test]
fn cuda_13_restores_onto_other_gpus() {
    run_each(with_devices(2), |fake| {
        let process = Process::new(Fake::OTHER_PROCESS).unwrap();
        let [first, second] = [0, 1].map(|index| Device::new(index).unwrap().uuid().unwrap());
        process.lock(None).and(process.checkpoint()).unwrap();
        let restored = process.restore_onto(&[(first, second), (second, first)]);
        if fake.config().version.0 == 12 || !cfg!(feature = "cuda-13") {
            return drop(error_of(restored, ErrorKind::Unsupported));
        }
        restored.unwrap();
        assert_eq!(fake.take_descriptions()[2], "restore [[0, 1], [1, 0]]");
    });
}

#[test]
fn only_another_process_that_uses_cuda_is_taken() {
    run(Config::cuda(13, 0), |_| {
        let own = refusal(Process::new(std::process::id()));
        assert!(own.starts_with("a process cannot checkpoint itself"), "{own}");
        assert_eq!(refusal(Process::new(0)), "no process can have the id 0");
        assert_eq!(refusal(Process::new(u32::MAX)), "no process can have the id 4294967295");
        let absent = refusal(Process::new(Fake::OTHER_PROCESS + 1).unwrap().state());
        assert!(
            absent.ends_with("1879048193 exists, has started CUDA, and is this user's"),
            "{absent}"
        );
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_restored_process_has_its_buffers_kernels_and_graphs_on_gpu() {
    let work = || {
        let Rig { a, add, .. } = &Rig::new();
        let (x, mut sum) = (a.upload(&[20_u32]).unwrap(), a.zeros::<u32>(1).unwrap());
        // SAFETY: it reads one element of two buffers, and writes one of the third.
        let launch = |a: &cuda_core::Stream| unsafe {
            a.launch(add, one_thread(), (&x, &x, &mut sum, 2_u32))
        };
        let mut step = a.capture(launch).unwrap().instantiate().unwrap();
        let mut pinned = a.alloc_pinned::<u32>(1).unwrap();
        report_and_pause(a.download(&sum).unwrap());
        a.replay(&mut step).and(a.copy(&sum, &mut pinned)).unwrap();
        report_and_pause(&*pinned.read().unwrap());
    };
    let Some(mut child) = Child::start(work) else { return };
    assert_eq!(child.next_report(), "[0]");
    let process = Process::new(child.id()).unwrap();
    let thread = process.restore_thread_id().unwrap();
    assert!(std::fs::exists(format!("/proc/{}/task/{thread}", child.id())).unwrap());
    let after = |step: cuda_core::Result<()>| step.and(process.state()).unwrap();
    assert_eq!(after(process.lock(Some(Duration::from_secs(10)))), State::Locked);
    assert_eq!(after(process.checkpoint()), State::Checkpointed);
    assert_eq!(after(process.restore()), State::Locked);
    if cfg!(feature = "cuda-13") && cuda_core::driver_version().unwrap().major() >= 13 {
        let uuids = Device::all().unwrap().into_iter().map(|device| device.uuid().unwrap());
        let unchanged = Vec::from_iter(uuids.map(|uuid| (uuid, uuid)));
        assert_eq!(
            after(process.checkpoint().and(process.restore_onto(&unchanged))),
            State::Locked
        );
    }
    assert_eq!(after(process.unlock()), State::Running);
    child.resume();
    assert_eq!(child.next_report(), "[42]");
}
