//! The rehearsal's dependant. It uses, as 13.0 has them, all that a later header changed.

#![cfg(test)]

use std::ptr::{null, null_mut};

use cuda_sys_13::driver::*;
use cuda_sys_13::nvjitlink::*;

/// The `u32` at a byte offset, which is how the driver sees it.
fn word<T>(value: &T, offset: usize) -> u32 {
    assert!(offset + 4 <= size_of::<T>());
    // SAFETY: it is in bounds, and every byte of a generated struct is initialized.
    unsafe { std::ptr::from_ref(value).byte_add(offset).cast::<u32>().read_unaligned() }
}

#[test]
fn a_field_that_moved_into_a_union() {
    let mut location = CUmemLocation::default();
    location.type_ = CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
    location.id = 3;
    let mut access = CUmemAccessDesc::default();
    access.location = location;
    access.flags = CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    assert_eq!((size_of::<CUmemLocation>(), std::mem::offset_of!(CUmemLocation, id)), (8, 4));
    assert_eq!([0, 4, 8].map(|offset| word(&access, offset)), [1, 3, 3]);
}

#[test]
fn structs_whose_reserved_bytes_were_used_up() {
    let mut pool = CUmemPoolProps::default();
    pool.allocType = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    pool.handleTypes = CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE;
    (pool.location.id, pool.win32SecurityAttributes) = (2, null_mut());
    (pool.maxSize, pool.usage) = (4096, 2);
    assert_eq!([0, 12, 24, 32].map(|offset| word(&pool, offset)), [1, 2, 4096, 2]);

    let mut restore = CUcheckpointRestoreArgs::default();
    (restore.gpuPairs, restore.gpuPairsCount) = (null_mut(), 5);
    assert_eq!((size_of_val(&restore), word(&restore, 8)), (64, 5));
    let checkpoint = CUcheckpointCheckpointArgs::default();
    assert_eq!((size_of_val(&checkpoint), word(&checkpoint, 0)), (64, 0));

    let mut sm = CUdevSmResource::default();
    (sm.smCount, sm.minSmPartitionSize, sm.smCoscheduledAlignment) = (132, 8, 2);
    let mut resource = CUdevResource::default();
    (resource.type_, resource.sm) = (CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM, sm);
    assert_eq!([0, 96, 100, 104].map(|offset| word(&resource, offset)), [1, 132, 8, 2]);
    assert_eq!((size_of_val(&resource), resource.sm().smCount), (144, 132));
}

#[test]
fn structs_that_grew_inside_a_union() {
    let mut node = CUgraphNodeParams::default();
    let mut host = CUDA_HOST_NODE_PARAMS_v2::default();
    (host.fn_, host.userData) = (None, std::ptr::without_provenance_mut(7));
    *node.host_mut() = host;
    assert_eq!(word(&node, 24), 7);

    let mut record = CUDA_EVENT_RECORD_NODE_PARAMS::default();
    record.event = std::ptr::without_provenance_mut(9);
    *node.eventRecord_mut() = record;
    assert_eq!(word(&node, 16), 9);

    let mut signal = CUDA_EXT_SEM_SIGNAL_NODE_PARAMS_v2::default();
    (signal.extSemArray, signal.paramsArray, signal.numExtSems) = (null_mut(), null(), 4);
    *node.extSemSignal_mut() = signal;
    assert_eq!(word(&node, 32), 4);

    let mut wait = CUDA_EXT_SEM_WAIT_NODE_PARAMS_v2::default();
    (wait.extSemArray, wait.paramsArray, wait.numExtSems) = (null_mut(), null(), 6);
    *node.extSemWait_mut() = wait;
    assert_eq!((size_of_val(&node), word(&node, 32)), (256, 6));
}

#[test]
fn unions_that_gained_arms() {
    let mut attribute = CUlaunchAttribute::default();
    *attribute.value.priority_mut() = 5;
    assert_eq!((size_of_val(&attribute), word(&attribute, 8)), (72, 5));

    let mut operation = CUstreamBatchMemOpParams::default();
    operation.writeValue_mut().address = 11;
    assert_eq!((size_of_val(&operation), word(&operation, 8)), (48, 11));
}

#[test]
fn enums_that_were_renamed_or_gained_a_negative_value() {
    let values: [u32; 3] = [
        CUdevSmResourceSplit_flags::CU_DEV_SM_RESOURCE_SPLIT_MAX_POTENTIAL_CLUSTER_SIZE.0,
        CUgraphChildGraphNodeOwnership::CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE.0,
        CUCoredumpGenerationFlags::CU_COREDUMP_SKIP_ABORT.0,
    ];
    assert_eq!(values, [2, 1, 16]);
}

/// From 13.1 the header also declares this function with a pointer that is not `const`.
const _: unsafe fn(*mut nvJitLinkHandle, u32, *const *const std::ffi::c_char) -> nvJitLinkResult =
    nvJitLinkCreate;
