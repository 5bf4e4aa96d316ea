//! OpenGL's buffers and textures.

use std::panic::{AssertUnwindSafe, catch_unwind};

use cuda_core::opengl::{GlBuffer, GlImage, ImageTarget, current_device};
use cuda_core::{ArrayShape, ErrorKind, Sampling};
use fake_driver::Fake;

use crate::egl::Context;
use crate::support::*;

/// The size of every object, and the width and height of a texture.
const BYTES: usize = 128;
const SIZE: Option<[usize; 2]> = Some([8, 4]);

static COUNTING: [u8; BYTES] = {
    let (mut bytes, mut at) = ([0; BYTES], 0);
    while at < BYTES {
        bytes[at] = at as u8;
        at += 1;
    }
    bytes
};

/// OpenGL, or the fake driver's stand-in for it.
enum Gl<'a> {
    Real(Context),
    Fake(&'a Fake),
}

impl Gl<'_> {
    /// A buffer or a texture that holds `COUNTING`.
    fn create(&self, size: Option<[usize; 2]>) -> u32 {
        let name = match self {
            Self::Real(context) => context.create(BYTES, size),
            Self::Fake(fake) => fake.create_gl_object(BYTES, size),
        };
        match self {
            Self::Real(context) => context.write(name, size, &COUNTING),
            Self::Fake(fake) => fake.write_gl_object(name, &COUNTING),
        }
        name
    }

    fn read(&self, name: u32, size: Option<[usize; 2]>) -> Vec<u8> {
        match self {
            Self::Real(context) => context.read(name, size, BYTES),
            Self::Fake(fake) => fake.read_gl_object(name),
        }
    }

    fn buffer(&self, rig: &Rig) -> (u32, GlBuffer<u8>) {
        let name = self.create(None);
        // SAFETY: the context outlives each test, which reads the object only while it is unmapped.
        (name, unsafe { GlBuffer::register(&rig.a, name) }.unwrap())
    }
}

/// Whether the driver supports `cuGLGetDevices`, which the driver in `cuda-compat` 13.2 does not.
fn can_name_devices() -> bool {
    let (mut count, mut first, all) = (0, 0, raw::CUGLDeviceList::CU_GL_DEVICE_LIST_ALL);
    // SAFETY: there is room for one device, and the results are all that it writes.
    let status = unsafe { raw::cuGLGetDevices_v2(&mut count, &mut first, 1, all) };
    status != raw::CUresult::CUDA_ERROR_NOT_SUPPORTED
}

macro_rules! on_fake_and_opengl {
    ($($name:ident),*) => {
        mod on_fake {
            use super::*;
            $(#[test]
            fn $name() {
                run_each(drivers(), |fake| {
                    let rig = Rig::new();
                    super::$name(&rig, &Gl::Fake(fake));
                    assert_eq!(fake.live_imports(), 0);
                });
            })*
        }

        mod real_graphics {
            use super::*;
            $(#[test]
            #[ignore = "needs a GPU and EGL"]
            fn $name() {
                let rig = Rig::new();
                super::$name(&rig, &Gl::Real(Context::new()));
            })*
        }
    };
}

on_fake_and_opengl!(
    a_buffers_uses_on_any_streams_fall_between_opengls,
    a_texture_is_an_array_of_its_own_shape_and_texels,
    memory_that_a_graph_holds_stays_mapped,
    an_object_dropped_on_a_busy_device_can_be_registered_again,
    a_panic_unmaps_and_wrong_objects_and_captures_are_refused
);

fn a_buffers_uses_on_any_streams_fall_between_opengls(rig: &Rig, gl: &Gl) {
    let (name, mut buffer) = gl.buffer(rig);
    if can_name_devices() {
        assert_eq!(current_device().unwrap(), rig.device);
    } else {
        error_of(current_device(), ErrorKind::Unsupported);
    }
    let mut expected = COUNTING;
    for (round, mapper) in [&rig.a, &rig.b, &rig.c].into_iter().enumerate() {
        let seen = buffer.map(mapper, |bytes| {
            let seen = rig.c.download(&*bytes)?;
            rig.stall(&rig.b);
            rig.b.fill(bytes.slice_mut(round..round + 4)?, 200 + round as u8)?;
            Ok(seen)
        });
        assert_eq!(seen.unwrap(), expected);
        expected[round..round + 4].fill(200 + round as u8);
        assert_eq!(gl.read(name, None), expected);
    }
    buffer.unregister().unwrap();
}

fn a_texture_is_an_array_of_its_own_shape_and_texels(rig: &Rig, gl: &Gl) {
    let name = gl.create(SIZE);
    // SAFETY: the context outlives both, and the texture is read only while it is unmapped.
    let mut wrong =
        unsafe { GlImage::<f32>::register(&rig.a, name, ImageTarget::Texture2D) }.unwrap();
    assert_eq!(
        refusal(wrong.map(&rig.a, |_| Ok(()))),
        "the image's texels are not f32: each is 4 of CU_AD_FORMAT_UNSIGNED_INT8"
    );
    drop(wrong);
    // SAFETY: as above.
    let mut image =
        unsafe { GlImage::<[u8; 4]>::register(&rig.a, name, ImageTarget::Texture2D) }.unwrap();
    let mapped = image.map(&rig.a, |array| {
        assert_eq!(array.shape(), ArrayShape::Plane(8, 4));
        array.texture(&Sampling::new())?;
        array.surface_mut()?;
        let mut texels = rig.b.download_array(array)?;
        assert_eq!(texels.as_flattened(), COUNTING);
        texels.as_flattened_mut().reverse();
        let reversed = rig.c.upload(&texels)?;
        rig.stall(&rig.c);
        rig.c.copy_to_array(&reversed, array)
    });
    mapped.unwrap();
    assert_eq!(gl.read(name, SIZE), Vec::from_iter(COUNTING.into_iter().rev()));
    let missing = refusal(image.map_level(&rig.a, 3, 0, |_| Ok(())));
    assert!(missing.ends_with("the image must have level 3 and layer 0"), "{missing}");
    image.unregister().unwrap();
}

fn memory_that_a_graph_holds_stays_mapped(rig: &Rig, gl: &Gl) {
    let (name, mut buffer) = gl.buffer(rig);
    let mut kept = None;
    let escape = buffer.map(&rig.a, |bytes| {
        kept = Some(rig.b.capture(|stream| stream.fill(bytes, 9))?.instantiate()?);
        Ok(())
    });
    assert!(refusal(escape).starts_with("the OpenGL object stays mapped"));
    assert!(refusal(buffer.map(&rig.a, |_| Ok(()))).starts_with("the OpenGL object stays mapped"));
    rig.b.replay(kept.as_mut().unwrap()).unwrap();
    drop(kept);
    assert_eq!(buffer.map(&rig.c, |bytes| rig.c.download(&*bytes)).unwrap(), [9; BYTES]);
    assert_eq!(gl.read(name, None), [9; BYTES]);
    buffer.unregister().unwrap();
}

fn a_panic_unmaps_and_wrong_objects_and_captures_are_refused(rig: &Rig, gl: &Gl) {
    let (name, mut buffer) = gl.buffer(rig);
    let fill_and_panic = || {
        buffer.map::<()>(&rig.a, |bytes| {
            rig.b.fill(bytes, 3)?;
            std::panic::resume_unwind(Box::new(()))
        })
    };
    assert!(catch_unwind(AssertUnwindSafe(fill_and_panic)).is_err());
    assert_eq!(gl.read(name, None), [3; BYTES]);

    let captured = refusal(rig.a.capture(|stream| buffer.map(stream, |_| Ok(()))));
    assert!(captured.starts_with("a capture cannot map an OpenGL object"), "{captured}");
    // SAFETY: it is refused.
    let unknown = refusal(unsafe { GlBuffer::<u8>::register(&rig.a, 77) });
    assert!(unknown.contains("the name must be that of an object of this kind"), "{unknown}");
    buffer.unregister().unwrap();
}

fn an_object_dropped_on_a_busy_device_can_be_registered_again(rig: &Rig, gl: &Gl) {
    let (name, mut dropped) = gl.buffer(rig);
    rig.stall(&rig.a);
    dropped.map(&rig.a, |bytes| rig.a.fill(bytes, 4)).unwrap();
    drop(dropped);
    // SAFETY: the context outlives it, and OpenGL does not use the object.
    let mut again = unsafe { GlBuffer::<u8>::register(&rig.b, name) }.unwrap();
    assert_eq!(again.map(&rig.b, |bytes| rig.b.download(&*bytes)).unwrap(), [4; BYTES]);
    again.unregister().unwrap();
}

#[test]
fn a_drop_waits_for_nothing_and_its_own_thread_unregisters_once_the_device_is_idle() {
    run_each(drivers(), |fake| {
        let (rig, gl) = (Rig::new(), Gl::Fake(fake));
        let [mut dropped, mut kept] = [(); 2].map(|()| gl.buffer(&rig).1);
        dropped.map(&rig.a, |bytes| rig.a.fill(bytes, 4)).unwrap();
        fake.take_stalls();
        drop(dropped);
        kept.map(&rig.a, |_| Ok(())).unwrap();
        assert_eq!((fake.take_stalls(), fake.live_imports()), (vec![], 2));

        let trim = || rig.device.synchronize().and_then(|()| rig.device.pool()?.trim()).unwrap();
        std::thread::scope(|scope| _ = scope.spawn(trim));
        assert_eq!(fake.live_imports(), 2);
        kept.map(&rig.a, |_| Ok(())).unwrap();
        assert_eq!(fake.live_imports(), 1);
        rig.a.synchronize().unwrap();
        drop(kept);
        assert_eq!((fake.take_stalls(), fake.live_imports()), (vec![], 0));
    });
}

on_fake_and_gpu!(with_no_context_the_error_asks_for_one);
fn with_no_context_the_error_asks_for_one(rig: &Rig) {
    // SAFETY: it is refused.
    let registered = unsafe { GlBuffer::<u8>::register(&rig.a, 1) }.map(drop);
    let assert_asks_for_a_context = |result| {
        let error = error_of(result, ErrorKind::Unavailable).to_string();
        assert!(error.contains("make an OpenGL context current on this thread"), "{error}");
    };
    assert_asks_for_a_context(registered);
    if can_name_devices() {
        assert_asks_for_a_context(current_device().map(drop));
    } else {
        error_of(current_device(), ErrorKind::Unsupported);
    }
}
