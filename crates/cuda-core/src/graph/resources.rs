//! What must outlive a graph's replays.

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;

use crate::device::Partition;
use crate::memory::deferred::owners::Owner;
use crate::memory::deferred::{KeptAlive, Release};
use crate::memory::{Allocation, Backing, Placement};
use crate::stream::ordering::{Access, Held, Use};
use crate::stream::{KeepAlive, KernelOptions, Stream};

/// What one node needs, or several.
#[derive(Clone, Debug, Default)]
pub(super) struct NodeResources {
    pub(super) held: Vec<Held>,
    pub(super) modules: Vec<KeepAlive>,
    /// The pages of captures' temporaries.
    pub(super) temporaries: Vec<KeepAlive>,
    /// A captured kernel runs on its stream's part of the device.
    pub(super) partitions: Vec<Partition>,
    pub(super) has_host_function: bool,
    pub(super) has_event: bool,
    /// Whether it has a copy or fill of an array or of managed memory.
    pub(super) has_unusual_transfer: bool,
    pub(super) has_priority: bool,
    /// For each launch, whether it starts early.
    pub(super) early_starts: Vec<bool>,
}

impl NodeResources {
    pub(super) fn holding(held: Vec<Held>) -> Self {
        Self { held, ..Self::default() }
    }

    pub(super) fn of_launch(held: Vec<Held>, module: KeepAlive, options: KernelOptions) -> Self {
        Self {
            modules: vec![module],
            has_priority: options.priority.is_some(),
            early_starts: vec![options.starts_early],
            ..Self::holding(held)
        }
    }

    pub(super) fn of_transfer(held: Vec<Held>) -> Self {
        // Only an array has bytes and no address.
        let is_unusual = |held: &Held| {
            held.allocation.placement == Placement::Managed || held.allocation.address == 0
        };
        Self { has_unusual_transfer: held.iter().any(is_unusual), ..Self::holding(held) }
    }

    pub(super) fn of_host_function(home: &Stream, function: KeepAlive) -> Self {
        Self { has_host_function: true, ..Self::keeping(home, Owner(Box::new(function))) }
    }

    pub(super) fn of_event(home: &Stream, event: impl Any + Send + Sync) -> Self {
        Self { has_event: true, ..Self::keeping(home, KeptAlive(Box::new(event))) }
    }

    /// Owns an object as if it were memory, so that it is dropped only after the replays that use it.
    fn keeping(home: &Stream, object: impl Release) -> Self {
        let backing = Backing::Object(Box::new(object));
        let allocation = Arc::new(Allocation::without_memory(home, backing));
        Self::holding(vec![Held::new(&Use::whole(&allocation, Access::Write))])
    }

    /// All of them together, with each use and object once.
    pub(super) fn merged<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        let mut uses = HashSet::new();
        let mut objects = HashSet::new();
        for resources in all {
            let is_new = |held: &&Held| uses.insert((held.key(), held.range, held.access));
            sum.held.extend(resources.held.iter().filter(is_new).cloned());
            let mut is_new = |object: &&KeepAlive| objects.insert(Arc::as_ptr(object).addr());
            sum.modules.extend(resources.modules.iter().filter(&mut is_new).cloned());
            sum.temporaries.extend(resources.temporaries.iter().filter(&mut is_new).cloned());
            Partition::add_new(&mut sum.partitions, &resources.partitions);
            sum.has_host_function |= resources.has_host_function;
            sum.has_event |= resources.has_event;
            sum.has_unusual_transfer |= resources.has_unusual_transfer;
            sum.has_priority |= resources.has_priority;
            sum.early_starts.extend_from_slice(&resources.early_starts);
        }
        sum
    }
}
