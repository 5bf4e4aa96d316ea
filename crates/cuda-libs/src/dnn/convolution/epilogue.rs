//! Adding a bias and applying an activation with a kernel of our own, where no engine does.

use cuda_core::arguments::Nullable;
use cuda_core::{LaunchConfig, Result, Stream, View, ViewMut};

use crate::common::shipped::{ShippedKernels, fill_in};
use crate::dnn::element::{DataType, Element};
use crate::dnn::layout::TensorLayout;
use crate::dnn::staging::ALIGNMENT;

const THREADS_PER_BLOCK: usize = 256;

static KERNELS: ShippedKernels<DataType> = ShippedKernels::new(ptx_for);

/// A function that is applied to each element of a convolution's output, after the bias.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `x`.
    #[default]
    Identity,
    /// `max(x, 0)`.
    Relu,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// `x * sigmoid(x)`.
    #[doc(alias = "Swish")]
    Silu,
    /// `tanh(x)`.
    Tanh,
}

/// What [`convolve_fused`](super::convolve_fused) does to a convolution's output. By default, nothing.
///
/// ```no_run
/// use cuda_libs::dnn::{Activation, Epilogue};
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let bias = stream.upload(&[0.5_f32; 64])?;
/// let epilogue = Epilogue::new().bias(&bias).activation(Activation::Relu);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Epilogue<'a, T: Element> {
    bias: Option<View<'a, T>>,
    activation: Activation,
}

impl<T: Element> Default for Epilogue<'_, T> {
    fn default() -> Self {
        Self { bias: None, activation: Activation::Identity }
    }
}

impl<'a, T: Element> Epilogue<'a, T> {
    /// No bias and no activation.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a number to each channel of the output, so it has an element for each filter.
    pub fn bias(self, bias: impl Into<View<'a, T>>) -> Self {
        Self { bias: Some(bias.into()), ..self }
    }

    /// Applies a function to each element last.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    pub(super) fn untyped(self) -> Result<UntypedEpilogue<'a>> {
        let bias = self.bias.map(View::cast).transpose()?;
        Ok(UntypedEpilogue { bias, activation: self.activation })
    }
}

/// An [`Epilogue`] without its element type.
#[derive(Clone, Copy)]
pub(super) struct UntypedEpilogue<'a> {
    /// An element for each channel.
    pub(super) bias: Option<View<'a, u8>>,
    pub(super) activation: Activation,
}

impl UntypedEpilogue<'_> {
    pub(super) const NONE: Self = Self { bias: None, activation: Activation::Identity };

    /// Applies it in place to a tensor that is packed, aligned and not empty.
    pub(super) fn apply(
        &self,
        stream: &Stream,
        data_type: DataType,
        y: ViewMut<'_, u8>,
        layout: &TensorLayout,
    ) -> Result<()> {
        if self.bias.is_none() && self.activation == Activation::Identity {
            return Ok(());
        }
        let kernel = KERNELS.get_variant(stream.device(), data_type, "finish_convolution")?;
        let blocks = y.len().div_ceil(ALIGNMENT).div_ceil(THREADS_PER_BLOCK);
        let config = LaunchConfig::new(blocks as u32, THREADS_PER_BLOCK as u32);
        let (len, channels, channel_stride) = (layout.len(), layout.shape[1], layout.strides[1]);
        let arguments =
            (y, Nullable(self.bias), len, channels, channel_stride, self.activation as u32);
        // SAFETY: these are the kernel's parameters. It updates the `len` elements of y, and reads
        // `channels` elements of the bias unless that is null.
        unsafe { crate::common::launch(stream, &kernel, config, arguments) }
    }
}

/// Finishes `%element`, and steps to the next element's channel. NaN stays NaN.
const FINISH_ELEMENT: &str = "
    mov.$STORED %stored, 0;
    mad.lo.u64 %at, %channel, $BYTES, %bias;
    @%has_bias ld.global.nc.$STORED %stored, [%at];
    $WIDEN;
    mov.$REAL %addend, %value;
    mov.$STORED %stored, %element;
    $WIDEN;
    add.$REAL %value, %value, %addend;
    setp.lt.and.$REAL %applies, %value, 0.0, %is_relu;
    @%applies mov.$REAL %value, 0.0;
    setp.num.and.$REAL %applies, %value, %value, %is_smooth;
    @%applies call (%value), activate, (%value, %activation);
    $NARROW;
    mov.$STORED %element, %stored;
    add.u64 %within, %within, 1;
    setp.eq.u64 %wraps, %within, %stride;
    @%wraps mov.u64 %within, 0;
    @%wraps add.u64 %channel, %channel, 1;
    setp.eq.u64 %wraps, %channel, %channels;
    @%wraps mov.u64 %channel, 0;";

/// The instructions that load a thread's 16 bytes into the `%element` registers, and that store them.
fn vector_access(data_type: DataType) -> (String, String) {
    let (shape, registers) = match data_type.bytes() {
        8 => ("v2.b64", "{%element0, %element1}"),
        4 => ("v4.b32", "{%element0, %element1, %element2, %element3}"),
        _ => ("v4.b32", "{%word0, %word1, %word2, %word3}"),
    };
    let mut load = format!("ld.global.{shape} {registers}, [%address];");
    let mut store = format!("st.global.{shape} [%address], {registers};");
    for word in (0..4).filter(|_| data_type.is_half()) {
        let pair = format!("{{%element{}, %element{}}}", 2 * word, 2 * word + 1);
        load = format!("{load} mov.b32 {pair}, %word{word};");
        store = format!("mov.b32 %word{word}, {pair}; {store}");
    }
    (load, store)
}

/// Fills in `epilogue.ptx`, whose head explains each name.
fn ptx_for(data_type: DataType) -> String {
    let (target, widen, narrow) = match data_type {
        DataType::F16 => ("sm_50", "cvt.f32.f16 %value, %stored", "cvt.rn.f16.f32 %stored, %value"),
        DataType::Bf16 => {
            ("sm_80", "mov.b32 %value, {0, %stored}", "cvt.rn.bf16.f32 %stored, %value")
        }
        _ => ("sm_50", "mov.$REAL %value, %stored", "mov.$REAL %stored, %value"),
    };
    let (bits, fraction_bits, exponent_bias, lowest, terms) = match data_type.accumulator() {
        DataType::F64 => ("64", "52", "1023", "-708.0", 13),
        _ => ("32", "23", "127", "-87.0", 7),
    };
    let series: String = (2..=terms)
        .rev()
        .map(|term| {
            format!(
                "mul.$REAL %term, %rest, {:.20}; fma.rn.$REAL %series, %series, %term, 1.0;\n",
                1.0 / f64::from(term)
            )
        })
        .collect();
    let lanes = ALIGNMENT / data_type.bytes();
    let finish = |lane| FINISH_ELEMENT.replace("%element", &format!("%element{lane}"));
    let (load, store) = vector_access(data_type);
    fill_in(
        include_str!("epilogue.ptx"),
        &[
            ("$TARGET", target),
            ("$LOAD_ALL", &load),
            ("$STORE_ALL", &store),
            ("$FINISH_ALL", &(0..lanes).map(finish).collect::<String>()),
            ("$FINISH_FIRST", &finish(0)),
            ("$WIDEN", widen),
            ("$NARROW", narrow),
            ("$SERIES", &series),
            ("$REAL", &format!("f{bits}")),
            ("$INTEGER", &format!("s{bits}")),
            ("$WORD", &format!("b{bits}")),
            ("$STORED", &format!("b{}", 8 * data_type.bytes())),
            ("$BYTES", &data_type.bytes().to_string()),
            ("$LANES", &lanes.to_string()),
            ("$FRACTION_BITS", fraction_bits),
            ("$EXPONENT_BIAS", exponent_bias),
            ("$LOWEST", lowest),
        ],
    )
}
