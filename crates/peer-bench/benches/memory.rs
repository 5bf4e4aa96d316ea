//! Allocation, and copies of every size. Arguments pick the contests whose names contain them.

use std::hint::black_box;
use std::time::Instant;

use cuda_core::Device;
use cudarc::driver::CudaContext;
use peer_bench::{Contender, Contest, is_wanted, raw, timed};

fn main() {
    let (ours, theirs) = (
        Device::new(0).unwrap().stream().unwrap(),
        CudaContext::new(0).unwrap().new_stream().unwrap(),
    );
    let bare = raw::stream();
    let play = |name: String, rounds, contenders: Vec<Contender<'_>>| {
        if is_wanted(&name) {
            Contest::new(name, contenders).play(rounds);
        }
    };

    // SAFETY: nothing uses the memory, and each call writes only its result.
    let raw_pair =
        |bytes| unsafe { raw!(cuMemFreeAsync(raw!(get cuMemAllocAsync(bytes, bare)), bare)) };
    // SAFETY: the memory is never read.
    let their_pair = |bytes| drop(unsafe { theirs.alloc::<u8>(bytes) }.unwrap());
    let our_pair = |bytes| drop(black_box(ours.alloc::<u8>(black_box(bytes)).unwrap()));
    play(
        "allocate and drop 4 KiB".to_owned(),
        200,
        vec![
            ("raw", Box::new(|| timed(1000, || raw_pair(4096)))),
            ("cuda-core", Box::new(|| timed(1000, || our_pair(4096)))),
            ("cudarc", Box::new(|| timed(1000, || their_pair(4096)))),
        ],
    );
    play(
        "allocate 256 MiB, drop, synchronize".to_owned(),
        50,
        vec![
            (
                "cudarc",
                Box::new(|| timed(10, || (their_pair(256 << 20), theirs.synchronize().unwrap()).1)),
            ),
            (
                "cuda-core",
                Box::new(|| timed(100, || (our_pair(256 << 20), ours.synchronize().unwrap()).1)),
            ),
        ],
    );

    for bytes in (2..=32)
        .filter(|power| power % 2 == 0 || (13..27).contains(power))
        .map(|power| 1_usize << power)
    {
        let names = ["upload", "download", "new Vec"].map(|way| format!("{way} of {bytes} bytes"));
        if !names.iter().any(|name| is_wanted(name)) {
            continue;
        }
        let (count, rounds) =
            (((16 << 20) / bytes).clamp(1, 50) as u32, ((7 << 30) / bytes).clamp(3, 41));
        let [upload, download, new_vec] = names;
        // Each contender has a slice of its own, or it would find another's in the CPU's cache.
        let (mut our_slice, mut their_slice) = (vec![1_u8; bytes], vec![1_u8; bytes]);
        let (mut our_buffer, mut their_buffer) =
            (ours.zeros::<u8>(bytes).unwrap(), theirs.alloc_zeros::<u8>(bytes).unwrap());
        let (pinned, device) =
            (ours.alloc_pinned::<u8>(bytes).unwrap(), ours.zeros::<u8>(bytes).unwrap());
        ours.synchronize().unwrap();
        // SAFETY: both buffers are this long, and nothing else uses them.
        let raw_copy = |to, from| unsafe {
            raw!(cuMemcpyAsync(to, from, bytes, bare));
            raw!(cuStreamSynchronize(bare));
        };
        play(
            upload,
            rounds,
            vec![
                (
                    "cudarc",
                    Box::new(|| {
                        timed(count, || {
                            theirs
                                .memcpy_htod(&their_slice, &mut their_buffer)
                                .and_then(|()| theirs.synchronize())
                                .unwrap()
                        })
                    }),
                ),
                (
                    "cuda-core",
                    Box::new(|| {
                        timed(count, || {
                            ours.upload_into(&our_slice, &mut our_buffer)
                                .and_then(|()| ours.synchronize())
                                .unwrap()
                        })
                    }),
                ),
                (
                    "pinned",
                    Box::new(|| timed(count, || raw_copy(device.address(), pinned.address()))),
                ),
            ],
        );
        play(
            download,
            rounds,
            vec![
                (
                    "cudarc",
                    Box::new(|| {
                        timed(count, || {
                            theirs.memcpy_dtoh(&their_buffer, &mut their_slice).unwrap()
                        })
                    }),
                ),
                (
                    "cuda-core",
                    Box::new(|| {
                        timed(count, || ours.download_into(&our_buffer, &mut our_slice).unwrap())
                    }),
                ),
                (
                    "pinned",
                    Box::new(|| timed(count, || raw_copy(pinned.address(), device.address()))),
                ),
            ],
        );
        if bytes == 1 << 30 {
            play(
                new_vec,
                rounds,
                vec![
                    (
                        "cudarc",
                        Box::new(|| until_made(|| theirs.clone_dtoh(&their_buffer).unwrap())),
                    ),
                    ("cuda-core", Box::new(|| until_made(|| ours.download(&our_buffer).unwrap()))),
                ],
            );
        }
    }
}

/// The time to make something, without the time to drop it.
fn until_made<T>(make: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    let _made = black_box(make());
    start.elapsed().as_secs_f64()
}
