//! What a tool is told, through an injection library of our own.

#![cfg(target_os = "linux")]

use std::process::Command;
use std::{env, fmt, fs, thread};

use cuda_libs::nvtx::{self, Domain, Label};
use fake_driver::isolate;

const INJECTION_PATH: &str = "NVTX_INJECTION64_PATH";
const GREETING: &str = "NVTX 3, sizes 16 24 1, ids 0 16 9 15 7 16 7 0";

static ENGINE: Domain = Domain::new("engine");

/// A name that must not be formatted.
struct Unused;

impl fmt::Display for Unused {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        panic!("the name was formatted")
    }
}

/// Runs `body` in a process with the tool attached, and gives `check` the lines after its greeting.
fn with_tool(switches: &[&str], body: impl FnOnce(), check: impl FnOnce(&[&str])) {
    let folder = tempfile::tempdir().unwrap();
    let attach = |(): &(), command: &mut Command| {
        fs::write(folder.path().join("tool.c"), include_str!("tool.c")).unwrap();
        let mut cc = Command::new(env::var_os("CC").unwrap_or("cc".into()));
        cc.current_dir(&folder).args(["-shared", "-fPIC", "tool.c", "-o", "a tool é.so"]);
        assert!(cc.status().unwrap().success());
        command.env(INJECTION_PATH, folder.path().join("a tool é.so"));
        command.env("TOOL_LOG", folder.path().join("log"));
        command.envs(switches.iter().map(|switch| (switch, "1")));
    };
    isolate(&[()], attach, |()| {
        body();
        let log = fs::read_to_string(env::var_os("TOOL_LOG").unwrap()).unwrap();
        let lines: Vec<_> = log.lines().collect();
        assert_eq!(lines[0], GREETING);
        check(&lines[1..]);
    });
}

#[test]
fn the_tool_gets_each_call_with_its_attributes() {
    let body = || {
        assert!(nvtx::is_attached());
        let outer = nvtx::range(format_args!("layer {} é", 7));
        nvtx::mark("100%s\0 of it");
        Label::new("a").color(0x76b900).category(4).payload(u64::MAX).mark();
        let inner = Label::new("b").domain(&ENGINE).payload(-3).range();
        Label::new("").domain(&ENGINE).payload(0.5).mark();
        let first = nvtx::process_range("c");
        let second = Label::new("d").domain(&ENGINE).process_range();
        drop((inner, outer));
        thread::spawn(|| drop((first, second))).join().unwrap();
    };
    let expected = [
        "push :layer 7 é",
        "mark :100%s\u{fffd} of it",
        "mark :a color 1 ff76b900 category 4 unsigned 18446744073709551615",
        "create engine",
        "push engine:b signed -3",
        "mark engine: float 0.5",
        "start :c",
        "start engine:d",
        "pop engine",
        "pop -",
        "end :10000000001",
        "end engine:10000000002",
    ];
    with_tool(&[], body, |lines| assert_eq!(lines, expected));
}

#[test]
fn threads_that_start_together_attach_once_and_lose_no_call() {
    let body = || {
        let work = || (0..500).for_each(|_| drop(Label::new("x").domain(&ENGINE).range()));
        thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(work)));
    };
    with_tool(&[], body, |lines| {
        let count = |text| lines.iter().filter(|line| **line == text).count();
        assert_eq!(["create engine", "push engine:x", "pop engine"].map(count), [1, 4000, 4000]);
    });
}

#[test]
fn a_tool_with_no_domains_gets_their_calls_in_the_default_one() {
    let body = || drop(Label::new("x").domain(&ENGINE).range());
    with_tool(&["TOOL_HAS_NO_DOMAINS"], body, |lines| assert_eq!(lines, ["push :x", "pop -"]));
}

#[test]
fn a_tool_that_fails_to_start_is_never_called() {
    with_tool(&["TOOL_REFUSES"], || nvtx::mark(Unused), |lines| assert_eq!(lines, [""; 0]));
}

#[test]
fn with_no_tool_no_name_is_formatted() {
    let set = |path: &Option<&str>, command: &mut Command| match path {
        Some(path) => _ = command.env(INJECTION_PATH, path),
        None => _ = command.env_remove(INJECTION_PATH),
    };
    isolate(&[None, Some(""), Some("./."), Some("/no/such.so"), Some("libm.so.6")], set, |_| {
        nvtx::mark(Unused);
        drop((nvtx::range(Unused), Label::new(Unused).domain(&ENGINE).process_range()));
        assert!(!nvtx::is_attached());
    });
}

/// Nsight Compute must profile exactly the kernels that were launched within the named ranges.
#[test]
#[ignore = "needs a GPU and ncu"]
fn with_ncu_nsight_compute_filters_by_our_ranges() {
    const NAMES: [&str; 4] = ["outside", "pushed", "in_domain", "started"];
    if env::var_os("TEST_UNDER_NCU").is_some() {
        let stream = crate::support::stream();
        let entries = NAMES.map(|name| format!(".visible .entry {name}() {{ ret; }}\n")).concat();
        let ptx = format!(".version 7.0\n.target sm_50\n.address_size 64\n{entries}");
        let module = cuda_core::Image::from_ptx(&ptx).unwrap().load(stream.device()).unwrap();
        let launch = |name| {
            let config = cuda_core::LaunchConfig::new(1, 1);
            // SAFETY: the kernel does nothing.
            unsafe { stream.launch(&module.kernel(name).unwrap(), config, ()) }.unwrap();
        };
        let within = |guard: &dyn fmt::Debug, name| (launch(name), guard).0;
        within(&nvtx::range("step"), "pushed");
        within(&Label::new("decode").domain(&ENGINE).range(), "in_domain");
        within(&nvtx::process_range("request"), "started");
        launch("outside");
        return stream.synchronize().unwrap();
    }
    let mut ncu = Command::new("ncu");
    ncu.args(["--nvtx", "--clock-control", "none", "--metrics", "launch__block_size"]);
    ncu.args(["step/", "engine@decode/", "request"].iter().flat_map(|it| ["--nvtx-include", it]));
    ncu.arg(env::current_exe().unwrap()).arg(thread::current().name().unwrap());
    let output = ncu.args(["--exact", "--ignored"]).env("TEST_UNDER_NCU", "1").output();
    let text = String::from_utf8(output.expect("ncu is on PATH").stdout).unwrap();
    let is_profiled = NAMES.map(|name| text.contains(&format!("Profiling \"{name}\"")));
    assert_eq!(is_profiled, [false, true, true, true], "{text}");
}
