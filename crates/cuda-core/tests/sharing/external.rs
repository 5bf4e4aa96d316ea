//! Memory and semaphores that Vulkan exports.

use std::fs::File;
use std::os::fd::OwnedFd;

use cuda_core::external::*;
use cuda_core::{ArrayShape, Buffer, Sampling};
use fake_driver::Fake;

use crate::support::*;
use crate::vulkan::{Exported, Source, Vulkan};

/// Vulkan, or the fake driver's stand-in for it.
enum Graphics<'a> {
    Real(Vulkan),
    Fake(&'a Fake),
}

impl Graphics<'_> {
    /// A buffer, or with a width and height, an image.
    fn export(&self, bytes: usize, size: Option<[u32; 2]>) -> Exported {
        match self {
            Self::Real(vulkan) => {
                size.map_or_else(|| vulkan.buffer(bytes), |size| vulkan.image(size))
            }
            Self::Fake(fake) => {
                let (object, file) = fake.export_memory(bytes);
                Exported { object, bytes, file: file.into() }
            }
        }
    }

    fn semaphore(&self, is_timeline: bool) -> (u64, SemaphoreHandle) {
        let (semaphore, file) = match self {
            Self::Real(vulkan) => vulkan.semaphore(is_timeline),
            Self::Fake(fake) => {
                let (semaphore, file) = fake.export_semaphore();
                (semaphore, file.into())
            }
        };
        (semaphore, SemaphoreHandle::OpaqueFd(file))
    }

    fn copy(&self, wait: [u64; 2], from: Source, to: (u64, u64), bytes: u64, signal: [u64; 2]) {
        match (self, from) {
            (Self::Real(vulkan), _) => vulkan.copy(wait, from, to, bytes, signal),
            (Self::Fake(fake), Source::Buffer(from) | Source::Image(from, _)) => {
                fake.copy_between_semaphores(wait[0], to.0 + to.1, from, bytes as usize, signal[0]);
            }
        }
    }

    fn memory(&self, rig: &Rig, bytes: usize) -> (u64, ExternalMemory) {
        let Exported { object, bytes, file } = self.export(bytes, None);
        // SAFETY: it was exported with that size.
        let memory =
            unsafe { ExternalMemory::import(&rig.device, MemoryHandle::OpaqueFd(file), bytes) };
        (object, memory.unwrap())
    }

    /// A buffer of the other API's, and its two halves here.
    fn halves(&self, rig: &Rig) -> (u64, [Buffer<u32>; 2]) {
        let (object, memory) = self.memory(rig, 2 * HALF);
        // SAFETY: they do not overlap, and each test orders the other API's copies.
        (object, [0, HALF].map(|offset| unsafe { memory.buffer(&rig.a, offset, LEN) }.unwrap()))
    }

    fn timeline(&self, rig: &Rig) -> (u64, TimelineSemaphore) {
        let (id, handle) = self.semaphore(true);
        // SAFETY: it is a timeline semaphore, and the tests' values rise.
        (id, unsafe { TimelineSemaphore::import(&rig.device, handle) }.unwrap())
    }

    fn binary(&self, rig: &Rig) -> (u64, BinarySemaphore) {
        let (id, handle) = self.semaphore(false);
        // SAFETY: it is a binary semaphore, and the tests wait once after each signal.
        (id, unsafe { BinarySemaphore::import(&rig.device, handle) }.unwrap())
    }
}

const LEN: usize = 1024;
const HALF: usize = LEN * size_of::<u32>();

macro_rules! on_fake_and_vulkan {
    ($($name:ident),*) => {
        mod on_fake {
            use super::*;
            $(#[test]
            fn $name() {
                run_each(drivers(), |fake| {
                    let rig = Rig::new();
                    super::$name(&rig, &Graphics::Fake(fake));
                    rig.device.pool().unwrap().trim().unwrap();
                    assert_eq!(fake.live_imports(), 0);
                });
            })*
        }

        mod real_graphics {
            use super::*;
            $(#[test]
            #[ignore = "needs a GPU and Vulkan"]
            fn $name() {
                let rig = Rig::new();
                super::$name(&rig, &Graphics::Real(Vulkan::new()));
                rig.device.pool().unwrap().trim().unwrap();
            })*
        }
    };
}

on_fake_and_vulkan!(
    a_timeline_orders_the_other_api_between_uses_on_any_streams,
    binary_semaphores_work_in_replays_that_outlive_their_handles,
    an_image_is_an_array_in_the_other_apis_tiling,
    wrong_handles_ranges_and_values_are_refused
);

fn a_timeline_orders_the_other_api_between_uses_on_any_streams(rig: &Rig, graphics: &Graphics) {
    let (buffer, [mut front, mut back]) = graphics.halves(rig);
    let (id, mut turn) = graphics.timeline(rig);
    for round in 0..3 {
        rig.stall(&rig.a);
        rig.a.fill(&mut front, 70 + round as u32).unwrap();
        turn.signal(&rig.b, 2 * round + 1, (&front, &mut back)).unwrap();
        let (wait, signal) = ([id, 2 * round + 1], [id, 2 * round + 2]);
        graphics.copy(wait, Source::Buffer(buffer), (buffer, HALF as u64), HALF as u64, signal);
        turn.wait(&rig.b, 2 * round + 2, (&front, &mut back)).unwrap();
        assert_eq!(rig.c.download(&back).unwrap(), [70 + round as u32; LEN]);
    }
}

fn binary_semaphores_work_in_replays_that_outlive_their_handles(rig: &Rig, graphics: &Graphics) {
    let (buffer, [mut front, mut back]) = graphics.halves(rig);
    let ((ready_id, mut ready), (done_id, mut done)) = (graphics.binary(rig), graphics.binary(rig));
    let (mut input, mut output) = (rig.a.zeros::<u32>(LEN).unwrap(), rig.a.zeros(LEN).unwrap());
    let before = rig.a.capture(|stream| {
        stream.copy(&input, &mut front)?;
        ready.signal(stream, (&front, &mut back))
    });
    let after = rig.b.capture(|stream| {
        done.wait(stream, (&front, &mut back))?;
        stream.copy(&back, &mut output)
    });
    let [mut before, mut after] =
        [before, after].map(|graph| graph.unwrap().instantiate().unwrap());
    drop((ready, done, front, back));
    rig.device.pool().unwrap().trim().unwrap();
    for round in 1..=3 {
        rig.stall(&rig.a);
        rig.a.fill(&mut input, round).unwrap();
        rig.a.replay(&mut before).unwrap();
        let to = (buffer, HALF as u64);
        graphics.copy([ready_id, 0], Source::Buffer(buffer), to, HALF as u64, [done_id, 0]);
        rig.b.replay(&mut after).unwrap();
        assert_eq!(rig.c.download(&output).unwrap(), [round; LEN]);
    }
}

fn an_image_is_an_array_in_the_other_apis_tiling(rig: &Rig, graphics: &Graphics) {
    let (size, texels) = ([64, 16], Vec::from_iter(0..LEN as u32));
    let Exported { object: image, bytes, file } = graphics.export(HALF, Some(size));
    // SAFETY: the image was made so, and the semaphore orders its uses.
    let mut array = unsafe {
        let memory =
            ExternalMemory::import_dedicated(&rig.device, MemoryHandle::OpaqueFd(file), bytes);
        memory
            .unwrap()
            .array::<u32>(&rig.a, 0, &ImageLayout::new(ArrayShape::Plane(64, 16)))
            .unwrap()
    };
    let (buffer, [mut rows, _]) = graphics.halves(rig);
    let (id, mut turn) = graphics.timeline(rig);
    rig.stall(&rig.a);
    rig.a.copy_to_array(&texels[..], &mut array).unwrap();
    turn.signal(&rig.b, 1, (&array.texture(&Sampling::new()).unwrap(), &mut rows)).unwrap();
    graphics.copy([id, 1], Source::Image(image, size), (buffer, 0), HALF as u64, [id, 2]);
    turn.wait(&rig.b, 2, (&mut rows,)).unwrap();
    assert_eq!(rig.c.download(&rows).unwrap(), texels);
}

fn wrong_handles_ranges_and_values_are_refused(rig: &Rig, graphics: &Graphics) {
    let empty_file = || OwnedFd::from(File::open("/dev/null").unwrap());
    let (_, memory) = graphics.memory(rig, HALF);
    let too_large = ImageLayout::new(ArrayShape::Plane(64, 17));
    // SAFETY: each is refused.
    let refusals = unsafe {
        [
            refusal(ExternalMemory::import(
                &rig.device,
                MemoryHandle::OpaqueFd(empty_file()),
                HALF,
            )),
            refusal(ExternalMemory::import(&rig.device, MemoryHandle::OpaqueFd(empty_file()), 0)),
            refusal(BinarySemaphore::import(&rig.device, SemaphoreHandle::OpaqueFd(empty_file()))),
            refusal(memory.buffer::<u32>(&rig.a, 4, LEN)),
            refusal(memory.buffer::<u32>(&rig.a, usize::MAX, 1)),
            refusal(memory.buffer::<u32>(&rig.a, 2, 1)),
            refusal(memory.array::<u32>(&rig.a, 0, &too_large)),
        ]
    };
    let endings = [
        "its size must be that of the whole allocation",
        "cannot have 0 bytes",
        "it must be binary or timeline as it is imported",
        "4096 bytes at offset 4 are not within 4096 bytes",
        "are not within 4096 bytes",
        "the 4-byte boundary that u32 needs",
        "4352 bytes at offset 0 are not within 4096 bytes",
    ];
    for (refusal, ending) in refusals.iter().zip(endings) {
        assert!(refusal.ends_with(ending), "{refusal}");
    }

    let (_, mut turn) = graphics.timeline(rig);
    turn.signal(&rig.a, 5, ()).unwrap();
    assert_eq!(
        refusal(turn.signal(&rig.b, 5, ())),
        "a timeline semaphore cannot be set to 5: its value only rises, so give more than 5"
    );
    let captured = refusal(rig.a.capture(|stream| turn.wait(stream, 5, ())));
    assert!(captured.ends_with("or use a `BinarySemaphore`"), "{captured}");
}

#[test]
fn the_driver_is_told_each_type_flag_and_value() {
    run_each(drivers(), |fake| {
        let (rig, graphics) = (Rig::new(), Graphics::Fake(fake));
        let ((_, mut turn), _, _) =
            (graphics.timeline(&rig), graphics.binary(&rig), graphics.memory(&rig, 64));
        turn.signal(&rig.a, 3, ()).and_then(|()| turn.wait(&rig.b, 2, ())).unwrap();
        let handle = MemoryHandle::OpaqueFd(graphics.export(HALF, None).file);
        let layout = ImageLayout::new(ArrayShape::Plane(8, 4)).levels(3).color_attachment(true);
        // SAFETY: nothing uses the array.
        unsafe {
            ExternalMemory::import_dedicated(&rig.device, handle, HALF)
                .unwrap()
                .array::<[u8; 4]>(&rig.a, 0, &layout)
        }
        .unwrap();
        let told = [
            "semaphore 9",
            "semaphore 1",
            "memory 1 64 0",
            "signal 3",
            "wait 2",
            "memory 1 4096 1",
            "image [8, 4, 0] [1, 4, 34] 3",
        ];
        assert_eq!(fake.take_descriptions(), told);
    });
}

#[test]
fn dropping_imports_that_are_in_use_waits_for_nothing() {
    run_each(drivers(), |fake| {
        let (rig, graphics) = (Rig::new(), Graphics::Fake(fake));
        let ((_, [mut front, back]), (_, mut turn)) =
            (graphics.halves(&rig), graphics.timeline(&rig));
        rig.a.fill(&mut front, 1).and_then(|()| turn.signal(&rig.a, 1, ())).unwrap();
        drop((front, back, turn));
        assert_eq!((fake.pending(), fake.take_stalls(), fake.live_imports()), (2, vec![], 2));
        rig.device.pool().unwrap().trim().unwrap();
        assert_eq!(fake.live_imports(), 0);
    });
}

#[test]
fn a_stream_of_another_device_is_refused() {
    run_each(with_devices(2), |fake| {
        let (rig, other, graphics) = (Rig::new(), Rig::on(1), Graphics::Fake(fake));
        // SAFETY: it is refused.
        let buffer = refusal(unsafe { graphics.memory(&rig, 64).1.buffer::<u8>(&other.a, 0, 1) });
        assert!(buffer.starts_with("the memory is on device 0, but the stream is on device 1"));
        let signal = refusal(graphics.binary(&rig).1.signal(&other.a, ()));
        assert!(signal.starts_with("the semaphore is of device 0, but the stream is on device 1"));
    });
}
