//! Keeping plans, and running them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use cuda_core::ext::{self, Destroy, DestroyCost, Major, Workspace, library_call};
use cuda_core::{Device, ErrorKind, Result, Stream, View, ViewMut};

use super::descriptor::Descriptor;
use super::engines::{self, Chosen};
use super::variant_pack::{Arguments, VariantPack};
use super::{GraphBuilder, MAJOR, Numerics, Slot, check, handles};
use crate::common::cache::{DeviceState, Lease, ObjectCache};
use crate::common::lock;

/// Enough for the forward and backward passes of several large networks.
const MOST_PLANS: usize = 1024;
/// What a plan is taken to hold on the device, which is at most its compiled code.
const PLAN_BYTES: usize = 128 << 10;

/// All that decides a plan.
pub(in crate::dnn) trait Problem: Clone + PartialEq {
    fn describe(&self, graph: &mut GraphBuilder) -> Result<()>;
    fn numerics(&self) -> Numerics;
}

/// What one call gives for each [`Slot`].
pub(in crate::dnn) struct Operands<'a> {
    pub(in crate::dnn) inputs: [Option<View<'a, u8>>; 3],
    pub(in crate::dnn) output: ViewMut<'a, u8>,
    /// The bits of an `f32` or `i32`.
    pub(in crate::dnn) scalars: [u32; 3],
}

/// The problem is boxed because the cache moves its entries at each call.
#[derive(Clone, PartialEq)]
struct Key<P> {
    workspace_limit: usize,
    problem: Box<P>,
}

/// The plans of one kind of problem. cuDNN does not let two threads run one plan at once, so threads
/// that coincide get one each. Any streams can share it.
pub(in crate::dnn) struct PlanCache<P>(ObjectCache<Key<P>, Plan>);

struct Plan {
    major: Major,
    /// That no engine suits is kept too, since finding it out takes milliseconds.
    chosen: Result<Chosen>,
    slots: Vec<Slot>,
    /// Each descriptor that the plan was made from, and last the plan itself.
    parts: Mutex<Vec<Descriptor>>,
    has_run: AtomicBool,
    /// A loop mostly gives a plan the same addresses each time.
    last_pack: Mutex<Option<VariantPack>>,
}

/// A plan with its workspace, for one call.
pub(in crate::dnn) struct Prepared<'a, P> {
    plan: Lease<'a, Key<P>, Plan>,
    workspace: Workspace,
}

impl<P: Problem> PlanCache<P> {
    pub(in crate::dnn) const fn new() -> Self {
        Self(ObjectCache::new(DeviceState::Constant, MOST_PLANS, usize::MAX))
    }

    /// Finds or builds a plan. While its workspace does not fit in memory, it looks for one that needs
    /// less. The error is `Unsupported` if no engine suits.
    pub(in crate::dnn) fn prepare(
        &self,
        stream: &Stream,
        problem: P,
        workspace_limit: usize,
    ) -> Result<Prepared<'_, P>> {
        let major = MAJOR.get()?;
        let mut key = Key { workspace_limit, problem: Box::new(problem) };
        let mut shortage = None;
        loop {
            let plan = self.0.lease(stream, &key, || Plan::build(major, stream.device(), &key))?;
            let bytes = match &plan.chosen {
                Ok(chosen) => chosen.workspace_bytes,
                Err(refusal) => return Err(shortage.unwrap_or_else(|| refusal.clone())),
            };
            match Workspace::new(stream, bytes) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory => shortage = Some(error),
                workspace => return Ok(Prepared { plan, workspace: workspace? }),
            }
            key.workspace_limit = bytes / 2;
        }
    }
}

impl<P> Prepared<'_, P> {
    /// Queues the plan's work.
    ///
    /// # Safety
    ///
    /// Each operand that the problem describes must be given, be aligned, and span its layout.
    pub(in crate::dnn) unsafe fn run(
        mut self,
        stream: &Stream,
        operands: Operands<'_>,
    ) -> Result<()> {
        let Operands { inputs: [first, second, third], mut output, scalars } = operands;
        let mut handle = handles::for_running(self.plan.major, stream)?;
        let is_warm = !handle.is_new() && self.plan.has_run.load(Ordering::Relaxed);
        let mut queue = || {
            let used =
                (&mut *handle, &*self.plan, &mut self.workspace, first, second, third, &mut output);
            ext::submit(
                stream,
                used,
                |raw_stream, (handle, plan, workspace, first, second, third, output)| {
                    let inputs = [first, second, third].map(|input| input.addr());
                    let arguments = Arguments {
                        inputs,
                        output: output.addr(),
                        workspace: workspace.addr(),
                        scalars,
                    };
                    // SAFETY: the caller vouches for the operands, and this thread has the handle and
                    // the plan to itself.
                    unsafe {
                        handle.use_stream(stream, raw_stream)?;
                        plan.execute(handle, arguments)
                    }
                },
            )
        };
        if is_warm {
            return queue();
        }
        // A plan's first run loads its kernels.
        ext::set_up(stream.device(), queue)?;
        self.plan.has_run.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl Plan {
    fn build<P: Problem>(major: Major, device: &Device, key: &Key<P>) -> Result<Self> {
        handles::for_planning(major, device, |handle| {
            let mut graph = GraphBuilder::new(major);
            let chosen = key.problem.describe(&mut graph).and_then(|()| {
                engines::choose(
                    major,
                    handle,
                    &mut graph,
                    key.problem.numerics(),
                    key.workspace_limit,
                )
            });
            let GraphBuilder { parts, slots, .. } = graph;
            match chosen {
                Err(error) if error.kind() != ErrorKind::Unsupported => Err(error),
                _ => Ok(Self {
                    major,
                    chosen,
                    slots,
                    parts: Mutex::new(parts),
                    has_run: AtomicBool::new(false),
                    last_pack: Mutex::new(None),
                }),
            }
        })
    }

    /// # Safety
    ///
    /// The addresses must be those of the graph's operands and of a workspace of the plan's size. No
    /// other thread may be using the handle or the plan.
    unsafe fn execute(&self, handle: &handles::Handle, arguments: Arguments) -> Result<()> {
        let (major, plan) = (self.major, self.chosen.as_ref().map_err(Clone::clone)?.plan);
        let mut last_pack = lock(&self.last_pack);
        let pack = match &mut *last_pack {
            Some(pack) if pack.arguments == arguments => pack,
            stale => stale.insert(VariantPack::new(major, &self.slots, arguments)?),
        };
        // SAFETY: by this function's contract.
        check(major, unsafe {
            library_call!(
                major,
                cudnn::cudnnBackendExecute(handle.raw.cast(), plan.cast(), pack.raw().cast())
            )
        })
    }
}

impl Destroy for Plan {
    /// Destroying one that was compiled at run time unloads its module.
    const COST: DestroyCost = DestroyCost::Stalls;

    unsafe fn destroy(&self) -> Result<()> {
        *lock(&self.last_pack) = None;
        // Each goes before those that it was made from.
        lock(&self.parts).drain(..).rev().for_each(drop);
        Ok(())
    }

    fn device_bytes(&self) -> usize {
        PLAN_BYTES
    }
}
