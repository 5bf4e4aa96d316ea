//! From the bytes that the driver wrote to a value. `None` is a value that the header rules out.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use super::RawValue;
use super::values::*;

fn int(raw: RawValue) -> i32 {
    raw[0] as i32
}

fn bit(raw: RawValue, index: u32) -> bool {
    raw[0] >> index & 1 == 1
}

pub(super) fn flag(raw: RawValue) -> Option<bool> {
    Some(int(raw) != 0)
}

pub(super) fn count(raw: RawValue) -> Option<u32> {
    int(raw).try_into().ok()
}

pub(super) fn bytes(raw: RawValue) -> Option<usize> {
    int(raw).try_into().ok()
}

pub(super) fn bytes_unless_unlimited(raw: RawValue) -> Option<Option<usize>> {
    bytes(raw).map(|bytes| (int(raw) != i32::MAX).then_some(bytes))
}

/// All 32 bits, for a pair of 16-bit PCI ids, the upper of which may set an `int`'s sign.
pub(super) fn bits(raw: RawValue) -> Option<u32> {
    Some(raw[0] as u32)
}

/// An index, such as a NUMA node's. Any negative number means none: the driver uses -1 and -2.
pub(super) fn index(raw: RawValue) -> Option<Option<u32>> {
    Some(count(raw))
}

pub(super) fn ordinal(raw: RawValue) -> Option<Option<usize>> {
    Some(int(raw).try_into().ok())
}

pub(super) fn nonzero(raw: RawValue) -> Option<Option<u64>> {
    Some(Some(raw[0]).filter(|value| *value != 0))
}

pub(super) fn size(raw: RawValue) -> Option<Option<usize>> {
    Some(nonzero(raw)?.map(|size| size as usize))
}

pub(super) fn handle(raw: RawValue) -> Option<Option<NonNull<c_void>>> {
    Some(NonNull::new(ptr::with_exposed_provenance_mut(raw[0] as usize)))
}

pub(super) fn tokens(raw: RawValue) -> Option<Option<(u64, u32)>> {
    Some((raw != [0; 2]).then_some((raw[0], raw[1] as u32)))
}

pub(super) fn compute_mode(raw: RawValue) -> Option<ComputeMode> {
    one_of(
        raw,
        [
            (0, ComputeMode::Default),
            (2, ComputeMode::Prohibited),
            (3, ComputeMode::ExclusiveProcess),
        ],
    )
}

pub(super) fn rdma_ordering(raw: RawValue) -> Option<RdmaOrdering> {
    one_of(
        raw,
        [(0, RdmaOrdering::None), (100, RdmaOrdering::Owner), (200, RdmaOrdering::AllDevices)],
    )
}

pub(super) fn memory_type(raw: RawValue) -> Option<Option<MemoryType>> {
    use MemoryType::{Array, Device, Host, Unified};
    one_of(
        raw,
        [(0, None), (1, Some(Host)), (2, Some(Device)), (3, Some(Array)), (4, Some(Unified))],
    )
}

pub(super) fn access(raw: RawValue) -> Option<PointerAccess> {
    one_of(raw, [(0, PointerAccess::None), (1, PointerAccess::Read), (3, PointerAccess::ReadWrite)])
}

fn one_of<T, const N: usize>(raw: RawValue, values: [(i32, T); N]) -> Option<T> {
    values.into_iter().find(|(number, _)| *number == int(raw)).map(|(_, value)| value)
}

pub(super) fn handle_types(raw: RawValue) -> Option<HandleTypes> {
    let [file_descriptor, win32, win32_kmt, fabric] = [0, 1, 2, 3].map(|index| bit(raw, index));
    Some(HandleTypes { file_descriptor, win32, win32_kmt, fabric })
}

/// The handle types of logical endpoints, whose bits differ from those of memory's handle types.
pub(super) fn endpoint_handle_types(raw: RawValue) -> Option<HandleTypes> {
    Some(HandleTypes { fabric: bit(raw, 0), ..HandleTypes::default() })
}

pub(super) fn rdma_flush(raw: RawValue) -> Option<RdmaFlush> {
    Some(RdmaFlush { host: bit(raw, 0), stream: bit(raw, 1) })
}

pub(super) fn decompression(raw: RawValue) -> Option<Decompression> {
    Some(Decompression { deflate: bit(raw, 0), snappy: bit(raw, 1), lz4: bit(raw, 2) })
}
