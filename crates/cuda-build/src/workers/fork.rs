//! Workers that are forks of the build script.
//!
//! Such a worker takes one request at a time, and forks again to answer each, so NVRTC is opened only
//! once. There are forks only on Linux, and only if the script has no threads of its own. Without them
//! a request is answered on the thread that makes it.

use std::sync::{Mutex, PoisonError};

use self::process::Worker;
pub(crate) use self::process::is_single_threaded;
use super::Message;
use crate::Result;

type Answer<'a> = &'a (dyn Fn(Message) -> Result<Message> + Sync);

pub(crate) struct Workers<'a> {
    answer: Answer<'a>,
    idle: Mutex<Vec<Worker>>,
}

impl<'a> Workers<'a> {
    /// Starts up to `count` workers, each of which calls `answer`.
    ///
    /// # Safety
    ///
    /// Unless `count` is 0, the process must have no other thread.
    pub(crate) unsafe fn start(count: usize, answer: Answer<'a>) -> Self {
        // SAFETY: the caller's contract is the same.
        let idle = (0..count).map_while(|_| unsafe { Worker::fork(answer) }).collect();
        Self { answer, idle: Mutex::new(idle) }
    }

    pub(crate) fn ask(&self, request: Message) -> Result<Message> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(worker) = idle().pop() else { return (self.answer)(request) };
        let answer = worker.ask(&request)?;
        idle().push(worker);
        answer
    }
}

#[cfg(not(target_os = "linux"))]
mod process {
    use super::{Answer, Message, Result};

    pub(super) enum Worker {}

    pub(crate) fn is_single_threaded() -> bool {
        false
    }

    impl Worker {
        pub(super) unsafe fn fork(_: Answer<'_>) -> Option<Self> {
            None
        }

        pub(super) fn ask(&self, _: &Message) -> Result<Result<Message>> {
            match *self {}
        }
    }
}

#[cfg(target_os = "linux")]
mod process {
    use std::io;
    use std::net::Shutdown;
    use std::os::unix::net::UnixStream;
    use std::panic::{self, AssertUnwindSafe};
    use std::{fs, ptr};

    use super::{Answer, Message};
    use crate::Result;
    use crate::compiler::working_directory;
    use crate::workers::message::{crashed, from_answer, receive, send, to_answer};

    pub(super) struct Worker {
        id: libc::pid_t,
        socket: UnixStream,
    }

    pub(crate) fn is_single_threaded() -> bool {
        fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1)
    }

    impl Worker {
        /// The process must have no other thread, which could hold a lock that the fork needs.
        pub(super) unsafe fn fork(answer: Answer<'_>) -> Option<Self> {
            let (socket, workers_socket) = UnixStream::pair().ok()?;
            // SAFETY: the caller vouches that this is the only thread.
            match unsafe { libc::fork() } {
                -1 => None,
                0 => {
                    drop(socket);
                    let _ =
                        panic::catch_unwind(AssertUnwindSafe(|| serve(&workers_socket, answer)));
                    // SAFETY: it only ends the process, and runs none of the script's own clean-up.
                    unsafe { libc::_exit(1) }
                }
                id => Some(Self { id, socket }),
            }
        }

        /// The outer error is that the worker has died.
        pub(super) fn ask(&self, request: &Message) -> Result<Result<Message>> {
            let answer = send(&self.socket, request).and_then(|()| receive(&self.socket));
            Ok(from_answer(answer.map_err(|_| crashed())?))
        }
    }

    impl Drop for Worker {
        fn drop(&mut self) {
            // Closing would not do, since later workers have a copy of this socket.
            let _ = self.socket.shutdown(Shutdown::Both);
            // SAFETY: the process is this worker, and no status is written.
            unsafe { libc::waitpid(self.id, ptr::null_mut(), 0) };
        }
    }

    /// The worker ends if the process that answers does not succeed, and the script then finds the
    /// socket closed.
    fn serve(socket: &UnixStream, answer: Answer<'_>) -> io::Result<()> {
        // SAFETY: a worker has one thread.
        unsafe { working_directory::hide_in_this_process() };
        let mut status = 0;
        while status == 0 {
            let request = receive(socket)?;
            // SAFETY: a worker has one thread.
            match unsafe { libc::fork() } {
                -1 => return Err(io::Error::last_os_error()),
                0 => {
                    send(socket, &to_answer(answer(request)))?;
                    // SAFETY: it only ends the process.
                    unsafe { libc::_exit(0) }
                }
                // SAFETY: the process is the one just made, and the status is writable.
                id => _ = unsafe { libc::waitpid(id, &mut status, 0) },
            }
        }
        Ok(())
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn a_worker_is_another_process_whose_errors_and_death_are_reported() {
        let answer = |request: Message| match &request[0][..] {
            b"id" => Ok(vec![std::process::id().to_ne_bytes().to_vec(), Vec::new()]),
            // SAFETY: it only ends the worker.
            b"die" => unsafe { libc::_exit(1) },
            _ => Err(Error::new("no such request")),
        };
        // SAFETY: of the locks that other tests may hold, `answer` needs only the allocator's, which
        // `fork` leaves free.
        let workers = unsafe { Workers::start(1, &answer) };
        let ask = |text: &str| workers.ask(vec![text.into()]).map_err(|error| error.to_string());
        let own_id = vec![std::process::id().to_ne_bytes().to_vec(), Vec::new()];
        assert_eq!(ask("other").unwrap_err(), "no such request");
        assert!(ask("id").is_ok_and(|id| id.len() == 2 && id != own_id));
        assert_ne!(ask("id").unwrap(), ask("id").unwrap());
        assert!(ask("die").unwrap_err().starts_with("the compiler crashed or ran out of memory"));
        assert_eq!(ask("id").unwrap(), own_id);
    }
}
