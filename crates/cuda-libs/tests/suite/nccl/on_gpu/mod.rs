//! Several ranks on one GPU: a process each, with a host id of its own, over the loopback interface.
//!
//! Starting NCCL takes seconds, so each test runs many checks in one set of processes.

mod faults;
mod ordering;
mod results;
mod scratch;

use std::cell::Cell;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use cuda_core::{Result, Stream};
use cuda_libs::nccl::{Communicator, Config, UniqueId};

const RANK_VARIABLE: &str = "NCCL_TEST_RANK";
const FOLDER_VARIABLE: &str = "NCCL_TEST_FOLDER";
/// A rank that runs for longer than this has hung.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Default,
    RanksAgree,
}

const MODES: [Mode; 2] = [Mode::Default, Mode::RanksAgree];

impl Mode {
    fn config(self) -> Config {
        match self {
            Self::Default => Config::default(),
            // SAFETY: in every test of this mode, the ranks make the same calls.
            Self::RanksAgree => unsafe { Config::assume_ranks_agree() },
        }
    }
}

struct Rank {
    rank: usize,
    ranks: usize,
    stream: Stream,
    folder: PathBuf,
    meetings: Cell<u32>,
    start: Instant,
}

/// Runs this test again in a process for each rank, and `body` there.
fn on_ranks(ranks: usize, body: impl FnOnce(&Rank)) {
    if let (Ok(rank), Some(folder)) = (env::var(RANK_VARIABLE), env::var_os(FOLDER_VARIABLE)) {
        // A panic on one of the communicator's own threads must fail the test too.
        std::panic::set_hook(Box::new(|panic| {
            eprintln!("{panic}");
            std::process::exit(101);
        }));
        thread::spawn(|| {
            thread::sleep(PATIENCE);
            std::process::abort();
        });
        let (rank, stream) = (rank.parse().unwrap(), crate::support::stream());
        let (folder, start) = (folder.into(), Instant::now());
        return body(&Rank { rank, ranks, stream, folder, meetings: Cell::new(0), start });
    }
    let folder = tempfile::tempdir().unwrap();
    let start = |rank: usize| {
        Command::new(env::current_exe().unwrap())
            .args([
                thread::current().name().unwrap(),
                "--exact",
                "--include-ignored",
                "--nocapture",
            ])
            .env(RANK_VARIABLE, rank.to_string())
            .env(FOLDER_VARIABLE, folder.path())
            .env("NCCL_HOSTID", format!("rank-{rank}"))
            .envs([
                ("NCCL_SOCKET_IFNAME", "lo"),
                ("NCCL_IB_DISABLE", "1"),
                ("NCCL_RAS_ENABLE", "0"),
            ])
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    let children: Vec<_> = (0..ranks).map(start).collect();
    let codes: Vec<_> = children.into_iter().map(|mut it| it.wait().unwrap().code()).collect();
    assert_eq!(codes, vec![Some(0); ranks]);
}

impl Rank {
    /// Waits for all ranks without NCCL, and gives the bytes that rank 0 brought.
    fn meet(&self, bytes: &[u8]) -> Vec<u8> {
        let meeting = self.meetings.replace(self.meetings.get() + 1);
        let file = |rank: usize| self.folder.join(format!("{meeting}-{rank}"));
        let draft = file(self.rank).with_extension("draft");
        fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, file(self.rank))).unwrap();
        while !(0..self.ranks).all(|rank| file(rank).exists()) {
            thread::sleep(Duration::from_millis(2));
        }
        fs::read(file(0)).unwrap()
    }

    fn communicator(&self, mode: Mode) -> Communicator {
        self.note(&format!("a communicator of the mode {mode:?}"));
        self.join(mode).unwrap()
    }

    fn join(&self, mode: Mode) -> Result<Communicator> {
        let own = (self.rank == 0).then(|| UniqueId::new().unwrap().to_bytes().to_vec());
        let id = UniqueId::from_bytes(&self.meet(&own.unwrap_or_default())).unwrap();
        Communicator::new(self.stream.device(), &id, self.rank, self.ranks, &mode.config())
    }

    /// Says how far the test has come, which is all that a hang leaves to go by.
    fn note(&self, what: &str) {
        if self.rank == 0 {
            eprintln!("{} ranks, {:.1?}: {what}", self.ranks, self.start.elapsed());
        }
    }
}

fn everything_is_exact(own: &Rank, world: &Communicator, mode: Mode) {
    assert_eq!((world.rank(), world.rank_count()), (own.rank, own.ranks));
    own.note("results");
    results::refusals_leave_it_usable(own, world);
    results::every_operation(own, world);
    results::every_type_and_reduction(own, world);
    own.note("ordering");
    ordering::streams_and_threads(own, world);
    ordering::groups(own, world, mode);
    if mode == Mode::Default {
        scratch::groups_are_bounded(own, world);
    }
    own.note("split");
    ordering::split(own, world, mode);
}

#[test]
#[ignore = "needs a GPU"]
fn two_ranks_are_exact_on_several_streams_and_in_groups() {
    on_ranks(2, |own| {
        let worlds = MODES.map(|mode| own.communicator(mode));
        for (world, mode) in worlds.iter().zip(MODES) {
            everything_is_exact(own, world, mode);
        }
        Communicator::close_all(worlds).unwrap();
    });
}

#[test]
#[ignore = "needs a GPU"]
fn two_ranks_are_exact_in_graphs() {
    on_ranks(2, |own| {
        for mode in MODES {
            let world = own.communicator(mode);
            ordering::graphs_replay_with_new_values(own, &world);
            scratch::a_graph_replays_every_piece(own, &world);
            world.close().unwrap();
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn four_ranks_are_exact_in_graphs_groups_and_beside_a_held_stream() {
    on_ranks(4, |own| {
        let worlds = MODES.map(|mode| own.communicator(mode));
        for (world, mode) in worlds.iter().zip(MODES) {
            own.note("a capture as the first use");
            ordering::graphs_replay_with_new_values(own, world);
            everything_is_exact(own, world, mode);
            own.note("a held stream");
            ordering::warm_calls_do_not_wait(own, world);
        }
        own.note("drops");
        let [default, agreeing] = worlds;
        agreeing.close().unwrap();
        ordering::graphs_outlive_the_communicator(own, default);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_communicator_for_local_devices_works_and_closes() {
    on_ranks(1, |own| {
        let devices = [own.stream.device().clone()];
        for mode in MODES {
            let ranks = Communicator::for_devices(&devices, &mode.config()).unwrap();
            results::every_operation(own, &ranks[0]);
            Communicator::close_all(ranks).unwrap();
        }
    });
}
