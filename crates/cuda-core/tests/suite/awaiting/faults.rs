//! Futures of work that fails.

use super::*;

#[test]
fn a_failed_wait_gives_its_error_and_its_pinned_memory_is_not_used_until_the_copy_is_done() {
    run_each(drivers(), |fake| {
        let Rig { a, .. } = &Rig::new();
        let numbers = a.upload(&[1, 2]).unwrap();
        let next_block = || a.alloc_pinned::<i32>(2).unwrap();
        for function in ["cuEventRecord", "cuEventQuery", "cuEventSynchronize"] {
            let address = next_block().address();
            fake.fail_next(function, 719);
            let error = error_of(finish(a.download_async(&numbers)), ErrorKind::Fatal);
            assert!(error.to_string().starts_with(function), "{error}");
            let meanwhile = next_block();
            a.synchronize().unwrap();
            let is_reused = [meanwhile.address(), next_block().address()].map(|it| it == address);
            assert_eq!(is_reused, [false, true], "{function}");
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_trap_wakes_every_waiter_with_the_error_on_gpu() {
    isolate(
        &[()],
        |(), _| (),
        |()| {
            let rig = Rig::new();
            let (crash, numbers) =
                (rig.module.kernel("crash").unwrap(), rig.a.zeros::<u8>(8).unwrap());
            stall_long(&rig, &rig.a);
            // SAFETY: a trap is well defined.
            unsafe { rig.a.launch(&crash, one_thread(), ()) }.unwrap();
            (0..3).for_each(|_| stall_long(&rig, &rig.b));
            let (download, event) = (rig.c.download_async(&numbers), rig.a.record().unwrap());
            let mut futures: Vec<_> = (0..100).map(|_| event.synchronize_async()).collect();
            futures.extend(
                [&rig.a, &rig.b, &rig.c].repeat(300).into_iter().map(Stream::synchronize_async),
            );
            assert!(futures.iter_mut().all(|future| poll(future, || ()).is_pending()));
            assert_eq!(error_of(finish(download), ErrorKind::Fatal).status(), Some(719));
            futures.push(rig.b.synchronize_async());
            for future in futures {
                assert_eq!(error_of(finish(future), ErrorKind::Fatal).status(), Some(719));
            }
        },
    );
}
