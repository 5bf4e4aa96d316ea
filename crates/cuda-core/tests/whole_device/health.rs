//! Throttle reasons, performance states, fans and faults.

use std::time::Duration;

use cuda_core::system::{FaultKind, FaultWatcher, Gpu, ThrottleReason::*};
use cuda_core::{Device, ErrorKind};

use crate::child::{Child, report_and_pause};
use crate::support::*;

/// Runs a test with the fake NVML's server card, its card in MIG mode, and its desktop card.
fn with_nvml(body: impl FnOnce([Gpu; 3])) {
    run(Config::cuda(13, 0), |_| {
        let folders = std::env::var_os(fake_driver::LOADER_PATH).unwrap();
        fake_nvml::write_to(&std::env::split_paths(&folders).next().unwrap());
        body(Gpu::all().unwrap().try_into().unwrap());
    });
}

#[test]
fn each_reading_is_decoded_and_what_is_not_reported_is_unsupported() {
    with_nvml(|[server, split, desktop]| {
        let reasons = [PowerLimit, HardwareSlowdown, HardwareThermalSlowdown, Unknown];
        assert_eq!(server.throttle_reasons().unwrap(), reasons);
        assert_eq!(server.performance_state().unwrap(), 2);
        assert_eq!(server.fan_speeds_percent().unwrap(), [0; 0]);
        assert_eq!(desktop.fan_speeds_percent().unwrap(), [35, 104]);
        error_of(desktop.throttle_reasons(), ErrorKind::Unsupported);
        error_of(desktop.performance_state(), ErrorKind::Unsupported);
        let instance = split.mig_instances().unwrap().remove(0);
        let error = error_of(instance.fan_speeds_percent(), ErrorKind::Unsupported).to_string();
        assert!(error.ends_with("ask its `parent`"), "{error}");
    });
}

#[test]
fn a_watcher_gives_each_gpus_faults_once_and_outlasts_signals() {
    with_nvml(|[server, split, desktop]| {
        let mut watcher =
            FaultWatcher::new(&[server.clone(), split.clone(), server.clone()]).unwrap();
        for expected in [
            (&server, FaultKind::Xid(31)),
            (&server, FaultKind::UncorrectedMemoryError),
            (&server, FaultKind::CorrectedMemoryError),
            (&split, FaultKind::Xid(31)),
        ] {
            let fault = watcher.wait(Duration::MAX).unwrap().unwrap();
            assert_eq!((&fault.gpu, fault.kind), expected);
        }
        assert_eq!(watcher.wait(Duration::ZERO).unwrap(), None);
        assert_eq!(watcher.wait(Duration::from_millis(2)).unwrap(), None);
        assert_eq!(refusal(FaultWatcher::new(&[])), "there are no GPUs to watch");
        error_of(FaultWatcher::new(&[server, desktop]), ErrorKind::Unsupported);
        error_of(FaultWatcher::new(&split.mig_instances().unwrap()), ErrorKind::Unsupported);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn the_readings_agree_with_nvidia_smi_on_gpu() {
    let gpu = Gpu::of(&Device::new(0).unwrap()).unwrap();
    let reasons =
        [("gpu_idle", Idle), ("sw_power_cap", PowerLimit), ("hw_slowdown", HardwareSlowdown)];
    let ours = || {
        let fans = gpu.fan_speeds_percent().unwrap_or_default();
        let mut row = vec![format!("P{}", gpu.performance_state().unwrap())];
        row.push(fans.first().map_or("[N/A]".to_owned(), u32::to_string));
        let active = gpu.throttle_reasons().unwrap();
        let show = |reason| if active.contains(reason) { "Active" } else { "Not Active" };
        row.extend(reasons.iter().map(|(_, reason)| show(reason).to_owned()));
        row.join(", ")
    };
    let fields = reasons.map(|(name, _)| format!("clocks_throttle_reasons.{name}")).join(",");
    let theirs = || {
        let mut command = std::process::Command::new("nvidia-smi");
        command.arg(format!("--query-gpu=pstate,fan.speed,{fields}"));
        command.args(["--format=csv,noheader,nounits", "-i", &format!("{gpu:?}")]);
        String::from_utf8(command.output().unwrap().stdout).unwrap().trim().to_owned()
    };
    // Readings move, so they must agree once.
    let agreed = (0..40).map(|_| (theirs(), ours())).find(|(theirs, ours)| theirs == ours);
    assert!(agreed.is_some(), "nvidia-smi has {}, and we have {}", theirs(), ours());
    println!("nvidia-smi agrees on {agreed:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_childs_bad_address_is_seen_as_an_xid_on_gpu() {
    let fault = || {
        let Rig { a, add, .. } = &Rig::new();
        report_and_pause("ready");
        // SAFETY: nothing is mapped at this address, so the kernel faults and touches no memory.
        unsafe { a.launch(add, one_thread(), (8_u64, 8_u64, 8_u64, 0_u32)) }.unwrap();
        report_and_pause(a.synchronize().unwrap_err().kind());
    };
    let Some(mut child) = Child::start(fault) else { return };
    child.next_report();
    let gpu = Gpu::of(&Device::new(0).unwrap()).unwrap();
    let mut watcher = FaultWatcher::new(std::slice::from_ref(&gpu)).unwrap();
    child.resume();
    assert_eq!(child.next_report(), "Fatal");
    let fault = watcher.wait(Duration::from_secs(5)).unwrap().unwrap();
    assert_eq!(fault.gpu, gpu);
    // An MMU fault, or one of the two that other tests' traps cause meanwhile.
    assert!(matches!(fault.kind, FaultKind::Xid(31 | 13 | 43)), "{fault:?}");
    println!("{fault:?}");
}
