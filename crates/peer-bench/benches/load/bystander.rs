//! One thread's slowest launch, while another allocates, copies and drops beside a long kernel.
//!
//! The result is the median round's. Each round also prints a line, the first being the warm-up.

use std::thread;
use std::time::{Duration, Instant};

use peer_bench::api::{Api, CudaCore, Cudarc, Peers, RawCalls};
use peer_bench::memory_kinds::{LEN, MEMORY_KINDS};
use peer_bench::{Contender, play};

use crate::raw_kinds::RAW_KINDS;

const KERNEL_TIME: Duration = Duration::from_millis(300);
/// The bystander launches for most of the kernel's time, to meet releases that were put off too.
const WATCH_TIME: Duration = Duration::from_millis(270);
/// The pause between launches, which keeps their number below what a stream's queue holds.
const PAUSE: Duration = Duration::from_micros(400);
/// How many times a round goes through the kinds of memory.
const PASSES: usize = 4;
const BYTES: usize = LEN * size_of::<f32>();

/// A kind of memory, and a function that allocates, copies and drops it on a stream.
type Kind<'a, A> = (&'static str, Box<dyn Fn(&<A as Api>::Stream) + Sync + 'a>);

pub fn slowest_launch(peers @ Peers { raw, ours, cudarc }: &Peers) {
    play("slowest launch of a bystander", 3, || {
        let raw_kinds = RAW_KINDS.map(|(name, work)| -> Kind<'_, RawCalls> {
            (name, Box::new(move |stream| work(stream.handle)))
        });
        let our_kinds = MEMORY_KINDS.map(|(name, work)| -> Kind<'_, CudaCore> {
            (name, Box::new(move |stream| work(stream).unwrap()))
        });
        vec![
            contender(peers, raw, raw_kinds.into()),
            contender(peers, ours, our_kinds.into()),
            contender(peers, cudarc, cudarc_kinds(cudarc)),
        ]
    });
}

/// Two of the kinds that cudarc has. The second is enough to hold up the bystander.
fn cudarc_kinds(api: &Cudarc) -> Vec<Kind<'_, Cudarc>> {
    vec![
        ("device", Box::new(|stream| drop(api.upload(stream, &vec![1; BYTES])))),
        (
            "pinned",
            Box::new(|stream| {
                let pinned = api.alloc_pinned(stream, BYTES);
                api.upload_pinned(stream, &pinned, &mut api.alloc(stream, BYTES));
            }),
        ),
    ]
}

fn contender<'a, A: Api>(peers: &'a Peers, api: &'a A, kinds: Vec<Kind<'a, A>>) -> Contender<'a> {
    let [busy, bystander, worker] = [(); 3].map(|()| api.stream());
    let busy_input = api.upload(&busy, &[1]);
    let [x, y, mut output] = [(); 3].map(|()| api.upload(&bystander, &[1]));
    let run = move || {
        let start = Instant::now();
        api.read_for(&busy, &busy_input, KERNEL_TIME);
        let mut slowest_launch = Duration::ZERO;
        let (slowest_step, kind) = thread::scope(|scope| {
            let other_thread = scope.spawn(|| {
                api.make_context_current();
                let steps = kinds.iter().cycle().take(PASSES * kinds.len());
                steps.map(|(name, work)| (time_of(|| work(&worker)), *name)).max().unwrap()
            });
            while start.elapsed() < WATCH_TIME || !other_thread.is_finished() {
                let time = time_of(|| api.launch(&bystander, [&x, &y], &mut output));
                slowest_launch = slowest_launch.max(time);
                thread::sleep(PAUSE);
            }
            other_thread.join().unwrap()
        });
        // This is long if the launches returned at once but the device held them back.
        let backlog = time_of(|| api.synchronize(&bystander));
        api.synchronize(&busy);
        // What cuda-core has put off is released here, and not in another contender's turn.
        peers.ours.device.synchronize().unwrap();
        println!(
            "  {}: slowest launch {slowest_launch:.1?}, then {backlog:.1?} until all had run; \
             the other thread's slowest kind was {kind}, {slowest_step:.1?}",
            api.name()
        );
        slowest_launch.as_secs_f64()
    };
    (api.name(), Box::new(run))
}

fn time_of(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}
