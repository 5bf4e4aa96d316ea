//! How a GPU is connected to the processors and to other GPUs.

use std::ffi::c_ulong;

use super::Gpu;
use super::calls::none_on_status;
use crate::base::error::{Error, ErrorKind, Result};
use crate::ffi::nvml::{
    nvmlEnableState_t, nvmlGpuTopologyLevel_t as Level, nvmlIntNvLinkDeviceType_t as Remote,
    nvmlPciInfo_t, nvmlReturn_t as Status,
};

/// A GPU's PCIe link. An idle GPU may lower it to save power.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PciLink {
    /// The link's PCIe generation now.
    pub generation: u32,
    /// The link's lanes now.
    pub width: u32,
    /// The highest generation that both the GPU and the system have.
    pub max_generation: u32,
    /// The most lanes that both the GPU and the system have.
    pub max_width: u32,
}

/// What lies between two GPUs on PCIe, from near to far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum PciPath {
    /// The two are the same GPU, or on one board.
    SameBoard,
    /// One switch: `PIX` in `nvidia-smi topo -m`.
    OneSwitch,
    /// Several switches: `PXB`.
    Switches,
    /// A host bridge: `PHB`.
    HostBridge,
    /// Several host bridges of one NUMA node: `NODE`.
    NumaNode,
    /// The link between NUMA nodes: `SYS`.
    System,
}

/// One of a GPU's active NVLinks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NvLink {
    /// The link's number on this GPU.
    pub index: u32,
    /// The kind of device at the link's other end.
    pub peer: NvLinkPeer,
    /// The other end's [`pci_bus_id`](Gpu::pci_bus_id), if this system can see it.
    pub peer_pci_bus_id: Option<String>,
}

/// The kind of device at the other end of an [`NvLink`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NvLinkPeer {
    /// Another GPU.
    Gpu,
    /// An NVSwitch.
    Switch,
    /// Something else, or the driver does not tell.
    Other,
}

impl Gpu {
    /// The GPU's place on the PCI bus, written as by [`Device::pci_bus_id`](crate::Device::pci_bus_id).
    #[doc(alias = "nvmlDeviceGetPciInfo")]
    pub fn pci_bus_id(&self) -> Result<String> {
        // SAFETY: NVML writes only the result.
        self.explain_for_mig(unsafe { nvml_get!(nvmlDeviceGetPciInfo_v3(self.raw)) }).map(bus_id)
    }

    /// The generation and the width of the GPU's PCIe link.
    #[doc(alias = "nvmlDeviceGetCurrPcieLinkGeneration")]
    pub fn pci_link(&self) -> Result<PciLink> {
        // SAFETY: each NVML call writes only its result.
        unsafe {
            Ok(PciLink {
                generation: self
                    .explain_for_mig(nvml_get!(nvmlDeviceGetCurrPcieLinkGeneration(self.raw)))?,
                width: self.explain_for_mig(nvml_get!(nvmlDeviceGetCurrPcieLinkWidth(self.raw)))?,
                max_generation: self
                    .explain_for_mig(nvml_get!(nvmlDeviceGetMaxPcieLinkGeneration(self.raw)))?,
                max_width: self
                    .explain_for_mig(nvml_get!(nvmlDeviceGetMaxPcieLinkWidth(self.raw)))?,
            })
        }
    }

    /// What lies between this GPU and another on PCIe.
    ///
    /// # Errors
    ///
    /// `Unsupported` anywhere but on Linux.
    #[doc(alias = "nvmlDeviceGetTopologyCommonAncestor")]
    pub fn pci_path_to(&self, other: &Self) -> Result<PciPath> {
        let from = self.parent()?.unwrap_or_else(|| self.clone());
        let to = other.parent()?.unwrap_or_else(|| other.clone());
        if from == to {
            return Ok(PciPath::SameBoard);
        }
        // SAFETY: NVML writes only the result.
        Ok(match unsafe { nvml_get!(nvmlDeviceGetTopologyCommonAncestor(from.raw, to.raw)) }? {
            Level::NVML_TOPOLOGY_INTERNAL => PciPath::SameBoard,
            Level::NVML_TOPOLOGY_SINGLE => PciPath::OneSwitch,
            Level::NVML_TOPOLOGY_MULTIPLE => PciPath::Switches,
            Level::NVML_TOPOLOGY_HOSTBRIDGE => PciPath::HostBridge,
            Level::NVML_TOPOLOGY_NODE => PciPath::NumaNode,
            Level::NVML_TOPOLOGY_SYSTEM => PciPath::System,
            Level(level) => {
                let message = format!("NVML gave a path of level {level}, newer than this program");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
        })
    }

    /// The GPU's active NVLinks.
    ///
    /// # Errors
    ///
    /// `Unsupported` on a GPU that has no NVLinks at all, active or not.
    #[doc(alias = "nvmlDeviceGetNvLinkState")]
    pub fn nvlinks(&self) -> Result<Vec<NvLink>> {
        /// Above `NVML_NVLINK_MAX_LINKS`, which has grown with each generation.
        const MAX_LINKS: u32 = 128;
        const ABSENT: [Status; 2] =
            [Status::NVML_ERROR_NOT_SUPPORTED, Status::NVML_ERROR_INVALID_ARGUMENT];
        // SAFETY: NVML writes only the result, and refuses a link that does not exist.
        let state = |index| unsafe { nvml_get!(nvmlDeviceGetNvLinkState(self.raw, index)) };
        let mut links = Vec::new();
        let mut has_any = false;
        for index in 0..MAX_LINKS {
            let state: Option<nvmlEnableState_t> = none_on_status(&ABSENT, state(index))?;
            has_any |= state.is_some();
            if state != Some(nvmlEnableState_t::NVML_FEATURE_ENABLED) {
                continue;
            }
            // SAFETY: NVML writes only the result.
            let kind = unsafe { nvml_get!(nvmlDeviceGetNvLinkRemoteDeviceType(self.raw, index)) };
            // SAFETY: NVML writes only the result.
            let place = unsafe { nvml_get!(nvmlDeviceGetNvLinkRemotePciInfo_v2(self.raw, index)) };
            let peer = match none_on_status(&ABSENT, kind)? {
                Some(Remote::NVML_NVLINK_DEVICE_TYPE_GPU) => NvLinkPeer::Gpu,
                Some(Remote::NVML_NVLINK_DEVICE_TYPE_SWITCH) => NvLinkPeer::Switch,
                _ => NvLinkPeer::Other,
            };
            // A switch outside a virtual machine has all ones for its place.
            let place = none_on_status(&ABSENT, place)?
                .filter(|place: &nvmlPciInfo_t| place.domain != u32::MAX);
            links.push(NvLink { index, peer, peer_pci_bus_id: place.map(bus_id) });
        }
        if !has_any {
            self.explain_for_mig(state(0))?;
        }
        Ok(links)
    }

    /// The numbers of the processors that are nearest to the GPU, in order.
    ///
    /// # Errors
    ///
    /// `Unsupported` anywhere but on Linux.
    #[doc(alias = "nvmlDeviceGetCpuAffinity")]
    pub fn cpu_affinity(&self) -> Result<Vec<usize>> {
        /// The most processors that a Linux kernel can be built for.
        const MAX_CPUS: usize = 8192;
        const BITS: usize = c_ulong::BITS as usize;
        let mut words: [c_ulong; MAX_CPUS / BITS] = [0; MAX_CPUS / BITS];
        // SAFETY: NVML writes no more words than it is told of.
        self.explain_for_mig(unsafe {
            nvml_call!(nvmlDeviceGetCpuAffinity(self.raw, words.len() as u32, words.as_mut_ptr()))
        })?;
        Ok((0..MAX_CPUS).filter(|cpu| words[cpu / BITS] >> (cpu % BITS) & 1 == 1).collect())
    }
}

fn bus_id(place: nvmlPciInfo_t) -> String {
    format!("{:04X}:{:02X}:{:02X}.0", place.domain, place.bus, place.device)
}
