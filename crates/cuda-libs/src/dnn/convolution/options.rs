//! A convolution's settings, and the shapes that they imply.

use cuda_core::Result;

use crate::common::{invalid, narrow};
use crate::dnn::backend::Window;
use crate::dnn::layout::{Axes, MOST_AXES};

/// The batch or the filters, and the channels.
const LEADING_AXES: usize = 2;

/// A convolution's settings. By default it has stride 1, no padding, no dilation and one group.
///
/// A stride, padding or dilation is one number for all spatial axes, or one for each.
///
/// ```
/// use cuda_libs::dnn::ConvolutionOptions;
///
/// let stem = ConvolutionOptions::new().stride([2]).padding([3, 3]);
/// assert_eq!(stem.output_shape([8, 3, 224, 224], [64, 3, 7, 7])?, [8, 64, 112, 112]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct ConvolutionOptions {
    window: Window,
    pub(super) groups: usize,
    pub(super) assumes_no_nan: bool,
    pub(super) allows_tf32: bool,
    pub(super) allows_nondeterminism: bool,
    pub(super) workspace_limit: Option<usize>,
}

impl Default for ConvolutionOptions {
    fn default() -> Self {
        let [stride, padding, dilation] = [1, 0, 1].map(|value| Axes::of(&[value]));
        Self {
            window: Window { stride, padding, dilation },
            groups: 1,
            assumes_no_nan: false,
            allows_tf32: false,
            allows_nondeterminism: false,
            workspace_limit: None,
        }
    }
}

impl ConvolutionOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// How far the filter moves from one output to the next.
    pub fn stride(mut self, stride: impl AsRef<[usize]>) -> Self {
        self.window.stride = Axes::of(stride.as_ref());
        self
    }

    /// How many zeros are taken to lie before the input, and as many after it.
    pub fn padding(mut self, padding: impl AsRef<[usize]>) -> Self {
        self.window.padding = Axes::of(padding.as_ref());
        self
    }

    /// How far apart the filter's taps are.
    pub fn dilation(mut self, dilation: impl AsRef<[usize]>) -> Self {
        self.window.dilation = Axes::of(dilation.as_ref());
        self
    }

    /// Divides the channels and the filters into groups that are convolved apart. With a group for
    /// each channel, the convolution is depthwise.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Lets tensor cores round `f32` inputs to TF32's 11 bits, as PyTorch does by default.
    pub fn allow_tf32(self, allows_tf32: bool) -> Self {
        Self { allows_tf32, ..self }
    }

    /// Allows engines whose last bits differ from run to run, as PyTorch does by default. Some
    /// gradients are quicker so.
    pub fn allow_nondeterminism(self, allows_nondeterminism: bool) -> Self {
        Self { allows_nondeterminism, ..self }
    }

    /// Lets the convolution's engine apply a ReLU, which spares a pass over the output. Some engines
    /// turn NaN into 0 there.
    pub fn assume_no_nan(self, assumes_no_nan: bool) -> Self {
        Self { assumes_no_nan, ..self }
    }

    /// The most scratch memory that an engine may ask for. By default that is 256 MiB and four times
    /// the operands' size.
    pub fn workspace_limit(self, bytes: usize) -> Self {
        Self { workspace_limit: Some(bytes), ..self }
    }

    /// The output's shape, for an input of `[batch, channels, spatial..]` and a filter of
    /// `[filters, channels / groups, spatial..]`.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the shapes and the settings do not go together.
    pub fn output_shape(
        &self,
        input: impl AsRef<[usize]>,
        filter: impl AsRef<[usize]>,
    ) -> Result<Vec<usize>> {
        Ok(self.resolve(["the input", "the filter"], input.as_ref(), filter.as_ref())?.1.to_vec())
    }

    /// The window with a number for each spatial axis, and the output's shape.
    pub(super) fn resolve(
        &self,
        names: [&str; 2],
        input: &[usize],
        filter: &[usize],
    ) -> Result<(Window, Axes)> {
        let [x, w] = names;
        if input.len() <= LEADING_AXES || input.len() > MOST_AXES {
            return Err(invalid(format!("{x} has the shape {input:?}"))
                .with_advice("give it a batch, channels, and 1 to 3 spatial axes"));
        }
        if filter.len() != input.len() {
            return Err(invalid(format!(
                "{w} has the shape {filter:?}, but {x} has {} axes",
                input.len()
            ))
            .with_advice("give it filters, channels, and a size for each spatial axis"));
        }
        self.check_groups(names, input[1], filter)?;
        let spatial_axes = input.len() - LEADING_AXES;
        let window = Window {
            stride: for_each_axis("the stride", self.window.stride, spatial_axes, 1)?,
            padding: for_each_axis("the padding", self.window.padding, spatial_axes, 0)?,
            dilation: for_each_axis("the dilation", self.window.dilation, spatial_axes, 1)?,
        };
        let mut output = Axes::of(input);
        output[1] = filter[0];
        for (spatial, axis) in (LEADING_AXES..input.len()).enumerate() {
            let Some(gaps) = filter[axis].checked_sub(1) else {
                return Err(invalid(format!(
                    "{w} has the shape {filter:?}, with no taps along axis {axis}"
                )));
            };
            let reach = gaps.saturating_mul(window.dilation[spatial]).saturating_add(1);
            let padded = input[axis].saturating_add(2 * window.padding[spatial]);
            if reach > padded {
                return Err(invalid(format!(
                    "along axis {axis}, {w} reaches over {reach} elements, but {x} has {padded} with its padding"
                ))
                .with_advice("check the shapes, the padding and the dilation"));
            }
            narrow::<i32>("the padded size of a spatial axis", padded)?;
            output[axis] = (padded - reach) / window.stride[spatial] + 1;
        }
        for size in [input[0], input[1], filter[0]] {
            narrow::<i32>("the size of the batch or the number of channels", size)?;
        }
        Ok((window, output))
    }

    fn check_groups(&self, [x, w]: [&str; 2], channels: usize, filter: &[usize]) -> Result<()> {
        let (groups, filters, each) = (self.groups, filter[0], filter[1]);
        if groups == 0 || !filters.is_multiple_of(groups) {
            return Err(invalid(format!(
                "{w} has {filters} filters, which do not divide into {groups} groups"
            )));
        }
        if each.checked_mul(groups) != Some(channels) {
            return Err(invalid(format!(
                "{x} has {channels} channels, but {w} takes {each} in each of {groups} groups"
            ))
            .with_advice(
                "channels are a shape's second axis, also where they lie last in memory",
            ));
        }
        Ok(())
    }
}

/// A setting with one number for each of `count` axes, none of them below `least`.
fn for_each_axis(what: &str, given: Axes, count: usize, least: usize) -> Result<Axes> {
    if given.iter().any(|value| *value < least) {
        return Err(invalid(format!("{what} is {given:?}, but must be at least {least}")));
    }
    given.iter().try_for_each(|value| narrow::<i32>(what, *value).map(drop))?;
    match *given {
        [value] => Ok(Axes::of(&[value; MOST_AXES][..count])),
        _ if given.len() == count => Ok(given),
        _ => Err(invalid(format!("{what} is {given:?}, but there are {count} spatial axes"))
            .with_advice("give one number for all, or one for each")),
    }
}
