//! The checks of requests find each fault that is planted in a call of the library.

use std::ops::Range;

use cuda_core::{Buffer, Device, Stream};
use fake_driver::{
    BufferKind, Config, DeclaredBuffer, Expectation, Fake, HostWait, OpenRequest, ProgramStream,
    Request, Use, run,
};

/// Two streams and two buffers of 8 bytes, all declared. The first stream is filling the first half
/// of the first buffer.
struct Scene<'a> {
    fake: &'a Fake,
    streams: [Stream; 2],
    names: [ProgramStream; 2],
    declarations: Vec<DeclaredBuffer>,
    buffers: [Buffer<u8>; 2],
}

impl Scene<'_> {
    fn range(&self, buffer: usize, bytes: Range<u64>) -> Range<u64> {
        let address = self.buffers[buffer].address();
        address + bytes.start..address + bytes.end
    }

    /// Asks for a write on a stream.
    fn request(&self, stream: usize, range: Range<u64>, host_wait: HostWait) -> OpenRequest {
        let (stream, uses) = (Some(self.names[stream]), vec![Use { range, writes: true }]);
        self.fake.request(Request { stream, uses, host_wait, ..Request::default() })
    }

    fn fill(&mut self, stream: usize, buffer: usize, bytes: Range<usize>) {
        self.streams[stream].fill(self.buffers[buffer].slice_mut(bytes).unwrap(), 1).unwrap();
    }
}

fn assert_finds(violations: &[&str], plant: impl FnOnce(&mut Scene<'_>)) {
    run(Config::cuda(13, 0), |fake| {
        let device = Device::new(0).unwrap();
        fake.expect_requests(Expectation { is_exact: true, is_fresh_process: false });
        let [(a, a_name), (b, b_name)] =
            [(); 2].map(|()| (device.stream().unwrap(), fake.declare_new_stream()));
        let buffers = [a.alloc(8).unwrap(), b.alloc(8).unwrap()];
        let (streams, names) = ([a, b], [a_name, b_name]);
        let mut scene = Scene { fake, streams, names, declarations: Vec::new(), buffers };
        let declare =
            |at: usize| fake.declare_buffer(scene.range(at, 0..8), BufferKind::Device, names[at]);
        scene.declarations = (0..2).map(declare).collect();
        let request = scene.request(0, scene.range(0, 0..4), HostWait::Never);
        scene.fill(0, 0, 0..4);
        drop(request);
        plant(&mut scene);
        assert_eq!(fake.take_violations(), violations);
    });
}

#[test]
fn a_wait_for_a_conflict_is_no_fault() {
    assert_finds(&[], |scene| {
        let _request = scene.request(1, scene.range(0, 3..8), HostWait::ForOwnWork);
        scene.streams[1].join(&scene.streams[0]).unwrap();
        scene.fill(1, 0, 3..8);
        scene.streams[1].synchronize().unwrap();
    });
}

#[test]
fn a_wait_for_the_other_half_of_a_buffer_is_needless() {
    assert_finds(
        &["cuMemsetD8Async needlessly follows the stream of a cuMemsetD8Async"],
        |scene| {
            let _request = scene.request(1, scene.range(0, 4..8), HostWait::Never);
            scene.streams[1].join(&scene.streams[0]).unwrap();
            scene.fill(1, 0, 4..8);
        },
    );
}

#[test]
fn a_wait_for_more_of_a_stream_than_conflicts_is_needless() {
    assert_finds(
        &["cuMemsetD8Async needlessly follows the stream of a cuMemsetD8Async"],
        |scene| {
            let later = scene.request(0, scene.range(1, 0..8), HostWait::Never);
            scene.fill(0, 1, 0..8);
            drop(later);
            let _request = scene.request(1, scene.range(0, 0..8), HostWait::Never);
            scene.streams[1].join(&scene.streams[0]).unwrap();
            scene.fill(1, 0, 0..8);
        },
    );
}

#[test]
fn a_wait_on_the_host_for_another_stream_is_needless() {
    assert_finds(
        &["cuStreamSynchronize needlessly waits for the stream of a cuMemsetD8Async"],
        |scene| {
            let _request = scene.request(1, scene.range(1, 0..8), HostWait::ForOwnWork);
            scene.streams[0].synchronize().unwrap();
        },
    );
}

#[test]
fn a_call_that_must_not_wait_does_not_even_for_its_own_stream() {
    assert_finds(
        &["cuStreamSynchronize needlessly waits for the stream of a cuMemsetD8Async"],
        |scene| {
            let _request = scene.request(0, scene.range(0, 0..8), HostWait::Never);
            scene.streams[0].synchronize().unwrap();
        },
    );
}

#[test]
fn a_stall_is_a_fault() {
    assert_finds(&["cuModuleLoadDataEx stalls"], |scene| {
        let _request = scene.request(0, scene.range(0, 0..8), HostWait::ForOwnWork);
        cuda_core::Image::from_ptx(proof::PTX).unwrap().load(scene.streams[0].device()).unwrap();
    });
}

#[test]
fn a_byte_beyond_a_view_is_a_fault() {
    assert_finds(&["cuMemsetD8Async goes beyond its views"], |scene| {
        let _request = scene.request(1, scene.range(1, 0..7), HostWait::Never);
        scene.fill(1, 1, 0..8);
    });
}

#[test]
fn a_use_after_a_drop_is_a_fault() {
    assert_finds(&["cuMemsetD8Async uses memory of no live buffer"], |scene| {
        scene.declarations.truncate(1);
        let _request = scene.request(1, scene.range(0, 4..8), HostWait::Never);
        scene.fill(1, 1, 0..8);
    });
}

#[test]
fn buffers_that_overlap_are_a_fault() {
    assert_finds(&["a new buffer overlaps a live one"], |scene| {
        drop(scene.fake.declare_buffer(scene.range(0, 7..9), BufferKind::Device, scene.names[0]));
    });
}
