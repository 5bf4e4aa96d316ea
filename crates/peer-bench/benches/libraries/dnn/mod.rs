//! Convolutions and attention, beside cuDNN with a kept plan and PyTorch.

mod raw;

use std::cell::RefCell;
use std::time::Instant;

use cuda_core::{Buffer, Device, Stream, ext};
use cuda_libs::dnn::{
    self, Activation, AttentionOptions, ConvolutionOptions, Element, Epilogue, Mask, TensorView,
    TensorViewMut,
};
use half::f16;
use peer_bench::{Contender, is_wanted, play};

use crate::python::Python;

const ROUNDS: usize = 9;
/// About how long each contender's turn takes.
const TURN_SECONDS: f64 = 2e-3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Pass {
    Forward,
    InputGradient,
    FilterGradient,
    Relu,
    Silu,
}

/// A convolution of square images, padded by half its taps: `f16` in NHWC, or else `f32` in NCHW.
struct Layer {
    batch: usize,
    channels: usize,
    size: usize,
    filters: usize,
    taps: usize,
    stride: usize,
    groups: usize,
    is_half: bool,
}

impl Layer {
    fn shapes(&self) -> [[usize; 4]; 3] {
        let Self { batch, channels, size, filters, taps, stride, groups, .. } = *self;
        let output = size.div_ceil(stride);
        [
            [batch, channels, size, size],
            [filters, channels / groups, taps, taps],
            [batch, filters, output, output],
        ]
    }
}

struct Arena<'a> {
    stream: &'a Stream,
    cudnn: raw::Cudnn<'a>,
    python: Option<RefCell<Python>>,
}

pub fn run() {
    if !is_wanted("dnn") {
        return;
    }
    let python = Python::start("PyTorch", include_str!("peer.py")).map(RefCell::new);
    let stream = &Device::new(0).unwrap().stream().unwrap();
    println!("cuDNN {}", dnn::version().unwrap());
    let cudnn = ext::with_context(stream.device(), || Ok(raw::Cudnn::new(stream))).unwrap();
    let arena = Arena { stream, cudnn, python };
    let layers = [
        [1, 64, 14, 64, 3, 1, 1],
        [32, 3, 224, 64, 7, 2, 1],
        [32, 64, 56, 64, 3, 1, 1],
        [32, 1024, 14, 256, 1, 1, 1],
        [32, 144, 56, 144, 3, 1, 144],
        [8, 320, 64, 320, 3, 1, 1],
    ];
    for [batch, channels, size, filters, taps, stride, groups] in layers {
        let layer =
            |is_half| Layer { batch, channels, size, filters, taps, stride, groups, is_half };
        arena.convolutions(&layer(true), f16::from_f32(0.5));
        arena.convolutions(&layer(false), 0.5_f32);
    }
    for shape in [
        [1, 8, 128, 64],
        [8, 12, 512, 64],
        [4, 16, 1024, 64],
        [1, 32, 2048, 128],
        [1, 32, 8192, 128],
    ] {
        arena.attention(shape);
    }
}

impl Arena<'_> {
    fn filled<T: Element>(&self, shape: [usize; 4], value: T) -> Buffer<T> {
        let mut buffer = self.stream.alloc(shape.iter().product()).unwrap();
        self.stream.fill(&mut buffer, value).unwrap();
        buffer
    }

    fn convolutions<T: Element>(&self, layer: &Layer, value: T) {
        let (stream, shapes) = (self.stream, layer.shapes());
        let Layer { batch, channels, size, filters, taps, stride, groups, is_half } = *layer;
        let options = ConvolutionOptions::new()
            .stride([stride])
            .padding([taps / 2])
            .groups(groups)
            .assume_no_nan(true);
        let (inputs, bias) =
            (shapes.map(|shape| self.filled(shape, value)), self.filled([filters, 1, 1, 1], value));
        let view = |at: usize| match is_half {
            true => TensorView::channels_last(&inputs[at], shapes[at]).unwrap(),
            false => TensorView::new(&inputs[at], shapes[at]).unwrap(),
        };
        let (x, w, dy) = (view(0), view(1), view(2));
        for (pass, written) in [
            (Pass::Forward, 2),
            (Pass::InputGradient, 0),
            (Pass::FilterGradient, 1),
            (Pass::Relu, 2),
            (Pass::Silu, 2),
        ] {
            let mut output = self.filled(shapes[written], value);
            let mut addresses = [&inputs[0], &inputs[1], &inputs[2], &bias].map(Buffer::address);
            addresses[written] = output.address();
            let mut output =
                TensorViewMut::with_strides(&mut output, shapes[written], view(written).strides())
                    .unwrap();
            let ours = || {
                let fused = |activation, y| {
                    let epilogue = Epilogue::new().bias(&bias).activation(activation);
                    dnn::convolve_fused(stream, x, w, epilogue, y, &options)
                };
                match pass {
                    Pass::Forward => dnn::convolve(stream, x, w, &mut output, &options),
                    Pass::InputGradient => {
                        dnn::convolve_input_gradient(stream, dy, w, &mut output, &options)
                    }
                    Pass::FilterGradient => {
                        dnn::convolve_filter_gradient(stream, x, dy, &mut output, &options)
                    }
                    Pass::Relu => fused(Activation::Relu, &mut output),
                    Pass::Silu => fused(Activation::Silu, &mut output),
                }
                .unwrap();
            };
            let name = format!(
                "dnn {pass:?} {} {:?} * {:?}",
                if is_half { "f16" } else { "f32" },
                shapes[0],
                shapes[1]
            );
            let request = format!(
                "{pass:?} {batch} {channels} {size} {filters} {taps} {stride} {groups} {}",
                u8::from(is_half)
            );
            self.contest(&name, ours, || self.cudnn.convolution(layer, pass, addresses), &request);
        }
    }

    fn attention(&self, shape: [usize; 4]) {
        let [q, k, v, mut output] = [(); 4].map(|()| self.filled(shape, f16::from_f32(0.5)));
        let addresses = [&q, &k, &v, &output].map(Buffer::address);
        let [q, k, v] = [&q, &k, &v].map(|buffer| TensorView::new(buffer, shape).unwrap());
        let (mut output, options) = (
            TensorViewMut::new(&mut output, shape).unwrap(),
            AttentionOptions::new().mask(Mask::Causal),
        );
        let ours = || dnn::attention(self.stream, q, k, v, &mut output, &options).unwrap();
        let request = format!("attention {}", shape.map(|size| size.to_string()).join(" "));
        self.contest(
            &format!("dnn attention {shape:?}"),
            ours,
            || self.cudnn.attention(shape, addresses),
            &request,
        );
    }

    /// Each turn queues some calls and waits for them. Ours comes first, so others are given as
    /// multiples of it.
    fn contest(
        &self,
        name: &str,
        mut ours: impl FnMut(),
        raw: impl FnOnce() -> Option<raw::Plan>,
        request: &str,
    ) {
        let device = self.stream.device();
        let turn = |count: u32, call: &mut dyn FnMut()| {
            // The GPU takes a while to come back from Python's process.
            drop(self.stream.zeros::<u32>(1).unwrap());
            self.stream.synchronize().unwrap();
            let start = Instant::now();
            (0..count).for_each(|_| call());
            self.stream.synchronize().unwrap();
            start.elapsed().as_secs_f64() / f64::from(count)
        };
        turn(1, &mut ours);
        let count = (TURN_SECONDS / turn(2, &mut ours)).ceil() as u32;
        let plan = ext::with_context(device, || Ok(raw())).unwrap();
        play(name, ROUNDS, || {
            let mut contenders: Vec<Contender<'_>> =
                vec![("cuda-libs", Box::new(|| turn(count, &mut ours)))];
            if let Some(plan) = &plan {
                // SAFETY: the caller's buffers are alive, and used on this stream only.
                let calls = move || Ok(turn(count, &mut || unsafe { plan.run() }));
                contenders
                    .push(("raw", Box::new(move || ext::with_context(device, calls).unwrap())));
            }
            if let Some(python) = &self.python {
                contenders.push((
                    "PyTorch",
                    Box::new(move || python.borrow_mut().ask(&format!("{count} {request}"))),
                ));
            }
            contenders
        });
    }
}
