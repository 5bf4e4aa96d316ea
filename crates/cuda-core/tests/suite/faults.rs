//! Driver errors.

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
