//! Null pointers, kernels that work in place, and the layout of parameters.

use cuda_core::arguments::{Nullable, in_place};
use cuda_core::{Ability, ArgList, Buffer, ErrorKind, Kernel};

use crate::support::*;
use crate::{assert_computed, kernel};

type AddBias = Kernel<fn(*const u32, *const u32, *mut u32)>;

fn add_bias(rig: &Rig) -> AddBias {
    kernel(rig, "add_bias").typed().unwrap()
}

on_fake_and_gpu!(none_is_a_null_pointer_and_some_is_ordered);
fn none_is_a_null_pointer_and_some_is_ordered(rig @ Rig { a, b, .. }: &Rig) {
    let (typed, x) = (add_bias(rig), a.upload(&[1_u32]).unwrap());
    let mut sums = a.zeros::<u32>(3).unwrap();
    let mut bias = b.zeros::<u32>(1).unwrap();
    rig.stall(b);
    b.fill(&mut bias, 20).unwrap();
    for (index, bias) in [Some(&bias), None].into_iter().enumerate() {
        let sum = Nullable(Some(sums.slice_mut(index..=index).unwrap()));
        // SAFETY: it uses one element of each, and none of a null bias.
        unsafe { a.launch(&typed, one_thread(), (&x, Nullable(bias), sum)) }.unwrap();
    }
    let mut list = ArgList::new();
    list.push(&bias).push(Nullable(None::<&Buffer<u32>>)).push(sums.slice_mut(2..).unwrap());
    // SAFETY: as above.
    unsafe { a.launch(&typed.untyped(), one_thread(), &mut list) }.unwrap();
    assert_computed(a, &sums, &[21, 1001, 1020]);
}

#[test]
fn the_driver_gets_a_null_pointer_and_one_address_twice() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let mut x = rig.a.zeros::<u32>(1).unwrap();
        let address = x.address();
        let (input, output) = in_place(&mut x);
        let args = (input, Nullable(None::<&Buffer<u32>>), output);
        // SAFETY: it updates one element.
        unsafe { rig.a.launch(&add_bias(&rig), one_thread(), args) }.unwrap();
        let expected = [address, 0, address].map(|address| address.to_ne_bytes().to_vec());
        assert_eq!(fake.launches()[0].arguments, expected);
    });
}

on_fake_and_gpu!(one_buffer_is_input_and_output_on_any_stream_and_in_a_graph);
fn one_buffer_is_input_and_output_on_any_stream_and_in_a_graph(rig @ Rig { a, b, .. }: &Rig) {
    let kernel = add_bias(rig);
    let mut x = a.upload(&[3_u32]).unwrap();
    let mut y = a.upload(&[5_u32]).unwrap();
    let (input, mut output) = in_place(&mut x);
    let mut node = None;
    rig.stall(a);
    // SAFETY: each launch doubles one element.
    let mut doubling = unsafe {
        a.launch(&kernel, one_thread(), (input, input, &mut output)).unwrap();
        b.launch(&kernel, one_thread(), (input, input, &mut output)).unwrap();
        let graph = a.capture(|a| {
            a.launch(&kernel, one_thread(), (input, input, &mut output))?;
            a.captured_launch().map(|launch| node = Some(launch))
        });
        graph.unwrap().instantiate().unwrap()
    };
    a.replay(&mut doubling).unwrap();
    assert_computed(b, &x, &[24]);
    let (input, output) = in_place(&mut y);
    // SAFETY: as above.
    unsafe { doubling.set_kernel(node.unwrap(), &kernel, one_thread(), (input, input, output)) }
        .unwrap();
    a.replay(&mut doubling).unwrap();
    assert_computed(b, &y, &[10]);
}

on_fake_and_gpu!(a_kernel_tells_where_its_parameters_lie);
fn a_kernel_tells_where_its_parameters_lie(rig: &Rig) {
    let layout = kernel(rig, "mixed").parameter_layout();
    if cuda_core::driver_version().unwrap() < cuda_core::Version::new(12, 4) {
        assert!(rig.device.supports(Ability::ParameterLayouts).is_err());
        return drop(error_of(layout, ErrorKind::Unsupported));
    }
    assert_eq!(layout.unwrap(), [0..1, 8..16, 16..18, 20..24]);
    assert_eq!(rig.module.kernel("crash").unwrap().parameter_layout().unwrap(), []);
}
