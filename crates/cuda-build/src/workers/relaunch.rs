//! Workers that are the build script's program, started again.
//!
//! The script's `main` must not run twice. So this crate has a function that the C runtime calls before
//! `main`, as it does a C++ constructor. In a worker that answers one request and ends the process, and
//! in any other process it only notes that it was called.

use std::fs::File;
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, io};

use super::message::{Message, crashed, from_answer, receive, send, to_answer};
use crate::Result;
use crate::compiler::{Compiler, working_directory};
use crate::request;

/// The variable that makes a process a worker. It names a folder, which has the file [`REQUEST`].
const WORKER_FOLDER: &str = "__CUDA_BUILD_WORKER";
const REQUEST: &str = "request";
const ANSWER: &str = "answer";

static RAN_BEFORE_MAIN: AtomicBool = AtomicBool::new(false);

// SAFETY: each section is a list of functions of this type, which the C runtime calls once the standard
// library can be used.
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
#[used]
static BEFORE_MAIN: extern "C" fn() = before_main;

extern "C" fn before_main() {
    match env::var_os(WORKER_FOLDER) {
        None => RAN_BEFORE_MAIN.store(true, Ordering::Relaxed),
        Some(folder) => process::exit(serve(Path::new(&folder)).map_or(1, |()| 0)),
    }
}

/// Writes no answer if this process would use another compiler than the script's.
fn serve(folder: &Path) -> io::Result<()> {
    let mut file = File::open(folder.join(REQUEST))?;
    let Some(compiler) = Compiler::from_message(&receive(&mut file)?) else { return Ok(()) };
    let answer = to_answer(request::answer(&compiler, receive(&mut file)?));
    send(File::create(folder.join(ANSWER))?, &answer)
}

/// Has a new process answer a request, or gives `None` if there can be no such process.
pub(crate) fn ask(compiler: &Message, request: &Message) -> Option<Result<Message>> {
    if !RAN_BEFORE_MAIN.load(Ordering::Relaxed) {
        return None;
    }
    let folder = tempfile::tempdir().ok()?;
    let file = File::create(folder.path().join(REQUEST)).ok()?;
    send(&file, compiler).and_then(|()| send(file, request)).ok()?;
    let mut worker = Command::new(env::current_exe().ok()?);
    worker.env(WORKER_FOLDER, folder.path()).stdin(Stdio::null());
    working_directory::hide_from(&mut worker);
    if !worker.status().ok()?.success() {
        return Some(Err(crashed()));
    }
    let answer = receive(File::open(folder.path().join(ANSWER)).ok()?);
    Some(answer.map_err(|_| crashed()).and_then(from_answer))
}
