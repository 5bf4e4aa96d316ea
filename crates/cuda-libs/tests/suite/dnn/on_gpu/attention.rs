use cuda_core::Stream;
use cuda_libs::dnn::{self, AttentionOptions, Mask};
use fastrand::Rng;
use half::{bf16, f16};

use super::{Number, Placed, Placement};
use crate::support::{on_threads, stream};

#[derive(Clone, Copy, Debug)]
struct Case {
    /// Those of q, and of k and v.
    heads: [usize; 2],
    /// Queries and keys.
    positions: [usize; 2],
    /// Those of q and k, and of v.
    features: [usize; 2],
    mask: Mask,
    placement: Placement,
}

const BATCH: usize = 2;

impl Case {
    fn operands<T: Number>(&self, stream: &Stream, rng: &mut Rng) -> [Placed<T>; 4] {
        [[0, 0, 0], [1, 1, 0], [1, 1, 1], [0, 0, 1]].map(|[heads, positions, features]| {
            let shape =
                [BATCH, self.heads[heads], self.positions[positions], self.features[features]];
            Placed::random(stream, rng, &shape, self.placement)
        })
    }

    fn reference(&self, scale: f64, [q, k, v]: [&[f64]; 3]) -> Vec<f64> {
        let ([queries, keys], [features, value_features]) = (self.positions, self.features);
        let mut output = Vec::new();
        for row in 0..BATCH * self.heads[0] * queries {
            let (first_key, query) =
                (row / queries / (self.heads[0] / self.heads[1]) * keys, row % queries);
            let seen = match self.mask {
                Mask::Causal => keys.min(query + 1),
                Mask::CausalAtEnd => keys - queries + query + 1,
                _ => keys,
            };
            let score = |key| {
                (0..features)
                    .map(|at| q[row * features + at] * k[(first_key + key) * features + at])
                    .sum::<f64>()
            };
            let weights: Vec<_> = (0..seen).map(|key| (scale * score(key)).exp()).collect();
            let total: f64 = weights.iter().sum();
            output.extend((0..value_features).map(|at| {
                (0..seen)
                    .map(|key| weights[key] / total * v[(first_key + key) * value_features + at])
                    .sum::<f64>()
            }));
        }
        output
    }

    fn check<T: Number>(&self, stream: &Stream, rng: &mut Rng) {
        let [q, k, v, mut output] = self.operands::<T>(stream, rng);
        let (options, case) = (AttentionOptions::new().mask(self.mask), format!("{self:?}"));
        // The second scale makes the weights differ enough for a wrong one to show.
        for (options, scale) in
            [(options, (self.features[0].max(1) as f64).powf(-0.5)), (options.scale(1.5), 1.5)]
        {
            dnn::attention(stream, q.view(), k.view(), v.view(), output.view_mut(), &options)
                .expect(&case);
            output.assert_is(
                stream,
                &self.reference(scale, [&q.values, &k.values, &v.values]),
                &case,
            );
        }
        [q, k, v].iter().for_each(|input| input.assert_unchanged(stream));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn attention_matches_the_reference() {
    use Mask::{Causal, CausalAtEnd};
    use Placement::{HeadsInside, RowMajor, Scattered};
    let cases = [
        ([2, 2], [64, 64], [64, 64], Mask::None, RowMajor),
        ([4, 2], [131, 131], [16, 16], Causal, HeadsInside),
        ([3, 1], [37, 101], [32, 32], CausalAtEnd, RowMajor),
        ([2, 2], [67, 13], [128, 128], Causal, RowMajor),
        ([4, 1], [1, 257], [64, 64], CausalAtEnd, HeadsInside),
        ([2, 1], [5, 19], [13, 7], Causal, Scattered),
        ([1, 1], [3, 2], [40, 24], Mask::None, HeadsInside),
        ([2, 2], [3, 5], [0, 8], Mask::None, RowMajor),
        ([4, 2], [5, 1], [8, 8], Mask::None, HeadsInside),
        ([4, 2], [1, 9], [8, 3], Causal, Scattered),
        ([2, 2], [3, 0], [8, 8], Mask::None, Scattered),
        ([2, 2], [0, 3], [8, 8], Causal, RowMajor),
    ];
    // Each is compiled, which takes long enough to be done side by side.
    on_threads(cases.len() as u64, |index, stream| {
        let (heads, positions, features, mask, placement) = cases[index as usize];
        let (case, mut rng) =
            (Case { heads, positions, features, mask, placement }, Rng::with_seed(index));
        if index % 2 == 0 {
            case.check::<f16>(stream, &mut rng)
        } else {
            case.check::<bf16>(stream, &mut rng)
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_has_attention_that_was_compiled_during_its_capture() {
    let case = Case {
        heads: [2, 1],
        positions: [9, 23],
        features: [32; 2],
        mask: Mask::CausalAtEnd,
        placement: Placement::RowMajor,
    };
    let (stream, options) = (stream(), AttentionOptions::new().mask(case.mask).scale(1.25));
    let [q, k, v, mut output] = case.operands::<f16>(&stream, &mut Rng::with_seed(1));
    let expected = case.reference(1.25, [&q.values, &k.values, &v.values]);
    let graph = stream.capture(|stream| {
        dnn::attention(stream, q.view(), k.view(), v.view(), output.view_mut(), &options)
    });
    let mut graph = graph.unwrap().instantiate().unwrap();
    output.assert_unchanged(&stream);
    // The plan runs again with another scale, which must not reach the graph.
    dnn::attention(&stream, q.view(), k.view(), v.view(), output.view_mut(), &options.scale(0.1))
        .unwrap();
    drop((q, k, v));
    stream.replay(&mut graph).unwrap();
    output.assert_is(&stream, &expected, "the replay");
}
