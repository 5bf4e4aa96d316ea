//! No drop, small copy or refusal waits for unrelated work, or makes another thread wait.

mod held {
    use std::io::{BufRead, BufReader, Read};
    use std::process::Stdio;
    use std::time::Duration;
    use std::{env, fs, thread};

    use cuda_core::{Ability, ArrayShape, BufferHandle, ErrorKind, Image, Sampling};

    use crate::harness::*;

    /// It lets the library's own threads do whatever they would. The tests hold without it.
    const WHILE: Duration = Duration::from_millis(200);

    test!(small_uploads_return_behind_a_busy_stream_and_delay_no_other: fake, gpu);
    fn small_uploads_return_behind_a_busy_stream_and_delay_no_other(server: &Server) {
        let Rig { a, b, .. } = &**server;
        let hold = server.hold(a);
        let queued = Vec::from_iter((0..200_u8).map(|byte| a.upload(&[byte; 64]).unwrap()));
        assert_eq!(b.download(&b.upload(&[7_u8; 64]).unwrap()).unwrap(), [7; 64]);
        hold.release();
        for (buffer, byte) in queued.iter().zip(0_u8..) {
            assert_eq!(b.download(buffer).unwrap(), [byte; 64]);
        }
    }

    #[cfg(target_os = "linux")]
    fn copy_threads() -> usize {
        let names = fs::read_dir("/proc/self/task")
            .unwrap()
            .filter_map(|task| fs::read_to_string(task.unwrap().path().join("comm")).ok());
        names.filter(|name| name.starts_with("cuda copy")).count()
    }

    test!(a_large_upload_takes_no_staging_memory_while_it_waits: fake);
    fn a_large_upload_takes_no_staging_memory_while_it_waits(server: &Server) {
        let (a, fake, source) = (&server.a, server.fake(), vec![7_u8; 33 * MIB]);
        let mut x = a.alloc::<u8>(source.len()).unwrap();
        cuda_core::set_copy_threads(4);
        let hold = server.hold(a);
        let before = (fake.live().host_bytes, fake.pending());
        let poll = fake.pause_next("cuEventQuery");
        thread::scope(|scope| {
            scope.spawn(|| a.upload_into(&source, &mut x).unwrap());
            poll.during(|| {
                assert_eq!((fake.live().host_bytes, fake.pending()), before);
                server.serve_a_bystander();
                hold.release();
            });
        });
        assert!(fake.live().host_bytes > before.0 + 2 * MIB);
        assert_eq!(a.download(x.slice(source.len() - 1..).unwrap()).unwrap(), [7]);
    }

    #[cfg(target_os = "linux")]
    test!(a_large_upload_takes_no_thread_while_it_waits: gpu);
    #[cfg(target_os = "linux")]
    fn a_large_upload_takes_no_thread_while_it_waits(server: &Server) {
        let Rig { a, b, .. } = &**server;
        let (source, other) = (vec![7_u8; 512 * MIB], vec![8_u8; 40 * MIB]);
        let mut x = a.alloc::<u8>(source.len()).unwrap();
        cuda_core::set_copy_threads(4);
        let hold = server.hold(a);
        thread::scope(|scope| {
            let upload = scope.spawn(|| a.upload_into(&source, &mut x).unwrap());
            thread::sleep(WHILE);
            assert_eq!(copy_threads(), 0);
            assert!(b.download(&b.upload(&other).unwrap()).unwrap() == other);
            assert_eq!((copy_threads(), upload.is_finished()), (3, false));
            hold.release();
        });
        assert!(b.download(&x).unwrap() == source);
    }

    /// Drops each object beside a held stream. A bystander is served, and a capture ends, after each.
    fn drop_beside_a_kernel(server: &Server, objects: Vec<(&str, Box<dyn Send>)>) {
        let (b, mut x) = (&server.b, word(&server.b, 0));
        server.device.synchronize().unwrap();
        let hold = server.hold(&server.a);
        for (name, object) in objects {
            drop(object);
            server.serve_a_bystander();
            b.capture(|stream| stream.fill(&mut x, 1)).unwrap();
            hold.assert_nothing_waited(&format!("dropping {name}"));
        }
        thread::sleep(WHILE);
        server.serve_a_bystander();
        hold.release();
        server.trim();
        let statistics = server.statistics();
        assert_eq!((statistics.deferred, statistics.deferred_objects), (0, 0));
    }

    test!(dropping_any_kind_of_memory_delays_no_thread_or_graph: fake, gpu);
    fn dropping_any_kind_of_memory_delays_no_thread_or_graph(server: &Server) {
        let a = &server.a;
        let objects: Vec<(_, Box<dyn Send>)> = vec![
            ("pinned memory", Box::new(a.alloc_pinned::<u8>(MIB).unwrap())),
            ("more than a pool keeps", Box::new(a.alloc_pinned::<u8>(300 * MIB).unwrap())),
            ("registered memory", Box::new(a.register(vec![0_u8; 40 * MIB]).unwrap())),
            ("managed memory", Box::new(a.alloc_managed::<u8>(MIB).unwrap())),
            ("shareable memory", Box::new(a.alloc_shareable::<u8>(MIB).unwrap())),
            ("an array", Box::new(a.alloc_array::<u8>(ArrayShape::Plane(64, 64)).unwrap())),
        ];
        drop_beside_a_kernel(server, objects);
    }

    test!(dropping_a_module_partition_graph_or_mapping_delays_nothing: fake, gpu);
    fn dropping_a_module_partition_graph_or_mapping_delays_nothing(server: &Server) {
        let Rig { a, device, .. } = &**server;
        let mut growable = a.alloc_growable::<u8>(GIB).unwrap();
        growable.grow(3 * MIB).unwrap();
        let textured = a.zeros::<f32>(1024).unwrap();
        textured.view().texture(&Sampling::new()).unwrap();
        let graph = a.capture(|stream| stream.zeros::<u8>(MIB).map(drop)).unwrap();
        let mut objects: Vec<(_, Box<dyn Send>)> = vec![
            ("a module", Box::new(Image::from_ptx(PTX).unwrap().load(device).unwrap())),
            ("a growable buffer", Box::new(growable)),
            ("a buffer with a texture", Box::new(textured)),
            ("a graph", Box::new((graph.instantiate().unwrap(), graph))),
        ];
        if device.supports(Ability::Partitions).is_ok() {
            let partitions = device.split(&[8]).unwrap();
            let stream = partitions.0[0].stream().unwrap();
            assert_eq!(value(&stream, &word(&stream, 3)), 3);
            objects.push(("a partition", Box::new((stream, partitions))));
        }
        drop_beside_a_kernel(server, objects);
    }

    test!(awaited_downloads_of_unlike_sizes_delay_nobody: fake, gpu);
    fn awaited_downloads_of_unlike_sizes_delay_nobody(server: &Server) {
        let b = &server.b;
        let mut x = b.alloc::<u8>(33 * MIB).unwrap();
        b.fill(x.slice_mut(..4).unwrap(), 7).unwrap();
        let hold = server.hold(&server.a);
        for len in [33 * MIB, 4] {
            let found = pollster::block_on(b.download_async(x.slice(..len).unwrap())).unwrap();
            assert_eq!((found.len(), &found[..4]), (len, &[7; 4][..]));
            server.serve_a_bystander();
        }
        hold.release();
    }

    test!(a_copy_between_pinned_buffers_returns_behind_a_busy_stream: fake, gpu);
    fn a_copy_between_pinned_buffers_returns_behind_a_busy_stream(server: &Server) {
        let a = &server.a;
        for len in [1, 300_000] {
            let [mut from, mut to] = [(); 2].map(|()| a.alloc_pinned::<u32>(len as usize).unwrap());
            let values = Vec::from_iter(1..=len);
            from.write().unwrap().copy_from_slice(&values);
            let hold = server.hold(a);
            a.copy(&from, &mut to).unwrap();
            hold.release();
            assert!(*to.read().unwrap() == values);
        }
    }

    test!(more_than_the_device_has_is_refused_with_no_wait_and_nothing_taken: fake, gpu);
    fn more_than_the_device_has_is_refused_with_no_wait_and_nothing_taken(server: &Server) {
        let (a, total) = (&server.a, server.device.total_memory().unwrap());
        let _kept = a.alloc::<u8>(64 * MIB).unwrap();
        let mut growable = a.alloc_growable::<u8>(2 * total).unwrap();
        let hold = server.hold(a);
        // Only a wait for the held stream could give this back.
        drop(a.zeros::<u8>(4).unwrap());
        let before = server.statistics();
        for bytes in [total - 16 * MIB, 2 * total] {
            let error = error_of(a.alloc::<u8>(bytes), ErrorKind::OutOfMemory).to_string();
            assert!(error.contains(&format!("{bytes} bytes were asked for")), "{error}");
            error_of(a.alloc_shareable::<u8>(bytes), ErrorKind::OutOfMemory);
            error_of(growable.grow(bytes), ErrorKind::OutOfMemory);
        }
        assert_eq!(server.statistics(), before);
        server.serve_a_bystander();
        hold.release();
    }

    test!(an_importer_drops_its_buffer_and_goes_on_after_the_exporter_has_exited: gpu);
    fn an_importer_drops_its_buffer_and_goes_on_after_the_exporter_has_exited(server: &Server) {
        const HANDLE_FILE: &str = "EXPORTED_HANDLE_FILE";
        let Rig { a, b, .. } = &**server;
        if let Some(path) = env::var_os(HANDLE_FILE) {
            let mut shared = a.alloc_shareable::<u32>(MIB).unwrap();
            a.fill(&mut shared, 7).unwrap();
            fs::write(path, shared.export().unwrap().as_bytes()).unwrap();
            println!("exported");
            std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
            assert_eq!(value(a, &shared), 8);
            drop(shared);
            return server.trim();
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut exporter = fake_driver::this_program()
            .args([thread::current().name().unwrap(), "--exact", "--ignored", "--nocapture"])
            .env(HANDLE_FILE, file.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(exporter.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with("exported")));
        let handle = BufferHandle::from_bytes(&fs::read(file.path()).unwrap()).unwrap();
        // SAFETY: the exporter keeps the memory, and leaves it alone, until its input is closed.
        let mut imported = unsafe { b.import::<u32>(&handle) }.unwrap();
        assert_eq!(value(b, &imported), 7);

        let hold = server.hold(a);
        b.fill(&mut imported, 8).unwrap();
        drop(imported);
        server.serve_a_bystander();
        assert_eq!(server.statistics().deferred_objects, 1);
        drop(exporter.stdin.take());
        hold.assert_nothing_waited("dropping an import");
        assert!(exporter.wait().unwrap().success());
        // The held stream has kept the import open until its owner is gone.
        drop(hold);
        server.trim();
        assert_eq!(server.statistics().deferred_objects, 0);
        server.serve_a_bystander();
    }
}
