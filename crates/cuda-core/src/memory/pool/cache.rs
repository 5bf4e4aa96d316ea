//! Small blocks that a stream keeps for itself.
//!
//! A block freed in a stream's order can be used again in that order at once, with no driver call.

use std::sync::Mutex;

use super::RawPool;
use crate::base::error::Result;
use crate::base::sync::lock;
use crate::device::Device;
use crate::ffi::sys::CUstream;

const SMALLEST: usize = 512;
const LARGEST: usize = 1 << 20;
const MOST_KEPT: usize = 16 << 20;
/// Sizes go up in this many steps for each doubling, so at most a fifth of a block is wasted.
const STEPS: usize = 4;
const CLASSES: usize = (LARGEST / SMALLEST).ilog2() as usize * STEPS + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SizeClass(usize);

impl SizeClass {
    /// The smallest that holds this many bytes.
    #[inline]
    pub(super) fn of(bytes: usize) -> Option<Self> {
        let bytes = bytes.max(SMALLEST);
        let doublings = (bytes / SMALLEST).ilog2() as usize;
        let base = SMALLEST << doublings;
        (bytes <= LARGEST).then(|| Self(doublings * STEPS + (bytes - base).div_ceil(base / STEPS)))
    }

    #[inline]
    pub(super) fn bytes(self) -> usize {
        (SMALLEST / STEPS * (STEPS + self.0 % STEPS)) << (self.0 / STEPS)
    }
}

#[derive(Debug, Default)]
pub(crate) struct StreamCache(Mutex<Blocks>);

#[derive(Debug, Default)]
struct Blocks {
    /// The addresses in each class. It is empty until the stream first allocates.
    classes: Vec<Vec<u64>>,
    bytes: usize,
}

impl StreamCache {
    /// Makes it ready to keep blocks, and tells whether it was not before.
    pub(super) fn start(&self) -> bool {
        let mut blocks = lock(&self.0);
        let is_new = blocks.classes.is_empty();
        blocks.classes.resize(CLASSES, Vec::new());
        is_new
    }

    #[inline]
    pub(super) fn take(&self, class: SizeClass) -> Option<u64> {
        let mut blocks = lock(&self.0);
        let address = blocks.classes.get_mut(class.0)?.pop()?;
        blocks.bytes -= class.bytes();
        Some(address)
    }

    /// Keeps a block, if there is room.
    #[inline]
    pub(super) fn keep(&self, class: SizeClass, address: u64, pool: &RawPool) -> bool {
        let mut blocks = lock(&self.0);
        let bytes = blocks.bytes + class.bytes();
        // Read under the lock, so that no block slips in after a lowered threshold emptied this.
        let has_room = bytes <= MOST_KEPT.min(pool.threshold());
        let Some(addresses) = blocks.classes.get_mut(class.0).filter(|_| has_room) else {
            return false;
        };
        addresses.push(address);
        blocks.bytes = bytes;
        true
    }

    pub(super) fn bytes(&self) -> usize {
        lock(&self.0).bytes
    }

    /// Frees every block on the stream that this belongs to, whose context has been seen to.
    pub(crate) fn empty(&self, device: &Device, stream: CUstream) -> Result<()> {
        for class in (0..CLASSES).map(SizeClass) {
            while let Some(address) = self.take(class) {
                device.pool()?.raw().free_on(stream, address, class.bytes())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_gets_the_smallest_class_that_holds_it() {
        for bytes in 1..=LARGEST {
            let class = SizeClass::of(bytes).unwrap();
            assert!(class.0 < CLASSES && class.bytes() >= bytes, "{bytes}");
            assert!(class.0 == 0 || SizeClass(class.0 - 1).bytes() < bytes, "{bytes}");
        }
        assert_eq!([LARGEST + 1, isize::MAX as usize].map(SizeClass::of), [None; 2]);
    }
}
