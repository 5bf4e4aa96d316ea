//! What NVTX's marks and ranges cost with no tool attached.

use std::hint::black_box;

use cuda_libs::nvtx::{self, Domain, Label};
use peer_bench::{Contender, play, timed};

static DOMAIN: Domain = Domain::new("bench");

fn contender(name: &'static str, work: impl Fn(u64) + 'static) -> Contender<'static> {
    // An opaque input for each call keeps the compiler from hoisting it out of the loop.
    (name, Box::new(move || timed(1_000_000, || work(black_box(7)))))
}

pub fn run() {
    play("nvtx with no tool", 21, || {
        assert!(!nvtx::is_attached(), "run this outside a profiler");
        vec![
            contender("an empty loop", |_| ()),
            contender("mark", |_| nvtx::mark("step")),
            contender("range", |_| drop(nvtx::range("step"))),
            contender("formatted range", |layer| drop(nvtx::range(format_args!("layer {layer}")))),
            contender("process range with every attribute", |size| {
                let label = Label::new("step").domain(&DOMAIN).color(1).category(2).payload(size);
                drop(label.process_range());
            }),
        ]
    });
}
