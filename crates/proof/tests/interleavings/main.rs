//! The interleavings of two threads on one buffer, in cuda-core's own ordering code, under loom.
//!
//! `stream` includes that code as it is. `base`, `device` and `memory` stand in for the modules of
//! cuda-core that it names. `LOOM_MAX_PREEMPTIONS` deepens the cases that are not explored whole.

mod base;
mod device;
mod driver;
mod memory;
mod model;
mod stream;

use std::fs;
use std::path::Path;

use proptest::test_runner::{Config, RngSeed};

use self::base::sync::atomic::{LEFT_OUT, Ordering};
use self::model::Act::{self, *};
use self::model::{Case, HOME, PEER};
use self::stream::ordering::Access::{self, Read, Write};

/// The ways in which two threads' streams can relate to each other and to home.
const PAIRS: [(usize, usize); 5] = [(HOME, HOME), (HOME, 1), (1, HOME), (1, 1), (1, 2)];
/// Those that differ when the threads do the same.
const UNORDERED_PAIRS: [(usize, usize); 4] = [(HOME, HOME), (HOME, 1), (1, 1), (1, 2)];

/// For the property tests that come with the included files.
fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[test]
fn the_fast_path_beside_the_start_of_tracking() {
    for access in [Read, Write] {
        let alone = Case::new(&[], &[Op(access, HOME)], &[Start(1)]).in_every_order();
        let queried = Case::new(&[], &[Op(access, HOME)], &[Start(1), Query(HOME)]).preemptions(3);
        for case in [alone, queried] {
            case.clone().explore();
            case.dropping_at_once().explore();
        }
    }
}

#[test]
fn the_fast_path_beside_a_first_use_elsewhere() {
    Case::new(&[], &[Op(Read, HOME)], &[HostRead]).in_every_order().explore();
    for access in [Read, Write] {
        for on in [1, PEER] {
            Case::new(&[], &[Op(access, HOME)], &[Op(access, on)]).preemptions(4).explore();
        }
    }
}

#[test]
fn two_readers_or_the_writers_of_two_halves() {
    for before in [&[][..], &[Start(1)], &[Op(Read, 1)], &[Op(Write, 2)]] {
        for access in [Read, Write] {
            for (a, b) in UNORDERED_PAIRS {
                Case::new(before, &[Op(access, a)], &[Op(access, b)]).explore();
            }
        }
    }
}

#[test]
fn two_readers_that_get_or_have_read_slots() {
    // The eighth read running makes the slots, and gives its stream one.
    for reads in [6, 7, 8] {
        let before = [vec![Op(Write, 2)], vec![Op(Read, 1); reads]].concat();
        for (a, b) in [(1, 1), (1, HOME), (HOME, HOME)] {
            Case::new(&before, &[Op(Read, a)], &[Op(Read, b)]).explore();
        }
    }
    let with_slot = [Op(Read, 1); 8];
    Case::new(&with_slot, &[Op(Read, 1); 2], &[Op(Read, 1)]).dropping_at_once().explore();
    Case::new(&with_slot, &[Op(Read, 1)], &[Replay(Write, 2)]).explore();
}

#[test]
fn two_threads_on_one_stream_whose_events_are_recorded_late() {
    let before = [Op(Write, 1), Start(2)];
    let moves_on = [Op(Write, 1), Op(Write, 2)];
    for other in [&[Op(Write, 1); 2][..], &moves_on, &[Op(Write, 1), Query(1)]] {
        Case::new(&before, &moves_on, other).explore();
    }
    // Here an event that is complete is recorded again.
    Case::new(&[Op(Write, 1), HostRead], &moves_on, &[Op(Write, 1), Query(1)]).explore();
}

#[test]
fn a_reader_beside_the_host() {
    for on in [HOME, 1] {
        Case::new(&[], &[Op(Read, on)], &[HostRead]).explore();
        Case::new(&[Op(Write, 2)], &[Op(Read, on)], &[HostRead]).explore();
    }
}

#[test]
fn a_use_beside_the_end_of_the_stream_that_it_waits_for() {
    for (before, ended) in [(&[][..], HOME), (&[Op(Write, 1)], 1)] {
        for other in [Op(Read, 2), HostRead] {
            Case::new(before, &[DropStream(ended)], &[other]).explore();
            Case::new(before, &[Query(2), DropStream(ended)], &[other]).explore();
        }
    }
}

#[test]
fn an_operation_beside_the_making_of_a_graph() {
    for access in [Read, Write] {
        for (a, b) in PAIRS {
            Case::new(&[], &[Op(access, a)], &[NewGraph(access, b)]).explore();
        }
    }
}

#[test]
fn an_operation_beside_the_drop_of_a_graph() {
    for (held, access) in [(Read, Write), (Write, Read), (Write, Write)] {
        Case::new(&[Replay(held, 1)], &[Replay(held, 1), DropGraph], &[Op(access, 2)]).explore();
    }
}

fn beside_a_replay(access: Access, others: fn(usize) -> Vec<Act>) {
    for (a, b) in PAIRS {
        let replay = Replay(access, a);
        for before in [&[][..], &[replay, replay], &[Op(Read, 2), Replay(access, 2)]] {
            for other in others(b) {
                Case::new(before, &[replay], &[other]).explore();
            }
        }
    }
}

#[test]
fn an_ordinary_use_beside_a_replay_that_reads() {
    beside_a_replay(Read, |on| vec![Op(Read, on), Op(Write, on), HostRead]);
}

#[test]
fn an_ordinary_use_beside_a_replay_that_writes() {
    beside_a_replay(Write, |on| vec![Op(Read, on), Op(Write, on), HostRead]);
}

#[test]
fn another_replay_beside_a_replay_that_reads() {
    beside_a_replay(Read, |on| vec![Replay(Read, on), Replay(Write, on)]);
}

#[test]
fn another_replay_beside_a_replay_that_writes() {
    beside_a_replay(Write, |on| vec![Replay(Read, on), Replay(Write, on)]);
}

#[test]
fn a_replay_that_loses_one_lease_while_it_renews_another() {
    for access in [Read, Write] {
        let before = [Replay(access, 1), Op(Write, HOME)];
        for other in [Op(Write, 2), Op(Read, 2), Replay(Write, 2), HostRead] {
            Case::new(&before, &[Replay(access, 1)], &[other]).leasing_halves().explore();
        }
    }
}

#[test]
fn a_failing_driver_call_leaves_nothing_unordered() {
    let replay = Replay(Write, 1);
    let cases = [
        Case::new(&[], &[Op(Write, HOME)], &[Op(Write, 1)]),
        Case::new(&[Op(Read, 1); 8], &[Op(Write, 1)], &[Op(Write, 2)]),
        Case::new(&[], &[replay], &[Op(Read, HOME)]),
        Case::new(&[Replay(Write, 2)], &[replay], &[Replay(Write, HOME)]),
        Case::new(&[Op(Write, 1)], &[DropStream(1)], &[Op(Read, 2)]),
    ];
    for case in cases {
        (0..6).for_each(|calls| case.clone().failing_after(calls).preemptions(1).explore());
    }
}

fn fast_path_beside_tracking() -> Case {
    Case::new(&[], &[Op(Write, HOME)], &[Start(1)]).in_every_order()
}

#[test]
#[should_panic = "races with Write on stream 0"]
fn without_the_fence_before_a_record_there_is_a_race() {
    LEFT_OUT.set(Some(Ordering::Release));
    fast_path_beside_tracking().explore();
}

#[test]
#[should_panic = "races with Write on stream 0"]
fn without_the_fence_of_the_second_look_there_is_a_race() {
    LEFT_OUT.set(Some(Ordering::Acquire));
    fast_path_beside_tracking().explore();
}

#[test]
#[should_panic = "races with Write on stream 0"]
fn without_the_second_look_a_later_use_races() {
    stream::SKIPS_SECOND_LOOK.set(true);
    fast_path_beside_tracking().explore();
}

#[test]
#[should_panic = "races with Write on stream 0"]
fn without_the_second_look_a_drop_races() {
    stream::SKIPS_SECOND_LOOK.set(true);
    fast_path_beside_tracking().dropping_at_once().explore();
}

/// loom cannot see a lock or an atomic of std's, so the cases would pass over its interleavings.
#[test]
fn the_included_code_takes_only_arc_from_std_sync() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../cuda-core/src/stream");
    let ordering = fs::read_dir(folder.join("ordering")).unwrap().map(|it| it.unwrap().path());
    for path in ordering.chain([folder.join("registry.rs")]) {
        let text = fs::read_to_string(&path).unwrap();
        // Searching for `sync` as a word also finds it in a nested import, and under `core`.
        let rest = text.replace("std::sync::Arc;", "").replace("crate::base::sync", "");
        let names_sync = |line: &&str| {
            line.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == "sync")
        };
        let found: Vec<_> = rest.lines().filter(names_sync).collect();
        assert_eq!(found, [""; 0], "in {}", path.display());
    }
}
