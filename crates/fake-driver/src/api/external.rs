//! External memory and semaphores, and a stand-in for the API that exports them.
//!
//! A semaphore is an event, so a wait orders only if its signal was queued before it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use super::exported_file::{file_of, object_of, take_over};
use crate::Fake;
use crate::driver::{self, Driver, Kind};
use crate::graphs::Action;
use crate::memory::{Block, Memory, Origin, Touch};
use crate::status::*;
use crate::timeline::{Clock, Handle};

#[derive(Default)]
pub struct State {
    /// Each import's exported address, by its handle.
    imports: BTreeMap<u64, u64>,
    /// The buffers and images of imports that are not yet freed, with the import of each.
    pub(super) mapped: BTreeMap<u64, u64>,
    /// Each imported semaphore's event, and the work of its waits and signals.
    semaphores: BTreeMap<u64, (Handle, Clock)>,
    exported_semaphores: BTreeSet<Handle>,
    /// The end of the other API's work, and the stream that stands for its queue.
    pub(super) queue: Clock,
    stream: Option<Handle>,
}

/// The start of a `CUDA_EXTERNAL_MEMORY_HANDLE_DESC`: the type, the descriptor, the size and the flags.
#[repr(C)]
struct MemoryDescription(u32, [u64; 2], u64, u32);

/// The start of a `CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC`: the offset; three sizes; the format,
/// the channels, the flags and padding; and the number of levels.
#[repr(C)]
struct ImageDescription(u64, [usize; 3], [u32; 4], u32);

/// A second address for a block's bytes from `offset` on.
pub(super) fn alias(driver: &mut Driver, of: u64, offset: u64) -> u64 {
    let block = &driver.memory.blocks[&of];
    let len = block.len - offset as usize;
    let alias = Block::new(block.device, Origin::Imported, len, block.physical + offset);
    let address = driver.memory.new_device_address(len);
    driver.memory.blocks.insert(address, alias);
    address
}

fn map(driver: &mut Driver, import: u64, offset: u64) -> Outcome<u64> {
    driver.current_device()?;
    let exported = driver.sharing.external.imports.get(&import).copied();
    let exported =
        exported.ok_or_else(|| driver.record_violation(INVALID_HANDLE, "got a dead import"))?;
    let address = alias(driver, exported, offset);
    driver.sharing.external.mapped.insert(address, import);
    Ok(address)
}

/// Frees a buffer or an image of an import.
pub(super) fn unmap(driver: &mut Driver, address: u64) -> Outcome {
    driver.current_device()?;
    let what = match driver.sharing.external.mapped.remove(&address) {
        None => "got memory that is not mapped",
        Some(_) if driver.texture_objects.contains(&address) => {
            "came before its objects were destroyed"
        }
        Some(_) if driver.timeline.host.covers(&driver.memory.blocks[&address].uses) => {
            driver.memory.blocks.remove(&address);
            return Ok(());
        }
        Some(_) => "came before the host waited for the memory's work",
    };
    Err(driver.record_violation(INVALID_VALUE, what))
}

/// Queues a wait or a signal, whose parameters start with the value.
fn use_semaphore(
    driver: &mut Driver,
    semaphore: u64,
    value: u64,
    stream: Handle,
    is_signal: bool,
) -> Outcome {
    let event = driver.sharing.external.semaphores.get(&semaphore).map(|it| it.0);
    let event =
        event.ok_or_else(|| driver.record_violation(INVALID_HANDLE, "got a dead semaphore"))?;
    driver.descriptions.push(format!("{} {value}", if is_signal { "signal" } else { "wait" }));
    if driver.graphs.captures.contains_key(&stream) {
        return driver
            .capture(stream, if is_signal { Action::Record(event) } else { Action::Wait(event) });
    }
    if !is_signal {
        let signal = driver.clock(event)?.clone();
        driver.clock(stream)?.join(&signal);
    }
    let end = driver.enqueue(stream, &[], Box::new(|_| ()))?;
    driver.sharing.external.semaphores.get_mut(&semaphore).unwrap().1.join(&end);
    if is_signal {
        *driver.clock(event)? = end;
    }
    Ok(())
}

functions! {
    fn cuImportExternalMemory(driver, import: &mut u64, description: &MemoryDescription) since 10000 {
        driver.current_device()?;
        let MemoryDescription(kind, [descriptor, _], bytes, flags) = description;
        // As in the 13.0 driver, the descriptor is closed even if it is refused.
        let exported = object_of(*descriptor as i32);
        take_over(*descriptor as i32)?;
        let exported = exported?;
        driver.memory.blocks.get(&exported).filter(|block| block.len as u64 == *bytes).ok_or(INVALID_VALUE)?;
        *import = driver.memory.new_device_address(1);
        driver.sharing.external.imports.insert(*import, exported);
        driver.descriptions.push(format!("memory {kind} {bytes} {flags}"));
        Ok(())
    }

    // A CUDA_EXTERNAL_MEMORY_BUFFER_DESC starts with the offset.
    fn cuExternalMemoryGetMappedBuffer(driver, address: &mut u64, import: u64, offset: &u64) since 10000 {
        map(driver, import, *offset).map(|mapped| *address = mapped)
    }

    fn cuExternalMemoryGetMappedMipmappedArray(driver, image: &mut u64, import: u64, description: &ImageDescription) since 10000 {
        let ImageDescription(offset, sizes, [format, channels, flags, _], levels) = description;
        driver.descriptions.push(format!("image {sizes:?} {:?} {levels}", [format, channels, flags]));
        *image = map(driver, import, *offset)?;
        // Its levels share their bytes, since only the other API knows how they are laid out.
        super::descriptor::LEVEL_BYTES.lock().unwrap().insert(*image, 0);
        Ok(())
    }

    fn cuDestroyExternalMemory(driver, import: u64) since 10000 {
        driver.current_device()?;
        let state = &mut driver.sharing.external;
        if state.mapped.values().any(|of| *of == import) || state.imports.remove(&import).is_none() {
            return Err(driver.record_violation(INVALID_VALUE, "got an import that is dead, or still mapped"));
        }
        Ok(())
    }

    // A CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC starts with the type and the descriptor.
    fn cuImportExternalSemaphore(driver, semaphore: &mut u64, description: &[u64; 2]) since 10000 {
        driver.current_device()?;
        let event = object_of(description[1] as i32)? as Handle;
        driver.sharing.external.exported_semaphores.get(&event).ok_or(INVALID_VALUE)?;
        take_over(description[1] as i32)?;
        *semaphore = driver.memory.new_device_address(1);
        driver.sharing.external.semaphores.insert(*semaphore, (event, Clock::default()));
        driver.descriptions.push(format!("semaphore {}", description[0] as u32));
        Ok(())
    }

    fn cuSignalExternalSemaphoresAsync(driver, semaphore: &u64, value: &u64, _count: u32, stream: Handle) since 10000 {
        use_semaphore(driver, *semaphore, *value, stream, true)
    }

    fn cuWaitExternalSemaphoresAsync(driver, semaphore: &u64, value: &u64, _count: u32, stream: Handle) since 10000 {
        use_semaphore(driver, *semaphore, *value, stream, false)
    }

    fn cuDestroyExternalSemaphore(driver, semaphore: u64) since 10000 {
        driver.current_device()?;
        match driver.sharing.external.semaphores.remove(&semaphore) {
            Some((_, uses)) if driver.timeline.host.covers(&uses) => Ok(()),
            _ => Err(driver.record_violation(INVALID_VALUE, "got a semaphore that is dead, or in use")),
        }
    }
}

/// Queues a copy on the other API's queue.
pub(super) fn queue_copy(driver: &mut Driver, to: u64, from: u64, bytes: usize) {
    let stream = match driver.sharing.external.stream {
        Some(stream) => stream,
        None => driver.create(0, Kind::Stream(Clock::default())),
    };
    driver.sharing.external.stream = Some(stream);
    let mut clock = driver.sharing.external.queue.clone();
    clock.join(&driver.timeline.host);
    driver.current_call = "the graphics API";
    let touches = [(from, bytes, Touch::Read), (to, bytes, Touch::Write)];
    // SAFETY: `submit` checks both ranges.
    let copy = Box::new(move |memory: &mut Memory| unsafe { memory.copy(to, from, bytes) });
    // A failure is recorded as a violation.
    _ = driver.submit(stream, (stream, &mut clock), &touches, copy);
    driver.sharing.external.queue = clock;
}

impl Fake {
    /// Memory of another API's on the first device: its address there, and its exported handle.
    pub fn export_memory(&self, bytes: usize) -> (u64, File) {
        let address = driver::with(|driver| driver.memory.allocate(0, Origin::Allocated, bytes));
        (address, file_of(address))
    }

    /// A semaphore of another API's: its id there, and its exported handle.
    pub fn export_semaphore(&self) -> (u64, File) {
        driver::with(|driver| {
            let event = driver.create(0, Kind::Event(Clock::default()));
            driver.sharing.external.exported_semaphores.insert(event);
            (event as u64, file_of(event as u64))
        })
    }

    /// Has the other API wait for one semaphore, copy some of its memory, and signal another.
    pub fn copy_between_semaphores(
        &self,
        wait: u64,
        to: u64,
        from: u64,
        bytes: usize,
        signal: u64,
    ) {
        driver::with(|driver| {
            let awaited = driver.clock(wait as Handle).unwrap().clone();
            driver.sharing.external.queue.join(&awaited);
            queue_copy(driver, to, from, bytes);
            *driver.clock(signal as Handle).unwrap() = driver.sharing.external.queue.clone();
        });
    }

    /// How many imports of memory and semaphores, and registered OpenGL objects, exist.
    pub fn live_imports(&self) -> usize {
        driver::with(|driver| {
            let (external, opengl) = (&driver.sharing.external, &driver.sharing.opengl);
            external.imports.len() + external.semaphores.len() + opengl.resources.len()
        })
    }
}
