//! A capture that begins inside a constructor, from a `Drop` that an allocation runs.

use std::any::Any;
use std::cell::RefCell;

use cuda_core::ext::{Destroy, DestroyCost, Object};
use cuda_core::{Result, Stream};
use cuda_libs::sparse::Csr;
use fake_driver::Config;

use crate::support::{refusal, stream};

const OUT_OF_MEMORY: u32 = 2;

thread_local! {
    static CAPTURE: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

/// Its release is put off until memory runs out.
struct BeginsCapture(Stream);

impl Destroy for BeginsCapture {
    const COST: DestroyCost = DestroyCost::Stalls;

    unsafe fn destroy(&self) -> Result<()> {
        Ok(())
    }
}

impl Drop for BeginsCapture {
    fn drop(&mut self) {
        CAPTURE.set(Some(Box::new(self.0.begin_capture().unwrap())));
    }
}

#[test]
fn no_matrix_is_made_whose_indices_went_into_a_graph() {
    fake_driver::run(Config::cuda(13, 2), |fake| {
        let stream = stream();
        drop(Object::new(stream.device(), BeginsCapture(stream.clone())).unwrap());
        (0..2).for_each(|_| fake.fail_next("cuMemCreate", OUT_OF_MEMORY));
        assert!(!stream.is_capturing());
        let made = Csr::new(&stream, [1, 1], &[0, 1], &[0], &[1.0_f32]);
        assert!(stream.is_capturing());
        CAPTURE.take();
        let message = refusal(made);
        assert!(message.starts_with("a sparse matrix cannot be made in a capture"), "{message}");
    });
}
