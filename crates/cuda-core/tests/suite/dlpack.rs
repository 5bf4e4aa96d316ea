//! DLPack tensors as producers really export them. `peer-bench` tests the real producers.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use cuda_core::dlpack::AnyTensor;
use cuda_core::element::{Bool, ElementType};
use cuda_core::storage::MemoryKind;
use cuda_core::{
    Buffer, DeviceMemory, ErrorKind, ManagedMemory, PinnedMemory, Result, Stream, Tensor,
};

use crate::support::*;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;
const READ_ONLY: u64 = 1;
const PADDED: u64 = 4;

/// `DLTensor`, written out again so that these tests check the library's layout of it.
#[derive(Clone, Copy)]
#[repr(C)]
struct DlTensor {
    data: u64,
    device: [i32; 2],
    dimensions: i32,
    code_and_bits: [u8; 2],
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    deletions: *const AtomicUsize,
    deleter: unsafe extern "C" fn(*mut Self),
    flags: u64,
    tensor: DlTensor,
}

#[repr(C)]
struct Unversioned {
    tensor: DlTensor,
    deletions: *const AtomicUsize,
    deleter: unsafe extern "C" fn(*mut Self),
}

/// A packed tensor of `i32` on device 0.
fn integers(data: u64, shape: &'static [i64]) -> DlTensor {
    DlTensor {
        data,
        device: [CUDA, 0],
        dimensions: shape.len() as i32,
        code_and_bits: [0, 32],
        lanes: 1,
        shape: shape.as_ptr(),
        strides: std::ptr::null(),
        byte_offset: 0,
    }
}

/// Exports tensors, and counts the calls of their deleters. Its structs are never freed.
struct Producer(&'static AtomicUsize);

impl Producer {
    fn new() -> Self {
        Self(Box::leak(Box::default()))
    }

    fn versioned(&self, tensor: DlTensor, flags: u64) -> NonNull<c_void> {
        unsafe extern "C" fn deleter(managed: *mut Versioned) {
            // SAFETY: the struct and its counter are leaked.
            unsafe { &*(*managed).deletions }.fetch_add(1, Ordering::SeqCst);
        }
        let managed = Versioned { version: [1, 3], deletions: self.0, deleter, flags, tensor };
        NonNull::from(Box::leak(Box::new(managed))).cast()
    }

    fn unversioned(&self, tensor: DlTensor) -> NonNull<c_void> {
        unsafe extern "C" fn deleter(managed: *mut Unversioned) {
            // SAFETY: the struct and its counter are leaked.
            unsafe { &*(*managed).deletions }.fetch_add(1, Ordering::SeqCst);
        }
        NonNull::from(Box::leak(Box::new(Unversioned { tensor, deletions: self.0, deleter })))
            .cast()
    }

    /// The tensor's memory must be valid, with its work in `stream`, unless it is to be refused.
    fn import(&self, tensor: DlTensor, flags: u64, stream: &Stream) -> Result<AnyTensor> {
        // SAFETY: each test keeps the memory alive, and leaves it alone.
        unsafe { AnyTensor::from_dlpack(self.versioned(tensor, flags), stream) }
    }

    fn deletions(&self, rig: &Rig) -> usize {
        rig.device.synchronize().unwrap();
        self.0.load(Ordering::SeqCst)
    }
}

/// Exports a tensor and deletes it again, and gives what a consumer saw: the version, the flags,
/// the address and the device.
fn export(tensor: AnyTensor, stream: &Stream) -> ([u32; 2], u64, u64, [i32; 2]) {
    // SAFETY: nothing uses the tensor, and it is deleted once.
    unsafe {
        let managed = tensor.into_dlpack(stream.as_raw()).unwrap().cast::<Versioned>().as_ptr();
        let Versioned { version, deleter, flags, tensor, .. } = managed.read();
        deleter(managed);
        (version, flags, tensor.data, tensor.device)
    }
}

on_fake_and_gpu!(the_unversioned_struct_goes_both_ways_with_no_copy);
fn the_unversioned_struct_goes_both_ways_with_no_copy(rig: &Rig) {
    let producer = Producer::new();
    let memory = rig.a.upload(&[9, 1, 2, 3, 4]).unwrap();
    let offered = DlTensor { byte_offset: 4, ..integers(memory.address(), &[2, 2]) };
    // SAFETY: the memory outlives the tensor, and its upload is in the stream.
    let mut tensor =
        unsafe { Tensor::<i32>::from_dlpack_unversioned(producer.unversioned(offered), &rig.a) }
            .unwrap();
    assert_eq!((tensor.shape(), tensor.strides()), (&[2, 2][..], &[2, 1][..]));
    rig.stall(&rig.c);
    rig.c.fill(tensor.view_mut().slice(3..).unwrap(), 7).unwrap();
    // SAFETY: the consumer is stream b, which outlives the tensor.
    let exported = unsafe { tensor.into_dlpack_unversioned(rig.b.as_raw()) }.unwrap();
    // SAFETY: it is that struct, with two axes.
    let (seen, strides) = unsafe {
        let seen = exported.cast::<Unversioned>().read().tensor;
        (seen, seen.strides.cast::<[i64; 2]>().read())
    };
    assert_eq!(
        (seen.data, seen.device, seen.code_and_bits, strides),
        (memory.address() + 4, [CUDA, 0], [0, 32], [2, 1])
    );
    // SAFETY: it was made ready on this stream.
    let back = unsafe { AnyTensor::from_dlpack_unversioned(exported, &rig.b) }.unwrap();
    assert_eq!(rig.b.download(back.view::<i32>().unwrap()).unwrap(), [1, 2, 3, 7]);
    assert_eq!(producer.deletions(rig), 0);
    drop(back);
    rig.device.synchronize().unwrap();
    assert_eq!(producer.deletions(rig), 1);
}

on_fake_and_gpu!(a_tensor_tells_its_type_and_is_viewed_only_as_that);
fn a_tensor_tells_its_type_and_is_viewed_only_as_that(rig: &Rig) {
    let producer = Producer::new();
    let memory = rig.a.upload(&[0_u8, 1, 2, 255].repeat(16)).unwrap();
    let import = |code, bits, lanes, flags| {
        let offered =
            DlTensor { code_and_bits: [code, bits], lanes, ..integers(memory.address(), &[4]) };
        producer.import(offered, flags, &rig.a).unwrap()
    };
    for (tensor, name, bytes) in [
        (import(5, 128, 1, 0), "Complex<f64>", 64),
        (import(5, 64, 1, 0), "Complex<f32>", 32),
        (import(4, 16, 1, 0), "bf16", 8),
        (import(10, 8, 1, 0), "F8E4M3", 4),
        (import(12, 8, 1, 0), "F8E5M2", 4),
        (import(17, 4, 2, 0), "DLDataType { code: 17, bits: 4, lanes: 2 }", 4),
        (import(17, 4, 1, 0), "DLDataType { code: 17, bits: 4, lanes: 1 }", 2),
        (import(15, 6, 1, PADDED), "DLDataType { code: 15, bits: 6, lanes: 1 }", 4),
    ] {
        assert_eq!((&*tensor.element_type().to_string(), tensor.view_bytes().len()), (name, bytes));
        assert_eq!(
            refusal(tensor.view::<u8>()),
            format!("the tensor holds {name}, which is not u8")
        );
    }
    let mask = import(6, 8, 1, 0);
    assert_eq!(mask.element_type(), ElementType::BOOL);
    let mask = mask.into_tensor::<Bool>().unwrap();
    assert_eq!(rig.b.download(mask.buffer()).unwrap(), [false, true, true, true]);
}

on_fake_and_gpu!(a_read_only_tensor_is_read_and_passed_on_but_never_written);
fn a_read_only_tensor_is_read_and_passed_on_but_never_written(rig: &Rig) {
    const REFUSAL: &str =
        "the tensor is read-only: read it through `AnyTensor::view`, or write to a copy";
    let producer = Producer::new();
    let memory = rig.a.upload(&[1, 2]).unwrap();
    let offered = integers(memory.address(), &[2]);
    let import = || producer.import(offered, READ_ONLY, &rig.a).unwrap();
    let mut tensor = import();
    assert_eq!(rig.b.download(tensor.view::<i32>().unwrap()).unwrap(), [1, 2]);
    let mut marked = producer.import(offered, 0, &rig.a).unwrap();
    assert_eq!([tensor.is_read_only(), marked.is_read_only()], [true, false]);
    marked.make_read_only();
    for written in [
        tensor.view_mut::<i32>().map(drop),
        tensor.view_bytes_mut().map(drop),
        marked.view_bytes_mut().map(drop),
        import().into_tensor::<i32>().map(drop).map_err(Into::into),
        import().into_buffer::<i32, DeviceMemory>().map(drop).map_err(Into::into),
        // SAFETY: the memory outlives the tensor.
        unsafe { Tensor::<i32>::from_dlpack(producer.versioned(offered, READ_ONLY), &rig.a) }
            .map(drop),
    ] {
        assert_eq!(error_of(written, ErrorKind::Unsupported).to_string(), REFUSAL);
    }
    assert_eq!(export(tensor, &rig.b), ([1, 1], READ_ONLY, memory.address(), [CUDA, 0]));
    // SAFETY: nothing is exported.
    let unversioned = unsafe { marked.into_dlpack_unversioned(rig.b.as_raw()) };
    assert_eq!(
        error_of(unversioned, ErrorKind::Unsupported).to_string(),
        "DLPack's unversioned struct cannot mark a tensor as read-only: \
         use `into_dlpack`, or export a copy"
    );
    // The one that `Tensor::from_dlpack` refused is still the producer's.
    assert_eq!(producer.deletions(rig), 4);
}

on_fake_and_gpu!(pinned_and_managed_tensors_are_taken_as_what_they_are);
fn pinned_and_managed_tensors_are_taken_as_what_they_are(rig: &Rig) {
    let producer = Producer::new();
    let pinned = rig.a.alloc_pinned::<i32>(2).unwrap();
    for label in [CPU, CUDA_HOST] {
        let offered = DlTensor { device: [label, 0], ..integers(pinned.address(), &[2]) };
        let tensor = producer.import(offered, 0, &rig.a).unwrap();
        assert_eq!(
            (tensor.memory_kind(), tensor.dlpack_device()),
            (MemoryKind::Pinned, (label, 0))
        );
        let mut buffer = tensor.into_buffer::<i32, PinnedMemory>().unwrap();
        rig.stall(&rig.b);
        rig.b.fill(&mut buffer, label).unwrap();
        assert_eq!(*buffer.read().unwrap(), [label; 2]);

        // The consumer of pinned memory may be the CPU, so an export waits.
        rig.stall(&rig.b);
        rig.b.fill(&mut buffer, -label).unwrap();
        let tensor = AnyTensor::new(buffer, &[2]).unwrap();
        // SAFETY: the consumer only reads it, on the host, and then deletes it.
        unsafe {
            let managed = tensor.into_dlpack(rig.c.as_raw()).unwrap().cast::<Versioned>().as_ptr();
            assert_eq!(((*managed).tensor.data as *const [i32; 2]).read(), [-label; 2]);
            ((*managed).deleter)(managed);
        }
    }

    let managed = rig.a.alloc_managed::<i32>(2).unwrap();
    let offered = DlTensor { device: [CUDA_MANAGED, 0], ..integers(managed.address(), &[2]) };
    assert_eq!(
        // SAFETY: the memory outlives the tensor.
        refusal(unsafe { Tensor::<i32>::from_dlpack(producer.versioned(offered, 0), &rig.a) }),
        "the tensor is in ManagedMemory, not DeviceMemory: use it as an `AnyTensor`, or call that \
         type's `into_buffer::<_, ManagedMemory>`"
    );
    let mut tensor = producer.import(offered, 0, &rig.a).unwrap();
    rig.stall(&rig.b);
    rig.b.fill(tensor.view_mut().unwrap(), 5).unwrap();
    let buffer = tensor.into_buffer::<i32, ManagedMemory>().unwrap();
    assert_eq!(*buffer.read().unwrap(), [5, 5]);
    assert_eq!(export(AnyTensor::new(buffer, &[2]).unwrap(), &rig.b).3, [CUDA_MANAGED, 0]);
    assert_eq!(producer.deletions(rig), 3);
}

on_fake_and_gpu!(a_reversed_axis_is_kept_with_the_place_of_its_first_element);
fn a_reversed_axis_is_kept_with_the_place_of_its_first_element(rig: &Rig) {
    let producer = Producer::new();
    let memory = rig.a.upload(&[0, 1, 2, 3, 4, 5, 6]).unwrap();
    // The tensor [[4, 6], [1, 3]].
    let first = memory.address() + 16;
    let offered = DlTensor { strides: const { &[-3, 2] }.as_ptr(), ..integers(first, &[2, 2]) };
    let import = |offered| producer.import(offered, 0, &rig.a).unwrap();
    let tensor = import(offered);
    assert_eq!((tensor.strides(), tensor.origin()), (&[-3, 2][..], 3));
    assert_eq!(rig.b.download(tensor.view::<i32>().unwrap()).unwrap(), [1, 2, 3, 4, 5, 6]);
    assert_eq!(export(tensor, &rig.b).2, first);
    let as_cupy_gives_it = DlTensor { strides: const { &[(1 << 62) - 3, 2] }.as_ptr(), ..offered };
    assert_eq!(import(as_cupy_gives_it).strides(), [-3, 2]);
    let (error, tensor) = import(offered).into_tensor::<i32>().unwrap_err().into_parts();
    assert_eq!((error.kind(), tensor.strides()), (ErrorKind::Unsupported, &[-3, 2][..]));
    assert_eq!(rig.b.download(tensor.view::<i32>().unwrap()).unwrap(), [1, 2, 3, 4, 5, 6]);
    drop(tensor);
    let one_row = import(DlTensor { shape: const { &[1, 2] }.as_ptr(), ..offered });
    let one_row = one_row.into_tensor::<i32>().unwrap();
    assert_eq!(rig.b.download(one_row.buffer()).unwrap(), [4, 5, 6]);
    let lone =
        import(DlTensor { strides: const { &[i64::MIN] }.as_ptr(), ..integers(first, &[1]) });
    assert_eq!(lone.into_tensor::<i32>().unwrap().strides(), [0]);
}

on_fake_and_gpu!(a_refused_tensor_is_not_deleted);
fn a_refused_tensor_is_not_deleted(rig: &Rig) {
    let producer = Producer::new();
    let pageable = [0_i32; 2];
    let good = integers(pageable.as_ptr().addr() as u64, &[2]);
    for (offered, text) in [
        (
            DlTensor { device: [CPU, 0], ..good },
            "the tensor is in host memory that the device cannot reach: \
             have the producer pin it, or move it to the device",
        ),
        (
            DlTensor { device: [CUDA, 7], ..good },
            "the tensor is on device 7 of DLPack's type 2, but",
        ),
        (DlTensor { dimensions: -1, ..good }, "the tensor has no shape for its -1 axes"),
        (DlTensor { shape: std::ptr::null(), ..good }, "the tensor has no shape for its 1 axes"),
        (integers(256, &[-2]), "no tensor has the shape [-2]"),
        (
            integers(256, &[1 << 40, 1 << 40]),
            "no tensor has the shape [1099511627776, 1099511627776]",
        ),
        (
            integers(256, &[1 << 61]),
            "no memory holds a tensor of i32 with the shape [2305843009213693952] and the strides [1] at 0x100",
        ),
    ] {
        let error = refusal(producer.import(offered, 0, &rig.a));
        assert!(error.starts_with(text), "{error}");
    }
    assert_eq!(
        // SAFETY: it is refused before its memory is used.
        refusal(unsafe {
            Tensor::<i32>::from_dlpack(producer.versioned(integers(258, &[1]), 0), &rig.a)
        }),
        "the memory does not start on the 4-byte boundary that i32 needs"
    );
    assert_eq!(producer.deletions(rig), 0);
}

/// Exports an import of `memory`, and gives the call of the export's deleter. The producer counts a
/// deletion once that has freed the tensor.
fn pass_on(
    producer: &Producer,
    memory: &Buffer<i32>,
    home: &Stream,
    consumer: *mut c_void,
) -> Result<impl FnOnce() + Send + use<>> {
    let tensor = producer.import(integers(memory.address(), &[1]), 0, home)?;
    // SAFETY: nothing uses the tensor, and each test's consumer outlives it.
    let address = unsafe { tensor.into_dlpack(consumer) }?.as_ptr().expose_provenance();
    Ok(move || {
        let managed = std::ptr::with_exposed_provenance_mut::<Versioned>(address);
        // SAFETY: it is that struct, and it is deleted once.
        unsafe { ((*managed).deleter)(managed) }
    })
}

#[test]
fn an_export_stays_out_of_its_consumers_capture() {
    run_each(drivers(), |fake| {
        let (rig, producer) = (Rig::new(), Producer::new());
        let memory = rig.a.upload(&[1]).unwrap();
        let export = || pass_on(&producer, &memory, &rig.a, rig.b.as_raw());
        let delete = export().unwrap();
        fake.set_capturing(true);
        assert_eq!(work_among(fake.calls_of(delete)), ["cuStreamIsCapturing"]);
        assert_eq!(producer.0.load(Ordering::SeqCst), 0);
        assert_eq!(
            error_of(export().map(drop), ErrorKind::Unsupported).to_string(),
            "the consumer's stream is being captured into a graph: \
             export the tensor before that capture or after it"
        );
        fake.set_capturing(false);
        assert_eq!(producer.deletions(&rig), 2);
    });
}

#[test]
fn a_deleter_that_cannot_wait_for_the_device_leaves_that_to_the_next_wait() {
    run_each(drivers(), |_| {
        for consumer in [2, usize::MAX].map(std::ptr::without_provenance_mut) {
            let (rig, producer) = (Rig::new(), Producer::new());
            let memory = rig.a.upload(&[1]).unwrap();
            let export = || pass_on(&producer, &memory, &rig.a, consumer).unwrap();
            let (in_capture, mut in_host_function) = (export(), Some(export()));
            let capture = rig.b.begin_capture().unwrap();
            in_capture();
            refusal(rig.device.synchronize());
            capture.finish().unwrap();
            rig.b.launch_host(move || in_host_function.take().unwrap()()).unwrap();
            rig.b.synchronize().unwrap();
            assert_eq!(producer.0.load(Ordering::SeqCst), 0);
            assert_eq!(producer.deletions(&rig), 2);
        }
    });
}

#[test]
fn the_host_is_not_lent_a_managed_import_that_it_could_crash_on() {
    run_each(drivers(), |fake| {
        const CONCURRENT_MANAGED_ACCESS: u32 = 89;
        fake.set_attribute(CONCURRENT_MANAGED_ACCESS, 0);
        let rig = Rig::new();
        let memory = rig.a.upload(&[1, 2]).unwrap();
        let offered = DlTensor { device: [CUDA_MANAGED, 0], ..integers(memory.address(), &[2]) };
        let tensor = Producer::new().import(offered, 0, &rig.a).unwrap();
        let mut buffer = tensor.into_buffer::<i32, ManagedMemory>().unwrap();
        for lent in [buffer.read().map(drop), buffer.write().map(drop)] {
            assert_eq!(
                error_of(lent, ErrorKind::Unsupported).to_string(),
                "Ability::ManagedMemory is missing: this device or platform cannot do it"
            );
        }
        rig.a.fill(&mut buffer, 3).unwrap();
        assert_eq!(rig.a.download(&memory).unwrap(), [3, 3]);
    });
}
