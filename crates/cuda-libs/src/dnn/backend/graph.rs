//! Describing a graph and its tensors.

use cuda_core::Result;
use cuda_core::ext::Major;

use super::descriptor::{Descriptor, Value, constant, describe};
use crate::common::library::RawHandle;
use crate::common::narrow;
use crate::dnn::element::DataType;
use crate::dnn::layout::{Axes, Packing, TensorLayout};
use crate::dnn::staging::ALIGNMENT;

/// Which of a call's [`Operands`](super::Operands) a tensor is.
#[derive(Clone, Copy)]
pub(in crate::dnn) enum Slot {
    Output,
    Input(usize),
    /// One number, which cuDNN reads from the host's memory during the call.
    Scalar(usize),
}

impl Slot {
    /// The tensors between operations have the ids from here on.
    const FIRST_VIRTUAL_ID: i64 = 100;

    pub(super) fn id(self) -> i64 {
        match self {
            Self::Output => 1,
            Self::Input(index) => 10 + index as i64,
            Self::Scalar(index) => 20 + index as i64,
        }
    }
}

/// A tensor of the graph that made it.
#[derive(Clone, Copy)]
pub(in crate::dnn) struct GraphTensor(pub(super) RawHandle);

/// A graph that is being described. It owns every descriptor in it.
pub(in crate::dnn) struct GraphBuilder {
    pub(super) major: Major,
    pub(super) parts: Vec<Descriptor>,
    pub(super) operations: Vec<RawHandle>,
    /// The operands that it uses.
    pub(super) slots: Vec<Slot>,
}

impl GraphBuilder {
    pub(super) fn new(major: Major) -> Self {
        Self { major, parts: Vec::new(), operations: Vec::new(), slots: Vec::new() }
    }

    /// A tensor that each call gives.
    pub(in crate::dnn) fn operand(
        &mut self,
        slot: Slot,
        data_type: DataType,
        layout: &TensorLayout,
    ) -> Result<GraphTensor> {
        self.slots.push(slot);
        self.tensor(Some(slot), data_type, layout)
    }

    /// A tensor between two operations, which is never stored.
    pub(in crate::dnn) fn intermediate(
        &mut self,
        data_type: DataType,
        shape: Axes,
        packing: Packing,
    ) -> Result<GraphTensor> {
        self.tensor(None, data_type, &TensorLayout::packed(shape, packing))
    }

    fn tensor(
        &mut self,
        slot: Option<Slot>,
        data_type: DataType,
        layout: &TensorLayout,
    ) -> Result<GraphTensor> {
        let id = slot.map_or(Slot::FIRST_VIRTUAL_ID + self.parts.len() as i64, Slot::id);
        let tensor = describe!(
            self.major,
            CUDNN_BACKEND_TENSOR_DESCRIPTOR {
                CUDNN_ATTR_TENSOR_DATA_TYPE: Value::DataType(data_type),
                CUDNN_ATTR_TENSOR_DIMENSIONS: Value::Integers(&signed(&layout.shape)?),
                CUDNN_ATTR_TENSOR_STRIDES: Value::Integers(&signed(&layout.strides)?),
                CUDNN_ATTR_TENSOR_UNIQUE_ID: Value::Integers(&[id]),
                CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT: Value::Integers(&[ALIGNMENT as i64]),
                CUDNN_ATTR_TENSOR_IS_VIRTUAL: Value::Flag(slot.is_none()),
                CUDNN_ATTR_TENSOR_IS_BY_VALUE: Value::Flag(matches!(slot, Some(Slot::Scalar(_)))),
            }
        )?;
        Ok(GraphTensor(self.keep(tensor)))
    }

    pub(super) fn keep(&mut self, descriptor: Descriptor) -> RawHandle {
        let raw = descriptor.raw();
        self.parts.push(descriptor);
        raw
    }
}

pub(super) fn signed(values: &[usize]) -> Result<Vec<i64>> {
    values.iter().map(|value| narrow("a size or stride", *value)).collect()
}
