//! From a plan to its generated files: by the cache where it can, and else by the compiler.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::absent::AbsentHeaders;
use crate::archs;
use crate::builder::Plan;
use crate::compiled::Compiled;
use crate::compiler::Compiler;
use crate::inputs::{self, Inputs};
use crate::module::Resolved;
use crate::tasks::{self, Done, Task};
use crate::{Error, Result, cargo, generate, jobs, workers};

/// Generated files, by name.
pub(crate) type Files = BTreeMap<String, Vec<u8>>;

/// A build's files, whether compiled or committed.
pub(crate) struct Generated {
    pub(crate) files: Files,
    /// Where a new header would make them stale.
    pub(crate) absent: AbsentHeaders,
}

pub(crate) struct Output {
    pub(crate) generated: Generated,
    /// The user's files with their hashes, or else the source whose headers cannot all be known.
    pub(crate) sources: Result<BTreeMap<String, String>, String>,
}

/// A hash of the code that decides what a module compiles to. A version would not do, since a crate
/// that is taken from Git changes without a new one.
const OWN_SOURCE: u128 = {
    macro_rules! hashes {
        ($($file:literal)*) => { 0 $(^ hash_while_compiling(include_bytes!($file)))* };
    }
    hashes!(
        "archs.rs" "compiled.rs" "inputs.rs" "pipeline.rs" "request.rs" "tasks.rs"
        "compiler/built.rs" "compiler/lookups.rs" "compiler/mod.rs" "compiler/nvcc.rs" "compiler/nvrtc.rs"
        "compiler/file_times.rs" "compiler/working_directory.rs"
        "generate/kernels.rs" "generate/mod.rs" "generate/names.rs" "generate/types.rs"
        "reflect/dwarf.rs" "reflect/layout.rs" "reflect/mod.rs" "reflect/model.rs"
        "reflect/probe.h" "reflect/probe.rs" "reflect/sections.rs" "reflect/symbols.rs"
    )
};

/// FNV-1a over 16 bytes at a time, which is few enough steps for rustc to take. At run time, in
/// unoptimized code, hashing the source would be a quarter of a cached build.
const fn hash_while_compiling(mut bytes: &[u8]) -> u128 {
    const PRIME: u128 = 1 << 88 | 0x13b;
    let mut hash = bytes.len() as u128;
    while let Some((chunk, rest)) = bytes.split_first_chunk() {
        (hash, bytes) =
            ((hash ^ u128::from_le_bytes(*chunk)).wrapping_mul(PRIME).rotate_left(41), rest);
    }
    while let [byte, rest @ ..] = bytes {
        (hash, bytes) = ((hash ^ *byte as u128).wrapping_mul(PRIME), rest);
    }
    hash
}

/// A module on its way through.
struct Work<'a> {
    module: &'a Resolved,
    inputs: Inputs,
    key: Option<Vec<u8>>,
    compiled: Option<Compiled>,
}

pub(crate) fn run(plan: &Plan, compiler: &Compiler) -> Result<Output> {
    let may_fork = workers::fork::is_single_threaded();
    let modules: Vec<_> = plan.modules.iter().collect();
    let mut work = jobs::run(&modules, |module| look_up(plan, compiler, module))?;
    compile_misses(plan, compiler, &mut work, may_fork)?;

    let (mut watched, mut warnings) = (BTreeSet::new(), Vec::new());
    let (mut sources, mut finished) = (Ok(BTreeMap::new()), Vec::new());
    let mut absent = AbsentHeaders::default();
    for Work { module, mut inputs, compiled, .. } in work {
        let compiled = compiled.unwrap_or_default();
        let is_known = compiler.reports_files_read() || inputs.digest.is_some();
        if compiler.reports_files_read() {
            inputs = files_that_were_read(module, compiler, &compiled, inputs)?;
        }
        absent.take_from(module, &mut inputs)?;
        watched.extend(inputs.own.keys().map(PathBuf::from).chain(inputs.toolkit));
        if module.is_linked() {
            watched.extend(compiler.linker_path());
        }
        match &mut sources {
            Ok(sources) if is_known => sources.extend(inputs.own),
            _ if is_known => {}
            _ => {
                watched.extend(inputs::folders(module).filter(|folder| folder.is_dir()));
                sources = Err(module.file().to_owned());
            }
        }
        for warning in &compiled.warnings {
            if !warnings.contains(warning) {
                warnings.push(warning.clone());
            }
        }
        finished.push((module, compiled));
    }
    watched.iter().try_for_each(cargo::watch_path)?;
    warnings.iter().for_each(|warning| cargo::warn(warning));
    let files = generate::files(plan, compiler, finished)?;
    Ok(Output { generated: Generated { files, absent }, sources })
}

fn look_up<'a>(plan: &Plan, compiler: &Compiler, module: &'a Resolved) -> Result<Work<'a>> {
    let inputs = Inputs::of(module, compiler)?;
    let mut settings = plan.shared_settings();
    module.describe(&mut settings);
    // The paths of the files that nvcc read start at the working directory, and on Windows debug
    // information names it.
    let folder = std::env::current_dir().unwrap_or_default();
    let key = inputs.digest.as_ref().map(|digest| {
        let (own, compiler) = (OWN_SOURCE, compiler.stamp(module.is_linked()));
        format!("cuda-build {own:x} {compiler:?} {folder:?} {digest}\n{}", settings.0).into_bytes()
    });
    let fields = key.as_ref().map(|key| plan.cache.get(key)).transpose()?.flatten();
    let compiled = fields.and_then(Compiled::from_fields).filter(Compiled::is_current);
    Ok(Work { module, inputs, key, compiled })
}

/// Compiles all the modules that the cache lacked in one queue, so that no job is left idle.
fn compile_misses(
    plan: &Plan,
    compiler: &Compiler,
    work: &mut [Work<'_>],
    may_fork: bool,
) -> Result<()> {
    let archs = plan.archs.clone().unwrap_or_else(|| archs::default_among(compiler.archs()));
    let targets =
        if plan.is_ptx_only { archs::ptx_targets(&archs) } else { archs::targets(&archs) };
    let mut tasks = Vec::new();
    for (index, work) in work.iter().enumerate().filter(|(_, work)| work.compiled.is_none()) {
        let mut builds = targets.iter().copied().map(Task::Build);
        let reflected =
            archs.iter().take(if work.inputs.may_vary_by_arch { archs.len() } else { 1 });
        let reflections = reflected
            .flat_map(|&arch| work.module.units().map(move |unit| Task::Reflect(unit, arch)));
        // A build comes first, so that a mistake in the source is reported from a plain compile.
        // Reflections come next, since one may take several compiles in turn.
        let ordered = builds.next().into_iter().chain(reflections).chain(builds);
        tasks.extend(ordered.map(|task| (index, work.module, task)));
    }
    let done = tasks::run(compiler, &tasks, may_fork)?;
    let mut by_module = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for ((index, ..), done) in tasks.iter().zip(done) {
        let (builds, interfaces) = by_module.entry(*index).or_default();
        match done {
            Done::Built(built) => builds.push(built),
            Done::Reflected(arch, interface) => interfaces.push((arch, interface)),
        }
    }
    for (index, (builds, interfaces)) in by_module {
        let Work { module, inputs, key, compiled } = &mut work[index];
        let mut generated = generate::module(plan, compiler, module, builds, &interfaces)
            .map_err(|error| error.within(module.file()))?;
        generated.absent = compiler.absent_headers(module, &generated.read);
        if let Some(file) = inputs.changed_file() {
            // The signatures could be of one version and the code of another.
            return Err(Error::new(format!("{file} changed while it was compiled: build again")));
        }
        if let Some(key) = key {
            plan.cache.put(key, &generated.to_fields())?;
        }
        *compiled = Some(generated);
    }
    Ok(())
}

/// A module's inputs as the compiler reported them. The user's own are those that it reached by a
/// relative path, in an include folder, or by a path that an option or a variable names.
///
/// nvcc does not report a header that was only tested for, so for code that tests, all that was
/// `foreseen` counts too.
fn files_that_were_read(
    module: &Resolved,
    compiler: &Compiler,
    compiled: &Compiled,
    foreseen: Inputs,
) -> Result<Inputs> {
    let mut own: Vec<_> =
        inputs::folders(module).chain(compiler.named_paths(&module.options)).collect();
    // The host's preprocessor may resolve the links in a system header's path.
    own.extend(own.clone().iter().filter(|it| it.is_absolute()).flat_map(|it| it.canonicalize()));
    let mut inputs = Inputs::default();
    for path in module.sources.iter().chain(&module.binaries) {
        inputs.add_own(path.clone())?;
    }
    for path in compiled.read.iter().map(|file| Path::new(&file.path)) {
        match path.is_relative() || own.iter().any(|start| path.starts_with(start)) {
            true => drop(inputs.add_own(inputs::spelling(module, path)?)?),
            false => inputs.toolkit.push(path.to_owned()),
        }
    }
    inputs.absent.push(compiled.absent.iter().map(PathBuf::from).collect());
    if foreseen.tests_for_headers {
        inputs.own.extend(foreseen.own);
        inputs.absent.extend(foreseen.absent);
    }
    Ok(inputs)
}
