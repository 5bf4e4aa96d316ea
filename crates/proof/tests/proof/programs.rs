//! Random programs. `PROPTEST_CASES` is how many each driver gets.

use std::hash::{DefaultHasher, Hash, Hasher};

use fake_driver::{Config, InjectedFault, run_each};
use proof::{Machine, programs};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

/// Two devices each. They differ in contexts, batches of copies and kinds of pool.
fn drivers() -> [Config; 4] {
    let cuda = |major, minor| Config { devices: 2, ..Config::cuda(major, minor) };
    [cuda(13, 2), cuda(13, 0), cuda(12, 9), Config { pools: false, ..cuda(12, 0) }]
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
        panic!("{failure}");
    }
}

#[test]
fn have_no_race_misuse_leak_or_wrong_value() {
    run_each(drivers(), |fake| {
        let machine = Machine::new(Some(fake)).unwrap();
        for_all(fake.config().version, programs(), |program| program.check(&machine));
    });
}

#[test]
fn keep_their_order_when_a_call_fails() {
    run_each(drivers(), |fake| {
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
