//! Following an object's work from another thread, for work that may never end by itself.

use std::fmt;
use std::iter;
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::device::Device;
use crate::memory::Allocation;
use crate::stream::ordering::{Access, Claim, Point, Role, Use};
use crate::stream::{failed_objects, registry};

/// A second owner of an [`Object`](super::Object), with which a watchdog follows the work that
/// changes it, replays included. [`Object::watched`](super::Object::watched) makes it.
pub struct Watch {
    allocation: Arc<Allocation>,
    /// The object's last work when it was last looked up. Later work waits for its turn.
    latest: Vec<Point>,
    /// The points on other streams that the streams of `latest` were waiting for.
    awaited: Vec<Point>,
    /// How many operations up to all those points were complete at the last look.
    completed: u128,
}

/// What became of an object's work since the last look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// All of it is complete.
    Idle,
    /// Some is left, but it is new, or some of it or of the work ahead of it has completed.
    Advancing,
    /// Nothing was seen to complete.
    Unchanged,
}

/// Tells the program that an object's work is being cut short. It does not keep the object alive.
#[derive(Clone, Debug)]
pub struct FailureReporter {
    device: Device,
    allocation: std::sync::Weak<Allocation>,
}

impl Watch {
    pub(super) fn new(allocation: Arc<Allocation>) -> Self {
        Self { allocation, latest: Vec::new(), awaited: Vec::new(), completed: 0 }
    }

    /// Whether the `Object` and every graph that held it are gone, so that no more work can come.
    pub fn is_last_owner(&self) -> bool {
        Arc::strong_count(&self.allocation) == 1
    }

    /// Looks at the work. It waits for none, but another thread's driver call that does, such as
    /// loading a module or queueing on a full stream, can hold it up. So keep time on another thread.
    pub fn look(&mut self) -> Result<Progress> {
        let completed = self.count_completed()?;
        if !self.latest.iter().all(Point::is_known_complete) {
            let has_advanced = std::mem::replace(&mut self.completed, completed) < completed;
            return Ok(if has_advanced { Progress::Advancing } else { Progress::Unchanged });
        }
        let used = Use::whole(&self.allocation, Access::Read);
        // The claim gives this look its turn among replays that follow one another closely.
        let claim = Claim::take(Role::Operation, iter::once(used))?;
        self.latest = used.earlier_conflicts()?.into_vec();
        drop(claim);
        self.latest.retain(|point| !point.is_known_complete());
        self.awaited.clear();
        if !self.latest.is_empty() {
            for timeline in registry::timelines(self.allocation.device())? {
                let waits = self.latest.iter().map(|own| own.timeline.waited_for(&timeline));
                let number = waits.flatten().max();
                self.awaited.extend(number.map(|number| Point { timeline, number }));
            }
        }
        self.completed = self.count_completed()?;
        let is_idle = self.latest.iter().all(Point::is_known_complete);
        Ok(if is_idle { Progress::Idle } else { Progress::Advancing })
    }

    /// A handle for the thread that decides to cut the work short.
    pub fn failure_reporter(&self) -> FailureReporter {
        let device = self.allocation.device().clone();
        FailureReporter { device, allocation: Arc::downgrade(&self.allocation) }
    }

    fn count_completed(&self) -> Result<u128> {
        // The last number of a stream that was dropped is `u64::MAX`.
        let mut sum = 0;
        for Point { timeline, number } in self.latest.iter().chain(&self.awaited) {
            let next = || Point {
                timeline: Arc::clone(timeline),
                number: timeline.completed().saturating_add(1),
            };
            while timeline.completed() < *number && next().poll()? {}
            sum += u128::from(timeline.completed().min(*number));
        }
        Ok(sum)
    }
}

impl FailureReporter {
    /// Has every wait on the device give this error until [`Device::clear_failure`], and every replay
    /// of a graph that holds the object for good. Call it before the work is cut short. It makes no
    /// driver call.
    pub fn report(&self, error: Error) {
        failed_objects::add(self.allocation.clone(), error.clone());
        self.device.note_failure(error);
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("device", self.allocation.device()).finish_non_exhaustive()
    }
}
