//! One operation, with its types erased, and the call of NCCL's that queues it.

use std::ffi::c_void;

use cuda_core::ext::{CallStatus, library_call};
use cuda_core::{View, ViewMut};

use super::element::Sealed;
use super::handles::RawCommunicator;
use crate::common::invalid;

/// A call and the memory that it was checked against. One that is in place has only an output.
#[derive(Debug)]
pub(super) struct Operation<'a> {
    pub(super) call: Call,
    pub(super) input: Option<View<'a, u8>>,
    pub(super) output: Option<ViewMut<'a, u8>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub(super) function: Function,
    /// What NCCL takes as the count. Operations that only move elements count bytes.
    pub(super) count: usize,
    /// For a call that is in place, where in the one view its input and its output start, in bytes.
    pub(super) in_place: Option<(usize, usize)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Function {
    AllReduce(Arithmetic),
    Reduce(Arithmetic, i32),
    ReduceScatter(Arithmetic),
    Broadcast(i32),
    AllGather,
    AllToAll,
    Send(i32),
    Receive(i32),
}

/// An `ncclDataType_t`, an `ncclRedOp_t`, and the size of an element.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arithmetic(pub(super) u32, pub(super) u32, pub(super) usize);

impl Call {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline]
    pub(super) fn is_to_self(&self, rank: usize) -> bool {
        matches!(self.function, Function::Send(peer) | Function::Receive(peer) if peer as usize == rank)
    }

    /// The size of what `count` counts.
    #[inline]
    pub(super) fn element_bytes(&self) -> usize {
        match self.function {
            Function::AllReduce(it) | Function::Reduce(it, _) | Function::ReduceScatter(it) => it.2,
            _ => 1,
        }
    }

    /// Where its input and its output start, given the pointers of the operation's views.
    #[inline]
    pub(super) fn starts(&self, input: *const u8, output: *mut u8) -> (*const u8, *mut u8) {
        match self.in_place {
            Some((from, to)) => (output.wrapping_add(from).cast_const(), output.wrapping_add(to)),
            None => (input, output),
        }
    }

    /// What NCCL chooses its kernels and connections by, as one word, which is quick to hash.
    #[inline]
    pub(super) fn kind(&self) -> u64 {
        let (function, Arithmetic(element, reduction, _), peer) = match self.function {
            Function::AllReduce(arithmetic) => (0, arithmetic, 0),
            Function::Reduce(arithmetic, root) => (1, arithmetic, root),
            Function::ReduceScatter(arithmetic) => (2, arithmetic, 0),
            Function::Broadcast(root) => (3, Arithmetic(0, 0, 1), root),
            Function::AllGather => (4, Arithmetic(0, 0, 1), 0),
            Function::AllToAll => (5, Arithmetic(0, 0, 1), 0),
            Function::Send(peer) => (6, Arithmetic(0, 0, 1), peer),
            Function::Receive(peer) => (7, Arithmetic(0, 0, 1), peer),
        };
        let bytes = [function, element, reduction, self.count.leading_zeros()].map(|it| it as u8);
        u64::from(u32::from_le_bytes(bytes)) << 32 | peer as u64
    }

    /// Calls NCCL.
    ///
    /// # Safety
    ///
    /// The pointers must be lent for that stream. They must be those of a slot of scratch memory that
    /// the call fits, or else of the operation's views, with ranks that agree. No other thread may use
    /// the communicator, which must have `ranks` ranks.
    #[inline]
    pub(super) unsafe fn issue(
        &self,
        RawCommunicator { major, handle }: RawCommunicator,
        ranks: usize,
        input: *const u8,
        output: *mut u8,
        stream: *mut c_void,
    ) -> CallStatus {
        let (from, to) = self.starts(input, output);
        let count = self.count;
        macro_rules! queue {
            ($nccl:ident::$function:ident($($buffer:expr),*; $data_type:expr $(, $more:expr)*)) => {
                // SAFETY: the caller's contract.
                unsafe {
                    library_call!(major, $nccl::$function(
                        $($buffer.cast(),)* count, $nccl::ncclDataType_t($data_type), $($more,)*
                        handle.cast(), stream.cast()
                    ))
                }
            };
        }
        let bytes = u8::DATA_TYPE;
        match self.function {
            Function::AllReduce(Arithmetic(element, reduction, _)) => {
                queue!(nccl::ncclAllReduce(from, to; element, nccl::ncclRedOp_t(reduction)))
            }
            Function::Reduce(Arithmetic(element, reduction, _), root) => {
                queue!(nccl::ncclReduce(from, to; element, nccl::ncclRedOp_t(reduction), root))
            }
            Function::ReduceScatter(Arithmetic(element, reduction, _)) => {
                queue!(nccl::ncclReduceScatter(from, to; element, nccl::ncclRedOp_t(reduction)))
            }
            Function::Broadcast(root) => queue!(nccl::ncclBroadcast(from, to; bytes, root)),
            Function::AllGather => queue!(nccl::ncclAllGather(from, to; bytes)),
            Function::Send(peer) => queue!(nccl::ncclSend(from; bytes, peer)),
            Function::Receive(peer) => queue!(nccl::ncclRecv(to; bytes, peer)),
            // `ncclAlltoAll` came with 2.28, and for ordinary buffers is these same calls.
            Function::AllToAll => {
                let exchange = |peer: usize| {
                    let (from, to) =
                        (from.wrapping_add(peer * count), to.wrapping_add(peer * count));
                    let sent = queue!(nccl::ncclSend(from; bytes, peer as i32));
                    sent.ok()?;
                    let received = queue!(nccl::ncclRecv(to; bytes, peer as i32));
                    received.ok()
                };
                in_nccl_group(major, || (0..ranks).try_for_each(exchange))
            }
        }
    }
}

/// Checks one rank's calls in a group. NCCL pairs its sends to itself with its receives in order, and
/// copies as many bytes as the send has, so a shorter receive would be overrun.
pub(super) fn check_sends_to_self(
    calls: impl Iterator<Item = Call>,
    rank: usize,
) -> cuda_core::Result<()> {
    let (mut sent, mut received) = (Vec::new(), Vec::new());
    for call in calls {
        match call.function {
            Function::Send(_) if call.is_to_self(rank) => sent.push(call.count),
            Function::Receive(_) if call.is_to_self(rank) => received.push(call.count),
            Function::AllToAll => {
                sent.push(call.count);
                received.push(call.count);
            }
            _ => {}
        }
    }
    if sent == received {
        return Ok(());
    }
    Err(invalid(format!("a rank sends itself {sent:?} bytes, and receives {received:?}"))
        .with_advice(
            "give each send to the rank itself a receive of the same size in the group, with no \
         all-to-all between them",
        ))
}

/// Makes calls between `ncclGroupStart` and `ncclGroupEnd`, and gives the first failure.
pub(super) fn in_nccl_group(
    major: cuda_core::ext::Major,
    calls: impl FnOnce() -> Result<(), CallStatus>,
) -> CallStatus {
    // SAFETY: it only counts the depth of this thread's groups.
    if let Err(failure) = unsafe { library_call!(major, nccl::ncclGroupStart()) }.ok() {
        return failure;
    }
    let outcome = calls();
    // SAFETY: it queues what `calls` vouched for, or after a failure nothing.
    let end = unsafe { library_call!(major, nccl::ncclGroupEnd()) };
    outcome.err().unwrap_or(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_all_to_all_takes_its_place_among_the_sends_to_self() {
        let call = |function, count| Call { function, count, in_place: None };
        let (send, receive) = (call(Function::Send(1), 1024), call(Function::Receive(1), 1024));
        let exchange = call(Function::AllToAll, 4);
        let check = |calls: [Call; 3], rank| check_sends_to_self(calls.into_iter(), rank);
        let text = check([send, exchange, receive], 1).unwrap_err().to_string();
        assert!(text.starts_with("a rank sends itself [1024, 4] bytes, and receives [4, 1024]"));
        check([send, receive, exchange], 1).unwrap();
        check([exchange, receive, send], 1).unwrap();
        check([send, exchange, receive], 0).unwrap();
    }
}
