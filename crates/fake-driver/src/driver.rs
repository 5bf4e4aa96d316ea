//! The fake driver's state, and the checks that all its functions share.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::{Arc, Barrier, LazyLock, Mutex};

use crate::faults::{FaultState, NextCallFault};
use crate::memory::{HOST, Memory, Touch};
use crate::polling;
use crate::status::*;
use crate::timeline::{Clock, Handle, Timeline, Work};

/// The driver version and the devices that the fake simulates.
#[derive(Clone, Debug)]
pub struct Config {
    /// The driver's major and minor.
    pub version: (u32, u32),
    /// How many devices there are.
    pub devices: usize,
    /// The bytes of memory on each device.
    pub memory: usize,
    /// The bytes of host memory that can be pinned or managed.
    pub host_memory: usize,
    /// Whether the devices support memory pools, and so `cuMemFreeAsync`.
    pub pools: bool,
    /// The devices' compute capability.
    pub arch: (i32, i32),
}

impl Config {
    /// One `sm_90` device, under a driver for this CUDA version.
    pub fn cuda(major: u32, minor: u32) -> Self {
        Self {
            version: (major, minor),
            devices: 1,
            memory: 1 << 30,
            host_memory: 16 << 30,
            pools: true,
            arch: (9, 0),
        }
    }

    pub(crate) fn encoded_version(&self) -> i32 {
        (self.version.0 * 1000 + self.version.1 * 10) as i32
    }
}

/// A kernel launch, as the driver received it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The kernel's name.
    pub kernel: String,
    /// The grid, the block and the bytes of shared memory.
    pub shape: ([u32; 3], [u32; 3], u32),
    /// The id of each launch attribute, and the first words of its value.
    pub options: Vec<(u32, [i32; 3])>,
    /// The bytes of each argument.
    pub arguments: Vec<Vec<u8>>,
}

/// How many driver objects of each kind exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LiveObjects {
    /// The number of allocations of device memory, and of its pieces from `cuMemCreate`.
    pub allocations: usize,
    /// The bytes of pinned, registered and managed memory.
    pub host_bytes: usize,
    /// The number of `CUstream`s.
    pub streams: usize,
    /// The number of `CUevent`s.
    pub events: usize,
    /// The number of `CUmodule`s.
    pub modules: usize,
    /// The number of `CUgraph`s and `CUgraphExec`s together.
    pub graphs: usize,
}

/// What a handle refers to.
pub struct Object {
    pub device: usize,
    pub kind: Kind,
    /// The driver function that created the object.
    pub created_by: &'static str,
}

pub enum Kind {
    Stream(Clock),
    Partition(crate::api::Partition),
    Event(Clock),
    /// A `CUgraph`, or an instance of one (a `CUgraphExec`).
    Graph,
    Module {
        text: String,
        launches: Clock,
        variables: BTreeMap<String, u64>,
    },
    Kernel {
        module: Handle,
        name: String,
        parameters: Vec<(String, usize)>,
        shared: u32,
    },
}

pub struct Driver {
    pub config: Config,
    pub is_initialized: bool,
    pub is_capturing: bool,
    /// Device attributes that a test has set.
    pub attributes: BTreeMap<u32, i32>,
    /// The log that [`Fake::take_hints`](crate::Fake::take_hints) returns.
    pub hints: Vec<[u32; 6]>,
    /// Events made with `CU_EVENT_BLOCKING_SYNC`, on which `cuEventSynchronize` does not spin.
    pub blocking_sync_events: Vec<Handle>,
    /// The log that [`Fake::take_descriptions`](crate::Fake::take_descriptions) returns.
    pub descriptions: Vec<String>,
    /// The memory behind each texture and surface object.
    pub texture_objects: Vec<u64>,
    pub objects: BTreeMap<Handle, Object>,
    next_handle: Handle,
    pub memory: Memory,
    pub physical_memory: BTreeMap<Handle, crate::api::PhysicalMemory>,
    /// The stream, the device and the memory of each `cuMemFreeAsync` whose memory is not yet free.
    pub unseen_frees: Vec<(Handle, usize, std::ops::Range<u64>)>,
    /// Each device that `cuCtxEnablePeerAccess` has let in, and the device whose memory it reaches.
    pub peer_access: Vec<(usize, usize)>,
    pub contexts: crate::api::Contexts,
    pub sharing: crate::api::Sharing,
    pub timeline: Timeline,
    pub graphs: crate::graphs::Graphs,
    /// All that was ever queued on each device, including on streams since destroyed.
    pub queued: BTreeMap<usize, Clock>,
    /// The name of the driver function that is running.
    pub current_call: &'static str,
    pub calls: Vec<&'static str>,
    /// The log that [`Fake::take_stalls`](crate::Fake::take_stalls) returns.
    pub stalls: Vec<&'static str>,
    pub lets_release_thread_work: bool,
    pub launches: Vec<Launch>,
    pub next_call_faults: Vec<NextCallFault>,
    pub fault_state: FaultState,
    /// The function to pause, and a barrier that its call waits on twice: to tell the test that it
    /// has arrived, and to be released.
    pub pause: Option<(&'static str, Arc<Barrier>)>,
    /// What the running program has asked for, if its harness tells.
    pub ledger: Option<crate::requests::Ledger>,
    pub violations: Vec<String>,
}

static DRIVER: LazyLock<Mutex<Driver>> =
    LazyLock::new(|| Mutex::new(Driver::new(Config::cuda(0, 0))));

thread_local! {
    /// This thread's stack of current contexts. It is leaked so that it has no destructor, and
    /// destructors of other thread-locals can still call the driver.
    pub static CONTEXTS: &'static RefCell<Vec<Handle>> = Box::leak(Box::default());
    static IS_IN_FAKE: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is in the fake, so that a test can leave its allocations uncounted.
pub fn is_thread_in_fake() -> bool {
    IS_IN_FAKE.get()
}

/// Whether this process runs against the fake, on which kernels have no effect.
pub fn is_installed() -> bool {
    with(|driver| driver.config.version != (0, 0))
}

/// Locks the fake driver's state while `work` runs.
pub fn with<T>(work: impl FnOnce(&mut Driver) -> T) -> T {
    IS_IN_FAKE.set(true);
    let result = work(&mut DRIVER.lock().unwrap());
    IS_IN_FAKE.set(false);
    result
}

/// Runs the body of a driver function, after the logging, checks and faults that all calls share.
pub fn enter(name: &'static str, work: impl FnOnce(&mut Driver) -> Outcome) -> u32 {
    if crate::faults::is_refused_in_child() {
        return NOT_INITIALIZED;
    }
    let is_hidden = polling::is_release_thread() && !with(|driver| driver.lets_release_thread_work);
    if !is_hidden
        && let Some((_, barrier)) = with(|driver| driver.pause.take_if(|pause| pause.0 == name))
    {
        barrier.wait();
        barrier.wait();
    }
    crate::audit::run_interleaved(name);
    let work = |driver: &mut Driver| work(driver).map(|()| driver.stall_if_call_waits_for_device());
    let outcome = with(|driver| {
        polling::note_call(name);
        driver.current_call = name;
        driver.calls.extend((!is_hidden).then_some(name));
        if !driver.is_initialized && name != "cuInit" {
            return Err(driver.record_violation(NOT_INITIALIZED, "comes before cuInit"));
        }
        if !driver.graphs.captures.is_empty() {
            driver.check_allowed_during_capture(name)?;
        }
        if is_hidden {
            return if name.ends_with("Query") {
                Err(NOT_READY)
            } else {
                crate::faults::run_without_new_faults(driver, name, work)
            };
        }
        let fault_index = driver.next_call_faults.iter().position(|fault| fault.function == name);
        match fault_index.map(|index| driver.next_call_faults.remove(index)) {
            Some(fault) if fault.does_work => work(driver).and(Err(fault.status)),
            Some(fault) => Err(fault.status),
            None => crate::faults::run_with_faults(driver, name, work),
        }
    });
    if outcome == Err(OUT_OF_MEMORY) {
        with(|driver| driver.ledger.as_mut().map(|ledger| ledger.note_out_of_memory()));
    }
    crate::audit::run_interleaved(name);
    outcome.err().unwrap_or(0)
}

/// The handle of a device's primary context. Handles of other objects start at 0x1000.
pub fn context_of(device: usize) -> Handle {
    0x100 + device
}

/// The device of this thread's current context.
pub fn device_of_thread() -> Option<usize> {
    CONTEXTS.with(|stack| stack.borrow().last().map(|context| context - context_of(0)))
}

impl Driver {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            is_initialized: false,
            is_capturing: false,
            attributes: BTreeMap::new(),
            hints: Vec::new(),
            blocking_sync_events: Vec::new(),
            descriptions: Vec::new(),
            texture_objects: Vec::new(),
            objects: BTreeMap::new(),
            next_handle: 0x1000,
            memory: Memory::default(),
            physical_memory: BTreeMap::new(),
            unseen_frees: Vec::new(),
            peer_access: Vec::new(),
            contexts: Default::default(),
            sharing: Default::default(),
            timeline: Timeline::default(),
            graphs: Default::default(),
            queued: BTreeMap::new(),
            current_call: "",
            calls: Vec::new(),
            stalls: Vec::new(),
            lets_release_thread_work: false,
            launches: Vec::new(),
            next_call_faults: Vec::new(),
            fault_state: Default::default(),
            pause: None,
            ledger: None,
            violations: Vec::new(),
        }
    }

    /// Records the current call as a violation, and returns the status for it to fail with.
    pub fn record_violation(&mut self, status: u32, what: &str) -> u32 {
        self.violations.push(format!("{} {what}", self.current_call));
        status
    }

    pub fn create(&mut self, device: usize, kind: Kind) -> Handle {
        self.next_handle += 0x10;
        self.objects
            .insert(self.next_handle, Object { device, kind, created_by: self.current_call });
        self.next_handle
    }

    pub fn object(&mut self, handle: Handle) -> Outcome<&mut Object> {
        let handle = self.resolve_default_stream(handle)?;
        if !self.objects.contains_key(&handle) {
            return Err(self.record_violation(INVALID_HANDLE, "got a dead handle"));
        }
        Ok(self.objects.get_mut(&handle).unwrap())
    }

    /// Looks up an object, for a call that needs the object's context to be current.
    pub fn object_in_current_context(&mut self, handle: Handle) -> Outcome<&mut Object> {
        if self.object(handle)?.device != self.current_device()? {
            return Err(
                self.record_violation(INVALID_CONTEXT, "was called in another device's context")
            );
        }
        self.object(handle)
    }

    pub fn current_device(&mut self) -> Outcome<usize> {
        device_of_thread().ok_or_else(|| self.record_violation(INVALID_CONTEXT, "has no context"))
    }

    /// The device of a stream, for a call that from CUDA 13 on needs no context.
    pub fn stream_device(&mut self, stream: Handle) -> Outcome<usize> {
        let object = if self.config.version.0 < 13 {
            self.object_in_current_context(stream)
        } else {
            self.object(stream)
        };
        Ok(object?.device)
    }

    /// The clock of a stream or an event.
    pub fn clock(&mut self, handle: Handle) -> Outcome<&mut Clock> {
        if self.graphs.captures.contains_key(&handle) {
            return Err(
                self.record_violation(crate::graphs::CAPTURE_UNSUPPORTED, "got a capturing stream")
            );
        }
        match &mut self.object(handle)?.kind {
            Kind::Stream(clock) | Kind::Event(clock) => Ok(clock),
            _ => Err(INVALID_HANDLE),
        }
    }

    /// Queues work that touches these ranges on a stream, or adds it to the stream's capture.
    pub fn enqueue(
        &mut self,
        stream: Handle,
        touches: &[(u64, usize, Touch)],
        work: Work,
    ) -> Outcome<Clock> {
        let stream = self.resolve_default_stream(stream)?;
        self.stream_device(stream)?;
        let mut clock = self.timeline.host.clone();
        if self.graphs.captures.contains_key(&stream) && self.current_call != "cuMemFreeAsync" {
            let action =
                crate::graphs::Action::Work(touches.to_vec(), Arc::new(Mutex::new(work)), None);
            return self.capture(stream, action).map(|()| clock);
        }
        clock.join(self.clock(stream)?);
        self.submit(stream, (stream, &mut clock), touches, work)?;
        *self.clock(stream)? = clock.clone();
        Ok(clock)
    }

    /// Checks work for races and queues it on a stream or a graph branch, whose clock it advances.
    pub fn submit(
        &mut self,
        stream: Handle,
        (queue, clock): (Handle, &mut Clock),
        touches: &[(u64, usize, Touch)],
        work: Work,
    ) -> Outcome {
        let operation = clock.tick(queue);
        for touch in touches {
            let touched = self.memory.touch(*touch, (operation, clock), self.current_call);
            if let Err(what) = touched {
                return Err(self.record_violation(INVALID_VALUE, &what));
            }
        }
        self.check_with_ledger(|ledger, driver| {
            ledger.check_operation(
                (stream, driver.current_call),
                (operation, clock),
                &driver.timeline.host,
            )?;
            touches.iter().try_for_each(|touch| ledger.check_bounds(stream, *touch, &driver.memory))
        });
        self.queued.entry(self.objects[&stream].device).or_default().join(clock);
        self.timeline.push(operation, work);
        Ok(())
    }

    /// Synchronizes the host: runs the work that `until` covers, and orders the host after it.
    pub fn wait(&mut self, until: &Clock) {
        self.check_with_ledger(|ledger, driver| ledger.check_host_wait(until, &driver.timeline));
        self.timeline.advance(until, &mut self.memory);
        self.timeline.host.join(until);
    }

    /// Runs all queued work, without ordering the host after it.
    pub fn finish(&mut self) {
        let mut all = Clock::default();
        self.queued.values().for_each(|clock| all.join(clock));
        self.timeline.advance(&all, &mut self.memory);
    }

    pub fn live(&self) -> LiveObjects {
        let count =
            |is: fn(&Kind) -> bool| self.objects.values().filter(|object| is(&object.kind)).count();
        let allocations = || self.memory.live().filter(|block| !block.is_mapping());
        let created = self.physical_memory.values().map(|memory| (memory.device, memory.len));
        let (on_host, on_devices): (Vec<_>, Vec<_>) = allocations()
            .map(|block| (block.device, block.len))
            .chain(created)
            .partition(|(device, _)| *device == HOST);
        LiveObjects {
            allocations: on_devices.len(),
            host_bytes: on_host.iter().map(|(_, len)| len).sum(),
            streams: count(|kind| matches!(kind, Kind::Stream(_))),
            events: count(|kind| matches!(kind, Kind::Event(_))),
            graphs: count(|kind| matches!(kind, Kind::Graph)),
            modules: count(|kind| matches!(kind, Kind::Module { .. })),
        }
    }
}
