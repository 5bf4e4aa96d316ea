//! What is refused, or done, before cuDNN is loaded.

use cuda_core::{ErrorKind, Result, Stream};
use cuda_libs::dnn::{
    self, AttentionOptions, ConvolutionOptions, Epilogue, Mask, TensorView, TensorViewMut,
};

use crate::support::{error_of, on_fake, refusal};

#[track_caller]
fn assert_says(text: String, expected: &str) {
    assert!(text.starts_with(expected), "{text}");
}

fn convolve(
    stream: &Stream,
    shapes: [&[usize]; 3],
    bias: Option<usize>,
    options: ConvolutionOptions,
) -> Result<()> {
    let [x, w, mut y] = shapes.map(|shape| stream.zeros::<f32>(shape.iter().product()).unwrap());
    let bias = bias.map(|len| stream.zeros(len).unwrap());
    let (x, w) = (TensorView::new(&x, shapes[0])?, TensorView::new(&w, shapes[1])?);
    let y = TensorViewMut::new(&mut y, shapes[2])?;
    let epilogue = bias.as_ref().map_or(Epilogue::new(), |bias| Epilogue::new().bias(bias));
    dnn::convolve_fused(stream, x, w, epilogue, y, &options)
}

fn attend(stream: &Stream, shapes: [&[usize]; 4], options: AttentionOptions) -> Result<()> {
    let [q, k, v, mut output] =
        shapes.map(|shape| stream.zeros::<f32>(shape.iter().product()).unwrap());
    let [q, k, v] = [(&q, 0), (&k, 1), (&v, 2)]
        .map(|(buffer, at)| TensorView::new(buffer, shapes[at]).unwrap());
    dnn::attention(stream, q, k, v, TensorViewMut::new(&mut output, shapes[3])?, &options)
}

#[test]
fn a_tensor_must_lie_inside_its_view_and_a_mutable_one_must_not_overlap() {
    on_fake(|stream| {
        let mut buffer = stream.zeros::<f32>(24).unwrap();
        assert_eq!(TensorView::new(&buffer, [1, 2, 3, 4]).unwrap().strides(), [24, 12, 4, 1]);
        let last = TensorView::channels_last(&buffer, [1, 2, 3, 4]).unwrap();
        assert_eq!(last.strides(), [24, 1, 8, 2]);
        assert_eq!(last.swap_axes(1, 3).unwrap().shape(), [1, 4, 3, 2]);
        assert!(refusal(last.swap_axes(1, 4)).ends_with("has no axis 4"));
        assert!(
            refusal(TensorView::new(&buffer, [5, 5]))
                .contains("has 25 elements, but its view has 24")
        );
        assert!(
            refusal(TensorView::new(&buffer, [1, 1, 1, 1, 1, 24])).contains("more than 5 axes")
        );
        assert!(
            refusal(TensorView::new(&buffer, [usize::MAX, 2, 2])).contains("than can be addressed")
        );
        assert!(
            refusal(TensorView::with_strides(&buffer, [2, 3], [22, 1])).contains("reaches over 25")
        );
        assert!(
            refusal(TensorView::with_strides(&buffer, [2, 3], [1])).contains("one stride for each")
        );
        assert_eq!(TensorView::with_strides(&buffer, [2, 3], [2, 1]).unwrap().shape(), [2, 3]);
        assert!(
            refusal(TensorViewMut::with_strides(&mut buffer, [2, 3], [2, 1]))
                .contains("overlap itself")
        );
    });
}

#[test]
fn output_shapes_follow_pytorch() {
    let options = ConvolutionOptions::new().stride([2, 1]).padding([4, 2]).dilation([3, 1]);
    assert_eq!(options.output_shape([20, 16, 50, 100], [33, 16, 3, 5]).unwrap(), [20, 33, 26, 100]);
    let options = ConvolutionOptions::new().stride([2]).groups(2);
    assert_eq!(options.output_shape([1, 4, 9, 8, 7], [6, 2, 3, 3, 3]).unwrap(), [1, 6, 4, 3, 3]);
}

#[test]
fn a_convolution_names_the_shape_or_setting_that_is_wrong() {
    on_fake(|stream| {
        let (x, w, y, plain) =
            (&[1, 4, 5, 5][..], &[6, 4, 3, 3][..], &[1, 6, 3, 3][..], ConvolutionOptions::new());
        let cases = [
            ([&[4, 5][..], w, y], plain, "x has the shape [4, 5]"),
            ([x, &[6, 4, 3], y], plain, "w has the shape [6, 4, 3], but x has 4 axes"),
            ([x, &[6, 3, 3, 3], y], plain, "x has 4 channels, but w takes 3 in each of 1 groups"),
            (
                [x, &[6, 4, 0, 3], y],
                plain,
                "w has the shape [6, 4, 0, 3], with no taps along axis 2",
            ),
            ([x, w, &[1, 6, 3, 4]], plain, "y has the shape [1, 6, 3, 4], but convolving"),
            ([x, w, y], plain.groups(4), "w has 6 filters, which do not divide into 4 groups"),
            ([x, w, y], plain.groups(0), "w has 6 filters, which do not divide into 0 groups"),
            ([x, w, y], plain.stride([1, 0]), "the stride is [1, 0], but must be at least 1"),
            (
                [x, w, y],
                plain.padding([1, 1, 1]),
                "the padding is [1, 1, 1], but there are 2 spatial axes",
            ),
            ([x, w, y], plain.padding([1 << 31]), "the padding is 2147483648, but"),
            (
                [x, w, y],
                plain.dilation([1, 3]),
                "along axis 3, w reaches over 7 elements, but x has 5",
            ),
        ];
        for (shapes, options, expected) in cases {
            assert_says(refusal(convolve(stream, shapes, None, options)), expected);
        }
        assert_says(
            refusal(convolve(stream, [x, w, y], Some(4), plain)),
            "the bias has 4 elements, but w has 6",
        );
    });
}

#[test]
fn the_gradients_name_their_own_operands() {
    on_fake(|stream| {
        let (input, mut output) = (stream.zeros::<f64>(6).unwrap(), stream.zeros(6).unwrap());
        let input = TensorView::new(&input, [1, 2, 3]).unwrap();
        let mut output = TensorViewMut::new(&mut output, [1, 3, 2]).unwrap();
        let options = ConvolutionOptions::new();
        let of_input = dnn::convolve_input_gradient(stream, input, input, &mut output, &options);
        assert_says(refusal(of_input), "dx has 3 channels, but w takes 2");
        let of_filter = dnn::convolve_filter_gradient(stream, input, input, &mut output, &options);
        assert_says(refusal(of_filter), "x has 2 channels, but dw takes 3");
    });
}

#[test]
fn sums_with_no_terms_need_no_library() {
    on_fake(|stream| {
        convolve(stream, [&[0, 4, 5], &[6, 4, 3], &[0, 6, 3]], None, ConvolutionOptions::new())
            .unwrap();
        let (none, mut dw) = (stream.zeros::<f32>(0).unwrap(), stream.upload(&[7.0; 2]).unwrap());
        let [x, dy] = [[0, 1, 3], [0, 1, 2]].map(|shape| TensorView::new(&none, shape).unwrap());
        let gradient = TensorViewMut::new(&mut dw, [1, 1, 2]).unwrap();
        dnn::convolve_filter_gradient(stream, x, dy, gradient, &ConvolutionOptions::new()).unwrap();
        assert_eq!(stream.download(&dw).unwrap(), [0.0; 2]);
    });
}

#[test]
fn attention_names_the_shape_or_setting_that_is_wrong() {
    on_fake(|stream| {
        let (q, k, plain) = (&[1, 4, 5, 8][..], &[1, 2, 3, 8][..], AttentionOptions::new());
        let cases = [
            ([&[4, 5, 8][..], k, k, q], plain, "q has the shape [4, 5, 8]"),
            (
                [q, &[1, 2, 3, 16], k, q],
                plain,
                "k has the shape [1, 2, 3, 16], but must have [1, 2, 3, 8]",
            ),
            (
                [q, k, &[1, 2, 4, 8], q],
                plain,
                "v has the shape [1, 2, 4, 8], but must have [1, 2, 3, 8]",
            ),
            (
                [q, k, k, k],
                plain,
                "the output has the shape [1, 2, 3, 8], but must have [1, 4, 5, 8]",
            ),
            ([k, q, q, k], plain, "q has 2 heads, which is no multiple of k's 4"),
            (
                [q, k, k, q],
                plain.mask(Mask::CausalAtEnd),
                "q's 5 positions cannot be the last of k's 3",
            ),
            ([q, k, k, q], plain.scale(f32::NAN), "the scale is NaN"),
        ];
        for (shapes, options, expected) in cases {
            assert_says(refusal(attend(stream, shapes, options)), expected);
        }
        let error = error_of(attend(stream, [q, k, k, q], plain), ErrorKind::Unsupported);
        assert!(error.to_string().ends_with("the precision of f32: use f16 or bf16"), "{error}");
    });
}
