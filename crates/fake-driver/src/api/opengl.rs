//! OpenGL interoperability, and a stand-in for OpenGL. Each map gives a new address.

use std::collections::BTreeMap;
use std::thread::{self, ThreadId};

use super::external::{alias, queue_copy};
use crate::Fake;
use crate::driver::{self, Driver};
use crate::memory::Origin;
use crate::status::*;
use crate::timeline::{Clock, Handle};

const INVALID_GRAPHICS_CONTEXT: u32 = 219;

#[derive(Default)]
pub struct State {
    /// The thread that the context is current on.
    thread: Option<ThreadId>,
    /// Each object's memory, and for an image its width and height. A name is an index plus one.
    objects: Vec<(u64, Option<[usize; 2]>)>,
    pub(super) resources: BTreeMap<u64, Resource>,
}

pub struct Resource {
    object: usize,
    mapped_at: Option<u64>,
    last_unmap: Clock,
}

/// A `CUDA_ARRAY3D_DESCRIPTOR`: three sizes, then the format, the channels and the flags.
#[repr(C)]
struct ArrayDescription([usize; 3], [u32; 3]);

fn require_context(driver: &Driver) -> Outcome {
    let is_current = driver.sharing.opengl.thread == Some(thread::current().id());
    if is_current { Ok(()) } else { Err(INVALID_GRAPHICS_CONTEXT) }
}

fn register(driver: &mut Driver, name: u32, is_image: bool) -> Outcome<u64> {
    driver.current_device()?;
    require_context(driver)?;
    let object = (name as usize).wrapping_sub(1);
    let found = driver.sharing.opengl.objects.get(object);
    found.filter(|(_, size)| size.is_some() == is_image).ok_or(INVALID_VALUE)?;
    let handle = driver.memory.new_device_address(1);
    let resource = Resource { object, mapped_at: None, last_unmap: Clock::default() };
    driver.sharing.opengl.resources.insert(handle, resource);
    Ok(handle)
}

/// Finds a resource, which must be mapped or not as `is_mapped` says.
fn resource(driver: &mut Driver, handle: u64, is_mapped: bool) -> Outcome<&mut Resource> {
    driver.current_device()?;
    require_context(driver)
        .map_err(|status| driver.record_violation(status, "has no OpenGL context"))?;
    let found = driver.sharing.opengl.resources.get(&handle);
    if found.is_none_or(|resource| resource.mapped_at.is_some() != is_mapped) {
        let what = "got a resource that is dead, or wrongly mapped or unmapped";
        return Err(driver.record_violation(INVALID_HANDLE, what));
    }
    Ok(driver.sharing.opengl.resources.get_mut(&handle).unwrap())
}

functions! {
    fn cuGLGetDevices(driver, count: &mut u32, first: &mut i32, _room: u32, _list: u32) since 6050 {
        (*count, *first) = (1, 0);
        require_context(driver)
    }

    fn cuGraphicsGLRegisterBuffer(driver, handle: &mut u64, name: u32, _flags: u32) since 3000 {
        register(driver, name, false).map(|registered| *handle = registered)
    }

    fn cuGraphicsGLRegisterImage(driver, handle: &mut u64, name: u32, _target: u32, _flags: u32) since 3000 {
        register(driver, name, true).map(|registered| *handle = registered)
    }

    fn cuGraphicsMapResources(driver, _count: u32, handle: &u64, stream: Handle) since 3000 {
        let object = resource(driver, *handle, false)?.object;
        let graphics = driver.sharing.external.queue.clone();
        driver.clock(stream)?.join(&graphics);
        let address = alias(driver, driver.sharing.opengl.objects[object].0, 0);
        resource(driver, *handle, false).map(|resource| resource.mapped_at = Some(address))
    }

    fn cuGraphicsResourceGetMappedPointer(driver, address: &mut u64, bytes: &mut usize, handle: u64) since 3020 {
        *address = resource(driver, handle, true)?.mapped_at.unwrap();
        *bytes = driver.memory.blocks[address].len;
        Ok(())
    }

    fn cuGraphicsSubResourceGetMappedArray(driver, array: &mut u64, handle: u64, layer: u32, level: u32) since 3000 {
        *array = resource(driver, handle, true)?.mapped_at.unwrap();
        if (layer, level) == (0, 0) { Ok(()) } else { Err(INVALID_VALUE) }
    }

    fn cuArray3DGetDescriptor(driver, description: &mut ArrayDescription, array: u64) since 3020 {
        let state = &driver.sharing.opengl;
        let resource = state.resources.values().find(|it| it.mapped_at == Some(array)).ok_or(INVALID_HANDLE)?;
        let [width, height] = state.objects[resource.object].1.ok_or(INVALID_HANDLE)?;
        *description = ArrayDescription([width, height, 0], [1, 4, 2]);
        Ok(())
    }

    fn cuGraphicsUnmapResources(driver, _count: u32, handle: &u64, stream: Handle) since 3000 {
        let end = driver.enqueue(stream, &[], Box::new(|_| ()))?;
        let resource = resource(driver, *handle, true)?;
        resource.last_unmap = end.clone();
        let address = resource.mapped_at.take().unwrap();
        driver.sharing.external.queue.join(&end);
        let block = driver.memory.blocks.get_mut(&address).unwrap();
        block.is_freed = true;
        if !end.covers(&block.uses) {
            return Err(driver.record_violation(INVALID_VALUE, "does not follow the memory's work"));
        }
        Ok(())
    }

    fn cuGraphicsUnregisterResource(driver, handle: u64) since 3000 {
        let last_unmap = resource(driver, handle, false)?.last_unmap.clone();
        if !driver.timeline.host.covers(&last_unmap) {
            return Err(driver.record_violation(INVALID_VALUE, "came before the host waited for the unmap"));
        }
        driver.sharing.opengl.resources.remove(&handle);
        Ok(())
    }
}

impl Fake {
    /// The name of a new OpenGL buffer, or with a width and height, of a `GL_RGBA8` texture. It
    /// stands for making a context current on this thread, too.
    pub fn create_gl_object(&self, bytes: usize, size: Option<[usize; 2]>) -> u32 {
        driver::with(|driver| {
            let address = driver.memory.allocate(0, Origin::Allocated, bytes);
            driver.sharing.opengl.thread = Some(thread::current().id());
            driver.sharing.opengl.objects.push((address, size));
            driver.sharing.opengl.objects.len() as u32
        })
    }

    /// Has OpenGL write all of an object, as late as it may.
    pub fn write_gl_object(&self, name: u32, bytes: &'static [u8]) {
        driver::with(|driver| {
            let address = driver.sharing.opengl.objects[name as usize - 1].0;
            queue_copy(driver, address, bytes.as_ptr() as u64, bytes.len());
        });
    }

    /// Has OpenGL read all of an object, and waits for that.
    pub fn read_gl_object(&self, name: u32) -> Vec<u8> {
        driver::with(|driver| {
            let address = driver.sharing.opengl.objects[name as usize - 1].0;
            let mut bytes = vec![0; driver.memory.blocks[&address].len];
            queue_copy(driver, bytes.as_mut_ptr() as u64, address, bytes.len());
            driver.wait(&driver.sharing.external.queue.clone());
            bytes
        })
    }
}
