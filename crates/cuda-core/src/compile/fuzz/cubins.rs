//! Cubins.

use super::*;
use crate::base::arch::Arch;
use crate::compile::{Image, ImageKind, Program};
use cuda_loader::Version;

/// A cubin for `sm_90a` with only what is read here: a kernel `k` with this many parameters.
fn cubin(parameters: usize) -> Vec<u8> {
    let number = |value: usize, width: usize| value.to_le_bytes()[..width].to_vec();
    let fields = |all: &[(usize, usize)]| all.iter().flat_map(|f| number(f.0, f.1)).collect();
    let names = "\0k\0.nv.info.k\0.nv.compat\0.note.nv.cuinfo\0.symtab\0.strtab\0";
    let symbols: Vec<u8> = fields(&[(1, 4), (2, 1), (0x10, 1), (1, 2), (0, 8), (0, 8)]);
    let sections = [
        (".strtab", 3, names.into()),
        (".symtab", 2, [vec![0; 24], symbols].concat()),
        (".nv.info.k", 1, [4, 0x17, 2, 0, 9, 9].repeat(parameters)),
        (".nv.compat", 1, vec![2, 9, 1, 0]),
        (".note.nv.cuinfo", 1, Vec::new()),
    ];
    let (mut table, mut contents) = (vec![0; 64], Vec::new());
    for (name, kind, bytes) in sections {
        let (name, at) = (names.find(name).unwrap(), 64 + 6 * 64 + contents.len());
        table.extend(fields(&[(name, 4), (kind, 4), (0, 8), (0, 8), (at, 8), (bytes.len(), 8)]));
        table.extend(fields(&[(1, 4), (0, 4), (1, 8), (24, 8)]));
        contents.extend(bytes);
    }
    let machine = fields(&[(2, 2), (190, 2), (1, 4), (0, 8), (0, 8), (64, 8), (90 << 8, 4)]);
    let sizes = fields(&[(64, 2), (56, 2), (0, 2), (64, 2), (6, 2), (1, 2)]);
    [b"\x7fELF\x02\x01\x01\x41\x08\0\0\0\0\0\0\0".to_vec(), machine, sizes, table, contents]
        .concat()
}

/// The number of parameters and the name of each.
type Kernels = Vec<(Option<usize>, String)>;

/// All that is ever read from a cubin.
fn read(bytes: &[u8]) -> Option<(Arch, Version, Kernels)> {
    // SAFETY: it is never loaded.
    let image = unsafe { Image::from_cubin(bytes) }.ok()?;
    assert_eq!(image.as_bytes(), bytes);
    let kernels = image.kernel_names().into_iter().map(|name| (image.parameter_count(&name), name));
    Some((image.arch(), image.min_driver(), kernels.collect()))
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn one_is_read_back_and_a_damaged_one_does_no_harm(count in 0..5_usize, damage in binary_damage()) {
        let whole = cubin(count);
        let kernels = vec![(Some(count), "k".to_owned())];
        prop_assert_eq!(read(&whole), Some((Arch::new(9, 0).specific(), Version::new(13, 0), kernels)));
        read(&damaged(whole, &damage));
    }
}

mod real_libraries {
    use super::*;

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_damaged_cubin_of_a_real_compiler_does_no_harm() {
        let source = "extern \"C\" __global__ void k(int* a, char b) { *a = b; }";
        let image = Program::new(source).compile(ImageKind::Cubin, Arch::new(9, 0)).unwrap();
        assert_eq!(read(image.as_bytes()).unwrap().2, [(Some(2), "k".to_owned())]);
        proptest!(crate::seeded(), |(damage in binary_damage())| {
            read(&damaged(image.as_bytes(), &damage));
        });
    }
}
