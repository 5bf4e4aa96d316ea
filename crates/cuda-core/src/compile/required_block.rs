//! The block size that a kernel's code demands, which the driver enforces but does not report.

use super::{Image, ImageKind, cubin};
use crate::base::dim3::Dim3;

impl Image {
    /// The block that PTX's `.reqntid` fixes for a kernel, if it does and the code can be read.
    pub(crate) fn required_block(&self, symbol: &str) -> Option<Dim3> {
        let code = self.plain_code()?;
        match self.kind() {
            ImageKind::Ptx => of_ptx(str::from_utf8(code).ok()?, symbol),
            ImageKind::Cubin => cubin::required_block(code, symbol),
            ImageKind::LtoIr => None,
        }
    }
}

/// Reads the directive from between a kernel's name and its body.
fn of_ptx(text: &str, symbol: &str) -> Option<Dim3> {
    let is_separator = |c: char| c.is_whitespace() || c == ',' || c == '(';
    let heads = text.split(".entry").skip(1).filter_map(|entry| entry.split(['{', ';']).next());
    let mut heads =
        heads.filter(|head| head.trim_start().split(is_separator).next() == Some(symbol));
    let (_, sizes) = heads.find_map(|head| head.split_once(".reqntid"))?;
    let words = sizes.split(is_separator).filter(|word| !word.is_empty());
    let mut sizes = words.map_while(|word| word.parse().ok());
    Some(Dim3 { x: sizes.next()?, y: sizes.next().unwrap_or(1), z: sizes.next().unwrap_or(1) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_directive_is_read_for_the_kernel_of_exactly_that_name() {
        let text = ".entry k2() .reqntid 32,4 {}\n.entry free() {}\n\
                    .visible .entry k(\r\n\t.param .u64 a\r\n)\r\n.reqntid 128 // 9\r\n.minnctapersm 2\r\n{}";
        let blocks = ["k", "k2", "free", "none"].map(|symbol| of_ptx(text, symbol));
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
