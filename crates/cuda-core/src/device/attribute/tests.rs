//! The tables as a whole, against the bindings and against a real driver.

use super::{AttributeKey, RawValue, device, pointer};
use crate::base::error::ErrorKind;
use crate::device::Device;
use crate::ffi::newest::{CUDA_VERSION, CUdevice_attribute, CUpointer_attribute};
use cuda_loader::Version;

type Table = &'static [(AttributeKey, fn(RawValue) -> Option<String>)];

fn compare(table: Table, header: Vec<(u32, &str)>) {
    let untyped = header.iter().filter(|(id, name)| {
        !name.ends_with("_ATTRIBUTE_MAX") && !table.iter().any(|(key, _)| key.id == *id)
    });
    assert_eq!(untyped.collect::<Vec<_>>(), [&(0, ""); 0], "these attributes need a key");
    for (key, _) in table {
        let is_in_header = header.contains(&(key.id, key.name));
        assert_eq!(is_in_header, key.since <= Version::from_encoded(CUDA_VERSION), "{key:?}");
    }
}

#[test]
fn every_attribute_of_the_bindings_has_a_type_under_its_own_id() {
    compare(
        device::ALL,
        CUdevice_attribute::KNOWN.iter().map(|(id, name)| (id.0, *name)).collect(),
    );
    compare(
        pointer::ALL,
        CUpointer_attribute::KNOWN.iter().map(|(id, name)| (id.0, *name)).collect(),
    );
}

#[test]
#[ignore = "needs a GPU"]
fn every_attribute_decodes_unless_the_driver_predates_it_on_gpu() {
    let gpu = Device::new(0).unwrap();
    let buffer = gpu.stream().unwrap().zeros::<u8>(9).unwrap();
    let show = |(key, decode): &(AttributeKey, fn(RawValue) -> Option<String>),
                raw: crate::base::error::Result<RawValue>| {
        let expected = if key.since <= gpu.0.driver { None } else { Some(ErrorKind::Unsupported) };
        assert_eq!(
            raw.as_ref().err().map(crate::base::error::Error::kind),
            expected,
            "{key:?}: {raw:?}"
        );
        raw.ok().map(|raw| (raw, decode(raw).unwrap_or_else(|| panic!("{key:?} is {raw:?}"))))
    };
    for entry in device::ALL {
        if let Some((raw, text)) = show(entry, gpu.device_value(entry.0)) {
            assert!(text != "true" || raw == [1, 0], "{:?} is not a flag: {raw:?}", entry.0);
        }
    }
    for entry in pointer::ALL {
        show(entry, gpu.pointer_value(entry.0, buffer.address()));
        if let Some((_, text)) =
            show(entry, gpu.pointer_value(entry.0, (&raw const gpu).addr() as u64))
        {
            let is_nothing = text == "None" || !(text.contains("true") || text.contains("Some"));
            // Any host address is its own host pointer.
            assert!(
                is_nothing || entry.0.id == pointer::HOST_POINTER.key.id,
                "{:?} is {text}",
                entry.0
            );
        }
    }
}
