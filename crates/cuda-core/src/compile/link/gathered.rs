//! The inputs of one link, once each is in a form that the linker reads, and the link itself.

use std::sync::Arc;

use cuda_loader::Version;

use super::part::{Form, Part};
use super::whole_program;
use crate::base::arch::{Arch, Suffix};
use crate::base::error::{ErrorKind, Result};
use crate::compile::names::Names;
use crate::compile::{Image, ImageKind, device_runtime};

/// Runs nvJitLink or the driver's linker with some options, and gives the cubin and the warnings.
pub(super) type RunLinker<'a> = &'a dyn Fn(Arch, &[String], &[Part]) -> Result<(Vec<u8>, String)>;

pub(super) struct Gathered {
    /// The target, with the suffix that the parts are known to need.
    pub(super) arch: Arch,
    /// The CUDA release of the linker.
    pub(super) release: Version,
    pub(super) parts: Vec<Part>,
    pub(super) names: Names,
    /// The warnings of the programs that were compiled for this link.
    pub(super) log: String,
}

impl Gathered {
    pub(super) fn has_lto_ir(&self) -> bool {
        self.parts.iter().any(|part| part.form == Form::LtoIr)
    }

    /// Gives the target the suffix that an image needs. Code for `sm_90a` links only into `sm_90a`.
    /// LTO-IR is compiled for the target, so that for `sm_100f` needs the target's family.
    pub(super) fn allow_features_of(&mut self, image: &Image) {
        self.arch = match (image.arch().suffix, image.kind()) {
            (Suffix::Specific, _) => self.arch.specific(),
            (Suffix::Family, ImageKind::LtoIr) => self.arch.max(self.arch.family()),
            _ => self.arch,
        };
    }

    pub(super) fn link(self, options: &[String], run_linker: RunLinker<'_>) -> Result<Image> {
        let Self { arch, release, parts, names, log } = self;
        let link_for = |target| {
            let trial_link = |parts: &[Part]| Ok(run_linker(target, &[], parts)?.0);
            let linkable = |part: &Part| whole_program::linkable(part.clone(), target, &trial_link);
            let mut parts = parts.iter().map(linkable).collect::<Result<Vec<_>>>()?;
            run_linker(target, options, &parts).or_else(|error| {
                // The runtime adds 200 KB to any link, so it goes only into one that fails without it.
                let log = error.log().unwrap_or_default().as_bytes();
                if !parts.iter().map(Part::bytes).chain([log]).any(device_runtime::is_named_in) {
                    return Err(error);
                }
                parts.push(Part::recognize(
                    device_runtime::FILE_NAME,
                    &device_runtime::read(release)?,
                )?);
                run_linker(target, options, &parts).map_err(|second| match second.log() {
                    // The parts had the runtime already, and failed for another reason.
                    Some(log) if log.contains("Multiple definition") => error,
                    _ => second,
                })
            })
        };
        let (cubin, warnings) = link_for(arch).or_else(|error| {
            // nvJitLink 13.0 drops the `f` of a target when it compiles LTO-IR, but keeps an `a`.
            let may_need_suffix = error.kind() == ErrorKind::Compilation
                && (arch.suffix == Suffix::Family || parts.iter().any(|part| part.is_from_bytes));
            let mut targets = with_more_features(arch).filter(|_| may_need_suffix);
            targets.find_map(|target| link_for(target).ok()).ok_or(error)
        })?;
        // SAFETY: the linker has just written it.
        let mut image = unsafe { Image::from_cubin(&cubin) }?;
        image.log = (log + &warnings).into();
        image.names = Arc::new(names);
        Ok(image)
    }
}

/// The targets of the same device that allow more features, fewest first.
///
/// A file of LTO-IR does not record the suffix `f`, and objects and libraries are not read here, so
/// only a failed link shows that such a part needs a suffix.
fn with_more_features(arch: Arch) -> impl Iterator<Item = Arch> {
    let major = arch.compute_capability().major();
    let targets = [(major >= 10).then(|| arch.family()), (major >= 9).then(|| arch.specific())];
    targets.into_iter().flatten().filter(move |target| *target > arch)
}
