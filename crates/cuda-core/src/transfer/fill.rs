//! Setting every element to one value.

use bytemuck::Pod;

use super::pinned_to_pinned::are_all_pinned;
use crate::base::error::Result;
use crate::memory::ViewMut;
use crate::stream::Stream;
use crate::stream::Work;

impl Stream {
    /// Queues the setting of every element to `value`.
    #[doc(alias = "cuMemsetD8Async", alias = "cuMemsetD32Async", alias = "memset")]
    pub fn fill<'d, T: Pod>(&self, destination: impl Into<ViewMut<'d, T>>, value: T) -> Result<()> {
        self.fill_bytes(destination.into().cast()?, bytemuck::bytes_of(&value))
    }

    pub(crate) fn fill_bytes(&self, destination: ViewMut<'_, u8>, value: &[u8]) -> Result<()> {
        let (start, bytes) = (destination.address(), destination.len());
        if bytes == 0 {
            return Ok(());
        }
        let uses = [destination.used()];
        if let Some(word) = repeated_word(start, value) {
            // SAFETY: the range is the destination.
            return self.submit(Work::Fill, &uses, |stream| unsafe {
                stream.set_words(start, word, bytes / word.len())
            });
        }
        if are_all_pinned(&uses) && self.fill_through_device(&destination, value)? {
            return Ok(());
        }
        self.submit_copy(Work::Transfer, &uses, |stream| {
            // The driver sets at most four bytes at a time, so write one element and double it.
            let width = widths(start, value).next().unwrap_or(1);
            for (index, word) in value.chunks(width).enumerate() {
                // SAFETY: the word is in the destination's first element.
                unsafe { stream.set_words(start + (index * width) as u64, word, 1) }?;
            }
            let mut done = value.len();
            while done < bytes {
                let more = done.min(bytes - done);
                // SAFETY: both ranges are in the destination, and the second starts after the first.
                unsafe { call!(cuMemcpyAsync(start + done as u64, start, more, stream.raw())) }?;
                done += more;
            }
            Ok(())
        })
    }

    /// # Safety
    ///
    /// `count` words at `address`, which is aligned to a word, must be this stream's to write.
    unsafe fn set_words(&self, address: u64, word: &[u8], count: usize) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe {
            match *word {
                [a, b, c, d] => call!(cuMemsetD32Async(
                    address,
                    u32::from_ne_bytes([a, b, c, d]),
                    count,
                    self.raw()
                )),
                [a, b] => {
                    call!(cuMemsetD16Async(address, u16::from_ne_bytes([a, b]), count, self.raw()))
                }
                _ => call!(cuMemsetD8Async(address, word[0], count, self.raw())),
            }
        }
    }
}

/// The sizes of word that can set copies of `value` from `start` on, widest first.
fn widths(start: u64, value: &[u8]) -> impl Iterator<Item = usize> {
    let fits = move |width: &usize| {
        start.is_multiple_of(*width as u64) && value.len().is_multiple_of(*width)
    };
    [4, 2, 1].into_iter().filter(fits)
}

/// The word that a value, which has bytes, is copies of, if there is one.
pub(crate) fn repeated_word(start: u64, value: &[u8]) -> Option<&[u8]> {
    let mut words = widths(start, value).map(|width| &value[..width]);
    words.find(|word| value.chunks(word.len()).all(|other| other == *word))
}
