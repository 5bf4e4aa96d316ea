//! State that a higher layer keeps for each device.

use once_cell::sync::OnceCell;

use super::Device;
use crate::base::error::Result;

/// Devices past this many are in a chunk of their own.
const CHUNK: usize = 16;

/// A value for each device, made on first need and kept until the process ends. It is for a
/// `static`. Finding a value takes no lock.
pub(crate) struct PerDevice<T> {
    values: [OnceCell<T>; CHUNK],
    later_devices: OnceCell<Box<Self>>,
}

impl<T> PerDevice<T> {
    pub(crate) const fn new() -> Self {
        Self { values: [const { OnceCell::new() }; CHUNK], later_devices: OnceCell::new() }
    }

    /// The device's value. If `make` fails, the next call tries again.
    #[inline]
    pub(crate) fn get_or_try_init(
        &self,
        device: &Device,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<&T> {
        self.cell(device.ordinal()).get_or_try_init(make)
    }

    /// The device's value, which starts as the default.
    #[inline]
    pub(crate) fn get(&self, device: &Device) -> &T
    where
        T: Default,
    {
        self.cell(device.ordinal()).get_or_init(T::default)
    }

    #[inline]
    fn cell(&self, ordinal: usize) -> &OnceCell<T> {
        let mut chunk = self;
        for _ in 0..ordinal / CHUNK {
            chunk = chunk.later_devices.get_or_init(|| Box::new(Self::new()));
        }
        &chunk.values[ordinal % CHUNK]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ordinal_has_a_value_of_its_own_past_the_first_chunk_too() {
        let table = PerDevice::new();
        (0..50).for_each(|ordinal| table.cell(ordinal).set(ordinal).unwrap());
        let found: Vec<_> = (0..50).map(|ordinal| *table.cell(ordinal).get().unwrap()).collect();
        assert_eq!(found, Vec::from_iter(0..50));
    }
}
