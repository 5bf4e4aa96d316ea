//! The library's ways through one text agree. These need no Python, so they can run in the sanitizer.

use cuda_core::Device;
use half::{bf16, f16};
use llama::{Checkpoint, Element, Model, Sequence};
use safetensors::Dtype;

use crate::folder::{Contents, OUTPUT};

/// The logits after a text that is appended in parts of these lengths.
fn logits<T: Element>(contents: &Contents, parts: &[usize]) -> Vec<f32> {
    let folder = contents.save();
    let stream = Device::new(0).unwrap().stream().unwrap();
    let checkpoint = Checkpoint::open(folder.path()).unwrap();
    let model = Model::<T>::load(&stream, &checkpoint, None).unwrap();
    let mut sequence = Sequence::new(&stream, &model).unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    for len in parts {
        let tokens: Vec<u32> = (0..*len).map(|_| random.u32(..50)).collect();
        let likeliest = sequence.append(&tokens).unwrap();
        // A refusal changes nothing.
        assert!(sequence.append(&[1, 50]).is_err() && sequence.append(&[1; 600]).is_err());
        let logits = sequence.logits().unwrap();
        let greatest = logits.iter().copied().fold(f32::MIN, f32::max);
        assert_eq!(logits.iter().position(|logit| *logit == greatest), Some(likeliest as usize));
    }
    sequence.logits().unwrap()
}

/// The tolerance is a share of the greatest logit.
#[track_caller]
fn assert_near(actual: &[f32], expected: &[f32], tolerance: f32) {
    let greatest = expected.iter().fold(0.0, |greatest, logit| logit.abs().max(greatest));
    let is_near = |(a, b): (&f32, &f32)| (a - b).abs() < tolerance * greatest;
    assert!(actual.iter().zip(expected).all(is_near), "{actual:?} is not near {expected:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_that_was_captured_at_the_first_token_serves_a_cache_that_has_grown() {
    // A position takes 4 KiB, so a replay is the first to use the page that begins at 512.
    let contents = Contents::new(256);
    let in_turns = [1, 1, 508, 1, 1, 1, 1, 85, 1];
    assert_near(&logits::<f32>(&contents, &in_turns), &logits::<f32>(&contents, &[600]), 2e-5);
}

#[test]
#[ignore = "needs a GPU"]
fn launches_and_a_graph_agree_in_each_precision_with_odd_sizes() {
    let contents = Contents::new(6);
    let expected = logits::<f32>(&contents, &[11]);
    assert_near(&logits::<f32>(&contents, &[1; 11]), &expected, 2e-5);
    for parts in [&[11][..], &[3, 1, 6, 1]] {
        assert_near(&logits::<f16>(&contents, parts), &expected, 1e-2);
        assert_near(&logits::<bf16>(&contents, parts), &expected, 8e-2);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn tensors_of_mixed_types_give_the_logits_of_their_values_in_a_graph() {
    let (mut mixed, mut rounded) = (Contents::new(8), Contents::new(8));
    for (index, (name, (dtype, _, bytes))) in mixed.tensors.iter_mut().enumerate() {
        *dtype = [Dtype::BF16, Dtype::F16][index % 2];
        let round = |bytes| match (bytemuck::pod_read_unaligned(bytes), *dtype) {
            (value, Dtype::F16) => {
                (f16::from_f32(value).to_le_bytes(), f16::from_f32(value).to_f32())
            }
            (value, _) => (bf16::from_f32(value).to_le_bytes(), bf16::from_f32(value).to_f32()),
        };
        let (halves, values): (Vec<_>, Vec<_>) = bytes.chunks(4).map(round).unzip();
        rounded.tensors.get_mut(name).unwrap().2 = bytemuck::cast_slice(&values).to_vec();
        *bytes = halves.concat();
    }
    assert_eq!(logits::<f32>(&mixed, &[5, 1]), logits::<f32>(&rounded, &[5, 1]));
}

#[test]
#[ignore = "needs a GPU"]
fn one_logit_that_is_not_finite_is_an_error() {
    let mut contents = Contents::new(8);
    contents.tensors.get_mut(OUTPUT).unwrap().2[4000..4004]
        .copy_from_slice(&f32::NAN.to_le_bytes());
    let folder = contents.save();
    let stream = Device::new(0).unwrap().stream().unwrap();
    let model =
        Model::<f32>::load(&stream, &Checkpoint::open(folder.path()).unwrap(), None).unwrap();
    assert_eq!(
        Sequence::new(&stream, &model).unwrap().append(&[1, 2]).unwrap_err().to_string(),
        "the logits are not finite: the weights are damaged, or the model overflows f16 and needs \
         another precision"
    );
}
