//! Making and reading cuDNN's descriptors.

use std::ffi::c_void;
use std::ptr;

use cuda_core::Result;
use cuda_core::ext::{Major, library_call, with_bindings};

use super::check;
use crate::common::library::RawHandle;
use crate::dnn::element::DataType;

/// The number of one of cuDNN's constants, as in `constant!(major, cudnnDataType_t::CUDNN_DATA_HALF)`.
macro_rules! constant {
    ($major:expr, $enumeration:ident::$name:ident) => {
        cuda_core::ext::with_bindings!($major, cudnn => cudnn::$enumeration::$name.0)
    };
}
pub(super) use constant;

/// A finalized descriptor of a kind with these attributes, as a `Result`.
macro_rules! describe {
    ($major:expr, $kind:ident { $($attribute:ident: $value:expr),* $(,)? }) => {
        Descriptor::finalized(
            $major,
            constant!($major, cudnnBackendDescriptorType_t::$kind),
            &[$((constant!($major, cudnnBackendAttributeName_t::$attribute), $value)),*],
        )
    };
}
pub(super) use describe;

/// The value of an attribute. Handles in it must be alive.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    /// The attribute is left unset.
    Absent,
    Flag(bool),
    Integers(&'a [i64]),
    Float(f32),
    Double(f64),
    DataType(DataType),
    ConvolutionMode(u32),
    PointwiseMode(u32),
    ReductionOperator(u32),
    HeuristicMode(u32),
    Handle(RawHandle),
    Descriptor(RawHandle),
    Descriptors(&'a [RawHandle]),
    Pointers(&'a [*mut c_void]),
}

/// Owns a `cudnnBackendDescriptor_t`.
pub(super) struct Descriptor {
    major: Major,
    raw: RawHandle,
}

impl Descriptor {
    /// A descriptor with no attributes, for cuDNN to fill in.
    pub(super) fn blank(major: Major, kind: u32) -> Result<Self> {
        let mut raw = RawHandle::NULL;
        // SAFETY: it writes one handle.
        check(major, unsafe {
            library_call!(
                major,
                cudnn::cudnnBackendCreateDescriptor(
                    cudnn::cudnnBackendDescriptorType_t(kind),
                    raw.out()
                )
            )
        })?;
        Ok(Self { major, raw })
    }

    /// The body of `describe!`.
    pub(super) fn finalized(
        major: Major,
        kind: u32,
        attributes: &[(u32, Value<'_>)],
    ) -> Result<Self> {
        let descriptor = Self::blank(major, kind)?;
        attributes.iter().try_for_each(|(attribute, value)| descriptor.set(*attribute, value))?;
        // SAFETY: the descriptor is alive, and no other thread has it.
        check(major, unsafe {
            library_call!(major, cudnn::cudnnBackendFinalize(descriptor.raw.cast()))
        })?;
        Ok(descriptor)
    }

    pub(super) fn raw(&self) -> RawHandle {
        self.raw
    }

    fn set(&self, attribute: u32, value: &Value<'_>) -> Result<()> {
        fn one<T>(value: &T) -> (usize, *const c_void) {
            (1, ptr::from_ref(value).cast())
        }
        fn all<T>(values: &[T]) -> (usize, *const c_void) {
            (values.len(), values.as_ptr().cast())
        }
        let major = self.major;
        let data_type;
        let (kind, (count, elements)) = with_bindings!(major, cudnn => {
            use cudnn::cudnnBackendAttributeType_t as Type;
            let (kind, elements) = match value {
                Value::Absent => return Ok(()),
                Value::Flag(flag) => (Type::CUDNN_TYPE_BOOLEAN, one(flag)),
                Value::Integers(integers) => (Type::CUDNN_TYPE_INT64, all(integers)),
                Value::Float(number) => (Type::CUDNN_TYPE_FLOAT, one(number)),
                Value::Double(number) => (Type::CUDNN_TYPE_DOUBLE, one(number)),
                Value::DataType(ours) => {
                    data_type = code_of(major, *ours);
                    (Type::CUDNN_TYPE_DATA_TYPE, one(&data_type))
                }
                Value::ConvolutionMode(mode) => (Type::CUDNN_TYPE_CONVOLUTION_MODE, one(mode)),
                Value::PointwiseMode(mode) => (Type::CUDNN_TYPE_POINTWISE_MODE, one(mode)),
                Value::ReductionOperator(mode) => (Type::CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, one(mode)),
                Value::HeuristicMode(mode) => (Type::CUDNN_TYPE_HEUR_MODE, one(mode)),
                Value::Handle(handle) => (Type::CUDNN_TYPE_HANDLE, one(handle)),
                Value::Descriptor(other) => (Type::CUDNN_TYPE_BACKEND_DESCRIPTOR, one(other)),
                Value::Descriptors(others) => (Type::CUDNN_TYPE_BACKEND_DESCRIPTOR, all(others)),
                Value::Pointers(pointers) => (Type::CUDNN_TYPE_VOID_PTR, all(pointers)),
            };
            (kind.0, elements)
        });
        // SAFETY: there are `count` elements of that type, which cuDNN copies.
        check(major, unsafe {
            library_call!(
                major,
                cudnn::cudnnBackendSetAttribute(
                    self.raw.cast(),
                    cudnn::cudnnBackendAttributeName_t(attribute),
                    cudnn::cudnnBackendAttributeType_t(kind),
                    count as i64,
                    elements,
                )
            )
        })
    }

    /// Reads an attribute into `room`, and gives the part that was filled.
    ///
    /// # Safety
    ///
    /// `T` must be the type that `kind` names. Descriptors must be blank ones of the attribute's kind.
    pub(super) unsafe fn get<'a, T>(
        &self,
        attribute: u32,
        kind: u32,
        room: &'a mut [T],
    ) -> Result<&'a [T]> {
        let mut count = 0;
        // SAFETY: it writes at most as many elements as there is room for.
        check(self.major, unsafe {
            library_call!(
                self.major,
                cudnn::cudnnBackendGetAttribute(
                    self.raw.cast(),
                    cudnn::cudnnBackendAttributeName_t(attribute),
                    cudnn::cudnnBackendAttributeType_t(kind),
                    room.len() as i64,
                    &mut count,
                    room.as_mut_ptr().cast(),
                )
            )
        })?;
        Ok(&room[..room.len().min(count as usize)])
    }

    /// Reads an attribute that is up to `most` descriptors of a kind.
    pub(super) fn get_descriptors(
        &self,
        attribute: u32,
        kind: u32,
        most: usize,
    ) -> Result<Vec<Self>> {
        let mut found =
            (0..most).map(|_| Self::blank(self.major, kind)).collect::<Result<Vec<_>>>()?;
        let mut handles: Vec<_> = found.iter().map(Self::raw).collect();
        let of_descriptors =
            constant!(self.major, cudnnBackendAttributeType_t::CUDNN_TYPE_BACKEND_DESCRIPTOR);
        // SAFETY: they are blank descriptors, whose kind cuDNN checks.
        found.truncate(unsafe { self.get(attribute, of_descriptors, &mut handles) }?.len());
        Ok(found)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: it is destroyed once. A plan's descriptors are dropped only when no work uses them.
        let _ = unsafe {
            library_call!(self.major, cudnn::cudnnBackendDestroyDescriptor(self.raw.cast()))
        };
    }
}

fn code_of(major: Major, data_type: DataType) -> u32 {
    with_bindings!(major, cudnn => match data_type {
        DataType::F16 => cudnn::cudnnDataType_t::CUDNN_DATA_HALF.0,
        DataType::Bf16 => cudnn::cudnnDataType_t::CUDNN_DATA_BFLOAT16.0,
        DataType::F32 => cudnn::cudnnDataType_t::CUDNN_DATA_FLOAT.0,
        DataType::F64 => cudnn::cudnnDataType_t::CUDNN_DATA_DOUBLE.0,
        DataType::I32 => cudnn::cudnnDataType_t::CUDNN_DATA_INT32.0,
        DataType::Bool => cudnn::cudnnDataType_t::CUDNN_DATA_BOOLEAN.0,
    })
}
