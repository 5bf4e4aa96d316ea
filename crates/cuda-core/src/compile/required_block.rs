//! The block size that a kernel's code demands, which the driver enforces but does not report.

use std::collections::HashMap;

use super::{Image, ImageKind, cubin};
use crate::base::dim3::Dim3;

/// The block of each kernel that has a required one, by its symbol.
pub(super) type RequiredBlocks = HashMap<String, Dim3>;

impl Image {
    /// The block that PTX's `.reqntid` fixes for a kernel, if it does and the code can be read.
    pub(crate) fn required_block(&self, symbol: &str) -> Option<Dim3> {
        let read_all = || {
            let code = self.plain_code()?;
            match self.kind() {
                ImageKind::Ptx => Some(of_ptx(str::from_utf8(code).ok()?)),
                ImageKind::Cubin => cubin::required_blocks(code),
                ImageKind::LtoIr => None,
            }
        };
        self.required_blocks.get_or_init(|| read_all().unwrap_or_default()).get(symbol).copied()
    }
}

/// Reads the directives, each of which is between a kernel's name and its body.
fn of_ptx(text: &str) -> RequiredBlocks {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|c: char| c.is_whitespace() || ",(".contains(c)).filter(|word| !word.is_empty())
    }
    let of_entry = |entry: &str| {
        let (head, sizes) = entry.split(['{', ';']).next()?.split_once(".reqntid")?;
        let sizes = sizes.split('/').next()?;
        let mut sizes = words(sizes).map_while(|word| word.parse().ok()).fuse();
        let block =
            Dim3 { x: sizes.next()?, y: sizes.next().unwrap_or(1), z: sizes.next().unwrap_or(1) };
        Some((words(head).next()?.to_owned(), block))
    };
    text.split(".entry").skip(1).filter_map(of_entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_directive_is_read_for_the_kernel_of_exactly_that_name() {
        let text = ".entry k2() .reqntid 32,4 {}\n.entry free() {}\n\
                    .visible .entry k(\r\n\t.param .u64 a\r\n)\r\n.reqntid 128 // 9\r\n.minnctapersm 2\r\n{}";
        let blocks = ["k", "k2", "free", "none"].map(|symbol| of_ptx(text).get(symbol).copied());
        assert_eq!(blocks, [Some(128.into()), Some((32, 4).into()), None, None]);
    }
}

#[cfg(test)]
mod real_libraries {
    use crate::base::arch::Arch;
    use crate::compile::{Image, Linker};

    #[test]
    #[ignore = "needs nvJitLink"]
    fn a_cubin_keeps_the_directive_of_its_ptx() {
        let text = ".version 8.0\n.target sm_80\n.address_size 64\n\
            .visible .entry fixed() .reqntid 32, 4 { ret; }\n\
            .visible .entry bounded() .maxntid 128 { ret; }";
        let linker = Linker::new().image(&Image::from_ptx(text).unwrap());
        for major in [8, 12] {
            let cubin = linker.link(Arch::new(major, 0)).unwrap();
            let blocks = ["fixed", "bounded"].map(|symbol| cubin.required_block(symbol));
            assert_eq!(blocks, [Some((32, 4).into()), None], "{cubin}");
        }
    }
}
