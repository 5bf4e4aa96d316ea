//! Work waits for the earlier work that it conflicts with, and for nothing else.

mod held {
    use cuda_core::Image;

    use crate::harness::*;
    use crate::hold::Hold;

    test!(buffers_made_on_one_stream_are_worked_on_side_by_side: fake, gpu);
    fn buffers_made_on_one_stream_are_worked_on_side_by_side(server: &Server) {
        let Rig { a, b, .. } = &**server;
        let (mut x, mut y) = (word(a, 0), word(a, 0));
        a.synchronize().unwrap();
        let hold = server.hold_writing(a, x.view_mut());
        b.fill(&mut y, 2).unwrap();
        assert_eq!(value(b, &y), 2);
        hold.release();
        server.assert_computed(b, &x, 1);
    }

    test!(a_second_stage_starts_on_each_new_buffer_as_the_first_finishes_it: fake, gpu);
    fn a_second_stage_starts_on_each_new_buffer_as_the_first_finishes_it(server: &Server) {
        let Rig { a, b, c, .. } = &**server;
        let inputs = words(a, 0..16);
        let new_buffers = || Vec::from_iter((0..16).map(|_| a.alloc::<u32>(1).unwrap()));
        let (mut middles, mut outputs) = (new_buffers(), new_buffers());
        (0..8).for_each(|at| server.double(a, &inputs[at], &mut middles[at]));
        let hold = server.hold(a);
        (8..16).for_each(|at| server.double(a, &inputs[at], &mut middles[at]));
        (0..16).for_each(|at| server.double(b, &middles[at], &mut outputs[at]));
        (0..8).for_each(|at| server.assert_computed(c, &outputs[at], 4 * at as u32));
        hold.release();
        (8..16).for_each(|at| server.assert_computed(c, &outputs[at], 4 * at as u32));
    }

    test!(a_kernel_waits_for_the_one_weight_that_it_reads: fake, gpu);
    fn a_kernel_waits_for_the_one_weight_that_it_reads(server: &Server) {
        let Rig { a: loader, b, .. } = &**server;
        let (mut file, mut output) = (loader.alloc_pinned::<u32>(16).unwrap(), word(b, 0));
        file.write().unwrap().copy_from_slice(&Vec::from_iter(10..26));
        let load = |at: usize| loader.duplicate(file.slice(at..=at).unwrap()).unwrap();
        let first = load(0);
        let hold = server.hold(loader);
        let others = Vec::from_iter((1..16).map(load));
        server.double(b, &first, &mut output);
        server.assert_computed(b, &output, 20);
        hold.release();
        assert_eq!(Vec::from_iter(others.iter().map(|it| value(b, it))), Vec::from_iter(11..26));
    }

    test!(dropping_each_input_at_once_leaves_the_workers_independent: fake, gpu);
    fn dropping_each_input_at_once_leaves_the_workers_independent(server: &Server) {
        let uploader = &server.a;
        let workers = [(); 4].map(|()| server.device.stream().unwrap());
        let mut outputs = words(uploader, [0; 24]);
        let hold = server.hold(&workers[0]);
        for (job, output) in outputs.iter_mut().enumerate() {
            server.double(&workers[job % 4], &word(uploader, job as u32), output);
        }
        let check = |job: usize| server.assert_computed(uploader, &outputs[job], 2 * job as u32);
        (0..24).filter(|job| job % 4 != 0).for_each(check);
        hold.release();
        (0..24).step_by(4).for_each(check);
    }

    test!(two_halves_of_a_buffer_are_written_side_by_side: fake, gpu);
    fn two_halves_of_a_buffer_are_written_side_by_side(server: &Server) {
        let Rig { a, b, c, .. } = &**server;
        let mut x = a.zeros::<u32>(4).unwrap();
        let (mut front, mut back) = x.view_mut().split_at(2).unwrap();
        let hold = server.hold_writing(a, front.view_mut());
        a.fill(&mut front, 3).and(b.fill(&mut back, 4)).unwrap();
        assert_eq!(c.download(&back).unwrap(), [4; 2]);
        hold.release();
        assert_eq!(c.download(&x).unwrap(), [3, 3, 4, 4]);
    }

    // It needs `sm_90`.
    test!(a_dependent_launch_overlaps_the_kernel_before_it_among_several_streams: gpu);
    fn a_dependent_launch_overlaps_the_kernel_before_it_among_several_streams(server: &Server) {
        let Rig { a, b, c, device, .. } = &**server;
        let module = Image::from_ptx(include_str!("dependent.ptx")).unwrap().load(device).unwrap();
        let [primary, dependent] = ["primary", "dependent"].map(|it| module.kernel(it).unwrap());
        let (weight, mut middle, mut sum) = (word(b, 41), word(c, 0), word(c, 0));
        // The first round only loads the kernels, so the host lets its primary kernel go.
        for is_warm in [false, true, true] {
            b.fill(&mut middle, 0).unwrap();
            server.double(a, &weight, &mut sum);
            let hold = Hold::new(server, a);
            hold.launch(a, &primary, middle.view_mut());
            let args = (hold.flags_address(), &middle, &weight, &mut sum);
            let hold = is_warm.then_some(hold);
            // SAFETY: before it waits for the primary kernel, it writes only the flag, which is there
            // to be raced for. Then it uses one element of each buffer.
            unsafe { a.launch(&dependent, one_thread().programmatic_dependency(), args) }.unwrap();
            assert_eq!(value(c, &sum), 42);
            hold.into_iter().for_each(Hold::release);
        }
    }
}
