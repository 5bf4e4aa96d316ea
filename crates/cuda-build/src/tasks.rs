//! The compiles that a build is made of, and running them in parallel.

use cuda_core::{Arch, Image};

use crate::archs::Target;
use crate::compiler::{Built, Compiler};
use crate::module::{Resolved, Unit};
use crate::reflect::{self, Interface};
use crate::request::{self, garbled};
use crate::workers::fork::Workers;
use crate::workers::relaunch;
use crate::{Result, jobs};

pub(crate) enum Task<'a> {
    Build(Target),
    Reflect(Unit<'a>, Arch),
}

pub(crate) enum Done {
    Built(Built),
    Reflected(Arch, Interface),
}

/// Each task comes after its module's position and its module. `may_fork` is whether the process had
/// one thread before this crate started any.
pub(crate) fn run(
    compiler: &Compiler,
    tasks: &[(usize, &Resolved, Task<'_>)],
    may_fork: bool,
) -> Result<Vec<Done>> {
    let answer = |request| request::answer(compiler, request);
    let jobs = jobs::limit().min(tasks.len());
    let needs_workers = may_fork && jobs > 0 && compiler.open_in_this_process()?;
    // SAFETY: the threads that this crate has started since `may_fork` was found have all been joined.
    let workers = unsafe { Workers::start(if needs_workers { jobs } else { 0 }, &answer) };
    let to_relaunch = if may_fork || jobs == 0 { None } else { compiler.to_message() };
    let ask = |request| {
        let relaunched = to_relaunch.as_ref().and_then(|it| relaunch::ask(it, &request));
        relaunched.unwrap_or_else(|| workers.ask(request))
    };
    jobs::run(tasks, |(_, module, task)| match *task {
        Task::Build(target) => {
            let built = ask(request::build(module, target))
                .and_then(|it| Built::from_message(target, it).ok_or_else(garbled));
            let context = format!("cannot compile {} for {}", module.file(), target.arch);
            built.map(Done::Built).map_err(|error| error.within(context))
        }
        Task::Reflect(unit, arch) => {
            let debug_ptx = |appended: &str| {
                let ptx = ask(request::debug_ptx(unit, appended, arch))?.concat();
                Ok(Image::from_ptx(&String::from_utf8_lossy(&ptx))?)
            };
            let context = format!("cannot read the signatures of {} for {arch}", unit.path);
            let interface =
                reflect::interface(unit, debug_ptx).map_err(|error| error.within(context));
            Ok(Done::Reflected(arch, interface?))
        }
    })
}
