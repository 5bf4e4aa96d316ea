//! Copying to memory that the CPU will not read soon.

/// Copies past the CPU's caches. An ordinary copy reads each line before it writes it, and the
/// device then has to fetch a slot's line from some core.
///
/// # Safety
///
/// `to` must be valid for writing as many bytes, none of them the source's.
#[cfg(target_arch = "x86_64")]
pub(super) unsafe fn write_through(source: &[u8], to: *mut u8) {
    const LINE: usize = 64;
    let (head, source) = source.split_at((to.addr().wrapping_neg() % LINE).min(source.len()));
    let lines = source.len() / LINE * LINE;
    // SAFETY: after the head, both have `lines` bytes, and `to` is aligned if there are any. The
    // fence orders these stores like any others. It is assembly because intrinsics would crawl in a
    // dependant's debug build.
    unsafe {
        to.copy_from_nonoverlapping(head.as_ptr(), head.len());
        let to = to.add(head.len());
        to.add(lines).copy_from_nonoverlapping(source[lines..].as_ptr(), source.len() - lines);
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
            to = in(reg) to,
            end = in(reg) lines,
            at = inout(reg) 0_usize => _,
            word = out(xmm_reg) _,
            options(nostack),
        );
    }
}

/// # Safety
///
/// As on x86-64.
#[cfg(not(target_arch = "x86_64"))]
pub(super) unsafe fn write_through(source: &[u8], to: *mut u8) {
    // SAFETY: by the contract above.
    unsafe { to.copy_from_nonoverlapping(source.as_ptr(), source.len()) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_and_alignment_is_copied_and_nothing_more() {
        let source: Vec<u8> = (1..=255).collect();
        for (start, len) in (0..64).flat_map(|start| (0..200).map(move |len| (start, len))) {
            let (mut found, mut expected) = ([0; 300], [0; 300]);
            // SAFETY: the range is that long.
            unsafe {
                super::write_through(&source[3..][..len], found[start..][..len].as_mut_ptr())
            };
            expected[start..][..len].copy_from_slice(&source[3..][..len]);
            assert_eq!(found, expected);
        }
    }
}
