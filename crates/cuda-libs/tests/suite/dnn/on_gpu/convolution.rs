use cuda_core::Stream;
use cuda_libs::dnn::{self, Activation, ConvolutionOptions, Epilogue, TensorView, TensorViewMut};
use fastrand::Rng;

use super::{Number, Placed, Placement};
use crate::support::stream;

const ACTIVATIONS: [Activation; 5] = [
    Activation::Identity,
    Activation::Relu,
    Activation::Sigmoid,
    Activation::Silu,
    Activation::Tanh,
];

fn activate(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::Identity => x,
        Activation::Relu => {
            if x < 0.0 {
                0.0
            } else {
                x
            }
        }
        Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Activation::Silu => x / (1.0 + (-x).exp()),
        Activation::Tanh => x.tanh(),
        _ => unreachable!(),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub size: usize,
    pub taps: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub batch: usize,
    pub groups: usize,
    /// In each group.
    pub channels: usize,
    /// In each group.
    pub filters: usize,
    pub axes: Vec<Axis>,
}

impl Case {
    /// 3 by 3 filters over square images, padded to keep their size.
    pub fn square(batch: usize, channels: usize, size: usize) -> Self {
        let axis = Axis { size, taps: 3, stride: 1, padding: 1, dilation: 1 };
        Self { batch, groups: 1, channels, filters: channels, axes: vec![axis; 2] }
    }

    fn random(rng: &mut Rng) -> Self {
        let count = rng.usize(1..=3);
        let axis = |_| {
            let (taps, dilation, padding) = (rng.usize(1..=3), rng.usize(1..=2), rng.usize(0..=3));
            let least = ((taps - 1) * dilation + 1).saturating_sub(2 * padding);
            let size = least + rng.usize(0..[97, 12, 4][count - 1]);
            Axis { size, taps, stride: rng.usize(1..=3), padding, dilation }
        };
        let axes = (0..count).map(axis).collect();
        let mut pick =
            |sizes: &[usize]| if rng.u8(..25) == 0 { 0 } else { sizes[rng.usize(..sizes.len())] };
        let (batch, channels, filters) =
            (pick(&[1, 2, 3]), pick(&[1, 1, 3, 5, 8]), pick(&[1, 2, 7, 8]));
        Self { batch, groups: [1, 1, 2, 3][rng.usize(..4)], channels, filters, axes }
    }

    pub fn options(&self) -> ConvolutionOptions {
        let each = |field: fn(&Axis) -> usize| self.axes.iter().map(field).collect::<Vec<_>>();
        let options =
            ConvolutionOptions::new().groups(self.groups).stride(each(|axis| axis.stride));
        options.padding(each(|axis| axis.padding)).dilation(each(|axis| axis.dilation))
    }

    /// Of x, w and y.
    pub fn shapes(&self) -> [Vec<usize>; 3] {
        let (mut x, mut w) = (
            vec![self.batch, self.groups * self.channels],
            vec![self.groups * self.filters, self.channels],
        );
        x.extend(self.axes.iter().map(|axis| axis.size));
        w.extend(self.axes.iter().map(|axis| axis.taps));
        let y = self.options().output_shape(&x, &w).unwrap();
        [x, w, y]
    }

    /// y from x and w, dx from w and dy, and dw from x and dy.
    pub fn reference(&self, x: &[f64], w: &[f64], dy: &[f64]) -> [Vec<f64>; 3] {
        let shapes = self.shapes();
        // For one channel and filter, the places in x, w and y that each product joins.
        let mut joined = vec![[0; 3]];
        for (axis, outputs) in self.axes.iter().zip(&shapes[2][2..]) {
            let pairs =
                (0..*outputs).flat_map(|output| (0..axis.taps).map(move |tap| (output, tap)));
            let inside = pairs.filter_map(|(output, tap)| {
                let at = (output * axis.stride + tap * axis.dilation).checked_sub(axis.padding)?;
                (at < axis.size).then_some([at, tap, output])
            });
            let extend = |[x, w, y]: [usize; 3]| {
                inside.clone().map(move |at| {
                    [x * axis.size + at[0], w * axis.taps + at[1], y * outputs + at[2]]
                })
            };
            joined = joined.into_iter().flat_map(extend).collect();
        }
        let [x_plane, w_plane, y_plane] =
            shapes.each_ref().map(|shape| shape[2..].iter().product::<usize>());
        let [mut y, mut dx, mut dw] = [dy, x, w].map(|like| vec![0.0; like.len()]);
        for plane in 0..self.batch * shapes[2][1] {
            let (image, filter) = (plane / shapes[2][1], plane % shapes[2][1]);
            for channel in 0..self.channels {
                let x_start =
                    (image * shapes[0][1] + filter / self.filters * self.channels + channel)
                        * x_plane;
                let w_start = (filter * self.channels + channel) * w_plane;
                for at in &joined {
                    let (in_x, in_w, in_y) =
                        (x_start + at[0], w_start + at[1], plane * y_plane + at[2]);
                    y[in_y] += x[in_x] * w[in_w];
                    dx[in_x] += dy[in_y] * w[in_w];
                    dw[in_w] += dy[in_y] * x[in_x];
                }
            }
        }
        [y, dx, dw]
    }

    /// Checks all four calls.
    pub fn check<T: Number>(
        &self,
        stream: &Stream,
        rng: &mut Rng,
        placements: [Placement; 3],
        options: &ConvolutionOptions,
    ) {
        let case = format!("{} {self:?} {placements:?}", std::any::type_name::<T>());
        let shapes = self.shapes();
        let [x, w, dy, mut dx, mut dw, mut y] = [0, 1, 2, 0, 1, 2]
            .map(|at| Placed::<T>::random(stream, rng, &shapes[at], placements[at]));
        let [sums, input_gradient, filter_gradient] =
            self.reference(&x.values, &w.values, &dy.values);
        dnn::convolve(stream, x.view(), w.view(), y.view_mut(), options).expect(&case);
        y.assert_is(stream, &sums, &format!("y of {case}"));
        dnn::convolve_input_gradient(stream, dy.view(), w.view(), dx.view_mut(), options)
            .expect(&case);
        dx.assert_is(stream, &input_gradient, &format!("dx of {case}"));
        dnn::convolve_filter_gradient(stream, x.view(), dy.view(), dw.view_mut(), options)
            .expect(&case);
        dw.assert_is(stream, &filter_gradient, &format!("dw of {case}"));

        let (filters, plane) = (shapes[1][0], shapes[2][2..].iter().product::<usize>());
        let skipped = rng.usize(..2);
        let bias: Vec<_> = (0..skipped + filters).map(|_| T::of(rng.f64())).collect();
        let on_device = stream.upload(&bias).unwrap();
        for activation in [ACTIVATIONS[rng.usize(..2)], ACTIVATIONS[rng.usize(1..5)]] {
            let view = (rng.u8(..5) > 0).then(|| on_device.slice(skipped..).unwrap());
            let epilogue = Epilogue::new().activation(activation);
            dnn::convolve_fused(
                stream,
                x.view(),
                w.view(),
                view.map_or(epilogue, |bias| epilogue.bias(bias)),
                y.view_mut(),
                options,
            )
            .expect(&case);
            let added =
                |at: usize| view.map_or(0.0, |_| bias[skipped + at / plane % filters].wide());
            let expected: Vec<_> = sums
                .iter()
                .enumerate()
                .map(|(at, sum)| activate(activation, sum + added(at)))
                .collect();
            y.assert_is(stream, &expected, &format!("{activation:?} of {case}"));
        }
        [x, w, dy].iter().for_each(|input| input.assert_unchanged(stream));
    }
}

fn random_cases<T: Number>(seed: u64) {
    let (stream, mut rng) = (stream(), Rng::with_seed(seed));
    for _ in 0..60 {
        let case = Case::random(&mut rng);
        let all = [Placement::RowMajor, Placement::ChannelsLast, Placement::Scattered];
        let placements = if rng.bool() {
            [all[rng.usize(..2)]; 3]
        } else {
            [(); 3].map(|()| all[rng.usize(..3)])
        };
        let options = case.options().assume_no_nan(rng.bool());
        case.check::<T>(&stream, &mut rng, placements, &options);
    }
    let depthwise = Case { groups: 32, ..Case::square(2, 1, 17) };
    for (case, placement) in [Case::square(2, 32, 9), depthwise]
        .iter()
        .flat_map(|case| [(case, Placement::RowMajor), (case, Placement::ChannelsLast)])
    {
        case.check::<T>(&stream, &mut rng, [placement; 3], &case.options().assume_no_nan(true));
    }
}

/// Convolves single values with a filter of 1 and a bias of 0, in each of 8 channels.
fn activations_keep_special_values<T: Number>() {
    let values = [
        f64::NAN,
        f64::INFINITY,
        f64::NEG_INFINITY,
        1000.0,
        -1000.0,
        20.0,
        -9.0,
        0.7,
        -0.3,
        1e-4,
        0.0,
    ];
    let (stream, values) = (stream(), values.map(T::of));
    let (x, w) = (stream.upload(&values).unwrap(), stream.upload(&[T::of(1.0); 8]).unwrap());
    let (bias, mut y) = (stream.zeros(8).unwrap(), stream.zeros::<T>(8 * values.len()).unwrap());
    for activation in ACTIVATIONS {
        let (x, w) = (
            TensorView::new(&x, [values.len(), 1, 1]).unwrap(),
            TensorView::new(&w, [8, 1, 1]).unwrap(),
        );
        let output = TensorViewMut::new(&mut y, [values.len(), 8, 1]).unwrap();
        dnn::convolve_fused(
            &stream,
            x,
            w,
            Epilogue::new().bias(&bias).activation(activation),
            output,
            &ConvolutionOptions::new(),
        )
        .unwrap();
        for (at, found) in stream.download(&y).unwrap().into_iter().map(T::wide).enumerate() {
            let expected = T::of(activate(activation, values[at / 8].wide())).wide();
            let is_close = (found - expected).abs() <= T::TOLERANCE * expected.abs();
            let is_same = found == expected || (found.is_nan() && expected.is_nan());
            assert!(
                is_close || is_same,
                "{activation:?} of {} is {found}, not {expected}",
                values[at / 8].wide()
            );
        }
    }
}

macro_rules! for_each_type {
    ($($name:ident: $type:ty),*) => {$(
        mod $name {
            #[test]
            #[ignore = "needs a GPU"]
            fn random_convolutions_and_gradients_match_the_reference() {
                super::random_cases::<$type>(stringify!($type).len() as u64 + size_of::<$type>() as u64);
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn activations_keep_special_values() {
                super::activations_keep_special_values::<$type>();
            }
        }
    )*};
}

for_each_type!(in_f32: f32, in_f64: f64);
#[cfg(feature = "half")]
for_each_type!(in_f16: half::f16, in_bf16: half::bf16);

/// One element of a convolution over 64 channels of `value`, with 1 by 1 filters of ones.
fn sum_of_channels(stream: &Stream, value: f32, options: &ConvolutionOptions) -> f32 {
    let (shape, len) = ([32, 64, 32, 32], 32 * 64 * 32 * 32);
    let (x, w) =
        (stream.upload(&vec![value; len]).unwrap(), stream.upload(&[1.0; 64 * 64]).unwrap());
    let mut y = stream.zeros(len).unwrap();
    let (x, w) = (
        TensorView::channels_last(&x, shape).unwrap(),
        TensorView::new(&w, [64, 64, 1, 1]).unwrap(),
    );
    dnn::convolve(stream, x, w, TensorViewMut::channels_last(&mut y, shape).unwrap(), options)
        .unwrap();
    stream.download(y.slice(..1).unwrap()).unwrap()[0]
}

#[test]
#[ignore = "needs a GPU"]
fn f32_is_rounded_to_tf32_only_when_asked() {
    let (stream, value) = (stream(), 1.0 + 2.0_f32.powi(-13));
    assert_eq!(sum_of_channels(&stream, value, &ConvolutionOptions::new()), 64.0 * value);
    let rounded = sum_of_channels(&stream, value, &ConvolutionOptions::new().allow_tf32(true));
    let has_tf32 = stream.device().compute_capability().major() >= 8;
    assert_eq!(rounded, if has_tf32 { 64.0 } else { 64.0 * value });
}

#[test]
#[ignore = "needs a GPU"]
fn gradients_are_the_same_bits_each_time() {
    let (stream, mut rng, case) = (stream(), Rng::with_seed(1), Case::square(8, 16, 28));
    let [x, w, dy] = case
        .shapes()
        .map(|shape| Placed::<f64>::random(&stream, &mut rng, &shape, Placement::RowMajor));
    let mut gradients = || {
        let [mut dx, mut dw] = [&x, &w]
            .map(|like| Placed::random(&stream, &mut rng, &like.shape, Placement::RowMajor));
        dnn::convolve_input_gradient(&stream, dy.view(), w.view(), dx.view_mut(), &case.options())
            .unwrap();
        dnn::convolve_filter_gradient(&stream, x.view(), dy.view(), dw.view_mut(), &case.options())
            .unwrap();
        (dx.read(&stream), dw.read(&stream))
    };
    let first = gradients();
    (0..2).for_each(|_| assert!(gradients() == first));
}

#[test]
#[ignore = "needs a GPU"]
fn the_options_for_engines_keep_results_right() {
    let (stream, mut rng, case) = (stream(), Rng::with_seed(2), Case::square(2, 16, 9));
    for options in [case.options().allow_nondeterminism(true), case.options().workspace_limit(0)] {
        case.check::<f32>(&stream, &mut rng, [Placement::ChannelsLast; 3], &options);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_version_is_that_of_cudnn_9() {
    assert_eq!(dnn::version().unwrap() / 10_000, 9);
}
