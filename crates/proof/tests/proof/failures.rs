//! Each driver call of each scenario goes wrong in turn, in a process of its own.

use std::sync::Mutex;

use cuda_core::{Device, ErrorKind, Pool};
use fake_driver::{Config, Fake, InjectedFault, in_child, run_each};

use crate::scenarios::{SCENARIOS, Scenario};

const OUT_OF_MEMORY: u32 = 2;
const ORDINARY: u32 = 999;
const FATAL: u32 = 719;

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        WARNINGS.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

/// What is alive after `trim`, but for the events that the library uses again.
fn left_over(fake: &Fake) -> String {
    // With a lost context it fails, and must still return.
    for device in Device::all().unwrap_or_default() {
        _ = device.pool().and_then(Pool::trim);
    }
    let mut counts = fake.count_live_objects();
    counts.remove("cuEventCreate");
    format!("{counts:?}")
}

/// Gives nothing if the scenario ends before that call, "ok", or else what is wrong.
fn trial(
    fake: &Fake,
    (scenario, kept): (Scenario, &str),
    calls_before: usize,
    fault: InjectedFault,
) -> String {
    let (InjectedFault::Fails(status)
    | InjectedFault::Misreports(status)
    | InjectedFault::LosesContext(status)) = fault;
    fake.inject_fault(calls_before, fault);
    let outcome = scenario();
    let Some(function) = fake.take_faulted_function() else {
        return outcome.map(|()| String::new()).unwrap();
    };
    let warnings = std::mem::take(&mut *WARNINGS.lock().unwrap());
    let is_logged = warnings.iter().any(|text| text.contains(&format!("({status})")));
    let wrong = |what: &str| format!("{function}: {what}");
    match outcome {
        Err(error) if error.status() != Some(status) => return wrong(&error.to_string()),
        Err(error) if (error.kind() == ErrorKind::Fatal) != (status == FATAL) => {
            return wrong(&format!("{error:?}"));
        }
        // Memory that has run out is asked for again, after the pools give back theirs.
        Ok(()) if !is_logged && status != OUT_OF_MEMORY => return wrong("it went unnoticed"),
        _ => {}
    }
    // A copy that was left running would now use a slice that is gone.
    fake.finish();
    if status != FATAL
        && let Err(error) = scenario()
    {
        return wrong(&format!("the scenario no longer works: {error}"));
    }
    let (live, violations) = (left_over(fake), fake.take_violations());

    match violations.first() {
        Some(violation) => wrong(violation),
        None if live != kept && !is_logged && status != FATAL => {
            wrong(&format!("{kept} silently became {live}"))
        }
        None => "ok".to_owned(),
    }
}

fn inject_at_every_call(drivers: &[(u32, u32)], fault: InjectedFault) {
    let config = |&(major, minor)| Config { devices: 2, ..Config::cuda(major, minor) };
    run_each(drivers.iter().map(config), |fake| {
        log::set_logger(&Logger).unwrap();
        log::set_max_level(log::LevelFilter::Warn);
        let (mut problems, mut total) = (Vec::new(), 0);
        for (name, scenario) in SCENARIOS {
            let kept = in_child(|| scenario().map(|()| left_over(fake)).unwrap()).unwrap();
            let verdicts =
                (0..).map(|calls| in_child(|| trial(fake, (*scenario, &kept), calls, fault)));
            let verdicts = verdicts.map(|verdict| verdict.unwrap_or_else(|ending| ending));
            let start = total;
            for (call, verdict) in verdicts.take_while(|it| !it.is_empty()).enumerate() {
                problems
                    .extend((verdict != "ok").then(|| format!("{name}, call {call}, {verdict}")));
                assert!(problems.len() < 20, "{}", problems.join("\n"));
                total += 1;
            }
            assert!(total - start >= 10, "{name} made {} calls", total - start);
        }
        assert!(problems.is_empty(), "of {total} calls:\n{}", problems.join("\n"));
        println!("{total} calls");
    });
}

#[test]
fn an_ordinary_status_is_reported_and_survived() {
    inject_at_every_call(&[(13, 2), (12, 9)], InjectedFault::Fails(ORDINARY));
}

#[test]
fn an_ordinary_status_from_a_call_that_did_its_work_is_reported_and_survived() {
    inject_at_every_call(&[(13, 0)], InjectedFault::Misreports(ORDINARY));
}

#[test]
fn running_out_of_memory_is_survived() {
    inject_at_every_call(&[(13, 0)], InjectedFault::Fails(OUT_OF_MEMORY));
}

#[test]
fn a_fatal_status_is_reported_and_every_drop_completes() {
    inject_at_every_call(&[(13, 2), (12, 9)], InjectedFault::LosesContext(FATAL));
}
