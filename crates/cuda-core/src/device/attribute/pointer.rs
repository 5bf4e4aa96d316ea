//! What [`Device::pointer_attribute`](crate::Device::pointer_attribute) can be asked.
//!
//! The names are the header's, without `CU_POINTER_ATTRIBUTE_`. For an address that CUDA does not
//! know, each is `None`, `false` or empty.

use std::ffi::c_void;
use std::ptr::NonNull;

use super::{HandleTypes, MemoryType, PointerAccess, PointerAttribute, decode};

attributes! {
    PointerAttribute, "CU_POINTER_ATTRIBUTE_":
    CONTEXT = 1: Option<NonNull<c_void>>, handle;
    MEMORY_TYPE = 2: Option<MemoryType>, memory_type;
    DEVICE_POINTER = 3: Option<u64>, nonzero;
    HOST_POINTER = 4: Option<NonNull<c_void>>, handle;
    P2P_TOKENS = 5: Option<(u64, u32)>, tokens;
    SYNC_MEMOPS = 6: bool, flag;
    BUFFER_ID = 7: Option<u64>, nonzero;
    IS_MANAGED = 8: bool, flag;
    DEVICE_ORDINAL = 9: Option<usize>, ordinal;
    IS_LEGACY_CUDA_IPC_CAPABLE = 10: bool, flag;
    RANGE_START_ADDR = 11: Option<u64>, nonzero;
    RANGE_SIZE = 12: Option<usize>, size;
    MAPPED = 13: bool, flag;
    ALLOWED_HANDLE_TYPES = 14: HandleTypes, handle_types;
    IS_GPU_DIRECT_RDMA_CAPABLE = 15: bool, flag;
    ACCESS_FLAGS = 16: PointerAccess, access;
    MEMPOOL_HANDLE = 17: Option<NonNull<c_void>>, handle;
    MAPPING_SIZE = 18: Option<usize>, size;
    MAPPING_BASE_ADDR = 19: Option<u64>, nonzero;
    MEMORY_BLOCK_ID = 20: Option<u64>, nonzero;
    IS_HW_DECOMPRESS_CAPABLE = 21: bool, flag, since 12 8;
    LOCALITY_DOMAIN_ORDINAL = 22: Option<u32>, index, since 13 4;
}
