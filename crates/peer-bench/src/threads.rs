//! A contender that runs on many threads at once.

use std::sync::mpsc;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use crate::Contender;

/// How many threads a server has.
pub const THREADS: usize = 16;

/// Long enough for every thread to wake before a round starts.
const TIME_TO_WAKE: Duration = Duration::from_millis(1);

/// Runs a contender on each of [`THREADS`] threads, started together, and gives their mean time.
///
/// Each thread calls `make` once, sleeps between rounds, and ends when the result is dropped.
pub fn on_threads<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &'static str,
    make: impl Fn() -> Contender<'scope> + Copy + Send + 'scope,
) -> Contender<'scope> {
    let channels = [(); THREADS].map(|()| {
        let (start_sender, starts) = mpsc::channel::<Instant>();
        let (time_sender, times) = mpsc::channel();
        scope.spawn(move || {
            let (_, mut run) = make();
            // The first time says that the thread is warm.
            let mut sent = time_sender.send(run());
            while let (Ok(()), Ok(start)) = (sent, starts.recv()) {
                while Instant::now() < start {
                    thread::yield_now();
                }
                sent = time_sender.send(run());
            }
        });
        times.recv().unwrap();
        (start_sender, times)
    });
    let run = move || {
        let start = Instant::now() + TIME_TO_WAKE;
        channels.iter().for_each(|(starts, _)| starts.send(start).unwrap());
        channels.iter().map(|(_, times)| times.recv().unwrap()).sum::<f64>() / THREADS as f64
    };
    (name, Box::new(run))
}
