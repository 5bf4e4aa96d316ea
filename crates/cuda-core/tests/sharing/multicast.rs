//! Multicast memory. It takes several GPUs on an NVLink switch, so only the fake runs it.

use cuda_core::sharing::*;
use cuda_core::{Device, ErrorKind, Indirect, Stream};
use fake_driver::Fake;

use crate::support::*;

fn streams() -> [Stream; 2] {
    [0, 1].map(|ordinal| Device::new(ordinal).unwrap().stream().unwrap())
}

fn assert_all_is_given_back(fake: &Fake) {
    (0..2).for_each(|ordinal| Device::new(ordinal).unwrap().pool().unwrap().trim().unwrap());
    let live = fake.count_live_objects();
    assert_eq!(["cuMemCreate", "cuMemAddressReserve"].map(|kind| live.get(kind)), [None; 2]);
}

/// Stores through each device's multicast address, and finds both words in both copies.
fn check_stores(fake: &Fake, streams: &[Stream; 2], mut copies: Vec<MulticastBuffer<u32>>) {
    for (stream, copy) in streams.iter().zip(&mut copies) {
        stream.fill(copy, 0).and_then(|()| stream.synchronize()).unwrap();
    }
    fake.store_by_multicast(0, copies[0].multicast_address(), 10);
    fake.store_by_multicast(1, copies[1].multicast_address() + 8, 11);
    for (stream, copy) in streams.iter().zip(&copies) {
        assert_eq!(stream.download(copy).unwrap(), [10, 0, 11]);
    }
    streams[0].lend((Indirect(&copies[0]), Indirect(&copies[1])), |_| ()).unwrap();
}

#[test]
fn a_store_by_either_device_reaches_both_copies() {
    run_each(with_devices(2), |fake| {
        let streams = streams();
        let team = MulticastTeam::new(streams[0].device(), 2, 12, None).unwrap();
        assert!(refusal(team.export()).starts_with("the multicast team is for one process"));
        check_stores(fake, &streams, team.join(&streams).unwrap());
        assert_all_is_given_back(fake);
    });
}

#[test]
fn a_team_is_joined_by_two_processes() {
    run_each(with_devices(2), |fake| {
        let streams = streams();
        for kind in [HandleKind::FileDescriptor, HandleKind::Fabric] {
            let team = MulticastTeam::new(streams[0].device(), 2, 12, Some(kind)).unwrap();
            // SAFETY: it is that team, and nothing is used before both have joined.
            let imported = unsafe {
                MulticastTeam::import(streams[1].device(), &team.export().unwrap(), 2, 12)
            };
            let (blocked, mut theirs) = (fake.pause_next("cuMulticastBindMem"), Vec::new());
            let mut copies = std::thread::scope(|scope| {
                let own = scope.spawn(|| team.join::<u32>(&streams[..1]).unwrap());
                blocked.during(|| theirs = imported.unwrap().join(&streams[1..]).unwrap());
                own.join().unwrap()
            });
            copies.append(&mut theirs);
            check_stores(fake, &streams, copies);
        }
        assert_all_is_given_back(fake);
    });
}

#[test]
fn a_team_that_could_never_be_complete_is_refused() {
    run_each(with_devices(2), |fake| {
        let [first, _] = streams();
        let team = |members| MulticastTeam::new(first.device(), members, 12, None);
        assert!(refusal(team(1)).starts_with("a multicast team cannot have 1 devices"));
        let alone = refusal(team(2).unwrap().join::<u32>(std::slice::from_ref(&first)));
        assert!(alone.starts_with("1 streams cannot join a team of 2 devices"), "{alone}");
        let twice = refusal(team(2).unwrap().join::<u32>(&[first.clone(), first.clone()]));
        assert_eq!(twice, "device 0 cannot join a team twice");
        assert_all_is_given_back(fake);
    });
}

#[test]
fn a_failure_at_any_step_of_joining_leaks_nothing() {
    run_each(with_devices(2), |fake| {
        let streams = streams();
        for call in [
            "cuMulticastAddDevice",
            "cuMemCreate",
            "cuMulticastBindMem",
            "cuMemMap",
            "cuMemSetAccess",
        ] {
            let team = MulticastTeam::new(streams[0].device(), 2, 12, None).unwrap();
            fake.fail_next(call, 999);
            assert_eq!(team.join::<u32>(&streams).unwrap_err().status(), Some(999));
            assert_all_is_given_back(fake);
        }
    });
}

#[test]
fn an_old_driver_or_a_device_with_no_switch_is_unsupported() {
    run_each(usable([(12, 0), (13, 0)]), |fake| {
        fake.set_attribute(132, (fake.config().version < (13, 0)).into());
        let team = MulticastTeam::new(&Device::new(0).unwrap(), 2, 12, None);
        let error = error_of(team, ErrorKind::Unsupported).to_string();
        assert!(error.starts_with("Ability::Multicast is missing"), "{error}");
    });
}
