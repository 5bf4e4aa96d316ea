//! Just enough Vulkan to export memory and semaphores, and to copy between them.

use std::ffi::{CString, c_char, c_void};
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::{from_ref, null};

type Handle = u64;
type Lookup = unsafe extern "C" fn(Handle, *const c_char) -> *const c_void;

const OPAQUE_FD: u32 = 1;
const VERSION_1_2: u32 = 1 << 22 | 2 << 12;
/// `VK_IMAGE_LAYOUT_GENERAL`, and the colour aspect of an image.
const GENERAL: u32 = 1;
const COLOR: u32 = 1;
/// Usage as the source and destination of a copy.
const TRANSFERS: u32 = 3;
const ALL_COMMANDS: u32 = 0x1_0000;

/// Makes one of Vulkan's structs from its `sType`, its `pNext`, and its other fields in order.
macro_rules! info {
    ($type:expr, $next:expr $(, $name:ident: $field:ty = $value:expr)*) => {{
        #[repr(C)]
        struct Info { kind: u32, next: *const c_void $(, $name: $field)* }
        Info { kind: $type, next: $next.cast() $(, $name: $value)* }
    }};
}

/// Calls a function of an instance. Each argument must have the C type of its parameter.
macro_rules! vk {
    ($vulkan:expr, $name:ident($($argument:expr),*)) => {{
        let name = CString::new(stringify!($name)).unwrap();
        // SAFETY: the arguments follow `vulkan_core.h`. A result that C lacks is never used.
        unsafe {
            let address = ($vulkan.lookup)($vulkan.instance, name.as_ptr());
            assert!(!address.is_null(), "{name:?}");
            #[allow(clippy::missing_transmute_annotations, reason = "the arguments give the type")]
            let function: unsafe extern "C" fn($(vk!(@any $argument)),*) -> i32 = std::mem::transmute(address);
            function($($argument),*)
        }
    }};
    (@any $argument:expr) => { _ };
}

const NONE: *const c_void = null();

#[track_caller]
fn check(result: i32) {
    assert_eq!(result, 0, "a VkResult");
}

pub struct Vulkan {
    lookup: Lookup,
    instance: Handle,
    device: Handle,
    queue: Handle,
    commands: Handle,
}

/// A buffer or an image, and the allocation that it is bound to.
pub struct Exported {
    pub object: Handle,
    pub bytes: usize,
    pub file: OwnedFd,
}

/// What a copy reads: a buffer, or an image of this width and height.
#[derive(Clone, Copy)]
pub enum Source {
    Buffer(Handle),
    Image(Handle, [u32; 2]),
}

impl Vulkan {
    /// Opens the first GPU.
    pub fn new() -> Self {
        // SAFETY: that is the function's type.
        let lookup = unsafe { crate::system_function("libvulkan.so.1", c"vkGetInstanceProcAddr") };
        let mut own = Self { lookup, instance: 0, device: 0, queue: 0, commands: 0 };
        let application =
            info!(0, NONE, names: [u64; 3] = [0; 3], versions: [u32; 2] = [0, VERSION_1_2]);
        let create = info!(1, NONE, flags: u32 = 0, application: *const c_void = from_ref(&application).cast(),
            lists: [u64; 4] = [0; 4]);
        check(vk!(own, vkCreateInstance(&create, NONE, &mut own.instance)));
        let (mut count, mut gpu) = (1_u32, 0_u64);
        assert!(vk!(own, vkEnumeratePhysicalDevices(own.instance, &mut count, &mut gpu)) >= 0);

        let queue = info!(2, NONE, flags: u32 = 0, family: u32 = 0, count: u32 = 1, priorities: &'static f32 = &1.0);
        let timelines = info!(1_000_207_000, NONE, is_enabled: u32 = 1);
        let extensions =
            [c"VK_KHR_external_memory_fd".as_ptr(), c"VK_KHR_external_semaphore_fd".as_ptr()];
        let create = info!(3, from_ref(&timelines), flags: u32 = 0, queue_count: u32 = 1,
            queues: *const c_void = from_ref(&queue).cast(), layers: [u64; 2] = [0; 2], extension_count: u32 = 2,
            extensions: *const *const c_char = extensions.as_ptr(), features: u64 = 0);
        check(vk!(own, vkCreateDevice(gpu, &create, NONE, &mut own.device)));
        vk!(own, vkGetDeviceQueue(own.device, 0_u32, 0_u32, &mut own.queue));
        let create = info!(39, NONE, flags: u32 = 0, family: u32 = 0);
        check(vk!(own, vkCreateCommandPool(own.device, &create, NONE, &mut own.commands)));
        own
    }

    /// Allocates and exports memory that meets a `VkMemoryRequirements`, with an image if dedicated.
    fn allocate(&self, [bytes, _, types]: [u64; 3], dedicated_to: Handle) -> (Handle, OwnedFd) {
        let dedicated =
            info!(1_000_127_001, NONE, image: Handle = dedicated_to, buffer: Handle = 0);
        let export = info!(1_000_072_002, from_ref(&dedicated), types: u32 = OPAQUE_FD);
        // NVIDIA's first type is the host's memory, and its second is the device's.
        let allocate = info!(5, from_ref(&export), bytes: u64 = bytes, index: u32 = (types & !1).trailing_zeros());
        let (mut memory, mut file) = (0_u64, -1_i32);
        check(vk!(self, vkAllocateMemory(self.device, &allocate, NONE, &mut memory)));
        let get = info!(1_000_074_002, NONE, memory: Handle = memory, handle_type: u32 = OPAQUE_FD);
        check(vk!(self, vkGetMemoryFdKHR(self.device, &get, &mut file)));
        // SAFETY: the descriptor is new.
        (memory, unsafe { OwnedFd::from_raw_fd(file) })
    }

    pub fn buffer(&self, bytes: usize) -> Exported {
        let external = info!(1_000_072_000, NONE, types: u32 = OPAQUE_FD);
        let create = info!(12, from_ref(&external), flags: u32 = 0, bytes: usize = bytes, usage: u32 = TRANSFERS,
            sharing: u32 = 0, families: [u64; 2] = [0; 2]);
        let (mut object, mut needs) = (0_u64, [0_u64; 3]);
        check(vk!(self, vkCreateBuffer(self.device, &create, NONE, &mut object)));
        vk!(self, vkGetBufferMemoryRequirements(self.device, object, &mut needs));
        let (memory, file) = self.allocate(needs, 0);
        check(vk!(self, vkBindBufferMemory(self.device, object, memory, 0_u64)));
        Exported { object, bytes: needs[0] as usize, file }
    }

    /// A `VK_FORMAT_R32_UINT` image with optimal tiling, in the general layout and dedicated memory.
    pub fn image(&self, [width, height]: [u32; 2]) -> Exported {
        let external = info!(1_000_072_001, NONE, types: u32 = OPAQUE_FD);
        let create = info!(14, from_ref(&external), flags: u32 = 0, axes: u32 = 1, format: u32 = 98,
            extent: [u32; 3] = [width, height, 1], levels_layers_and_samples: [u32; 3] = [1; 3], tiling: u32 = 0,
            usage: u32 = TRANSFERS, sharing: u32 = 0, family_count: u32 = 0, families: u64 = 0, layout: u32 = 0);
        let (mut object, mut needs) = (0_u64, [0_u64; 3]);
        check(vk!(self, vkCreateImage(self.device, &create, NONE, &mut object)));
        vk!(self, vkGetImageMemoryRequirements(self.device, object, &mut needs));
        let (memory, file) = self.allocate(needs, object);
        check(vk!(self, vkBindImageMemory(self.device, object, memory, 0_u64)));

        let barrier = info!(45, NONE, accesses: [u32; 2] = [0; 2], layouts: [u32; 2] = [0, GENERAL],
            families: [u32; 2] = [u32::MAX; 2], image: Handle = object, range: [u32; 5] = [COLOR, 0, 1, 0, 1]);
        self.submit(None, None, |commands| {
            vk!(
                self,
                vkCmdPipelineBarrier(
                    commands,
                    ALL_COMMANDS,
                    ALL_COMMANDS,
                    0_u32,
                    0_u32,
                    NONE,
                    0_u32,
                    NONE,
                    1_u32,
                    &barrier
                )
            );
        });
        check(vk!(self, vkQueueWaitIdle(self.queue)));
        Exported { object, bytes: needs[0] as usize, file }
    }

    pub fn semaphore(&self, is_timeline: bool) -> (Handle, OwnedFd) {
        let kind =
            info!(1_000_207_002, NONE, is_timeline: u32 = is_timeline.into(), value: u64 = 0);
        let export = info!(1_000_077_000, from_ref(&kind), types: u32 = OPAQUE_FD);
        let create = info!(9, from_ref(&export), flags: u32 = 0);
        let (mut semaphore, mut file) = (0_u64, -1_i32);
        check(vk!(self, vkCreateSemaphore(self.device, &create, NONE, &mut semaphore)));
        let get =
            info!(1_000_079_001, NONE, semaphore: Handle = semaphore, handle_type: u32 = OPAQUE_FD);
        check(vk!(self, vkGetSemaphoreFdKHR(self.device, &get, &mut file)));
        // SAFETY: the descriptor is new.
        (semaphore, unsafe { OwnedFd::from_raw_fd(file) })
    }

    /// Waits for a semaphore's value, copies `bytes` to an offset in a buffer, and signals a value.
    pub fn copy(
        &self,
        wait: [u64; 2],
        from: Source,
        (to, offset): (Handle, u64),
        bytes: u64,
        signal: [u64; 2],
    ) {
        self.submit(Some(wait), Some(signal), |commands| {
            _ = match from {
                Source::Buffer(from) => {
                    vk!(self, vkCmdCopyBuffer(commands, from, to, 1_u32, &[0, offset, bytes]))
                }
                Source::Image(from, [width, height]) => {
                    #[repr(C)]
                    struct Region {
                        offset: u64,
                        pitches: [u32; 2],
                        layers: [u32; 4],
                        origin: [u32; 3],
                        extent: [u32; 3],
                    }
                    let (layers, extent) = ([COLOR, 0, 0, 1], [width, height, 1]);
                    let region = Region { offset, pitches: [0; 2], layers, origin: [0; 3], extent };
                    vk!(self, vkCmdCopyImageToBuffer(commands, from, GENERAL, to, 1_u32, &region))
                }
            }
        });
    }

    /// `wait` and `signal` are each a semaphore and a value, which a binary one ignores.
    fn submit(
        &self,
        wait: Option<[u64; 2]>,
        signal: Option<[u64; 2]>,
        record: impl FnOnce(Handle),
    ) {
        let mut commands = 0_u64;
        let allocate =
            info!(40, NONE, pool: Handle = self.commands, level: u32 = 0, count: u32 = 1);
        check(vk!(self, vkAllocateCommandBuffers(self.device, &allocate, &mut commands)));
        let begin = info!(42, NONE, flags: u32 = 0, inheritance: u64 = 0);
        check(vk!(self, vkBeginCommandBuffer(commands, &begin)));
        record(commands);
        check(vk!(self, vkEndCommandBuffer(commands)));
        let (waits, signals) = (u32::from(wait.is_some()), u32::from(signal.is_some()));
        let (wait, signal) = (wait.unwrap_or_default(), signal.unwrap_or_default());
        let values = info!(1_000_207_003, NONE, waits: u32 = waits, wait: *const u64 = &wait[1],
            signals: u32 = signals, signal: *const u64 = &signal[1]);
        let submit = info!(4, from_ref(&values), waits: u32 = waits, wait: *const u64 = &wait[0],
            stages: &'static u32 = &ALL_COMMANDS, count: u32 = 1, commands: *const u64 = &commands,
            signals: u32 = signals, signal: *const u64 = &signal[0]);
        check(vk!(self, vkQueueSubmit(self.queue, 1_u32, &submit, 0_u64)));
    }
}
