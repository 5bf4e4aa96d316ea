//! Random programs. `PROPTEST_CASES` is how many each driver gets.

use std::hash::{DefaultHasher, Hash, Hasher};

use fake_driver::{Config, Fake, InjectedFault, run_each};
use proof::{Machine, programs};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestError, TestRunner};

const LARGE: usize = 64 << 30;
const SMALL: usize = 24 << 20;
const VIRTUAL_MEMORY_SUPPORTED: u32 = 102;

/// Two devices each. They differ in contexts, batches of copies and kinds of pool, and [`prepare`]
/// tells the rest by their versions.
fn drivers() -> [Config; 7] {
    let cuda = |major, minor, memory| Config { devices: 2, memory, ..Config::cuda(major, minor) };
    [
        cuda(13, 2, LARGE),
        cuda(13, 0, LARGE),
        cuda(12, 9, LARGE),
        cuda(12, 0, LARGE),
        cuda(12, 8, LARGE),
        cuda(13, 1, SMALL),
        cuda(13, 3, SMALL),
    ]
}

fn prepare(fake: &Fake) {
    // SAFETY: the process has one test, and no thread of the library's yet.
    let set_threshold =
        |bytes: usize| unsafe { std::env::set_var("CUDA_CORE_POOL_THRESHOLD", bytes.to_string()) };
    match fake.config().version {
        (12, 0) => fake.set_attribute(VIRTUAL_MEMORY_SUPPORTED, 0),
        // Each buffer is then an allocation of the driver's.
        (12, 8) => set_threshold(0),
        // Ordering is then exact until memory runs out. The other small device has the default.
        (13, 1) => set_threshold(LARGE),
        _ => {}
    }
}

/// Each `name` gets its own values, and the same ones on every run.
fn for_all<S: Strategy>(
    name: impl Hash,
    values: S,
    check: impl Fn(S::Value) -> Result<(), String>,
) {
    let mut seed = DefaultHasher::new();
    name.hash(&mut seed);
    let usual = ProptestConfig::default();
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(seed.finish()), None);
    let mut runner = TestRunner::new(ProptestConfig { rng_seed, failure_persistence, ..usual });
    if let Err(failure) = runner.run(&values, |value| check(value).map_err(TestCaseError::fail)) {
        match failure {
            TestError::Fail(reason, value) => panic!("{reason}, in {value:?}"),
            failure => panic!("{failure}"),
        }
    }
}

#[test]
fn have_no_race_needless_wait_misuse_leak_or_wrong_value() {
    run_each(drivers(), |fake| {
        prepare(fake);
        let machine = Machine::new(Some(fake)).unwrap();
        for_all(fake.config().version, programs(), |program| program.check(&machine));
    });
}

/// Each runs in a process of its own, whose devices start with one stream in use.
#[test]
#[cfg(unix)]
fn pass_the_same_checks_in_a_fresh_process() {
    run_each([drivers()[0].clone(), drivers()[4].clone()], |fake| {
        prepare(fake);
        let programs = (programs(), 0..24_usize)
            .prop_map(|(program, steps)| program.start_on_one_stream(steps));
        for_all((fake.config().version, "fresh"), programs, |program| {
            let check = || program.check(&Machine::fresh(Some(fake)).unwrap());
            let fault = fake_driver::in_child(|| check().err().unwrap_or_default())?;
            if fault.is_empty() { Ok(()) } else { Err(fault) }
        });
    });
}

/// What leaks would soon fill a small device.
#[test]
fn keep_their_order_when_a_call_fails() {
    run_each(drivers().into_iter().filter(|driver| driver.memory == LARGE), |fake| {
        prepare(fake);
        let machine = Machine::new(Some(fake)).unwrap();
        let fault =
            prop_oneof![Just(InjectedFault::Fails(999)), Just(InjectedFault::Misreports(999))];
        for_all((fake.config().version, "fails"), (programs(), 0..400_usize, fault), |case| {
            case.0.check_despite(&machine, case.1, case.2)
        });
    });
}

/// They are those of the first of the fake drivers.
#[test]
#[ignore = "needs a GPU"]
fn give_the_models_values_on_gpu() {
    let machine = Machine::new(None).unwrap();
    for_all(drivers()[0].version, programs(), |program| program.check(&machine));
}
