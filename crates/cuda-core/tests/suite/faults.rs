//! Driver errors and broken kernels.

use cuda_core::ErrorKind;

use crate::support::*;

#[test]
fn a_blocking_copy_that_fails_is_still_done_with_its_slice() {
    run_each(drivers(), |fake| {
        // With no staging, the device itself uses the slice.
        cuda_core::set_staging_limit(0);
        let Rig { a, .. } = &Rig::new();
        let mut x = a.upload(&[1, 2]).unwrap();
        fake.misreport_next("cuMemcpyAsync", 999);
        assert_eq!(
            (a.download_into(&x, &mut [0, 0]).unwrap_err().status(), fake.pending()),
            (Some(999), 0)
        );
        fake.fail_next("cuStreamSynchronize", 900);
        assert_eq!(
            (a.download_into(&x, &mut [0, 0]).unwrap_err().status(), fake.pending()),
            (Some(900), 0)
        );
        for function in ["cuStreamSynchronize", "cuStreamSynchronize", "cuCtxRecordEvent"] {
            fake.fail_next(function, 900);
        }
        assert_eq!(
            (
                a.copy_with(&[3, 4], &mut x, &Default::default()).unwrap_err().status(),
                fake.pending()
            ),
            (Some(900), 0)
        );
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_trap_is_fatal_and_every_drop_still_completes_on_gpu() {
    fake_driver::isolate(
        &[()],
        |(), _| (),
        |()| {
            let rig = Rig::new();
            let buffers = [(); 4].map(|()| rig.a.zeros::<u8>(8).unwrap());
            rig.b.download(&buffers[0]).unwrap();
            let (crash, event) = (rig.module.kernel("crash").unwrap(), rig.b.record().unwrap());
            // SAFETY: a trap is well defined.
            unsafe { rig.a.launch(&crash, one_thread(), ()) }.unwrap();
            let error = error_of(rig.a.synchronize(), ErrorKind::Fatal);
            assert_eq!(error.status(), Some(719));
            assert_eq!(error_of(rig.c.download(&buffers[1]), ErrorKind::Fatal).status(), Some(719));
            drop((rig, buffers, crash, event));
        },
    );
}
