//! Arrays, textures and surfaces.

mod kernels;

use cuda_core::ArrayShape::{LayeredLines, LayeredPlanes, Line, Plane, Volume};
use cuda_core::{EdgeMode, ErrorKind, Sampling};

use crate::support::heap::allocations_of;
use crate::support::*;

on_fake_and_gpu!(every_shape_is_copied_in_and_out_in_order_on_any_stream);
fn every_shape_is_copied_in_and_out_in_order_on_any_stream(rig: &Rig) {
    let first = Vec::from_iter((0..30_u16).map(|i| [i, 100 + i]));
    let second = Vec::from_iter(first.iter().rev().copied());
    for shape in
        [Line(30), Plane(5, 6), Volume(5, 3, 2), LayeredLines(10, 3), LayeredPlanes(3, 2, 5)]
    {
        let mut array = rig.a.alloc_array(shape).unwrap();
        let (source, mut copy) = (rig.a.upload(&second).unwrap(), rig.a.alloc(30).unwrap());
        rig.a.copy_to_array(&first[..], &mut array).unwrap();
        rig.stall(&rig.b);
        rig.b.copy_from_array(&array, &mut copy).unwrap();
        rig.c.copy_to_array(&source, &mut array).unwrap();
        assert_eq!((rig.a.download_array(&array).unwrap(), array.shape()), (second.clone(), shape));
        assert_eq!(rig.a.download(&copy).unwrap(), first);
    }
}

on_fake_and_gpu!(a_graph_keeps_its_arrays_and_a_copy_of_their_slices);
fn a_graph_keeps_its_arrays_and_a_copy_of_their_slices(rig: &Rig) {
    let mut copy = rig.a.zeros::<u32>(4).unwrap();
    let graph = rig.a.capture(|stream| {
        let mut array = stream.alloc_array(Plane(2, 2))?;
        stream.copy_to_array(&Vec::from_iter(1..5)[..], &mut array)?;
        assert!(
            refusal(stream.download_array(&array))
                .starts_with("a stream that is being captured only records")
        );
        stream.copy_from_array(&array, &mut copy)
    });
    let mut step = graph.unwrap().instantiate().unwrap();
    rig.b.replay(&mut step).unwrap();
    drop(step);
    assert_eq!(rig.c.download(&copy).unwrap(), [1, 2, 3, 4]);
}

on_fake_and_gpu!(alone each_broken_rule_is_named);
fn each_broken_rule_is_named(rig: &Rig) {
    let (a, plain) = (&rig.a, Sampling::new());
    assert_eq!(
        refusal(a.alloc_array::<u8>(Plane(4, 0))),
        "an array cannot be Plane(4, 0): where it has 0, this device allows 1 to 65536"
    );
    assert!(
        refusal(a.alloc_array::<u8>(LayeredLines(4, usize::MAX))).ends_with("allows 1 to 2048")
    );
    error_of(a.alloc_array::<[f32; 4]>(Volume(4096, 4096, 4096)), ErrorKind::OutOfMemory);

    let mut array = a.alloc_array::<u32>(Plane(2, 2)).unwrap();
    assert!(
        refusal(a.copy_to_array(&[1, 2, 3], &mut array))
            .starts_with("cannot copy 3 elements into 4")
    );
    let mut buffer = a.alloc::<u32>(64).unwrap();
    assert!(
        refusal(a.copy_from_array(&array, &mut buffer))
            .starts_with("cannot copy 4 elements into 64")
    );

    let not_floats = "integers cannot be interpolated or given a border value: use floats, or `normalize_integers`";
    for (sampling, rule) in [
        (plain.interpolate(true), not_floats),
        (plain.border([1.0; 4]), not_floats),
        (plain.normalize_integers(true), "only integers of 8 or 16 bits can be normalized"),
        (plain.edges([EdgeMode::Wrap; 3]), "EdgeMode::Wrap needs `normalize_coordinates`"),
    ] {
        assert_eq!(refusal(array.texture(&sampling)), rule);
    }
    let view = buffer.view();
    for (texture, rule) in [
        (
            view.texture(&plain.edges([EdgeMode::Border; 3])),
            "a texture that is read by index has no",
        ),
        (view.slice(..0).unwrap().texture(&plain), "the texture's length is 0, but must be 1 to"),
        (view.slice(1..).unwrap().texture(&plain), "a texture must start on a 512-byte boundary"),
        (view.texture_2d(4, 0, 8, &plain), "the texture's height is 0, but must be 1 to 65000"),
        (view.texture_2d(4, 2, usize::MAX, &plain), "the texture's pitch is 18446744073709551615,"),
        (
            view.texture_2d(4, 2, 4, &plain),
            "the texture's pitch is 16 bytes, but must be a multiple of 32",
        ),
        (
            view.texture_2d(9, 2, 8, &plain),
            "2 rows of 9 with a pitch of 8 do not fit in 64 elements",
        ),
        (
            view.texture_2d(1, 9, 8, &plain),
            "9 rows of 1 with a pitch of 8 do not fit in 64 elements",
        ),
    ] {
        let error = refusal(texture);
        assert!(error.starts_with(rule), "{error}");
    }
}

#[test]
fn objects_are_made_once_and_destroyed_only_after_their_work() {
    run_each(drivers(), |fake| {
        let Rig { device, a, b, c, add, .. } = &Rig::new();
        let [input, mut output] = [(); 2].map(|()| a.alloc_array::<f32>(Line(4)).unwrap());
        let (buffer, plain) = (a.zeros::<[u8; 2]>(16).unwrap(), Sampling::new());
        let smooth =
            plain.interpolate(true).normalize_coordinates(true).edges([EdgeMode::Mirror; 3]);
        for stream in [a, b, c] {
            let (x, y) = (input.texture(&smooth).unwrap(), buffer.view().texture(&plain).unwrap());
            let mut sum = output.surface_mut().unwrap();
            // SAFETY: the fake runs no kernel.
            let mut launch =
                || unsafe { stream.launch(add, one_thread(), (&x, &y, &mut sum, 0)) }.unwrap();
            launch();
            if stream == a && fake.config().version.0 == 13 {
                assert_eq!(fake.calls_of(&mut launch), ["cuLaunchKernel"]);
                assert_eq!(allocations_of(&mut launch), 0);
            }
        }
        input.texture(&plain).unwrap();
        assert_eq!(
            fake.take_descriptions(),
            [
                "array [4, 0, 0] [32, 1, 2]",
                "array [4, 0, 0] [32, 1, 2]",
                "texture 0 [2, 2, 2, 1, 2]",
                "texture 2 [1, 1, 1, 0, 1]",
                "texture 0 [1, 1, 1, 0, 0]",
            ]
        );
        assert_eq!((fake.texture_objects(), fake.pending() > 0), (4, true));
        drop(buffer);
        assert_eq!((fake.texture_objects(), fake.pending() > 0), (4, true));
        device.synchronize().unwrap();
        assert_once_released(|| fake.texture_objects(), 3);
        drop((input, output));
        assert_eq!(fake.texture_objects(), 0);
    });
}

#[test]
fn an_array_is_refused_on_another_device() {
    run_each(with_devices(2), |_| {
        let array = Rig::on(1).a.alloc_array::<u8>(Line(4)).unwrap();
        assert!(
            refusal(Rig::on(0).a.download_array(&array)).contains("but the stream is on device 0")
        );
    });
}

#[test]
fn each_of_20_000_textures_of_one_buffer_is_made_once() {
    const COUNT: usize = 20_000;
    run(Config::cuda(13, 0), |fake| {
        let buffer = Rig::new().a.alloc::<f32>(COUNT).unwrap();
        for len in (1..=COUNT).chain(1..=COUNT) {
            buffer.slice(..len).unwrap().texture(&Sampling::new()).unwrap();
        }
        assert_eq!(fake.texture_objects(), COUNT);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_buffer_has_20_000_different_textures_on_gpu() {
    const COUNT: usize = 20_000;
    let buffer = Rig::new().a.alloc::<f32>(COUNT).unwrap();
    let handle = |len| {
        let texture = buffer.slice(..len).unwrap().texture(&Sampling::new()).unwrap();
        format!("{texture:?}").split_once("raw: ").unwrap().1.to_owned()
    };
    let handles =
        std::collections::HashSet::<_>::from_iter((1..=COUNT).chain(1..=COUNT).map(handle));
    assert_eq!(handles.len(), COUNT);
}
