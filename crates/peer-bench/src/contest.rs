//! Timing several ways to do one thing, in turns.
//!
//! A machine's speed drifts by more than the differences measured here, so contenders take turns
//! and are compared round by round.

use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};

/// A name, and a function that does the work some fixed number of times and says how long one took.
pub type Contender<'a> = (&'static str, Box<dyn FnMut() -> f64 + 'a>);

/// Seconds for each of `count` runs of `work`.
pub fn timed(count: u32, mut work: impl FnMut()) -> f64 {
    let start = Instant::now();
    (0..count).for_each(|_| work());
    start.elapsed().as_secs_f64() / f64::from(count)
}

/// Whether a contest's name contains one of the program's arguments, or there are none.
pub fn is_wanted(name: &str) -> bool {
    let filters: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    filters.is_empty() || filters.iter().any(|filter| name.contains(filter))
}

/// If a contest is wanted, makes its contenders, plays it, and drops them with their streams.
pub fn play<'a>(name: &str, rounds: usize, contenders: impl FnOnce() -> Vec<Contender<'a>>) {
    if is_wanted(name) {
        Contest::new(name, contenders()).play(rounds);
    }
}

/// Ends the process if it is still running after `limit`, so that a deadlock fails a benchmark.
pub fn abort_after(limit: Duration) {
    std::thread::spawn(move || {
        std::thread::sleep(limit);
        eprintln!("It hangs: the benchmark has not ended after {limit:?}.");
        std::process::abort();
    });
}

/// Criterion, set to spend about `seconds` on each contender.
pub fn criterion(seconds: f64) -> Criterion {
    let time = Duration::from_secs_f64(seconds);
    Criterion::default()
        .warm_up_time(time / 4)
        .measurement_time(time)
        .nresamples(2000)
        .configure_from_args()
}

/// The times of every round so far.
pub struct Contest<'a> {
    name: String,
    contenders: Vec<Contender<'a>>,
    rounds: Vec<Vec<f64>>,
}

impl<'a> Contest<'a> {
    /// The first contender is the one that the others are compared with.
    pub fn new(name: impl Into<String>, contenders: Vec<Contender<'a>>) -> Self {
        Self { name: name.into(), contenders, rounds: Vec::new() }
    }

    fn round(&mut self) -> &[f64] {
        let count = self.contenders.len();
        let mut times = vec![0.0; count];
        // Each goes first as often as the others.
        for index in (0..count).map(|turn| (turn + self.rounds.len()) % count) {
            times[index] = self.contenders[index].1();
        }
        self.rounds.push(times);
        &self.rounds[self.rounds.len() - 1]
    }

    /// Has criterion measure each contender while all take turns, then prints the comparison.
    pub fn measure(mut self, criterion: &mut Criterion) {
        let mut group = criterion.benchmark_group(&self.name);
        group.sampling_mode(SamplingMode::Flat).sample_size(20);
        for index in 0..self.contenders.len() {
            group.bench_function(self.contenders[index].0, |bencher| {
                // Criterion plans as if an iteration took the time reported, while a round takes
                // far longer. So a fixed stretch of rounds stands for however many it asks for.
                bencher.iter_custom(|iterations| {
                    let (start, mut times) = (Instant::now(), Vec::new());
                    while times.is_empty() || start.elapsed() < Duration::from_millis(25) {
                        times.push(self.round()[index]);
                    }
                    Duration::from_secs_f64(median(times) * iterations as f64)
                });
            });
        }
        group.finish();
        self.report();
    }

    /// Plays a number of rounds after one to warm up, then prints the comparison.
    pub fn play(mut self, rounds: usize) {
        self.round();
        self.rounds.clear();
        (0..rounds).for_each(|_| _ = self.round());
        self.report();
    }

    fn report(&self) {
        for (index, (name, _)) in
            self.contenders.iter().enumerate().filter(|_| !self.rounds.is_empty())
        {
            let time = median(self.rounds.iter().map(|round| round[index]).collect());
            let ratio = median(self.rounds.iter().map(|round| round[index] / round[0]).collect());
            let (title, first, rounds) = (&self.name, self.contenders[0].0, self.rounds.len());
            println!(
                "RESULT {title}: {name}: {:.1} ns, {ratio:.3} x {first} ({rounds} rounds)",
                time * 1e9
            );
        }
    }
}

impl std::fmt::Debug for Contest<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
