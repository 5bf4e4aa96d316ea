//! Writing sources, and reading a value out of what they compile to.

use std::fs;
use std::path::Path;

use cuda_core::{Arch, Image, ImageKind, Program, Result};

/// Writes a file, and makes its folder if need be.
pub fn write(root: &Path, name: &str, bytes: impl AsRef<[u8]>) {
    let file = root.join(name);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, bytes).unwrap();
}

pub fn ptx(program: &Program) -> Result<Image> {
    program.compile(ImageKind::Ptx, Arch::new(8, 0))
}

/// The value that a program gives its `__device__` integer named `answer`.
pub fn answer(program: &Program) -> u64 {
    answer_in(&ptx(program).unwrap())
}

pub fn answer_in(ptx: &Image) -> u64 {
    let text = str::from_utf8(ptx.as_bytes()).unwrap();
    let (_, after) = text.split_once(" answer = ").expect(text);
    after.split_once(';').unwrap().0.parse().unwrap()
}

/// How many entries of the cache in this folder hold PTX. The others are surveys of headers.
pub fn cached_results(root: &Path) -> usize {
    let entries = fs::read_dir(root.join("v1")).into_iter().flatten();
    let texts = entries.map(|entry| fs::read(entry.unwrap().path()).unwrap());
    texts.filter(|text| String::from_utf8_lossy(text).contains(".address_size")).count()
}
