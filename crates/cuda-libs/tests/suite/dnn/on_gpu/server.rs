//! Convolutions among threads, streams and graphs, and with little memory.

use cuda_core::{Buffer, Result, Stream};
use cuda_libs::dnn::{self, Activation, ConvolutionOptions, Epilogue, TensorView, TensorViewMut};
use fastrand::Rng;

use super::convolution::Case;
use super::{Placed, Placement};
use crate::support::{self, alone_on_gpu, hold, on_threads};

/// Sums each pair of neighbours among `len` ones, and adds a bias of 1.
fn sum_pairs(stream: &Stream, ones: &Buffer<f32>, len: usize, y: &mut Buffer<f32>) -> Result<()> {
    let (x, w) = (
        TensorView::new(ones.slice(..len)?, [1, 1, len])?,
        TensorView::new(ones.slice(..2)?, [1, 1, 2])?,
    );
    let y = TensorViewMut::new(y.slice_mut(..len - 1)?, [1, 1, len - 1])?;
    dnn::convolve_fused(
        stream,
        x,
        w,
        Epilogue::new().bias(ones.slice(..1)?),
        y,
        &ConvolutionOptions::new(),
    )
}

#[test]
#[ignore = "needs a GPU"]
fn threads_share_plans() {
    on_threads(8, |index, stream| {
        let (case, mut rng) = (Case { groups: 2, ..Case::square(2, 4, 7) }, Rng::with_seed(index));
        (0..10).for_each(|_| {
            case.check::<f32>(stream, &mut rng, [Placement::RowMajor; 3], &case.options())
        });
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_of_the_first_calls_outlives_their_plans_and_inputs() {
    alone_on_gpu(|stream| {
        let (case, mut rng) = (Case::square(2, 8, 9), Rng::with_seed(1));
        let (shapes, options) = (case.shapes(), case.options());
        let placements = [Placement::Scattered, Placement::RowMajor, Placement::ChannelsLast];
        let [x, w, dy, mut dx, mut dw, mut y] = [0, 1, 2, 0, 1, 2]
            .map(|at| Placed::<f32>::random(stream, &mut rng, &shapes[at], placements[at]));
        let [sums, input_gradient, filter_gradient] =
            case.reference(&x.values, &w.values, &dy.values);
        let graph = stream.capture(|stream| {
            dnn::convolve_fused(
                stream,
                x.view(),
                w.view(),
                Epilogue::new().activation(Activation::Tanh),
                y.view_mut(),
                &options,
            )?;
            dnn::convolve_input_gradient(stream, dy.view(), w.view(), dx.view_mut(), &options)?;
            dnn::convolve_filter_gradient(stream, x.view(), dy.view(), dw.view_mut(), &options)
        });
        let mut graph = graph.unwrap().instantiate().unwrap();
        y.assert_unchanged(stream);
        drop((x, w, dy));

        // More shapes than are kept.
        let (ones, mut output) =
            (stream.upload(&[1.0; 1100]).unwrap(), stream.zeros(1099).unwrap());
        (2..=1100).for_each(|len| sum_pairs(stream, &ones, len, &mut output).unwrap());
        assert_eq!(stream.download(&output).unwrap(), [3.0; 1099]);
        stream.device().synchronize().unwrap();

        (0..2).for_each(|_| stream.replay(&mut graph).unwrap());
        y.assert_is(stream, &sums.into_iter().map(f64::tanh).collect::<Vec<_>>(), "y");
        dx.assert_is(stream, &input_gradient, "dx");
        dw.assert_is(stream, &filter_gradient, "dw");
    });
}

#[test]
#[ignore = "needs a GPU"]
fn warm_calls_do_not_wait_for_a_held_stream() {
    alone_on_gpu(|stream| {
        let (ones, other) = (stream.upload(&[1.0; 9]).unwrap(), support::stream());
        let [mut held, mut free] = [(); 2].map(|()| stream.zeros(8).unwrap());
        // Making a handle waits for the device. While a graph has the first, a second is made.
        let graph = stream.capture(|stream| sum_pairs(stream, &ones, 9, &mut held)).unwrap();
        sum_pairs(&other, &ones, 9, &mut free).unwrap();
        drop(graph);
        other.fill(&mut free, 0.0).unwrap();
        stream.device().synchronize().unwrap();
        let hold = hold(stream);
        sum_pairs(stream, &ones, 9, &mut held).unwrap();

        sum_pairs(&other, &ones, 9, &mut free).unwrap();
        assert_eq!(other.download(&free).unwrap(), [3.0; 8]);
        hold.release();
        assert_eq!(stream.download(&held).unwrap(), [3.0; 8]);
    });
}

/// These measure or fill the device's memory, so they need it to themselves.
mod full {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    #[ignore = "needs a GPU"]
    fn tensors_may_have_more_elements_than_32_bits_count() {
        alone_on_gpu(|stream| {
            let (shape, image) = ([257, 8, 1024, 1024], 8 * MIB);
            let [mut x, mut y] = [(); 2].map(|()| stream.zeros::<f32>(257 * image).unwrap());
            stream.fill(x.slice_mut(256 * image..).unwrap(), 1.0).unwrap();
            let (w, bias) =
                (stream.upload(&[1.0; 64]).unwrap(), stream.upload(&[100.0; 8]).unwrap());
            let (x, w) =
                (TensorView::new(&x, shape).unwrap(), TensorView::new(&w, [8, 8, 1, 1]).unwrap());
            for activation in [Activation::Silu, Activation::Relu] {
                stream.fill(&mut y, 0.0).unwrap();
                let output = TensorViewMut::new(&mut y, shape).unwrap();
                dnn::convolve_fused(
                    stream,
                    x,
                    w,
                    Epilogue::new().bias(&bias).activation(activation),
                    output,
                    &ConvolutionOptions::new(),
                )
                .unwrap();
                let at = |index| stream.download(y.slice(index..=index).unwrap()).unwrap()[0];
                assert_eq!(
                    [0, 256 * image - 1, 256 * image, 257 * image - 1].map(at),
                    [100.0, 100.0, 108.0, 108.0]
                );
            }
        });
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn short_lived_streams_leave_memory_bounded() {
        alone_on_gpu(|stream| {
            let ones = stream.upload(&[1.0; 9]).unwrap();
            let requests = |count| {
                for stream in (0..count).map(|_| support::stream()) {
                    let mut y = stream.alloc(8).unwrap();
                    sum_pairs(&stream, &ones, 9, &mut y).unwrap();
                    assert_eq!(stream.download(&y).unwrap(), [3.0; 8]);
                }
                stream.device().free_memory().unwrap()
            };
            let (before, after) = (requests(10), requests(2000));
            assert!(before < after + 64 * MIB, "{before} bytes were free, and then {after}");
        });
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_workspace_that_does_not_fit_gives_way_to_an_engine_that_needs_less() {
        alone_on_gpu(|stream| {
            // For f32 in NHWC, the quick engines convert x and y in a workspace of 512 MiB.
            let (shape, len) = ([64, 64, 128, 128], 64 * 64 * 128 * 128);
            let [mut x, mut y, mut w] =
                [len, len, 64 * 64 * 9].map(|len| stream.alloc::<f32>(len).unwrap());
            [&mut x, &mut w].into_iter().for_each(|ones| stream.fill(ones, 1.0).unwrap());
            let mut convolve = || {
                stream.fill(&mut y, 0.0).unwrap();
                let (x, w) = (
                    TensorView::channels_last(&x, shape)?,
                    TensorView::channels_last(&w, [64, 64, 3, 3])?,
                );
                dnn::convolve(
                    stream,
                    x,
                    w,
                    TensorViewMut::channels_last(&mut y, shape)?,
                    &ConvolutionOptions::new().padding([1]),
                )?;
                stream.download(y.slice(len - 1..)?)
            };
            assert!((convolve().unwrap()[0] - 256.0).abs() < 1e-2);
            let mut ballast = Vec::new();
            for bytes in [4096 * MIB, 512 * MIB, 128 * MIB] {
                ballast.extend(std::iter::from_fn(|| stream.alloc::<u8>(bytes).ok()));
            }
            ballast.pop();
            assert!((convolve().unwrap()[0] - 256.0).abs() < 1e-2);
        });
    }
}
