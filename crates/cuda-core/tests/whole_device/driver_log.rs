//! The driver's own words in errors.

use std::error::Error as _;

use cuda_core::{Ability, ErrorKind, LaunchConfig};

use crate::support::*;

const RETURNING: &str = "Returning 1 (CUDA_ERROR_INVALID_VALUE) from cuMemsetD32Async_v2";

#[test]
fn an_error_has_the_reasons_of_its_own_call_and_no_others() {
    run_each(every_driver(), |fake| {
        let Rig { a, .. } = &Rig::new();
        let mut x = a.zeros::<u32>(1).unwrap();
        let mut fail = |status| {
            fake.fail_next("cuMemsetD32Async", status);
            a.fill(&mut x, 1).unwrap_err()
        };
        let on_another_thread =
            |text| std::thread::scope(|it| _ = it.spawn(|| fake.log('E', text)));
        assert_eq!(fail(1).driver_log(), None);
        fake.log('E', "An earlier call's reason");
        fake.log('E', "Returning 1 (CUDA_ERROR_INVALID_VALUE) from cuMemsetD8Async");
        assert_eq!(fail(1).driver_log(), None);

        fake.log('W', "An earlier warning");
        fake.log('E', "First reason,\nin two lines");
        on_another_thread("Another thread's reason");
        fake.log('E', "Second reason");
        fake.log('E', RETURNING);
        on_another_thread(RETURNING);
        let (error, reasons) = (fail(1), "First reason,\nin two lines\nSecond reason");
        if fake.config().version < (12, 9) {
            return assert_eq!((error.driver_log(), fake.log_reads()), (None, 0));
        }
        assert_eq!(error.driver_log(), Some(reasons));
        let cause = format!("the driver says: {reasons}");
        assert_eq!(error.source().unwrap().to_string(), cause);
        assert_eq!(format!("{error:?}"), format!("InvalidInput: {error}\n{cause}"));
        assert_eq!(fail(101).driver_log(), None);
    });
}

#[test]
fn success_and_expected_statuses_do_not_read_the_log() {
    run(Config::cuda(13, 0), |fake| {
        let rig = Rig::new();
        rig.stall(&rig.a);
        assert!(!rig.a.record().unwrap().is_complete().unwrap());
        rig.module.kernel("absent").unwrap_err();
        error_of(rig.a.alloc::<u8>(1 << 31), ErrorKind::OutOfMemory);
        assert_eq!(rig.a.download(&rig.b.upload(&[1_u8; 1 << 20]).unwrap()).unwrap()[0], 1);
        assert_eq!(fake.log_reads(), 0);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn each_thread_gets_the_drivers_words_on_its_own_launch_on_gpu() {
    let rig = Rig::new();
    if let Err(obstacle) = rig.device.supports(Ability::DriverLog) {
        return println!("skipped: {obstacle}");
    }
    let launch = |threads: u32| {
        let config = LaunchConfig::new(1, threads);
        // SAFETY: the block is too large, so nothing runs.
        let launched = unsafe { rig.a.launch(&rig.add, config, (0_u64, 0_u64, 0_u64, 0_u32)) };
        let error = error_of(launched, ErrorKind::InvalidInput);
        let log = error.driver_log().unwrap_or_else(|| panic!("{error:?} has no log"));
        assert!(log.contains(&format!("({threads},1,1)")) && !log.contains('\n'), "{log}");
    };
    std::thread::scope(|scope| {
        (2000..2008).for_each(|threads| _ = scope.spawn(move || launch(threads)))
    });
}
