//! Each ability and what it takes. The table in docs/abilities.md is generated from this.

use super::Requirement::{self, Attribute, Cuda13, Driver, Function, Library};
use super::has_nvrtc;
use crate::base::arch::Arch;
use crate::device::attribute::device as attribute;
use crate::ffi::sys::functions;
use cuda_loader::Version;

macro_rules! abilities {
    ($(#[doc = $doc:literal] $name:ident = $requirements:expr;)*) => {
        /// Something that not every build, driver and device can do; see
        /// [`Device::supports`](crate::Device::supports).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Ability {
            $(#[doc = $doc] $name,)*
        }

        impl Ability {
            /// Every ability.
            pub const ALL: &'static [Self] = &[$(Self::$name),*];

            pub(crate) fn description(self) -> &'static str {
                match self {
                    $(Self::$name => $doc.trim(),)*
                }
            }

            pub(super) fn requirements(self) -> Vec<Requirement> {
                match self {
                    $(Self::$name => $requirements.into(),)*
                }
            }
        }
    };
}

abilities! {
    /// Compiling CUDA C++.
    Compiling = [Library("NVRTC", has_nvrtc)];
    /// Linking with no GPU, with options or with link-time optimization; else the driver links.
    LinkTimeOptimization = [Library("nvJitLink", super::has_nvjitlink)];
    /// Launching blocks in clusters.
    Clusters = [Attribute(attribute::CLUSTER_LAUNCH.key)];
    /// Launching a grid whose blocks synchronize with each other.
    CooperativeLaunch = [Attribute(attribute::COOPERATIVE_LAUNCH.key)];
    /// Checking the number and sizes of a launch's arguments; else they go unchecked.
    ArgumentChecks = [Function(Some(&functions::cuFuncGetParamInfo))];
    /// Reading where a kernel's parameters lie.
    ParameterLayouts = [Function(Some(&functions::cuFuncGetParamInfo))];
    /// The driver's own call for one copy with options; else it is emulated.
    NativeCopyOptions = [Function(function_of_13!(cuMemcpyWithAttributesAsync))];
    /// The driver's own call for a batch of copies; else it is a loop.
    NativeBatchCopies = [Function(Some(&functions::cuMemcpyBatchAsync))];
    /// Host NUMA nodes as locations.
    NumaLocations = [Function(Some(&functions::cuMemPrefetchAsync_v2))];
    /// A device's locality domains as locations.
    LocalityDomains = [Cuda13, Attribute(attribute::LOCALITY_DOMAIN_COUNT.key)];
    /// Freeing plain device memory with no stall; else that waits until the device is idle.
    DevicePools = [Attribute(attribute::MEMORY_POOLS_SUPPORTED.key)];
    /// Pools of pinned memory at a chosen NUMA node.
    PinnedPools = [Attribute(attribute::HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED.key)];
    /// Managed memory that the host may use while kernels run, which Windows and Jetson lack.
    ManagedMemory = [Attribute(attribute::CONCURRENT_MANAGED_ACCESS.key)];
    /// Discarding managed memory; else it is only prefetched.
    Discarding = [Function(function_of_13!(cuMemDiscardAndPrefetchBatchAsync))];
    /// Pinning memory that the program already has.
    HostRegistration = [Attribute(attribute::HOST_REGISTER_SUPPORTED.key)];
    /// Pinning memory that can only be read.
    ReadOnlyRegistration = [Attribute(attribute::READ_ONLY_HOST_REGISTER_SUPPORTED.key)];
    /// Buffers that grow in place.
    GrowableBuffers = [Attribute(attribute::VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED.key)];
    /// Splitting a device's multiprocessors into green contexts.
    Partitions = [Function(Some(&functions::cuGreenCtxStreamCreate))];
    /// The driver's own call for a split into unequal parts; else they are joined from equal ones.
    NativeSplit = [Function(function_of_13!(cuDevSmResourceSplit))];
    /// `if` and `while` nodes in graphs.
    ConditionalNodes = [Function(Some(&functions::cuGraphConditionalHandleCreate))];
    /// `switch` nodes, and `if` nodes with a second body.
    SwitchNodes = [Driver(Version::new(12, 8))];
    /// Tensor maps, for the tensor memory accelerator of `sm_90` and later.
    TensorMaps = [Attribute(attribute::TENSOR_MAP_ACCESS_SUPPORTED.key)];
    /// Sharing buffers and events with other processes.
    ProcessSharing = [Attribute(attribute::IPC_EVENT_SUPPORTED.key)];
    /// Tensor maps of values of 4 or 6 bits, from `sm_100` on.
    PackedTensorMaps = [Driver(Version::new(12, 8)), Requirement::Arch(Arch::new(10, 0))];
    /// Checkpointing and restoring other processes.
    Checkpoints = [Function(Some(&functions::cuCheckpointProcessLock))];
    /// The driver's own words on a failed call, in `Error::driver_log`.
    DriverLog = [Function(Some(&functions::cuLogsDumpToMemory))];
    /// Sharing memory and pools by file descriptor.
    FileDescriptorSharing = [Attribute(attribute::HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED.key)];
    /// Sharing memory and pools by fabric handle, which also takes an IMEX channel.
    FabricSharing = [Attribute(attribute::HANDLE_TYPE_FABRIC_SUPPORTED.key)];
    /// Multicast memory, on devices that an NVLink switch joins.
    Multicast = [Attribute(attribute::MULTICAST_SUPPORTED.key)];
    /// Importing another API's timeline semaphores.
    TimelineSemaphores = [Attribute(attribute::TIMELINE_SEMAPHORE_INTEROP_SUPPORTED.key)];
    /// The driver's own call for a batch of prefetches; else it is a loop.
    NativeBatchPrefetches = [Function(function_of_13!(cuMemPrefetchBatchAsync))];
}
