//! NVML of an early 12.x driver, on a machine whose GPUs are not in CUDA's order.
//!
//! | NVML's index | Handle | What it is | The fake driver's device |
//! |---|---|---|---|
//! | 0 | `SERVER` | a card that reports everything | 1 |
//! | 1 | | a card that this process may not use | none |
//! | 2 | `SPLIT` | a card in MIG mode, with `INSTANCE` in its second slot | none; the instance is 2 |
//! | 3 | `DESKTOP` | a card that reports little | 0 |
//!
//! It has no function that changes anything, and declares its structs apart from the bindings.
//! `FAKE_NVML_INIT` makes it fail to start, with that status.

#![allow(non_snake_case)]

use std::ffi::{CStr, c_char, c_ulong};
use std::sync::atomic::{AtomicBool, Ordering};

// A handle is the first byte of its UUID, plus 0x100.
const DESKTOP: usize = 0x100;
const SERVER: usize = 0x101;
const INSTANCE: usize = 0x102;
const SPLIT: usize = 0x1ab;

const UNINITIALIZED: u32 = 1;
const INVALID_ARGUMENT: u32 = 2;
const NOT_SUPPORTED: u32 = 3;
const NO_PERMISSION: u32 = 4;
const GPU_IS_LOST: u32 = 15;
const NOT_FOUND: u32 = 6;
const INSUFFICIENT_SIZE: u32 = 7;
const ARGUMENT_VERSION_MISMATCH: u32 = 25;

static IS_STARTED: AtomicBool = AtomicBool::new(false);

/// Each body gives `Result<T, u32>`, and the `T` goes to a last parameter.
macro_rules! getters {
    ($(fn $name:ident($($parameter:ident: $ty:ty),*) -> $output:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $ty,)* result: *mut $output) -> u32 {
            if !IS_STARTED.load(Ordering::SeqCst) {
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
    IS_STARTED.store(status == 0, Ordering::SeqCst);
    status
}

fn uuid(gpu: usize) -> String {
    let kind = if gpu == INSTANCE { "MIG" } else { "GPU" };
    format!("{kind}-{:02x}112233-4455-6677-8899-aabbccddeeff", gpu & 0xff)
}

/// What only the server card reports.
fn server<T>(gpu: usize, value: T) -> Result<T, u32> {
    match gpu {
        SERVER => Ok(value),
        INSTANCE => Err(INVALID_ARGUMENT),
        _ => Err(NOT_SUPPORTED),
    }
}

#[repr(C)]
struct Pci([u8; 16], [u32; 5], [u8; 32]);

fn pci(domain: u32, bus: usize) -> Pci {
    Pci([0; 16], [domain, bus as u32 & 0xff, 0, 0, 0], [0; 32])
}

getters! {
    fn nvmlDeviceGetCount_v2() -> u32 { Ok(5) }
    fn nvmlDeviceGetHandleByIndex_v2(index: u32) -> usize {
        [Ok(SERVER), Err(NO_PERMISSION), Ok(SPLIT), Err(GPU_IS_LOST), Ok(DESKTOP)][index as usize]
    }
    fn nvmlDeviceGetHandleByUUID(text: *const c_char) -> usize {
        let text = unsafe { CStr::from_ptr(text) }.to_str().unwrap();
        [DESKTOP, SERVER, INSTANCE, SPLIT].into_iter().find(|gpu| uuid(*gpu) == text).ok_or(NOT_FOUND)
    }
    fn nvmlDeviceGetUtilizationRates(gpu: usize) -> [u32; 2] { server(gpu, [93, 41]) }
    fn nvmlDeviceGetClockInfo(gpu: usize, clock: u32) -> u32 { server(gpu, 1000 + clock) }
    fn nvmlDeviceGetMaxClockInfo(gpu: usize, clock: u32) -> u32 { server(gpu, 2000 + clock) }
    fn nvmlDeviceGetTemperature(gpu: usize, sensor: u32) -> u32 { server(gpu, 61 + sensor) }
    fn nvmlDeviceGetPowerUsage(gpu: usize) -> u32 { server(gpu, 312_250) }
    fn nvmlDeviceGetEnforcedPowerLimit(gpu: usize) -> u32 { server(gpu, 700_000) }
    fn nvmlDeviceGetPciInfo_v3(gpu: usize) -> Pci { Ok(pci(0, gpu)) }
    fn nvmlDeviceGetCurrPcieLinkGeneration(gpu: usize) -> u32 { server(gpu, 1) }
    fn nvmlDeviceGetCurrPcieLinkWidth(gpu: usize) -> u32 { server(gpu, 8) }
    fn nvmlDeviceGetMaxPcieLinkGeneration(gpu: usize) -> u32 { server(gpu, 5) }
    fn nvmlDeviceGetMaxPcieLinkWidth(gpu: usize) -> u32 { server(gpu, 16) }
    fn nvmlDeviceGetTopologyCommonAncestor(a: usize, b: usize) -> u32 {
        match (a.min(b), a.max(b)) {
            (SERVER, SPLIT) => Ok(10),
            (DESKTOP, SERVER | SPLIT) => Ok(50),
            _ => Err(INVALID_ARGUMENT),
        }
    }
    // The server card's links: to a GPU, inactive, absent, and to a switch that is out of sight.
    fn nvmlDeviceGetNvLinkState(gpu: usize, link: u32) -> u32 {
        let states = [Ok(1), Ok(0), Err(NOT_SUPPORTED), Ok(1)];
        server(gpu, ())?;
        *states.get(link as usize).ok_or(INVALID_ARGUMENT)?
    }
    fn nvmlDeviceGetNvLinkRemoteDeviceType(gpu: usize, link: u32) -> u32 {
        server(gpu, if link == 0 { 0 } else { 2 })
    }
    fn nvmlDeviceGetNvLinkRemotePciInfo_v2(gpu: usize, link: u32) -> Pci {
        server(gpu, if link == 0 { pci(0, SPLIT) } else { pci(u32::MAX, 0xff) })
    }
    fn nvmlDeviceGetCpuAffinity(gpu: usize, words: u32) -> [c_ulong; 2] {
        assert!(words >= 2);
        server(gpu, [0b1100, 1])
    }
    fn nvmlDeviceGetMigMode(gpu: usize, now: &mut u32) -> u32 {
        *now = u32::from(gpu == SPLIT);
        if gpu == SPLIT { Ok(1) } else { server(gpu, 1) }
    }
    fn nvmlDeviceGetMaxMigDeviceCount(_gpu: usize) -> u32 { Ok(7) }
    fn nvmlDeviceGetMigDeviceHandleByIndex(gpu: usize, slot: u32) -> usize {
        if (gpu, slot) == (SPLIT, 1) { Ok(INSTANCE) } else { Err(NOT_FOUND) }
    }
    fn nvmlDeviceGetDeviceHandleFromMigDeviceHandle(gpu: usize) -> usize {
        if gpu == INSTANCE { Ok(SPLIT) } else { Err(INVALID_ARGUMENT) }
    }
}

fn write_text(text: &str, buffer: *mut u8, room: u32) -> u32 {
    if text.len() >= room as usize {
        return INSUFFICIENT_SIZE;
    }
    unsafe { buffer.copy_from(format!("{text}\0").as_ptr(), text.len() + 1) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetDriverVersion(buffer: *mut u8, room: u32) -> u32 {
    write_text("535.104.05", buffer, room)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetUUID(gpu: usize, buffer: *mut u8, room: u32) -> u32 {
    write_text(&uuid(gpu), buffer, room)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetName(gpu: usize, buffer: *mut u8, room: u32) -> u32 {
    let names = [(DESKTOP, "Desktop"), (SERVER, "Server"), (INSTANCE, "Instance"), (SPLIT, "Split")];
    write_text(names.iter().find(|name| name.0 == gpu).unwrap().1, buffer, room)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryInfo_v2(gpu: usize, memory: &mut [u64; 5]) -> u32 {
    if memory[0] as u32 != (40 | 2 << 24) {
        return ARGUMENT_VERSION_MISMATCH;
    }
    let gibibytes = if gpu == SERVER { [80, 1, 70, 9] } else { [8, 0, 8, 0] };
    memory[1..].copy_from_slice(&gibibytes.map(|count: u64| count << 30));
    0
}

#[repr(C)]
struct Process(u32, u64, [u32; 2]);

fn write_list(processes: Vec<(u32, u64)>, count: &mut u32, entries: *mut Process) -> u32 {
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
    write_list(processes, count, entries)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetGraphicsRunningProcesses_v2(gpu: usize, count: &mut u32, entries: *mut Process) -> u32 {
    if gpu == DESKTOP { write_list(vec![(5, u64::MAX), (7, u64::MAX)], count, entries) } else { NOT_SUPPORTED }
}
