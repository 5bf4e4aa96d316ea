//! A fake NVML, as of an early 12.x driver, on a machine whose GPUs are not in CUDA's order.
//!
//! | NVML's index | Handle | What it is | The fake driver's device |
//! |---|---|---|---|
//! | 0 | `SERVER` | a card that reports everything | 1 |
//! | 1 | | a card that this process may not use | none |
//! | 2 | `MIG_PARENT` | a card in MIG mode, with `MIG_INSTANCE` in its second slot | none; the instance is 2 |
//! | 3 | | a card that has failed (`NVML_ERROR_GPU_IS_LOST`) | none |
//! | 4 | `DESKTOP` | a card that reports little | 0 |
//!
//! The fake has only queries and events. It declares its own structs, so that it shares no mistake with the
//! generated bindings. If the variable `FAKE_NVML_INIT` is set, `nvmlInit_v2` returns its value.

#![allow(non_snake_case)]

use std::ffi::{CStr, c_char, c_ulong};
use std::sync::atomic::{AtomicBool, Ordering};

// A handle is the first byte of its UUID, plus 0x100.
const DESKTOP: usize = 0x100;
const SERVER: usize = 0x101;
const MIG_INSTANCE: usize = 0x102;
const MIG_PARENT: usize = 0x1ab;

const UNINITIALIZED: u32 = 1;
const INVALID_ARGUMENT: u32 = 2;
const NOT_SUPPORTED: u32 = 3;
const NO_PERMISSION: u32 = 4;
const GPU_IS_LOST: u32 = 15;
const NOT_FOUND: u32 = 6;
const INSUFFICIENT_SIZE: u32 = 7;
const TIMEOUT: u32 = 10;
const ARGUMENT_VERSION_MISMATCH: u32 = 25;

static IS_INITIALIZED: AtomicBool = AtomicBool::new(false);

/// Defines NVML queries. A body returns `Result<T, u32>`, and the `T` is written through an added
/// last parameter.
macro_rules! getters {
    ($(fn $name:ident($($parameter:ident: $ty:ty),*) -> $output:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $ty,)* result: *mut $output) -> u32 {
            if !IS_INITIALIZED.load(Ordering::SeqCst) {
                return UNINITIALIZED;
            }
            let outcome = (|| -> Result<$output, u32> { $body })();
            outcome.map_or_else(|status| status, |value| { unsafe { result.write(value) }; 0 })
        }
    )*};
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> u32 {
    let status = std::env::var("FAKE_NVML_INIT").map_or(0, |status| status.parse().unwrap());
    IS_INITIALIZED.store(status == 0, Ordering::SeqCst);
    status
}

fn uuid(gpu: usize) -> String {
    let kind = if gpu == MIG_INSTANCE { "MIG" } else { "GPU" };
    format!("{kind}-{:02x}112233-4455-6677-8899-aabbccddeeff", gpu & 0xff)
}

/// Returns `value` for the server card, and NVML's error for a GPU that lacks the query.
fn server_only<T>(gpu: usize, value: T) -> Result<T, u32> {
    match gpu {
        SERVER => Ok(value),
        MIG_INSTANCE => Err(INVALID_ARGUMENT),
        _ => Err(NOT_SUPPORTED),
    }
}

/// An `nvmlPciInfo_t`: the legacy bus id, five numbers from the domain on, and the bus id.
#[repr(C)]
struct PciInfo([u8; 16], [u32; 5], [u8; 32]);

fn pci(domain: u32, bus: usize) -> PciInfo {
    PciInfo([0; 16], [domain, bus as u32 & 0xff, 0, 0, 0], [0; 32])
}

getters! {
    fn nvmlDeviceGetCount_v2() -> u32 { Ok(5) }
    fn nvmlDeviceGetHandleByIndex_v2(index: u32) -> usize {
        [Ok(SERVER), Err(NO_PERMISSION), Ok(MIG_PARENT), Err(GPU_IS_LOST), Ok(DESKTOP)][index as usize]
    }
    fn nvmlDeviceGetHandleByUUID(text: *const c_char) -> usize {
        let text = unsafe { CStr::from_ptr(text) }.to_str().unwrap();
        [DESKTOP, SERVER, MIG_INSTANCE, MIG_PARENT].into_iter().find(|gpu| uuid(*gpu) == text).ok_or(NOT_FOUND)
    }
    fn nvmlDeviceGetUtilizationRates(gpu: usize) -> [u32; 2] { server_only(gpu, [93, 41]) }
    fn nvmlDeviceGetClockInfo(gpu: usize, clock: u32) -> u32 { server_only(gpu, 1000 + clock) }
    fn nvmlDeviceGetMaxClockInfo(gpu: usize, clock: u32) -> u32 { server_only(gpu, 2000 + clock) }
    fn nvmlDeviceGetTemperature(gpu: usize, sensor: u32) -> u32 { server_only(gpu, 61 + sensor) }
    fn nvmlDeviceGetPowerUsage(gpu: usize) -> u32 { server_only(gpu, 312_250) }
    fn nvmlDeviceGetEnforcedPowerLimit(gpu: usize) -> u32 { server_only(gpu, 700_000) }
    fn nvmlDeviceGetCurrentClocksThrottleReasons(gpu: usize) -> u64 { server_only(gpu, 0x4 | 0x8 | 0x40 | 0x3000) }
    fn nvmlDeviceGetPerformanceState(gpu: usize) -> u32 { if gpu == DESKTOP { Ok(32) } else { server_only(gpu, 2) } }
    fn nvmlDeviceGetNumFans(gpu: usize) -> u32 { if gpu == DESKTOP { Ok(2) } else { server_only(gpu, 0) } }
    fn nvmlDeviceGetFanSpeed_v2(_gpu: usize, fan: u32) -> u32 { [35, 104].get(fan as usize).copied().ok_or(INVALID_ARGUMENT) }
    // The server card reports memory errors, performance states and Xids, and the split one only Xids.
    fn nvmlDeviceGetSupportedEventTypes(gpu: usize) -> u64 {
        match gpu { DESKTOP => Ok(0), MIG_PARENT => Ok(0x8), _ => server_only(gpu, 0xf) }
    }
    fn nvmlEventSetCreate() -> *mut EventSet { Ok(Box::into_raw(Box::default())) }
    fn nvmlDeviceGetPciInfo_v3(gpu: usize) -> PciInfo { Ok(pci(0, gpu)) }
    fn nvmlDeviceGetCurrPcieLinkGeneration(gpu: usize) -> u32 { server_only(gpu, 1) }
    fn nvmlDeviceGetCurrPcieLinkWidth(gpu: usize) -> u32 { server_only(gpu, 8) }
    fn nvmlDeviceGetMaxPcieLinkGeneration(gpu: usize) -> u32 { server_only(gpu, 5) }
    fn nvmlDeviceGetMaxPcieLinkWidth(gpu: usize) -> u32 { server_only(gpu, 16) }
    fn nvmlDeviceGetTopologyCommonAncestor(a: usize, b: usize) -> u32 {
        match (a.min(b), a.max(b)) {
            (SERVER, MIG_PARENT) => Ok(10),
            (DESKTOP, SERVER | MIG_PARENT) => Ok(50),
            _ => Err(INVALID_ARGUMENT),
        }
    }
    // The server card's links: to a GPU, inactive, absent, and to an NVSwitch whose PCI address is
    // hidden.
    fn nvmlDeviceGetNvLinkState(gpu: usize, link: u32) -> u32 {
        let states = [Ok(1), Ok(0), Err(NOT_SUPPORTED), Ok(1)];
        server_only(gpu, ())?;
        *states.get(link as usize).ok_or(INVALID_ARGUMENT)?
    }
    fn nvmlDeviceGetNvLinkRemoteDeviceType(gpu: usize, link: u32) -> u32 {
        server_only(gpu, if link == 0 { 0 } else { 2 })
    }
    fn nvmlDeviceGetNvLinkRemotePciInfo_v2(gpu: usize, link: u32) -> PciInfo {
        server_only(gpu, if link == 0 { pci(0, MIG_PARENT) } else { pci(u32::MAX, 0xff) })
    }
    fn nvmlDeviceGetCpuAffinity(gpu: usize, words: u32) -> [c_ulong; 2] {
        assert!(words >= 2);
        server_only(gpu, [0b1100, 1])
    }
    fn nvmlDeviceGetMigMode(gpu: usize, current_mode: &mut u32) -> u32 {
        *current_mode = u32::from(gpu == MIG_PARENT);
        if gpu == MIG_PARENT { Ok(1) } else { server_only(gpu, 1) }
    }
    fn nvmlDeviceGetMaxMigDeviceCount(_gpu: usize) -> u32 { Ok(7) }
    fn nvmlDeviceGetMigDeviceHandleByIndex(gpu: usize, slot: u32) -> usize {
        if (gpu, slot) == (MIG_PARENT, 1) { Ok(MIG_INSTANCE) } else { Err(NOT_FOUND) }
    }
    fn nvmlDeviceGetDeviceHandleFromMigDeviceHandle(gpu: usize) -> usize {
        if gpu == MIG_INSTANCE { Ok(MIG_PARENT) } else { Err(INVALID_ARGUMENT) }
    }
}

/// An `nvmlEventData_t`: the GPU, the event's type and its data, and MIG instance ids.
#[repr(C)]
#[derive(Clone, Copy)]
struct Event(usize, u64, u64, [u32; 2]);

/// The events that a set has yet to deliver. `None` is a wait that a signal ends early.
type EventSet = std::collections::VecDeque<Option<Event>>;

/// Each GPU has a signal and then these events at once, of which the set gets those that it asks for.
#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceRegisterEvents(gpu: usize, types: u64, set: &mut EventSet) -> u32 {
    if types & !(if gpu == SERVER { 0xf } else { 0x8 }) != 0 {
        return NOT_SUPPORTED;
    }
    let events = [(0x4, 0), (0x8, 31), (0x2, 0), (0x1, 0)].into_iter().filter(|event| event.0 & types != 0);
    set.push_back(None);
    set.extend(events.map(|(type_, data)| Some(Event(gpu, type_, data, [u32::MAX; 2]))));
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlEventSetWait_v2(set: &mut EventSet, event: &mut Event, milliseconds: u32) -> u32 {
    if set.is_empty() {
        std::thread::sleep(std::time::Duration::from_millis(milliseconds.into()));
    }
    set.pop_front().flatten().map_or(TIMEOUT, |next| { *event = next; 0 })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlEventSetFree(set: *mut EventSet) -> u32 {
    drop(unsafe { Box::from_raw(set) });
    0
}

fn write_text(text: &str, buffer: *mut u8, capacity: u32) -> u32 {
    if text.len() >= capacity as usize {
        return INSUFFICIENT_SIZE;
    }
    unsafe { buffer.copy_from(format!("{text}\0").as_ptr(), text.len() + 1) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetDriverVersion(buffer: *mut u8, capacity: u32) -> u32 {
    write_text("535.104.05", buffer, capacity)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetUUID(gpu: usize, buffer: *mut u8, capacity: u32) -> u32 {
    write_text(&uuid(gpu), buffer, capacity)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetName(gpu: usize, buffer: *mut u8, capacity: u32) -> u32 {
    let names = [(DESKTOP, "Desktop"), (SERVER, "Server"), (MIG_INSTANCE, "Instance"), (MIG_PARENT, "Split")];
    write_text(names.iter().find(|name| name.0 == gpu).unwrap().1, buffer, capacity)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryInfo_v2(gpu: usize, memory: &mut [u64; 5]) -> u32 {
    // NVML's struct versions hold the struct's size, and its version in the top byte.
    const MEMORY_V2: u32 = 40 | 2 << 24;
    if memory[0] as u32 != MEMORY_V2 {
        return ARGUMENT_VERSION_MISMATCH;
    }
    let gibibytes = if gpu == SERVER { [80, 1, 70, 9] } else { [8, 0, 8, 0] };
    memory[1..].copy_from_slice(&gibibytes.map(|count: u64| count << 30));
    0
}

/// An `nvmlProcessInfo_t`: the process id, its bytes of GPU memory, and its MIG instance ids.
#[repr(C)]
struct Process(u32, u64, [u32; 2]);

fn write_processes(processes: Vec<(u32, u64)>, count: &mut u32, entries: *mut Process) -> u32 {
    if std::mem::replace(count, processes.len() as u32) < *count {
        return INSUFFICIENT_SIZE;
    }
    for (index, (id, bytes)) in processes.into_iter().enumerate() {
        unsafe { entries.add(index).write(Process(id, bytes, [u32::MAX; 2])) };
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetComputeRunningProcesses_v2(gpu: usize, count: &mut u32, entries: *mut Process) -> u32 {
    let processes = match gpu {
        SERVER => (1..=100).map(|id| (id, u64::from(id) << 32)).collect(),
        DESKTOP => vec![(7, u64::MAX)],
        _ => Vec::new(),
    };
    write_processes(processes, count, entries)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetGraphicsRunningProcesses_v2(gpu: usize, count: &mut u32, entries: *mut Process) -> u32 {
    if gpu == DESKTOP { write_processes(vec![(5, u64::MAX), (7, u64::MAX)], count, entries) } else { NOT_SUPPORTED }
}
