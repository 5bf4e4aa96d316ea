//! The compiles that a build is made of, and running them in parallel.

use cuda_core::{Arch, Image};

use crate::archs::Target;
use crate::compiler::{Built, Compiler};
use crate::module::{Resolved, Unit};
use crate::reflect::{self, Interface};
use crate::workers::{Message, Workers};
use crate::{Error, Result, jobs};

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
    let garbled = || Error::new("a message to or from the compiler's process is garbled");
    // A request is a task's position, and for a reflection the text to append.
    let answer = |request: Message| {
        let [position, appended] = &request[..] else { return Err(garbled()) };
        let position = usize::from_ne_bytes(position[..].try_into().map_err(|_| garbled())?);
        match tasks[position] {
            (_, module, Task::Build(target)) => Ok(compiler.build(module, target)?.into_message()),
            (_, _, Task::Reflect(unit, arch)) => {
                let ptx = compiler.debug_ptx(unit, &String::from_utf8_lossy(appended), arch)?;
                Ok(vec![ptx.as_bytes().to_vec()])
            }
        }
    };
    let jobs = jobs::limit().min(tasks.len());
    let needs_workers = may_fork && jobs > 0 && compiler.open_in_this_process()?;
    // SAFETY: the threads that this crate has started since `may_fork` was found have all been joined.
    let workers = unsafe { Workers::start(if needs_workers { jobs } else { 0 }, &answer) };
    jobs::run(&Vec::from_iter(tasks.iter().enumerate()), |&(position, (_, module, task))| {
        let ask =
            |appended: &str| workers.ask(vec![position.to_ne_bytes().to_vec(), appended.into()]);
        match *task {
            Task::Build(target) => {
                let built =
                    ask("").and_then(|it| Built::from_message(target, it).ok_or_else(garbled));
                let context = format!("cannot compile {} for {}", module.file(), target.arch);
                built.map(Done::Built).map_err(|error| error.within(context))
            }
            Task::Reflect(unit, arch) => {
                let debug_ptx = |appended: &str| {
                    Ok(Image::from_ptx(&String::from_utf8_lossy(&ask(appended)?.concat()))?)
                };
                let context = format!("cannot read the signatures of {} for {arch}", unit.path);
                let interface =
                    reflect::interface(unit, debug_ptx).map_err(|error| error.within(context));
                Ok(Done::Reflected(arch, interface?))
            }
        }
    })
}
