//! Filling a slot that only the device will read.

/// Copies past the CPU's caches. An ordinary copy reads each line of the slot before it writes it,
/// and the device then has to fetch the line from some core.
#[cfg(target_arch = "x86_64")]
pub(super) fn write_through(source: &[u8], slot: &mut [u8]) {
    const LINE: usize = 64;
    let is_aligned = slot.as_ptr().addr().is_multiple_of(LINE);
    let lines = if is_aligned { source.len().min(slot.len()) / LINE * LINE } else { 0 };
    slot[lines..].copy_from_slice(&source[lines..]);
    // SAFETY: both have `lines` bytes, the slot is aligned, and the fence orders these stores like
    // any others. It is assembly because intrinsics would crawl in a dependant's debug build.
    unsafe {
        std::arch::asm!(
            "jmp 3f",
            "2:",
            ".irp offset, 0, 16, 32, 48",
            "movdqu {word}, [{from} + {at} + \\offset]",
            "movntdq [{to} + {at} + \\offset], {word}",
            ".endr",
            "add {at}, 64",
            "3:",
            "cmp {at}, {end}",
            "jb 2b",
            "sfence",
            from = in(reg) source.as_ptr(),
            to = in(reg) slot.as_mut_ptr(),
            end = in(reg) lines,
            at = inout(reg) 0_usize => _,
            word = out(xmm_reg) _,
            options(nostack),
        );
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn write_through(source: &[u8], slot: &mut [u8]) {
    slot.copy_from_slice(source);
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_and_alignment_is_copied_and_nothing_more() {
        let source: Vec<u8> = (1..=255).collect();
        for (start, len) in (0..64).flat_map(|start| (0..200).map(move |len| (start, len))) {
            let (mut found, mut expected) = ([0; 300], [0; 300]);
            super::write_through(&source[3..][..len], &mut found[start..][..len]);
            expected[start..][..len].copy_from_slice(&source[3..][..len]);
            assert_eq!(found, expected);
        }
    }
}
