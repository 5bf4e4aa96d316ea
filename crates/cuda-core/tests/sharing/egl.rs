//! Just enough EGL and OpenGL to make, write and read buffers and textures with no display.

use std::ffi::{CString, c_char, c_void};

type Lookup = unsafe extern "C" fn(*const c_char) -> *const c_void;

const TEXTURE_2D: u32 = 0x0DE1;
const RGBA: u32 = 0x1908;
const UNSIGNED_BYTE: u32 = 0x1401;

/// Calls a function of EGL or OpenGL. Each argument must have the C type of its parameter.
macro_rules! gl {
    ($context:expr, $name:ident($($argument:expr),*)) => {{
        let name = CString::new(stringify!($name)).unwrap();
        // SAFETY: the arguments follow the function's specification. A result that C lacks is never used.
        unsafe {
            #[allow(clippy::missing_transmute_annotations, reason = "the arguments give the type")]
            let function: unsafe extern "C" fn($(gl!(@any $argument)),*) -> usize =
                std::mem::transmute(($context.lookup)(name.as_ptr()));
            function($($argument),*)
        }
    }};
    (@any $argument:expr) => { _ };
}

/// An OpenGL context on the first GPU, which is current on the thread that made it.
pub struct Context {
    lookup: Lookup,
    display: usize,
    context: usize,
}

impl Context {
    pub fn new() -> Self {
        const PLATFORM_DEVICE: u32 = 0x313F;
        const OPENGL_API: u32 = 0x30A2;
        // SAFETY: that is the function's type.
        let lookup = unsafe { crate::system_function("libEGL.so.1", c"eglGetProcAddress") };
        let mut own = Self { lookup, display: 0, context: 0 };
        let (mut gpu, mut count, none) = (0_usize, 0_i32, 0_usize);
        assert_eq!(gl!(own, eglQueryDevicesEXT(1_i32, &mut gpu, &mut count)) as u32, 1);
        own.display = gl!(own, eglGetPlatformDisplayEXT(PLATFORM_DEVICE, gpu, none));
        assert_eq!(gl!(own, eglInitialize(own.display, none, none)) as u32, 1);
        assert_eq!(gl!(own, eglBindAPI(OPENGL_API)) as u32, 1);
        own.context = gl!(own, eglCreateContext(own.display, none, none, none));
        assert_eq!(gl!(own, eglMakeCurrent(own.display, none, none, own.context)) as u32, 1);
        own
    }

    /// A buffer, or with a width and height, a `GL_RGBA8` texture.
    pub fn create(&self, bytes: usize, size: Option<[usize; 2]>) -> u32 {
        const DYNAMIC_DRAW: u32 = 0x88E8;
        const RGBA8: u32 = 0x8058;
        let mut name = 0_u32;
        if let Some([width, height]) = size {
            gl!(self, glCreateTextures(TEXTURE_2D, 1_i32, &mut name));
            gl!(self, glTextureStorage2D(name, 1_i32, RGBA8, width as i32, height as i32));
        } else {
            gl!(self, glCreateBuffers(1_i32, &mut name));
            gl!(self, glNamedBufferData(name, bytes, 0_usize, DYNAMIC_DRAW));
        }
        name
    }

    pub fn write(&self, name: u32, size: Option<[usize; 2]>, bytes: &[u8]) {
        _ = match size.map(|size| size.map(|axis| axis as i32)) {
            Some([width, height]) => gl!(
                self,
                glTextureSubImage2D(
                    name,
                    0_i32,
                    0_i32,
                    0_i32,
                    width,
                    height,
                    RGBA,
                    UNSIGNED_BYTE,
                    bytes.as_ptr()
                )
            ),
            None => gl!(self, glNamedBufferSubData(name, 0_usize, bytes.len(), bytes.as_ptr())),
        };
    }

    pub fn read(&self, name: u32, size: Option<[usize; 2]>, len: usize) -> Vec<u8> {
        let mut bytes = vec![0_u8; len];
        _ = match size {
            Some(_) => gl!(
                self,
                glGetTextureImage(name, 0_i32, RGBA, UNSIGNED_BYTE, len as i32, bytes.as_mut_ptr())
            ),
            None => gl!(self, glGetNamedBufferSubData(name, 0_usize, len, bytes.as_mut_ptr())),
        };
        assert_eq!(gl!(self, glGetError()) as u32, 0);
        bytes
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        gl!(self, eglMakeCurrent(self.display, 0_usize, 0_usize, 0_usize));
        gl!(self, eglDestroyContext(self.display, self.context));
    }
}
