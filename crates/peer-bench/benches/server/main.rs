//! What ordering costs a program with many streams and threads, beside raw calls with hand-placed
//! events and beside cudarc. Arguments pick the contests whose names contain them.

mod graph_scaling;
mod launches;
mod overlap;
mod replays;

use std::time::Duration;

use peer_bench::api::Peers;

fn main() {
    peer_bench::abort_after(Duration::from_secs(120));
    let peers = Peers::open();
    // This comes first: once a second stream has had work, cuda-core orders streams for good.
    launches::with_one_stream(&peers);
    launches::with_several_streams(&peers);
    overlap::play_all(&peers);
    replays::play_all(&peers);
    launches::on_shared_weights(&peers);
    graph_scaling::play_all(&peers.ours);
}
