//! Raw handles, DLPack and other processes.

use std::ffi::c_void;
use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Stdio;
use std::sync::Arc;

use cuda_core::{Buffer, BufferHandle, Device, ErrorKind, Event, EventHandle, Stream, Tensor};

use crate::support::*;

/// What foreign code would do with a lent stream and address.
fn set(stream: *mut c_void, address: u64, value: u32) {
    // SAFETY: callers lend one element at that address to that stream.
    assert_eq!(unsafe { raw::cuMemsetD32Async(address, value, 1, stream.cast()) }.0, 0);
}

on_fake_and_gpu!(foreign_work_on_a_lent_buffer_is_ordered_even_if_it_panics);
fn foreign_work_on_a_lent_buffer_is_ordered_even_if_it_panics(rig: &Rig) {
    let mut x = rig.a.alloc::<u32>(1).unwrap();
    let address = x.address();
    rig.stall(&rig.a);
    rig.a.fill(&mut x, 1).unwrap();
    rig.b.lend((&mut x,), |stream| set(stream, address, 2)).unwrap();
    assert_eq!(rig.c.download(&x).unwrap(), [2]);

    rig.stall(&rig.b);
    let fail = |stream| {
        set(stream, address, 3);
        std::panic::resume_unwind(Box::new(()))
    };
    catch_unwind(AssertUnwindSafe(|| rig.b.lend::<()>((&mut x,), fail))).unwrap_err();
    assert_eq!((rig.c.download(&x).unwrap(), current_context()), (vec![3], 0));
}

on_fake_and_gpu!(adopted_handles_work_and_their_owners_go_last);
fn adopted_handles_work_and_their_owners_go_last(rig: &Rig) {
    let (theirs, token) = (rig.a.upload(&[1_u32, 2]).unwrap(), Arc::new(()));
    let ready = rig.a.record().unwrap();
    // SAFETY: each handle lives as long as its owner, and `ready` orders the upload.
    let (stream, mut buffer) = unsafe {
        assert_eq!(
            Device::from_raw_context(rig.device.raw_context().unwrap()).unwrap(),
            rig.device
        );
        assert!(
            refusal(Stream::from_raw(std::ptr::null_mut(), ()))
                .starts_with("a default stream cannot be adopted")
        );
        let stream = Stream::from_raw(rig.b.as_raw(), (rig.b.clone(), Arc::clone(&token))).unwrap();
        let null = Event::from_raw(&rig.device, std::ptr::null_mut(), ());
        assert_eq!(refusal(null), "a null event cannot be adopted");
        stream.wait(&Event::from_raw(&rig.device, ready.as_raw(), ready).unwrap()).unwrap();
        let buffer =
            Buffer::<u32>::from_raw(&stream, theirs.address(), 2, (theirs, Arc::clone(&token)))
                .unwrap();
        (stream, buffer)
    };
    stream.fill(buffer.slice_mut(1..).unwrap(), 3).unwrap();
    drop(stream);
    assert_eq!((rig.c.download(&buffer).unwrap(), Arc::strong_count(&token)), (vec![1, 3], 3));
    rig.stall(&rig.c);
    rig.c.fill(&mut buffer, 0).unwrap();
    drop(buffer);
    assert_eq!(Arc::strong_count(&token), 1);
    rig.b.synchronize().unwrap();
}

#[test]
fn an_adopted_stream_refuses_work_while_it_is_captured() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        // SAFETY: the owner is the stream itself.
        let stream = unsafe { Stream::from_raw(rig.a.as_raw(), rig.a.clone()) }.unwrap();
        let mut x = stream.zeros::<u8>(1).unwrap();
        fake.set_capturing(true);
        for refused in [stream.fill(&mut x, 1), stream.launch_host(|| ())] {
            assert!(
                error_of(refused, ErrorKind::Unsupported)
                    .to_string()
                    .starts_with("the adopted stream is being captured")
            );
        }
        // Its earlier work has its event already, so these queue nothing on it.
        let mut y = stream.alloc::<u8>(1).unwrap();
        let calls = fake.calls_of(|| rig.b.copy(&x, &mut y).unwrap());
        assert_eq!(work_among(calls), ["cuStreamWaitEvent", "cuMemcpyDtoDAsync"]);
        fake.set_capturing(false);
        assert_eq!(stream.download(&y).unwrap(), [0]);
    });
}

on_fake_and_gpu!(a_tensor_keeps_its_layout_and_its_order_through_dlpack);
fn a_tensor_keeps_its_layout_and_its_order_through_dlpack(rig: &Rig) {
    let mut buffer = rig.a.alloc::<f32>(8).unwrap();
    let address = buffer.address();
    rig.stall(&rig.c);
    rig.c.fill(&mut buffer, 1.5).unwrap();
    let tensor = Tensor::with_strides(buffer, &[3, 2], &[1, 4]).unwrap();
    // SAFETY: the consumer is stream b, which outlives the tensor.
    let mut tensor = unsafe {
        let exported = tensor.into_dlpack(rig.b.as_raw()).unwrap();
        assert_eq!(
            refusal(Tensor::<i32>::from_dlpack(exported, &rig.b)),
            "the tensor holds f32, which is not i32"
        );
        Tensor::<f32>::from_dlpack(exported, &rig.b).unwrap()
    };
    assert_eq!(
        (tensor.shape(), tensor.strides(), tensor.buffer().address()),
        (&[3, 2][..], &[1, 4][..], address)
    );
    assert_eq!(rig.b.download(tensor.buffer()).unwrap(), [1.5; 7]);
    rig.stall(&rig.b);
    rig.b.fill(tensor.view_mut(), 2.5).unwrap();
    drop(tensor);

    let reused = rig.a.zeros::<f32>(8).unwrap();
    assert_eq!(rig.a.download(&reused).unwrap(), [0.0; 8]);
    // Under the sanitizer the pool keeps nothing, and the driver picks the address.
    if rig.device.pool().unwrap().statistics().unwrap().threshold > 0 {
        assert_eq!(reused.address(), address);
    }
    assert_eq!(
        refusal(Tensor::new(reused, &[3, 3])),
        "the tensor spans 9 elements, but the buffer has 8"
    );
}

/// The second process is this same test, started again with its handles on standard input.
#[test]
#[ignore = "needs a GPU"]
fn another_process_waits_for_an_event_and_updates_a_buffer_on_gpu() {
    const IMPORTER: &str = "TEST_IS_IMPORTER";
    let rig = Rig::new();
    if std::env::var_os(IMPORTER).is_some() {
        println!("started");
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes).unwrap();
        let (event, buffer) = bytes.split_at(64);
        // SAFETY: the other process keeps both alive until this one ends, and the event orders them.
        let (ready, mut shared) = unsafe {
            let ready =
                Event::import(&rig.device, &EventHandle::from_bytes(event).unwrap()).unwrap();
            (ready, rig.a.import::<u32>(&BufferHandle::from_bytes(buffer).unwrap()).unwrap())
        };
        rig.a.wait(&ready).unwrap();
        assert_eq!(rig.a.download(&shared).unwrap(), [7, 7, 7]);
        return rig.b.fill(shared.slice_mut(1..).unwrap(), 8).unwrap();
    }
    let mut command = fake_driver::this_program();
    command
        .args([std::thread::current().name().unwrap(), "--exact", "--ignored", "--nocapture"])
        .env(IMPORTER, "1");
    let mut importer = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines =
        std::io::BufRead::lines(std::io::BufReader::new(importer.stdout.take().unwrap()));
    assert!(lines.any(|line| line.unwrap().ends_with("started")));

    let mut shared = rig.a.alloc_shareable::<u32>(3).unwrap();
    let handle = shared.export().unwrap();
    (0..10).for_each(|_| rig.stall(&rig.a));
    rig.a.fill(&mut shared, 7).unwrap();
    let (_ready, event) = rig.a.record_shareable().unwrap();
    importer
        .stdin
        .take()
        .unwrap()
        .write_all(&[event.as_bytes(), handle.as_bytes()].concat())
        .unwrap();
    assert!(importer.wait().unwrap().success());
    assert_eq!(rig.a.download(&shared).unwrap(), [7, 8, 8]);
}
