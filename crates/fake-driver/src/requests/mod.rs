//! Checks the driver calls of a program against what the program asked for.
//!
//! The race check shows that no wait is missing. This module shows that none is needless. A harness
//! wraps each of its calls of the library in a [`Request`], and declares each buffer. From those
//! alone, and nothing that the library keeps, [`Ledger`] works out what each operation may follow:
//!
//! - earlier requests on its stream, and those that it explicitly waits for;
//! - earlier requests that use some of the same bytes, if either writes them;
//! - whatever those may follow in turn, and whatever the host has seen complete.
//!
//! There are three allowances:
//!
//! - Requests that overlap on the host, on one stream, count as one.
//! - A device buffer that takes over dropped memory starts after the work that dropped memory had on
//!   the stream that allocates it.
//! - Until a device's second stream has work, whatever its first does with device memory, allocating
//!   included, counts as lasting until then.
//!
//! The declarations also give bounds, which packed buffers do not have in the driver: work may touch
//! only the views that it was given, and no two live buffers may overlap.

mod ledger;

use std::ops::Range;

pub(crate) use self::ledger::Ledger;
use crate::driver::{self, Driver};
use crate::timeline::Handle;
use crate::{Fake, polling};

/// What is checked of a program, besides its bounds.
#[derive(Clone, Copy, Debug)]
pub struct Expectation {
    /// Whether needless waits and stalls are violations. They stop being so once memory runs out.
    pub is_exact: bool,
    /// Whether no stream of this process has had work yet.
    pub is_fresh_process: bool,
}

/// A stream that the program made, as opposed to one of the library's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProgramStream(Handle);

/// Bytes that a request reads or writes.
#[derive(Clone, Debug)]
pub struct Use {
    /// Their addresses.
    pub range: Range<u64>,
    /// Whether any may be written.
    pub writes: bool,
}

/// What the host may wait for during a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HostWait {
    /// Nothing.
    #[default]
    Never,
    /// The request's own work, and what that may follow.
    ForOwnWork,
    /// Anything, and the driver may stall too.
    ForAnything,
}

/// The memory of its own that the library may use for a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scratch {
    /// No memory but the request's views.
    #[default]
    None,
    /// Staging memory on the host.
    Host,
    /// Device memory too, which then counts as dropped.
    Device,
}

/// One call of the library, as the program meant it.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The stream that it queues work on, or waits for.
    pub stream: Option<ProgramStream>,
    /// Its views.
    pub uses: Vec<Use>,
    /// An earlier request that it explicitly waits for.
    pub after: Option<RequestId>,
    /// What the host may wait for.
    pub host_wait: HostWait,
    /// What other memory it may use.
    pub scratch: Scratch,
}

/// A request's position among those of its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId(usize);

/// A request that lasts until this is dropped.
#[derive(Debug)]
#[must_use]
pub struct OpenRequest(RequestId);

/// The kinds of buffer that have different allowances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BufferKind {
    /// Device memory, which may be what another buffer has just dropped.
    Device,
    /// A capture's temporary, which may overlap the capture's earlier ones.
    Temporary,
    /// Pinned or managed memory.
    Host,
    /// The program's own memory, whose drop may wait for its uses.
    Registered,
}

/// A buffer that counts as live until this is dropped, which must be just before its own drop.
#[derive(Debug)]
#[must_use]
pub struct DeclaredBuffer(Range<u64>, BufferKind);

/// Runs `work` on the ledger, if there is one.
fn with_ledger<T>(work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
    driver::with(|driver| driver.ledger.as_mut().map(work))
}

impl Fake {
    /// Starts checking a program, until [`finish_and_clear_history`](Self::finish_and_clear_history).
    pub fn expect_requests(&self, expectation: Expectation) {
        driver::with(|driver| driver.ledger = Some(Ledger::new(expectation)));
    }

    /// Declares that the stream which this thread created last is the program's.
    ///
    /// Asking the library for the handle would change how it treats the stream.
    pub fn declare_new_stream(&self) -> ProgramStream {
        let (stream, device) = crate::api::NEWEST_STREAM.get();
        with_ledger(|ledger| ledger.add_stream(stream, device));
        ProgramStream(stream)
    }

    /// Declares a buffer that was just allocated on a stream.
    pub fn declare_buffer(
        &self,
        range: Range<u64>,
        kind: BufferKind,
        stream: ProgramStream,
    ) -> DeclaredBuffer {
        let added = with_ledger(|ledger| ledger.add_buffer(range.clone(), kind, stream.0));
        driver::with(|driver| driver.violations.extend(added.and_then(Result::err)));
        DeclaredBuffer(range, kind)
    }

    /// Begins a request on this thread. Requests can nest, and the innermost has the thread's waits.
    pub fn request(&self, request: Request) -> OpenRequest {
        // One query in each of many requests is not polling.
        polling::end_run_of_queries();
        OpenRequest(with_ledger(|ledger| ledger.begin(request)).expect("requests are expected"))
    }
}

impl OpenRequest {
    /// For [`Request::after`].
    pub fn id(&self) -> RequestId {
        self.0
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        with_ledger(|ledger| ledger.end(self.0));
    }
}

impl Drop for DeclaredBuffer {
    fn drop(&mut self) {
        with_ledger(|ledger| ledger.drop_buffer(&self.0, self.1));
    }
}

impl Driver {
    /// Has the ledger, if there is one, check the current call. The call goes on in any case.
    pub fn check_with_ledger(
        &mut self,
        check: impl FnOnce(&mut Ledger, &Self) -> Result<(), String>,
    ) {
        let Some(mut ledger) = self.ledger.take() else { return };
        if let Err(what) = check(&mut ledger, self) {
            self.violations.push(format!("{} {what}", self.current_call));
        }
        self.ledger = Some(ledger);
    }
}
