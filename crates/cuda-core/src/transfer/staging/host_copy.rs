//! The CPU's part of a staged copy, which is bound by how long a core waits for each line.

/// Where the copied bytes end up.
#[derive(Clone, Copy)]
pub(super) enum HostCopy {
    /// Wherever the system's own copy leaves them, which is quickest for a short one.
    Plain,
    /// In this core's cache, for a slot that it fills again and again.
    Cached,
    /// Past the caches. Other copies read each line before they write it, and the device then has
    /// to fetch a slot's line from some core.
    Uncached,
    /// The same, for a source that may well be in this core's cache, so it is not prefetched.
    UncachedShort,
}

impl HostCopy {
    /// # Safety
    ///
    /// `to` must be valid for writing as many bytes, none of them the source's.
    pub(super) unsafe fn run(self, source: &[u8], to: *mut u8) {
        // SAFETY: by the contract above.
        unsafe {
            match self {
                #[cfg(target_arch = "x86_64")]
                Self::Cached | Self::Uncached | Self::UncachedShort => by_lines(source, to, self),
                _ => to.copy_from_nonoverlapping(source.as_ptr(), source.len()),
            }
        }
    }
}

/// # Safety
///
/// As for [`HostCopy::run`].
#[cfg(target_arch = "x86_64")]
unsafe fn by_lines(source: &[u8], to: *mut u8, copy: HostCopy) {
    const LINE: usize = 64;
    let (head, source) = source.split_at((to.addr().wrapping_neg() % LINE).min(source.len()));
    let lines = source.len() / LINE * LINE;
    // SAFETY: after the head, both have `lines` bytes, and `to` is aligned if there are any. A
    // prefetch is no access, and the fence orders these stores like any others. It is assembly
    // because intrinsics would crawl in a dependant's debug build.
    unsafe {
        to.copy_from_nonoverlapping(head.as_ptr(), head.len());
        let to = to.add(head.len());
        to.add(lines).copy_from_nonoverlapping(source[lines..].as_ptr(), source.len() - lines);
        macro_rules! each_line {
            ($store:literal $(, $prefetch:expr)*) => {
                std::arch::asm!(
                    "jmp 3f",
                    "2:",
                    $($prefetch,)*
                    ".irp offset, 0, 16, 32, 48",
                    "movdqu {word}, [{from} + {at} + \\offset]",
                    concat!($store, " [{to} + {at} + \\offset], {word}"),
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
                    out("rax") _,
                    options(nostack),
                )
            };
        }
        // A page ahead, where the CPU's own prefetching stops, but not into another thread's piece.
        macro_rules! prefetch_source {
            () => {
                "lea rax, [{at} + 4096]
                cmp rax, {end}
                cmovae rax, {at}
                prefetcht1 [{from} + rax]"
            };
        }
        match copy {
            // CPUs from before `prefetchw` skip it, back to the Core 2.
            HostCopy::Cached => {
                each_line!("movdqa", "prefetchw [{to} + {at} + 1024]", prefetch_source!())
            }
            HostCopy::Uncached => each_line!("movntdq", prefetch_source!()),
            _ => each_line!("movntdq"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::HostCopy::*;

    #[test]
    fn every_length_and_alignment_is_copied_and_nothing_more() {
        let source: Vec<u8> = (1..=251).cycle().take(9000).collect();
        let lengths = || (0..200).chain([4096, 4161, 8900]);
        for copy in [Plain, Cached, Uncached, UncachedShort] {
            for (start, len) in (0..64).flat_map(|start| lengths().map(move |len| (start, len))) {
                let (mut found, mut expected) = ([0; 9000], [0; 9000]);
                // SAFETY: the range is that long.
                unsafe { copy.run(&source[3..][..len], found[start..][..len].as_mut_ptr()) };
                expected[start..][..len].copy_from_slice(&source[3..][..len]);
                assert_eq!(found, expected);
            }
        }
    }
}
