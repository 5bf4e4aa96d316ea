//! Running nvFatbin.

use std::ffi::c_void;
use std::ptr;

use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::compile::{Image, ImageKind, c_string};
use crate::ffi::NvFatbin;

impl NvFatbin {
    pub(super) fn pack(&'static self, images: &[Image]) -> Result<Vec<u8>> {
        let (mut raw, mut options) = (ptr::null_mut(), [c"-compress=false".as_ptr()]);
        // SAFETY: there are that many C strings.
        let status = unsafe { (self.create)(&mut raw, options.as_mut_ptr(), options.len()) };
        self.check("nvFatbinCreate", status)?;
        let _packing = Packing { packer: self, raw };
        for image in images {
            let arch = c_string("an architecture", &image.arch().tail())?;
            let name = c_string("a name", &format!("{:?}_{}", image.kind(), image.arch()))?;
            let (bytes, len) = (image.terminated().as_ptr(), image.as_bytes().len());
            let (arch, name, options) = (arch.as_ptr(), name.as_ptr(), c"".as_ptr());
            // SAFETY: the handle is alive, and an `Image` is whole, of its kind, and ends in a NUL.
            let status = unsafe {
                match image.kind() {
                    ImageKind::Cubin => (self.add_cubin)(raw, bytes, len, arch, name),
                    ImageKind::Ptx => (self.add_ptx)(raw, bytes, len + 1, arch, name, options),
                    ImageKind::LtoIr => (self.add_lto_ir)(raw, bytes, len, arch, name, options),
                }
            };
            self.check(&format!("adding {image} to a fatbin"), status)?;
        }
        let mut size = 0;
        // SAFETY: the handle is alive, and the size is all that it writes.
        self.check("nvFatbinSize", unsafe { (self.result.size)(raw, &mut size) })?;
        let mut words = vec![0_u64; size.div_ceil(size_of::<u64>())];
        // SAFETY: it writes as many bytes as it said.
        let status = unsafe { (self.result.read)(raw, words.as_mut_ptr().cast()) };
        self.check(self.result.name, status)?;
        Ok(bytemuck::cast_slice(&words)[..size].to_vec())
    }

    fn check(&self, call: &str, status: u32) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        Err(Error::of_call(ErrorKind::Other, call, (self.status_name)(status), status).advise(
            format!("check that nvFatbin for CUDA {} is no older than the images", self.major),
        ))
    }
}

/// Destroys the handle.
struct Packing {
    packer: &'static NvFatbin,
    raw: *mut c_void,
}

impl Drop for Packing {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        let status = unsafe { (self.packer.destroy)(&mut self.raw) };
        log_failure("destroy a fatbin", self.packer.check("nvFatbinDestroy", status));
    }
}
