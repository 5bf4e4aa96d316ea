//! Transfers between files and buffers.

use std::error::Error as _;
use std::path::{Path, PathBuf};
use std::{fs, io};

use cuda_core::{ErrorKind, Stream};
use cuda_libs::file::{self, File, Route};

use crate::support::{error_of, on_fake, on_threads, refusal};

const MIB: usize = 1 << 20;

fn random_bytes(seed: u64, len: usize) -> Vec<u8> {
    // A block of a prime length repeats at no offset that pieces could be confused by.
    let mut block = vec![0; 65_521];
    fastrand::Rng::with_seed(seed).fill(&mut block);
    let mut bytes = block.repeat(len.div_ceil(block.len()));
    bytes.truncate(len);
    bytes
}

fn file_with(folder: &Path, bytes: &[u8]) -> PathBuf {
    let path = folder.join("a file é");
    fs::write(&path, bytes).unwrap();
    path
}

/// Reads and writes back each length at odd offsets, and checks that all around stays as it was.
fn check_round_trips(stream: &Stream, route: Route, lengths: &[usize]) {
    let folder = tempfile::tempdir().unwrap();
    for (seed, &len) in (0..).zip(lengths) {
        let mut random = fastrand::Rng::with_seed(seed);
        let [in_file, in_buffer, in_copy] = [(); 3].map(|()| random.usize(..5000));
        let bytes = random_bytes(seed, in_file + len + 9);
        let source = File::open(file_with(folder.path(), &bytes)).unwrap().with_route(route);
        let mut buffer = stream.alloc::<u8>(in_buffer + len + 7).unwrap();
        stream.fill(&mut buffer, 0xee).unwrap();
        let part = in_buffer..in_buffer + len;
        file::read(stream, &source, in_file as u64, buffer.slice_mut(part.clone()).unwrap())
            .unwrap();
        let expected = [&vec![0xee; in_buffer], &bytes[in_file..][..len], &[0xee; 7]].concat();
        assert!(stream.download(&buffer).unwrap() == expected, "reading {len} bytes");

        let path = file_with(folder.path(), &[0xcc; 6000]);
        let copy = File::open_to_update(&path).unwrap().with_route(route);
        file::write(stream, buffer.slice(part).unwrap(), &copy, in_copy as u64).unwrap();
        let mut expected = vec![0xcc; 6000.max(in_copy + len)];
        expected[in_copy..][..len].copy_from_slice(&bytes[in_file..][..len]);
        assert!(fs::read(&path).unwrap() == expected, "writing {len} bytes");
    }
}

fn check_short_read(stream: &Stream, route: Route) {
    let folder = tempfile::tempdir().unwrap();
    let path = file_with(folder.path(), &[1; 43]);
    let source = File::open(&path).unwrap().with_route(route);
    let mut buffer = stream.zeros::<u32>(10).unwrap();
    let error = error_of(file::read(stream, &source, 4, &mut buffer), ErrorKind::Io);
    let text =
        format!("could not read 40 bytes at offset 4 of {}: it has only 43 bytes", path.display());
    assert_eq!(error.to_string(), text);
    let cause = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!(cause.kind(), io::ErrorKind::UnexpectedEof);
    assert_eq!(stream.download(&buffer).unwrap(), [0; 10]);
    file::read(stream, &source, 3, &mut buffer).unwrap();
    assert_eq!(stream.download(&buffer).unwrap(), [0x0101_0101; 10]);
}

#[test]
fn bytes_arrive_whatever_their_number_and_alignment() {
    on_fake(|stream| {
        check_round_trips(stream, Route::Staged, &[0, 1, 4099, 2 * MIB, 4 * MIB + 1, 17 * MIB + 3]);
    });
}

#[test]
fn a_short_read_is_an_error_and_changes_nothing() {
    on_fake(|stream| check_short_read(stream, Route::Automatic));
}

#[test]
#[cfg(target_os = "linux")]
fn so_is_one_of_a_file_that_ends_before_its_stated_size() {
    on_fake(|stream| {
        // sysfs gives every file the size of a page.
        let source = File::open("/sys/devices/system/cpu/online").unwrap();
        let mut buffer = stream.zeros::<u8>(4096).unwrap();
        let error = error_of(file::read(stream, &source, 0, &mut buffer), ErrorKind::Io);
        let cause = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(cause.kind(), io::ErrorKind::UnexpectedEof, "{error}");
    });
}

#[test]
fn what_cannot_be_done_is_refused_by_name() {
    on_fake(|stream| {
        let folder = tempfile::tempdir().unwrap();
        let path = file_with(folder.path(), &[0; 8]);
        let source = File::open(&path).unwrap();
        let mut buffer = stream.zeros::<u8>(8).unwrap();
        assert!(
            refusal(file::write(stream, &buffer, &source, 0)).contains("is open only for reading")
        );
        for offset in [u64::MAX, u64::MAX / 2] {
            let text = refusal(file::read(stream, &source, offset, &mut buffer));
            assert!(text.contains("past the end of any file"), "{text}");
        }
        let captured = stream.capture(|stream| {
            assert!(refusal(file::read(stream, &source, 0, &mut buffer)).contains("in a capture"));
            stream.fill(&mut buffer, 1)
        });
        captured.unwrap();

        let text = error_of(File::open(folder.path()), ErrorKind::Io).to_string();
        assert!(text.ends_with("it is not a regular file"), "{text}");
        let text =
            error_of(File::open_to_update(folder.path().join("gone")), ErrorKind::Io).to_string();
        assert!(text.starts_with("could not open ") && text.contains("gone: "), "{text}");
        assert_eq!(File::create(&path).unwrap().len().unwrap(), 0);
    });
}

#[test]
fn only_the_route_through_cufile_needs_cufile() {
    on_fake(|stream| {
        let folder = tempfile::tempdir().unwrap();
        let source = File::open(file_with(folder.path(), &[7; 8])).unwrap();
        let mut buffer = stream.zeros::<u8>(8).unwrap();
        file::read(stream, &source, 0, &mut buffer).unwrap();
        assert!(!source.uses_cufile(stream.device()));
        let source = source.with_route(Route::CuFile);
        let error = error_of(file::read(stream, &source, 0, &mut buffer), ErrorKind::Unavailable);
        assert!(error.to_string().contains("could not load cuFile for CUDA 1"), "{error}");
    });
}

/// Defines the tests of one route on a GPU.
macro_rules! gpu_tests {
    ($module:ident, $route:expr, $needs:literal) => {
        mod $module {
            use super::*;
            use crate::support::{alone_on_gpu, hold, stream};

            #[test]
            #[ignore = $needs]
            fn bytes_arrive() {
                let lengths = [0, 1, 7, 4096, 65_537, MIB + 1, 2 * MIB, 4 * MIB + 1, 70 * MIB + 11];
                check_round_trips(&stream(), $route, &lengths);
                check_short_read(&stream(), $route);
            }

            #[test]
            #[ignore = $needs]
            fn pinned_and_managed_buffers_serve_too() {
                let (stream, folder) = (stream(), tempfile::tempdir().unwrap());
                let bytes = random_bytes(1, 100_003);
                let source =
                    File::open(file_with(folder.path(), &bytes)).unwrap().with_route($route);
                let mut pinned = stream.alloc_pinned::<u8>(bytes.len()).unwrap();
                let mut managed = stream.alloc_managed::<u8>(bytes.len()).unwrap();
                file::read(&stream, &source, 0, &mut pinned).unwrap();
                file::read(&stream, &source, 0, &mut managed).unwrap();
                assert!(*pinned.read().unwrap() == bytes && *managed.read().unwrap() == bytes);
            }

            #[test]
            #[ignore = $needs]
            fn threads_share_a_file() {
                let folder = tempfile::tempdir().unwrap();
                let shared = File::create(folder.path().join("it")).unwrap().with_route($route);
                let len = 300_007;
                on_threads(8, |index, stream| {
                    for round in 0..20 {
                        let (bytes, at) =
                            (random_bytes(index * 100 + round, len), index * len as u64);
                        file::write(stream, &stream.upload(&bytes).unwrap(), &shared, at).unwrap();
                        let mut back = stream.alloc::<u8>(len).unwrap();
                        file::read(stream, &shared, at, &mut back).unwrap();
                        assert!(stream.download(&back).unwrap() == bytes);
                    }
                });
            }

            #[test]
            #[ignore = $needs]
            fn a_transfer_follows_a_held_use_of_its_buffer_and_nothing_else() {
                alone_on_gpu(|own| {
                    let (other, folder) = (stream(), tempfile::tempdir().unwrap());
                    let path = file_with(folder.path(), &[1; 5000]);
                    let data = File::open_to_update(&path).unwrap().with_route($route);
                    let [mut unrelated, mut used] =
                        [(); 2].map(|()| own.zeros::<u8>(5000).unwrap());
                    let mut round_trip = || {
                        file::read(own, &data, 0, &mut unrelated).unwrap();
                        file::write(own, &unrelated, &data, 0).unwrap();
                    };
                    round_trip();
                    other.fill(&mut used, 9).unwrap();

                    for is_read in [true, false] {
                        let held = hold(&other);
                        other.fill(&mut used, 2).unwrap();
                        round_trip();
                        std::thread::scope(|scope| {
                            scope.spawn(|| match is_read {
                                true => file::read(own, &data, 0, &mut used).unwrap(),
                                false => file::write(own, &used, &data, 0).unwrap(),
                            });
                            std::thread::sleep(std::time::Duration::from_millis(100));
                            held.release();
                        });
                        let expected = [if is_read { 1 } else { 2 }; 5000];
                        assert!(other.download(&used).unwrap() == expected);
                        assert!(fs::read(&path).unwrap() == expected);
                    }
                });
            }
        }
    };
}

gpu_tests!(on_gpu, Route::Automatic, "needs a GPU");
gpu_tests!(with_cufile, Route::CuFile, "needs a GPU, and udev for cuFile");
