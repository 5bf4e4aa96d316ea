//! The fake's state, and the checks that its functions share.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::{Arc, Barrier, LazyLock, Mutex};

use crate::memory::{HOST, Memory, Touch};
use crate::status::*;
use crate::timeline::{Clock, Handle, Timeline, Work};

/// The machine to pretend to be.
#[derive(Clone, Debug)]
pub struct Config {
    /// The driver's major and minor.
    pub version: (u32, u32),
    /// How many devices there are.
    pub devices: usize,
    /// The bytes of memory on each.
    pub memory: usize,
    /// Whether they have memory pools.
    pub pools: bool,
    /// Their compute capability.
    pub arch: (i32, i32),
}

impl Config {
    /// One `sm_90` device, under a driver for this CUDA version.
    pub fn cuda(major: u32, minor: u32) -> Self {
        Self { version: (major, minor), devices: 1, memory: 1 << 30, pools: true, arch: (9, 0) }
    }

    pub(crate) fn encoded_version(&self) -> i32 {
        (self.version.0 * 1000 + self.version.1 * 10) as i32
    }
}

/// A launch, as the driver got it.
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

/// How many objects of each kind exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Live {
    /// Of device memory.
    pub allocations: usize,
    pub host_bytes: usize,
    pub streams: usize,
    pub events: usize,
    pub modules: usize,
    /// With their instances.
    pub graphs: usize,
}

pub struct Object {
    pub device: usize,
    pub kind: Kind,
    pub made_by: &'static str,
}

pub enum Kind {
    Stream(Clock),
    Partition(crate::api::Partition),
    Pool(crate::api::Pool),
    Event(Clock),
    /// Physical memory, or a mapping of it.
    Pages,
    /// A graph or an instance of one.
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
    pub is_started: bool,
    pub is_capturing: bool,
    /// Device attributes that a test has set.
    pub attributes: BTreeMap<u32, i32>,
    /// The attributes of copies, and the advice for managed memory, as words.
    pub hints: Vec<[u32; 6]>,
    /// The events that a thread sleeps on, where it would otherwise spin.
    pub sleeping_events: Vec<Handle>,
    pub descriptions: Vec<String>,
    /// The memory behind each texture and surface object.
    pub texture_objects: Vec<u64>,
    pub objects: BTreeMap<Handle, Object>,
    next_handle: Handle,
    pub memory: Memory,
    pub timeline: Timeline,
    pub graphs: crate::graphs::Graphs,
    /// All that was ever queued on each device, including on streams since destroyed.
    pub queued: BTreeMap<usize, Clock>,
    pub calls: Vec<&'static str>,
    pub launches: Vec<Launch>,
    /// A function, its status, and whether it does its work all the same.
    pub faults: Vec<(&'static str, u32, bool)>,
    pub mishaps: crate::mishap::Mishaps,
    /// A function, and where it meets the test on its way in and again before it goes on.
    pub pause: Option<(&'static str, Arc<Barrier>)>,
    pub violations: Vec<String>,
}

static DRIVER: LazyLock<Mutex<Driver>> =
    LazyLock::new(|| Mutex::new(Driver::new(Config::cuda(0, 0))));

thread_local! {
    /// A reference has no destructor, so drops in other thread-locals can still call the driver.
    pub static CONTEXTS: &'static RefCell<Vec<Handle>> = Box::leak(Box::default());
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is in the fake, so that a test can leave its allocations uncounted.
pub fn is_inside() -> bool {
    INSIDE.get()
}

/// Whether this process runs against the fake, on which kernels have no effect.
pub fn is_installed() -> bool {
    with(|driver| driver.config.version != (0, 0))
}

pub fn with<T>(work: impl FnOnce(&mut Driver) -> T) -> T {
    INSIDE.set(true);
    let result = work(&mut DRIVER.lock().unwrap());
    INSIDE.set(false);
    result
}

/// The frame of every function.
pub fn enter(name: &'static str, work: impl FnOnce(&mut Driver) -> Outcome) -> u32 {
    if crate::mishap::is_refused_in_child() {
        return NOT_INITIALIZED;
    }
    if let Some((_, meeting)) = with(|driver| driver.pause.take_if(|pause| pause.0 == name)) {
        meeting.wait();
        meeting.wait();
    }
    crate::audit::give_way(name);
    let outcome = with(|driver| {
        driver.calls.push(name);
        if !driver.is_started && name != "cuInit" {
            return Err(driver.misuse(NOT_INITIALIZED, "comes before cuInit"));
        }
        if !driver.graphs.captures.is_empty() {
            driver.check_beside_captures(name)?;
        }
        match driver
            .faults
            .iter()
            .position(|fault| fault.0 == name)
            .map(|at| driver.faults.remove(at))
        {
            Some((_, status, false)) => Err(status),
            Some((_, status, true)) => work(driver).and(Err(status)),
            None => crate::mishap::strike(driver, name, work),
        }
    });
    crate::audit::give_way(name);
    outcome.err().unwrap_or(0)
}

/// A device's primary context. Other handles are far above these.
pub fn context_of(device: usize) -> Handle {
    0x100 + device
}

impl Driver {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            is_started: false,
            is_capturing: false,
            attributes: BTreeMap::new(),
            hints: Vec::new(),
            sleeping_events: Vec::new(),
            descriptions: Vec::new(),
            texture_objects: Vec::new(),
            objects: BTreeMap::new(),
            next_handle: 0x1000,
            memory: Memory::default(),
            timeline: Timeline::default(),
            graphs: Default::default(),
            queued: BTreeMap::new(),
            calls: Vec::new(),
            launches: Vec::new(),
            faults: Vec::new(),
            mishaps: Default::default(),
            pause: None,
            violations: Vec::new(),
        }
    }

    pub fn call(&self) -> &'static str {
        self.calls.last().unwrap()
    }

    /// Notes that the current call is one that a correct program never makes.
    pub fn misuse(&mut self, status: u32, what: &str) -> u32 {
        self.violations.push(format!("{} {what}", self.call()));
        status
    }

    pub fn create(&mut self, device: usize, kind: Kind) -> Handle {
        self.next_handle += 0x10;
        self.objects.insert(self.next_handle, Object { device, kind, made_by: self.call() });
        self.next_handle
    }

    pub fn object(&mut self, handle: Handle) -> Outcome<&mut Object> {
        if !self.objects.contains_key(&handle) {
            return Err(self.misuse(INVALID_HANDLE, "got a dead handle"));
        }
        Ok(self.objects.get_mut(&handle).unwrap())
    }

    /// An object, for a call that needs its context to be current.
    pub fn in_context(&mut self, handle: Handle) -> Outcome<&mut Object> {
        if self.object(handle)?.device != self.current_device()? {
            return Err(self.misuse(INVALID_CONTEXT, "was called in another device's context"));
        }
        self.object(handle)
    }

    pub fn current_device(&mut self) -> Outcome<usize> {
        let current = CONTEXTS.with(|stack| stack.borrow().last().copied());
        current
            .map(|context| context - context_of(0))
            .ok_or_else(|| self.misuse(INVALID_CONTEXT, "has no context"))
    }

    /// The device of a stream, for a call that from CUDA 13 on needs no context.
    pub fn stream_device(&mut self, stream: Handle) -> Outcome<usize> {
        let object =
            if self.config.version.0 < 13 { self.in_context(stream) } else { self.object(stream) };
        Ok(object?.device)
    }

    /// The clock of a stream or an event.
    pub fn clock(&mut self, handle: Handle) -> Outcome<&mut Clock> {
        if self.graphs.captures.contains_key(&handle) {
            return Err(self.misuse(crate::graphs::CAPTURE_UNSUPPORTED, "got a capturing stream"));
        }
        match &mut self.object(handle)?.kind {
            Kind::Stream(clock) | Kind::Event(clock) => Ok(clock),
            _ => Err(INVALID_HANDLE),
        }
    }

    /// Queues work that touches these ranges.
    pub fn enqueue(
        &mut self,
        stream: Handle,
        touches: &[(u64, usize, Touch)],
        work: Work,
    ) -> Outcome<Clock> {
        let (device, mut clock) = (self.stream_device(stream)?, self.timeline.host.clone());
        if self.graphs.captures.contains_key(&stream)
            && !self.call().starts_with("cuMemAlloc")
            && self.call() != "cuMemFreeAsync"
        {
            let action =
                crate::graphs::Action::Work(touches.to_vec(), Arc::new(Mutex::new(work)), None);
            return self.capture(stream, action).map(|()| clock);
        }
        clock.join(self.clock(stream)?);
        self.submit(device, (stream, &mut clock), touches, work)?;
        *self.clock(stream)? = clock.clone();
        Ok(clock)
    }

    /// Queues work as the next of a stream, or of a line of nodes, that has this clock.
    pub fn submit(
        &mut self,
        device: usize,
        (line, clock): (Handle, &mut Clock),
        touches: &[(u64, usize, Touch)],
        work: Work,
    ) -> Outcome {
        let moment = clock.tick(line);
        for touch in touches {
            if let Err(what) = self.memory.touch(*touch, (moment, clock), self.call()) {
                return Err(self.misuse(INVALID_VALUE, &what));
            }
        }
        self.queued.entry(device).or_default().join(clock);
        self.timeline.push(moment, work);
        Ok(())
    }

    /// Blocks the host until a clock.
    pub fn wait(&mut self, until: &Clock) {
        self.timeline.advance(until, &mut self.memory);
        self.timeline.host.join(until);
        crate::api::release_idle(self);
    }

    pub fn finish(&mut self) {
        let mut all = Clock::default();
        self.queued.values().for_each(|clock| all.join(clock));
        self.timeline.advance(&all, &mut self.memory);
    }

    pub fn live(&self) -> Live {
        let count =
            |is: fn(&Kind) -> bool| self.objects.values().filter(|object| is(&object.kind)).count();
        Live {
            allocations: self.memory.live().filter(|block| block.device != HOST).count(),
            host_bytes: self
                .memory
                .live()
                .filter(|block| block.device == HOST)
                .map(|block| block.len)
                .sum(),
            streams: count(|kind| matches!(kind, Kind::Stream(_))),
            events: count(|kind| matches!(kind, Kind::Event(_))),
            graphs: count(|kind| matches!(kind, Kind::Graph)),
            modules: count(|kind| matches!(kind, Kind::Module { .. })),
        }
    }
}
