//! Describing the operations between a graph's tensors.

use cuda_core::Result;
use cuda_core::ext::with_bindings;

use super::descriptor::{Descriptor, Value, constant, describe};
use super::graph::{GraphBuilder, GraphTensor, signed};
use crate::dnn::element::DataType;
use crate::dnn::layout::Axes;

/// Which tensor of a convolution is computed from the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::dnn) enum ConvolutionPass {
    Forward,
    InputGradient,
    FilterGradient,
}

/// How a convolution's filter moves along each spatial axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::dnn) struct Window {
    pub(in crate::dnn) stride: Axes,
    pub(in crate::dnn) padding: Axes,
    pub(in crate::dnn) dilation: Axes,
}

/// An operation on each element. The sizes of 1 in a second operand are broadcast.
#[derive(Clone, Copy)]
pub(in crate::dnn) enum Pointwise {
    Add(GraphTensor),
    Subtract(GraphTensor),
    Multiply(GraphTensor),
    Divide(GraphTensor),
    IsAtLeast(GraphTensor),
    KeepIf { mask: GraphTensor, otherwise: GraphTensor },
    IndexAlong(usize),
    Exp,
    Log,
    Relu,
}

#[derive(Clone, Copy)]
pub(in crate::dnn) enum Reduction {
    Maximum,
    Sum,
}

impl GraphBuilder {
    /// One pass of the convolution of `x` with `w` into `y`. The tensors' channels tell the groups.
    pub(in crate::dnn) fn convolution(
        &mut self,
        pass: ConvolutionPass,
        accumulator: DataType,
        window: &Window,
        tensors: [GraphTensor; 3],
    ) -> Result<()> {
        let major = self.major;
        let mode = constant!(major, cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION);
        let padding = signed(&window.padding)?;
        let settings = describe!(
            major,
            CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR {
                CUDNN_ATTR_CONVOLUTION_COMP_TYPE: Value::DataType(accumulator),
                CUDNN_ATTR_CONVOLUTION_CONV_MODE: Value::ConvolutionMode(mode),
                CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS: Value::Integers(&[padding.len() as i64]),
                CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS: Value::Integers(&padding),
                CUDNN_ATTR_CONVOLUTION_POST_PADDINGS: Value::Integers(&padding),
                CUDNN_ATTR_CONVOLUTION_DILATIONS: Value::Integers(&signed(&window.dilation)?),
                CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES: Value::Integers(&signed(&window.stride)?),
            }
        )?;
        let settings = Value::Descriptor(self.keep(settings));
        let [x, w, y] = tensors.map(|tensor| Value::Descriptor(tensor.0));
        let (one, zero) = match accumulator {
            DataType::F64 => (Value::Double(1.0), Value::Double(0.0)),
            _ => (Value::Float(1.0), Value::Float(0.0)),
        };
        self.add(match pass {
            ConvolutionPass::Forward => describe!(
                major,
                CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR {
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X: x,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W: w,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y: y,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC: settings,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA: one,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA: zero,
                }
            ),
            ConvolutionPass::InputGradient => describe!(
                major,
                CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR {
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX: x,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W: w,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY: y,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC: settings,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA: one,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA: zero,
                }
            ),
            ConvolutionPass::FilterGradient => describe!(
                major,
                CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR {
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X: x,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW: w,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY: y,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC: settings,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA: one,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA: zero,
                }
            ),
        })
    }

    /// `y = operation(x)`, computed in `precision`.
    pub(in crate::dnn) fn pointwise(
        &mut self,
        x: GraphTensor,
        operation: Pointwise,
        precision: DataType,
        y: GraphTensor,
    ) -> Result<()> {
        let major = self.major;
        let (mode, second, third) = with_bindings!(major, cudnn => {
            use cudnn::cudnnPointwiseMode_t as Mode;
            match operation {
                Pointwise::Add(b) => (Mode::CUDNN_POINTWISE_ADD.0, Some(b), None),
                Pointwise::Subtract(b) => (Mode::CUDNN_POINTWISE_SUB.0, Some(b), None),
                Pointwise::Multiply(b) => (Mode::CUDNN_POINTWISE_MUL.0, Some(b), None),
                Pointwise::Divide(b) => (Mode::CUDNN_POINTWISE_DIV.0, Some(b), None),
                Pointwise::IsAtLeast(b) => (Mode::CUDNN_POINTWISE_CMP_GE.0, Some(b), None),
                Pointwise::KeepIf { mask, otherwise } => {
                    (Mode::CUDNN_POINTWISE_BINARY_SELECT.0, Some(otherwise), Some(mask))
                }
                Pointwise::IndexAlong(_) => (Mode::CUDNN_POINTWISE_GEN_INDEX.0, None, None),
                Pointwise::Exp => (Mode::CUDNN_POINTWISE_EXP.0, None, None),
                Pointwise::Log => (Mode::CUDNN_POINTWISE_LOG.0, None, None),
                Pointwise::Relu => (Mode::CUDNN_POINTWISE_RELU_FWD.0, None, None),
            }
        });
        let axis = match operation {
            Pointwise::IndexAlong(axis) => Some([axis as i64]),
            _ => None,
        };
        let axis = axis.as_ref().map_or(Value::Absent, |axis| Value::Integers(axis));
        let settings = describe!(
            major,
            CUDNN_BACKEND_POINTWISE_DESCRIPTOR {
                CUDNN_ATTR_POINTWISE_MODE: Value::PointwiseMode(mode),
                CUDNN_ATTR_POINTWISE_MATH_PREC: Value::DataType(precision),
                CUDNN_ATTR_POINTWISE_AXIS: axis,
            }
        )?;
        let settings = self.keep(settings);
        let optional = |tensor: Option<GraphTensor>| {
            tensor.map_or(Value::Absent, |tensor| Value::Descriptor(tensor.0))
        };
        self.add(describe!(
            major,
            CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR {
                CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR: Value::Descriptor(settings),
                CUDNN_ATTR_OPERATION_POINTWISE_XDESC: Value::Descriptor(x.0),
                CUDNN_ATTR_OPERATION_POINTWISE_BDESC: optional(second),
                CUDNN_ATTR_OPERATION_POINTWISE_TDESC: optional(third),
                CUDNN_ATTR_OPERATION_POINTWISE_YDESC: Value::Descriptor(y.0),
            }
        ))
    }

    /// `c = a b` over the last two axes, summed in `f32`.
    pub(in crate::dnn) fn matmul(
        &mut self,
        a: GraphTensor,
        b: GraphTensor,
        c: GraphTensor,
    ) -> Result<()> {
        let settings = describe!(
            self.major,
            CUDNN_BACKEND_MATMUL_DESCRIPTOR {
                CUDNN_ATTR_MATMUL_COMP_TYPE: Value::DataType(DataType::F32),
            }
        )?;
        let settings = self.keep(settings);
        self.add(describe!(
            self.major,
            CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR {
                CUDNN_ATTR_OPERATION_MATMUL_ADESC: Value::Descriptor(a.0),
                CUDNN_ATTR_OPERATION_MATMUL_BDESC: Value::Descriptor(b.0),
                CUDNN_ATTR_OPERATION_MATMUL_CDESC: Value::Descriptor(c.0),
                CUDNN_ATTR_OPERATION_MATMUL_DESC: Value::Descriptor(settings),
            }
        ))
    }

    /// Reduces `x` in `f32`, along the axes on which `y` has the size 1.
    pub(in crate::dnn) fn reduction(
        &mut self,
        x: GraphTensor,
        reduction: Reduction,
        y: GraphTensor,
    ) -> Result<()> {
        let major = self.major;
        let operator = match reduction {
            Reduction::Maximum => constant!(major, cudnnReduceTensorOp_t::CUDNN_REDUCE_TENSOR_MAX),
            Reduction::Sum => constant!(major, cudnnReduceTensorOp_t::CUDNN_REDUCE_TENSOR_ADD),
        };
        let settings = describe!(
            major,
            CUDNN_BACKEND_REDUCTION_DESCRIPTOR {
                CUDNN_ATTR_REDUCTION_COMP_TYPE: Value::DataType(DataType::F32),
                CUDNN_ATTR_REDUCTION_OPERATOR: Value::ReductionOperator(operator),
            }
        )?;
        let settings = self.keep(settings);
        self.add(describe!(
            major,
            CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR {
                CUDNN_ATTR_OPERATION_REDUCTION_XDESC: Value::Descriptor(x.0),
                CUDNN_ATTR_OPERATION_REDUCTION_YDESC: Value::Descriptor(y.0),
                CUDNN_ATTR_OPERATION_REDUCTION_DESC: Value::Descriptor(settings),
            }
        ))
    }

    fn add(&mut self, operation: Result<Descriptor>) -> Result<()> {
        let operation = self.keep(operation?);
        self.operations.push(operation);
        Ok(())
    }
}
