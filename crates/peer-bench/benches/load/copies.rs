//! Tiny uploads behind a running kernel, and downloads of 1 MiB.

use std::hint::black_box;
use std::time::Duration;

use peer_bench::api::{Api, Peers};
use peer_bench::{Contender, play, timed};

const UPLOAD: [u8; 64] = [7; 64];
/// Several times as long as the uploads take the host, so that a wait for the stream stands out.
const BUSY_TIME: Duration = Duration::from_millis(30);
const DOWNLOAD_BYTES: usize = 1 << 20;

/// The host's time for all of the uploads. A stream's queue holds about 1,020 operations, so with
/// 1,000 uploads a contender that queues anything more has to wait, and with 200 it need not.
pub fn small_uploads(Peers { raw, ours, cudarc }: &Peers) {
    fn contender<A: Api>(api: &A, count: usize, is_new: bool) -> Contender<'_> {
        let stream = api.stream();
        let [input, mut target] = [(); 2].map(|()| api.upload(&stream, &UPLOAD));
        let run = move || {
            let mut uploaded = Vec::with_capacity(count);
            api.read_for(&stream, &input, BUSY_TIME);
            let time = timed(1, || {
                for _ in 0..count {
                    match is_new {
                        true => uploaded.push(api.upload(&stream, &UPLOAD)),
                        false => api.upload_into(&stream, &UPLOAD, &mut target),
                    }
                }
            });
            assert_eq!(api.download(&stream, uploaded.last().unwrap_or(&target)), UPLOAD);
            time
        };
        (api.name(), Box::new(run))
    }
    for (count, is_new) in [(1000, false), (1000, true), (200, false)] {
        let target = if is_new { "new buffers" } else { "one buffer" };
        play(&format!("{count} uploads of 64 B to {target} behind a busy stream"), 5, || {
            vec![
                contender(cudarc, count, is_new),
                contender(ours, count, is_new),
                contender(raw, count, is_new),
            ]
        });
    }
}

pub fn downloads(Peers { raw, ours, cudarc }: &Peers) {
    fn contender<A: Api>(api: &A, is_new: bool) -> Contender<'_> {
        let stream = api.stream();
        // Each contender has a slice of its own, or it would find another's in the CPU's cache.
        let mut slice = vec![1; DOWNLOAD_BYTES];
        let buffer = api.upload(&stream, &slice);
        let run = move || {
            timed(16, || match is_new {
                true => drop(black_box(api.download(&stream, &buffer))),
                false => api.download_into(&stream, &buffer, black_box(&mut slice)),
            })
        };
        (api.name(), Box::new(run))
    }
    for (is_new, target) in [(false, "a slice"), (true, "a new Vec")] {
        play(&format!("download 1 MiB to {target}"), 61, || {
            vec![contender(cudarc, is_new), contender(ours, is_new), contender(raw, is_new)]
        });
    }
}
