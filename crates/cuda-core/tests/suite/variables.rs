//! `__device__` and `__constant__` variables.

use cuda_core::{Image, Indirect, Kernel, LaunchConfig, Module, Program};

use crate::support::*;

fn module(rig: &Rig) -> Module {
    let text = format!("{PTX}.visible .const .align 4 .b8 table[12];\n");
    Image::from_ptx(&text).unwrap().load(&rig.device).unwrap()
}

on_fake_and_gpu!(a_variable_has_one_buffer_at_a_time_and_keeps_its_value);
fn a_variable_has_one_buffer_at_a_time_and_keeps_its_value(rig: &Rig) {
    let module = module(rig);
    let mut table = rig.a.variable::<u32>(&module, "table").unwrap();
    assert_eq!(
        refusal(rig.b.variable::<u8>(&module, "table")),
        "variable `table` already has a buffer: use that one, or drop it first"
    );
    rig.stall(&rig.c);
    rig.c.fill(&mut table, 7).unwrap();
    drop(table);
    let table = rig.b.variable::<u32>(&module, "table").unwrap();
    drop(module);
    assert_eq!(rig.b.download(&table).unwrap(), [7; 3]);
}

on_fake_and_gpu!(a_wrong_name_or_type_is_refused);
fn a_wrong_name_or_type_is_refused(rig: &Rig) {
    let module = module(rig);
    assert_eq!(
        refusal(rig.a.variable::<u64>(&module, "table")),
        "variable `table` is 12 bytes, not a whole number of u64: ask for its own type"
    );
    assert!(
        refusal(rig.a.variable::<u8>(&module, "tabel")).contains("there is no variable `tabel`")
    );
    assert_eq!(rig.a.variable::<u8>(&module, "table").unwrap().len(), 12);
}

#[test]
fn dropping_a_variable_frees_nothing_and_lets_its_module_go() {
    run_each(with_devices(2), |fake| {
        let (rig, other) = (Rig::new(), Rig::on(1));
        let module = module(&rig);
        assert_eq!(
            refusal(other.a.variable::<u32>(&module, "table")),
            "variable `table` is on device 0, but the stream is on device 1: use a stream of the module's device"
        );
        let table = rig.a.variable::<u32>(&module, "table").unwrap();
        drop(module);
        assert_eq!(fake.live().modules, 3);
        let calls = fake.calls_of(|| drop(table));
        assert_eq!(
            (calls.iter().find(|call| call.contains("Free")), fake.live().modules),
            (None, 3)
        );
        rig.device.synchronize().unwrap();
        assert_eq!(fake.live().modules, 2);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_still_reads_a_constant_whose_buffer_was_dropped_on_gpu() {
    let source = "__constant__ int table[3] = {1, 2, 3};
        namespace n { __device__ int total = 1000; }
        __global__ void k(int* out) { atomicAdd(&n::total, out[threadIdx.x] = table[threadIdx.x]); }";
    let rig @ Rig { a, b, device, .. } = &Rig::new();
    let module = Program::new(source).export("n::total").load(device).unwrap();
    let kernel: Kernel<fn(*mut i32, Indirect<*mut i32>)> =
        module.kernel("k").unwrap().typed().unwrap();
    let mut table = b.variable::<i32>(&module, "table").unwrap();
    let (mut total, mut out) = (b.variable(&module, "n::total").unwrap(), a.zeros(3).unwrap());
    assert_eq!(b.download(&table).unwrap(), [1, 2, 3]);
    b.fill(table.slice_mut(1..).unwrap(), 50).unwrap();
    drop(table);
    rig.stall(a);
    // SAFETY: it writes three elements and updates the total.
    unsafe { a.launch(&kernel, LaunchConfig::new(1, 3), (&mut out, Indirect(&mut total))) }
        .unwrap();
    assert_eq!(b.download(&total).unwrap(), [1101]);
    assert_eq!(a.download(&out).unwrap(), [1, 50, 50]);
}
