//! A variant pack, which is how cuDNN is told the addresses for one run of a plan.

use std::ffi::c_void;
use std::ptr;

use cuda_core::Result;
use cuda_core::ext::Major;

use super::Slot;
use super::descriptor::{Descriptor, Value, constant, describe};
use crate::common::library::RawHandle;

/// The most that a graph has: an output, three inputs and three scalars.
const MOST_SLOTS: usize = 7;

/// The addresses on the device, and the scalars' bits.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Arguments {
    pub(super) inputs: [usize; 3],
    pub(super) output: usize,
    pub(super) workspace: usize,
    pub(super) scalars: [u32; 3],
}

pub(super) struct VariantPack {
    pub(super) arguments: Arguments,
    descriptor: Descriptor,
    /// The descriptor has their addresses.
    _scalars: Vec<AlignedScalar>,
}

/// Has the alignment that every tensor is described with.
#[repr(C, align(16))]
struct AlignedScalar(u32);

impl VariantPack {
    pub(super) fn new(major: Major, slots: &[Slot], arguments: Arguments) -> Result<Self> {
        let scalars = Vec::from(arguments.scalars.map(AlignedScalar));
        let (mut ids, mut pointers) = ([0; MOST_SLOTS], [ptr::null_mut(); MOST_SLOTS]);
        for (at, slot) in slots.iter().enumerate() {
            ids[at] = slot.id();
            pointers[at] = match *slot {
                Slot::Output => arguments.output as *mut c_void,
                Slot::Input(index) => arguments.inputs[index] as *mut c_void,
                Slot::Scalar(index) => ptr::from_ref(&scalars[index].0).cast_mut().cast(),
            };
        }
        let workspace = [arguments.workspace as *mut c_void];
        let descriptor = describe!(
            major,
            CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR {
                CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS: Value::Integers(&ids[..slots.len()]),
                CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS: Value::Pointers(&pointers[..slots.len()]),
                CUDNN_ATTR_VARIANT_PACK_WORKSPACE: Value::Pointers(&workspace),
            }
        )?;
        Ok(Self { arguments, descriptor, _scalars: scalars })
    }

    pub(super) fn raw(&self) -> RawHandle {
        self.descriptor.raw()
    }
}
