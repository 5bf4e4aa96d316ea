//! The context's limits.

use cuda_core::context::Limit;
use cuda_core::{ErrorKind, Program, Result};

use crate::support::*;

on_fake_and_gpu!(alone a_limit_is_only_raised_and_not_within_a_capture);
fn a_limit_is_only_raised_and_not_within_a_capture(Rig { a, device, .. }: &Rig) {
    for (limit, bytes) in
        [(Limit::Stack, 4096), (Limit::Heap, 64 << 20), (Limit::PrintfBuffer, 32 << 20)]
    {
        assert!(device.context_limit(limit).unwrap() < bytes);
        device.raise_context_limit(limit, bytes).unwrap();
        device.raise_context_limit(limit, bytes / 2).unwrap();
        assert_eq!(device.context_limit(limit).unwrap(), bytes);
    }
    assert!(refusal(device.raise_context_limit(Limit::Stack, 1 << 20)).ends_with(
        "`Limit::Stack` cannot become 1048576 bytes; that is more than a thread can have"
    ));
    assert_eq!(
        refusal(a.capture(|_| device.raise_context_limit(Limit::Stack, 8192))),
        "a capture cannot raise a limit, which waits for the device: do this before the capture"
    );
    assert_eq!(device.context_limit(Limit::Stack).unwrap(), 4096);
    assert_eq!(
        refusal(device.raise_context_limit(Limit::PrintfBuffer, 1 << 40)),
        "`Limit::PrintfBuffer` can be at most 2147483648 bytes, not 1099511627776"
    );
    assert_eq!(device.context_limit(Limit::PrintfBuffer).unwrap(), 32 << 20);
}

on_fake_and_gpu!(alone raising_a_limit_waits_for_another_threads_capture);
fn raising_a_limit_waits_for_another_threads_capture(Rig { a, device, .. }: &Rig) {
    let mut x = a.zeros::<u32>(1).unwrap();
    let graph = std::thread::scope(|scope| {
        a.capture(|a| {
            scope.spawn(|| device.raise_context_limit(Limit::Stack, 4096).unwrap());
            std::thread::sleep(Rig::STALL);
            assert_eq!(device.context_limit(Limit::Stack).unwrap(), 1024);
            a.fill(&mut x, 3)
        })
    });
    a.replay(&mut graph.unwrap().instantiate().unwrap()).unwrap();
    assert_eq!(
        (a.download(&x).unwrap(), device.context_limit(Limit::Stack).unwrap()),
        (vec![3], 4096)
    );
}

const SOURCE: &str = r#"
__device__ __noinline__ unsigned triangle(unsigned n) {
    volatile unsigned frame[16];
    for (int i = 0; i < 16; i++) frame[i] = n;
    return n == 0 ? 0 : triangle(n - 1) + frame[n % 16];
}
extern "C" __global__ void recurse(unsigned n, unsigned* result) { *result = triangle(n); }
extern "C" __global__ void allocate(unsigned bytes, unsigned* result) {
    void* block = malloc(bytes);
    *result = block != nullptr;
    free(block);
}
extern "C" __global__ void print() { printf("%u\n", blockIdx.x * blockDim.x + threadIdx.x); }
"#;

/// What one of the kernels that take a number gives.
fn result_of(Rig { a, device, .. }: &Rig, name: &str, number: u32) -> Result<u32> {
    let kernel = Program::new(SOURCE).load(device)?.kernel(name)?;
    let mut result = a.zeros::<u32>(1)?;
    // SAFETY: it writes one element. Running out of stack is a fault that the driver catches.
    unsafe { a.launch(&kernel, one_thread(), (number, &mut result)) }?;
    Ok(a.download(&result)?[0])
}

fn in_its_own_process(test: impl FnOnce(&Rig)) {
    fake_driver::isolate(&[()], |(), _| (), |()| test(&Rig::new()));
}

#[test]
#[ignore = "needs a GPU"]
fn the_fault_of_a_deep_recursion_names_the_limit_on_gpu() {
    in_its_own_process(|rig| {
        let error = error_of(result_of(rig, "recurse", 60), ErrorKind::Fatal).to_string();
        assert!(error.contains("`Limit::Stack`"), "{error}");
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_raised_stack_and_heap_are_there_to_use_on_gpu() {
    in_its_own_process(|rig| {
        rig.device.raise_context_limit(Limit::Stack, 16 << 10).unwrap();
        rig.device.raise_context_limit(Limit::Heap, 64 << 20).unwrap();
        assert_eq!(result_of(rig, "recurse", 60).unwrap(), 60 * 61 / 2);
        assert_eq!(result_of(rig, "allocate", 32 << 20).unwrap(), 1);
        assert_eq!(result_of(rig, "allocate", 128 << 20).unwrap(), 0);
        let error = refusal(rig.device.raise_context_limit(Limit::Heap, 256 << 20));
        assert!(error.ends_with("raise it before the first kernel that calls `malloc`"), "{error}");
    });
}

#[test]
#[cfg(unix)]
#[ignore = "needs a GPU"]
fn a_raised_print_buffer_keeps_100_000_lines_on_gpu() {
    in_its_own_process(|Rig { a, device, .. }| {
        device.raise_context_limit(Limit::PrintfBuffer, 64 << 20).unwrap();
        let print = Program::new(SOURCE).load(device).unwrap().kernel("print").unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        // SAFETY: the kernel touches no memory, and this process has no other test that prints.
        unsafe {
            let output = libc::dup(1);
            libc::dup2(std::os::fd::AsRawFd::as_raw_fd(&file), 1);
            a.launch(&print, cuda_core::LaunchConfig::new(1000, 100), ())
                .and_then(|()| a.synchronize())
                .unwrap();
            libc::fflush(std::ptr::null_mut());
            libc::dup2(output, 1);
        }
        let text = std::fs::read_to_string(file.path()).unwrap();
        let mut numbers: Vec<u32> = text.lines().map(|line| line.parse().unwrap()).collect();
        numbers.sort_unstable();
        assert!(numbers.iter().copied().eq(0..100_000), "{} lines", numbers.len());
        let error = refusal(device.raise_context_limit(Limit::PrintfBuffer, 128 << 20));
        assert!(error.ends_with("raise it before the first kernel that calls `printf`"), "{error}");
    });
}
