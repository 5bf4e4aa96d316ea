//! Typed attributes of devices and pointers.

use cuda_core::pointer_attribute::{DEVICE_ORDINAL, IS_MANAGED, MEMORY_TYPE, RANGE_START_ADDR};
use cuda_core::{
    ComputeMode, Device, ErrorKind, MemoryType, Pool, PoolOptions, device_attribute as attribute,
};

use crate::support::*;

fn check_pointers(rig: &Rig) {
    let (device, buffer, host) = (&rig.device, rig.a.zeros::<u8>(9).unwrap(), [0_u8; 9]);
    let (inside, host) = (buffer.address() + 3, host.as_ptr().addr() as u64);
    assert_eq!(device.pointer_attribute(DEVICE_ORDINAL, inside).unwrap(), Some(device.ordinal()));
    assert_eq!(device.pointer_attribute(MEMORY_TYPE, inside).unwrap(), Some(MemoryType::Device));
    // The driver knows the bounds only of a buffer that is an allocation of its own.
    let exact = Pool::new(device, &PoolOptions::new().threshold(0)).unwrap();
    let own = exact.alloc::<u8>(&rig.a, 9).unwrap();
    let start = device.pointer_attribute(RANGE_START_ADDR, own.address() + 3).unwrap();
    assert_eq!(start, Some(own.address()));
    assert!(!device.pointer_attribute(IS_MANAGED, inside).unwrap());
    assert_eq!(device.pointer_attribute(DEVICE_ORDINAL, host).unwrap(), None);
    assert_eq!(device.pointer_attribute(MEMORY_TYPE, host).unwrap(), None);
}

#[test]
fn a_pointer_is_on_device_3_and_a_host_pointer_on_none() {
    run_each(with_devices(4), |_| check_pointers(&Rig::on(3)));
}

#[test]
#[ignore = "needs a GPU"]
fn a_pointer_is_on_its_device_and_a_host_pointer_on_none_on_gpu() {
    check_pointers(&Rig::new());
}

#[test]
fn an_attribute_that_the_driver_predates_is_unsupported_and_minus_one_is_none() {
    run_each(every_driver(), |fake| {
        let (device, (major, minor)) = (Device::new(0).unwrap(), fake.config().version);
        let node = device.attribute(attribute::HOST_NUMA_ID);
        if (major, minor) < (12, 2) {
            assert_eq!(
                error_of(node, ErrorKind::Unsupported).to_string(),
                format!(
                    "CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID needs a driver for CUDA 12.2, found {major}.{minor}: \
                     update the NVIDIA driver"
                )
            );
        } else {
            assert_eq!(node.unwrap(), None);
            fake.set_attribute(134, 0);
            assert_eq!(device.attribute(attribute::HOST_NUMA_ID).unwrap(), Some(0));
        }
    });
}

#[test]
fn values_keep_their_sign_and_meaning() {
    run(Config::cuda(13, 5), |fake| {
        let device = Device::new(0).unwrap();
        for (id, value) in
            [(20, 3), (119, 9), (139, 0x9330_10de_u32 as i32), (160, i32::MAX), (118, 150)]
        {
            fake.set_attribute(id, value);
        }
        assert_eq!(
            device.attribute(attribute::COMPUTE_MODE).unwrap(),
            ComputeMode::ExclusiveProcess
        );
        let handles = device.attribute(attribute::MEMPOOL_SUPPORTED_HANDLE_TYPES).unwrap();
        assert_eq!(
            [handles.file_descriptor, handles.win32, handles.win32_kmt, handles.fabric],
            [true, false, false, true]
        );
        assert_eq!(device.attribute(attribute::GPU_PCI_DEVICE_ID).unwrap(), 0x9330_10de);
        assert_eq!(device.attribute(attribute::TENSOR_MAP_LARGE_TENSOR_MIN_SIZE).unwrap(), None);
        assert_eq!(
            error_of(
                device.attribute(attribute::GPU_DIRECT_RDMA_WRITES_ORDERING),
                ErrorKind::Unsupported
            )
            .to_string(),
            "CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING is 0x96, which this program does not know: update cuda-core"
        );
    });
}

#[test]
fn a_device_describes_itself() {
    run_each(every_driver().into_iter().map(|config| Config { devices: 3, ..config }), |_| {
        let [zero, one, two] = <[Device; 3]>::try_from(Device::all().unwrap()).unwrap();
        assert_eq!(two.uuid().unwrap().to_string(), "02112233-4455-6677-8899-aabbccddeeff");
        assert_eq!(two.pci_bus_id().unwrap(), "0000:02:00.0");
        assert_eq!((two.total_memory().unwrap(), two.free_memory().unwrap()), (1 << 30, 1 << 30));
        assert_eq!(two.compute_capability().to_string(), "9.0");
        let limits = two.limits().unwrap();
        assert_eq!(
            (limits.grid, limits.block),
            ((i32::MAX as u32, 65535, 65535).into(), (1024, 1024, 64).into())
        );
        assert_eq!(
            [&zero, &one, &two].map(|peer| zero.can_access_peer(peer).unwrap()),
            [true, true, false]
        );
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_device_describes_itself_as_nvidia_smi_does_on_gpu() {
    let device = Device::new(0).unwrap();
    let mut smi = std::process::Command::new("nvidia-smi");
    smi.args(["--query-gpu=name,compute_cap,pci.bus_id", "--format=csv,noheader"]);
    let line = smi.arg(format!("--id=GPU-{}", device.uuid().unwrap())).output().unwrap().stdout;
    let (name, id) = (device.name().unwrap(), device.pci_bus_id().unwrap().to_uppercase());
    assert_eq!(
        String::from_utf8(line).unwrap(),
        format!("{name}, {}, {id:0>16}\n", device.compute_capability())
    );
    assert_eq!(device.limits().unwrap().warp_size, 32);
}
