//! Monitoring, against the double of NVML that `fake-nvml` describes.

mod nvidia_smi;

use cuda_core::system::{self, Clock, Gpu, NvLinkPeer, PciPath};
use cuda_core::{Device, Diagnosis, ErrorKind};

use crate::support::*;

/// The driver has that many of the devices that NVML knows, or with 4, one more.
fn with_nvml(devices: usize, body: impl FnOnce()) {
    run(Config { devices, ..Config::cuda(13, 0) }, |_| {
        let folders = std::env::var_os(fake_driver::LOADER_PATH).unwrap();
        fake_nvml::write_to(&std::env::split_paths(&folders).next().unwrap());
        body();
    });
}

fn all() -> [Gpu; 3] {
    Gpu::all().unwrap().try_into().unwrap()
}

#[test]
fn gpus_and_devices_are_matched_by_uuid_and_not_by_order() {
    with_nvml(4, || {
        let ordinal = |gpu: &Gpu| gpu.device().unwrap().map(|device| device.ordinal());
        assert_eq!(all().map(|gpu| gpu.name().unwrap()), ["Server", "Split", "Desktop"]);
        assert_eq!(all().map(|gpu| ordinal(&gpu)), [Some(1), None, Some(0)]);
        for (index, name) in ["Desktop", "Server", "Instance"].into_iter().enumerate() {
            let device = Device::new(index).unwrap();
            let gpu = Gpu::of(&device).unwrap();
            assert_eq!((&*gpu.name().unwrap(), gpu.uuid()), (name, device.uuid().unwrap()));
            assert_eq!(ordinal(&gpu), Some(index));
        }
        assert_eq!(
            error_of(Gpu::of(&Device::new(3).unwrap()), ErrorKind::Unavailable).to_string(),
            "NVML has no GPU with the UUID 03112233-4455-6677-8899-aabbccddeeff: \
             check that `nvidia-smi -L` lists it"
        );
    });
}

#[test]
fn gpus_that_cuda_hides_are_still_listed() {
    with_nvml(0, || assert_eq!(all().map(|gpu| gpu.device().unwrap().is_none()), [true; 3]));
}

#[test]
fn each_reading_comes_from_its_own_field_in_its_own_unit() {
    with_nvml(2, || {
        let [gpu, _, desktop] = all();
        assert_eq!(system::driver_release().unwrap(), "535.104.05");
        let memory = gpu.memory().unwrap();
        let parts = [memory.total, memory.reserved, memory.free, memory.used];
        assert_eq!(parts, [80 << 30, 1 << 30, 70 << 30, 9 << 30]);
        let busy = gpu.utilization().unwrap();
        assert_eq!((busy.compute, busy.memory), (93, 41));
        let clocks = [Clock::Graphics, Clock::Multiprocessor, Clock::Memory, Clock::Video];
        assert_eq!(clocks.map(|clock| gpu.clock_mhz(clock).unwrap()), [1000, 1001, 1002, 1003]);
        assert_eq!(gpu.max_clock_mhz(Clock::Memory).unwrap(), 2002);
        assert_eq!(gpu.temperature_celsius().unwrap(), 61);
        assert_eq!((gpu.power_watts().unwrap(), gpu.power_limit_watts().unwrap()), (312.25, 700.0));

        let processes = |gpu: &Gpu| -> Vec<_> {
            gpu.processes().unwrap().iter().map(|process| (process.id, process.memory)).collect()
        };
        let hundred: Vec<_> = (1..=100).map(|id| (id, Some(u64::from(id) << 32))).collect();
        assert_eq!(processes(&gpu), hundred);
        assert_eq!(processes(&desktop), [(7, None), (5, None)]);
    });
}

#[test]
fn the_topology_names_links_and_their_other_ends() {
    with_nvml(2, || {
        let [gpu, split, desktop] = all();
        assert_eq!(gpu.pci_bus_id().unwrap(), Device::new(1).unwrap().pci_bus_id().unwrap());
        let link = gpu.pci_link().unwrap();
        assert_eq!(
            [link.generation, link.width, link.max_generation, link.max_width],
            [1, 8, 5, 16]
        );
        let instance = split.mig_instances().unwrap().remove(0);
        assert_eq!(
            [&gpu, &split, &instance, &desktop].map(|other| gpu.pci_path_to(other).unwrap()),
            [PciPath::SameBoard, PciPath::OneSwitch, PciPath::OneSwitch, PciPath::System]
        );
        let links = gpu.nvlinks().unwrap().into_iter();
        assert_eq!(
            links.map(|link| (link.index, link.peer, link.peer_pci_bus_id)).collect::<Vec<_>>(),
            [(0, NvLinkPeer::Gpu, Some("0000:AB:00.0".to_owned())), (3, NvLinkPeer::Switch, None)]
        );
        assert_eq!(gpu.cpu_affinity().unwrap(), [2, 3, std::ffi::c_ulong::BITS as usize]);
    });
}

#[test]
fn a_mig_instance_has_a_parent_and_sends_questions_about_the_card_there() {
    with_nvml(3, || {
        let [server, split, _] = all();
        let modes = [&server, &split].map(|gpu| gpu.mig_mode().unwrap());
        let modes = modes.map(|mode| (mode.is_enabled, mode.is_enabled_after_reset));
        assert_eq!(modes, [(false, true), (true, true)]);
        let instance = Gpu::of(&Device::new(2).unwrap()).unwrap();
        assert_eq!(format!("{instance:?}"), "MIG-02112233-4455-6677-8899-aabbccddeeff");
        assert_eq!(server.mig_instances().unwrap(), []);
        assert_eq!(split.mig_instances().unwrap(), std::slice::from_ref(&instance));
        assert_eq!((split.parent().unwrap(), instance.parent().unwrap()), (None, Some(split)));
        assert_eq!(
            error_of(instance.power_watts(), ErrorKind::Unsupported).to_string(),
            "nvmlDeviceGetPowerUsage failed with NVML_ERROR_INVALID_ARGUMENT (2): \
             a MIG instance does not report it; ask its `parent`"
        );
    });
}

#[test]
fn what_a_card_lacks_is_unsupported_and_never_zero() {
    with_nvml(1, || {
        let [_, _, gpu] = all();
        let errors = [
            gpu.utilization().err(),
            gpu.clock_mhz(Clock::Video).err(),
            gpu.max_clock_mhz(Clock::Video).err(),
            gpu.temperature_celsius().err(),
            gpu.power_watts().err(),
            gpu.power_limit_watts().err(),
            gpu.pci_link().err(),
            gpu.nvlinks().err(),
            gpu.cpu_affinity().err(),
            gpu.mig_mode().err(),
            gpu.mig_instances().err(),
        ];
        assert_eq!(errors.map(|error| Some(error?.kind())), [Some(ErrorKind::Unsupported); 11]);
        assert_eq!(
            gpu.nvlinks().unwrap_err().to_string(),
            "nvmlDeviceGetNvLinkState failed with NVML_ERROR_NOT_SUPPORTED (3): \
             this GPU does not report it"
        );
    });
}

#[test]
fn a_failed_start_says_why_and_is_tried_again() {
    with_nvml(1, || {
        // SAFETY: this process runs nothing but this test.
        let start_with = |status| unsafe { std::env::set_var("FAKE_NVML_INIT", status) };
        start_with("18");
        assert_eq!(
            error_of(Gpu::all(), ErrorKind::Unavailable).to_string(),
            "nvmlInit_v2 failed with NVML_ERROR_LIB_RM_VERSION_MISMATCH (18): \
             NVML and the kernel module differ; reboot after a driver update"
        );
        start_with("0");
        assert_eq!(Gpu::all().unwrap().len(), 3);
    });
}

#[test]
fn the_doctor_lists_nvml_once_with_its_file() {
    with_nvml(1, || {
        let text = Diagnosis::run().to_string();
        let lines: Vec<_> = text.lines().filter(|line| line.starts_with("  NVML")).collect();
        let files = Vec::from_iter(lines.iter().filter_map(|line| line.strip_prefix("  NVML: ")));
        assert!(matches!(files[..], [file] if std::path::Path::new(file).is_file()), "{text}");
    });
}

mod no_driver {
    use super::*;

    #[test]
    #[ignore = "needs a machine with no driver"]
    fn a_missing_nvml_is_an_error_with_the_remedy() {
        let error = error_of(Gpu::all(), ErrorKind::Unavailable).to_string();
        assert!(error.starts_with("could not load NVML ("), "{error}");
        assert!(error.contains("give it the GPU with the `utility` capability"), "{error}");
    }
}
