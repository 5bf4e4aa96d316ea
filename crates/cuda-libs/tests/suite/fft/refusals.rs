//! What is refused before cuFFT is loaded.

use cuda_core::ErrorKind;
use cuda_libs::fft::{self, Complex, Transform};

use crate::support::{error_of, on_fake, refusal};

type C32 = Complex<f32>;

#[test]
fn wrong_shapes_axes_and_strides_are_named() {
    let says = |outcome, text| {
        let message = refusal::<Transform>(outcome);
        assert!(message.starts_with(text), "{message}");
    };
    says(Transform::new(&[]), "a transform runs along 1 to 3 axes, not 0");
    says(Transform::new(&[2; 4]), "a transform runs along 1 to 3 axes, not 4");
    says(Transform::along(&[2; 9], &[0]), "the shape has 9 axes, but the most is 8");
    says(Transform::along(&[2, 3], &[2]), "the shape [2, 3] has no axis 2");
    says(Transform::along(&[2, 3], &[1, 1]), "the axes [1, 1] name axis 1 twice");
    says(Transform::new(&[1 << 32, 0, 1 << 32]), "the shape [4294967296, 0, 4294967296] has more");
    let plane = Transform::new(&[2, 3]).unwrap();
    says(plane.signal_strides(&[1]), "the signal has the strides [1], but the shape [2, 3] has 2");
    says(plane.spectrum_strides(&[1; 3]), "the spectrum has the strides [1, 1, 1], but");
}

#[test]
fn a_real_transform_halves_the_last_axis_that_is_named() {
    let half = |shape, axes| Transform::along(shape, axes).unwrap().half_spectrum_shape();
    assert_eq!(half(&[6, 7, 8], &[0, 1]), [6, 4, 8]);
    assert_eq!(half(&[6, 7, 8], &[2, 0]), [4, 7, 8]);
    assert_eq!(half(&[1, 0], &[0]), [1, 0]);
    assert_eq!(half(&[1, 0], &[1]), [1, 0]);
}

#[test]
fn views_that_do_not_fit_are_named() {
    on_fake(|stream| {
        let (complex, real) =
            (|len| stream.zeros::<C32>(len).unwrap(), |len| stream.zeros::<f32>(len).unwrap());
        let says = |outcome, text| {
            let message = refusal::<()>(outcome);
            assert!(message.starts_with(text), "{message}");
        };
        let plane = Transform::new(&[2, 5]).unwrap();
        says(
            fft::forward(stream, &plane, &complex(9), &mut complex(10)),
            "the signal of shape [2, 5] has 10 elements, but its view has 9",
        );
        says(
            fft::inverse(stream, &plane, &complex(11), &mut complex(10)),
            "the spectrum of shape [2, 5] has 10 elements, but its view has 11",
        );
        says(
            fft::forward_real(stream, &plane, &real(10), &mut complex(10)),
            "the spectrum of shape [2, 3] has 6 elements, but its view has 10",
        );
        says(
            fft::inverse_real(stream, &plane, &complex(6), &mut real(8)),
            "the signal of shape [2, 5] has 10 elements, but its view has 8",
        );
        says(
            fft::forward_real_in_place(stream, &plane, &mut real(10)),
            "a real signal of shape [2, 5] needs 12 elements to be transformed in place, but its view \
             has 10: pad axis 1 from 5 to 6 elements",
        );
        says(
            fft::forward(
                stream,
                &plane.signal_strides(&[6, 1]).unwrap(),
                &complex(10),
                &mut complex(10),
            ),
            "the signal of shape [2, 5] with strides [6, 1] reaches over 11 elements, but its view has 10",
        );
        let vast = plane.spectrum_strides(&[1, usize::MAX]).unwrap();
        says(
            fft::forward(stream, &vast, &complex(10), &mut complex(10)),
            "the spectrum of shape [2, 5] with strides [1, 18446744073709551615] reaches over",
        );
        let frames = plane.signal_strides(&[4, 1]).unwrap();
        let overlaps = "the signal of shape [2, 5] with strides [4, 1] may overlap itself";
        says(fft::inverse(stream, &frames, &complex(10), &mut complex(10)), overlaps);
        says(fft::forward_in_place(stream, &frames, &mut complex(10)), overlaps);
    });
}

#[test]
fn only_a_transform_that_is_not_empty_needs_the_library() {
    on_fake(|stream| {
        let mut none = stream.zeros::<C32>(0).unwrap();
        fft::forward_in_place(stream, &Transform::along(&[0, 8], &[1]).unwrap(), &mut none)
            .unwrap();
        let mut some = stream.zeros::<C32>(8).unwrap();
        let outcome = fft::forward_in_place(stream, &Transform::new(&[8]).unwrap(), &mut some);
        let message = error_of(outcome, ErrorKind::Unavailable).to_string();
        assert!(message.to_lowercase().contains("cufft"), "{message}");
    });
}
