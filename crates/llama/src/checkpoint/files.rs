//! A checkpoint's safetensors files, mapped into memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;
use safetensors::tensor::{Metadata, SafeTensors};

use super::json;
use super::tensor::{Precision, Tensor};

const SINGLE_FILE: &str = "model.safetensors";
const INDEX_FILE: &str = "model.safetensors.index.json";

#[derive(Debug)]
pub(super) struct Files {
    files: Vec<MappedFile>,
    /// For each tensor's name, an index into `files`.
    file_of_tensor: BTreeMap<String, usize>,
}

#[derive(Debug)]
struct MappedFile {
    path: PathBuf,
    bytes: Mmap,
    /// Where the header ends, from which the offsets in it count.
    data_start: usize,
    header: Metadata,
}

impl Files {
    /// Maps the single file or else the index's shards, which is the order that `transformers` tries.
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let index = folder.join(INDEX_FILE);
        let names = if folder.join(SINGLE_FILE).exists() {
            BTreeSet::from([SINGLE_FILE.to_owned()])
        } else if index.exists() {
            let file_of_tensor: BTreeMap<String, String> =
                json::read(&index, |index| json::required(index, "weight_map"))?;
            file_of_tensor.into_values().collect()
        } else {
            bail!(
                "{} has neither {SINGLE_FILE} nor {INDEX_FILE}; convert other formats with \
                 `save_pretrained`",
                folder.display()
            );
        };

        let files = names.iter().map(|name| MappedFile::open(folder.join(name)));
        let files = files.collect::<Result<Vec<_>>>()?;
        let mut file_of_tensor = BTreeMap::new();
        for (number, file) in files.iter().enumerate() {
            for name in file.header.offset_keys() {
                if let Some(earlier) = file_of_tensor.insert(name.clone(), number) {
                    bail!(
                        "`{name}` is in both {} and {}, so they are not shards of one checkpoint",
                        files[earlier].path.display(),
                        file.path.display()
                    );
                }
            }
        }
        Ok(Self { files, file_of_tensor })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.file_of_tensor.keys().map(String::as_str)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.file_of_tensor.contains_key(name)
    }

    /// The tensor of this name, which must have this shape.
    pub(super) fn tensor(&self, name: &str, shape: &[usize]) -> Result<Tensor<'_>> {
        let file = self.file_of_tensor.get(name).map(|number| &self.files[*number]);
        let found = file.and_then(|file| Some((file, file.header.info(name)?)));
        let (file, info) = found
            .with_context(|| format!("config.json calls for `{name}`, which the weights lack"))?;
        let path = file.path.display();
        let precision = Precision::of(info.dtype).with_context(|| {
            format!(
                "`{name}` in {path} is {}, but only BF16, F16 and F32 are implemented",
                info.dtype
            )
        })?;
        ensure!(
            info.shape == shape,
            "`{name}` in {path} has the shape {:?}, but config.json calls for {shape:?}",
            info.shape
        );
        let (start, end) = info.data_offsets;
        let bytes = &file.bytes[file.data_start + start..file.data_start + end];
        Ok(Tensor { precision, shape: info.shape.clone(), bytes })
    }
}

impl MappedFile {
    fn open(path: PathBuf) -> Result<Self> {
        let file = File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        // SAFETY: nothing may change the file while it is mapped, as `Checkpoint::open` says. This
        // program only reads it, and unmaps it once the weights are on the device.
        let bytes = unsafe { Mmap::map(&file) };
        let bytes = bytes.with_context(|| format!("cannot map {}", path.display()))?;
        ensure!(
            !bytes.starts_with(b"version https://git-lfs"),
            "{} is only a Git LFS pointer; fetch the weights with `git lfs pull`",
            path.display()
        );
        // This checks each tensor's offsets against its shape and the file's length.
        let (header_len, header) = SafeTensors::read_metadata(&bytes).with_context(|| {
            format!("{} is truncated or is not safetensors; download it again", path.display())
        })?;
        Ok(Self { path, bytes, data_start: size_of::<u64>() + header_len, header })
    }
}
