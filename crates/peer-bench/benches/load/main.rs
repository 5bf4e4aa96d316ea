//! Memory and copies under a server's load, beside raw calls, cudarc and PyTorch's allocator.
//! Arguments pick the contests whose names contain them. Nothing else should use the GPU.

mod allocation;
mod bystander;
mod copies;
mod fragmentation;
mod raw_kinds;

use std::time::Duration;

use peer_bench::api::Peers;

fn main() {
    peer_bench::abort_after(Duration::from_secs(180));
    let peers = Peers::open();
    // This comes first: once a second stream has had work, cuda-core orders streams for good.
    allocation::with_one_stream(&peers);
    allocation::with_several_streams(&peers);
    copies::small_uploads(&peers);
    copies::downloads(&peers);
    bystander::slowest_launch(&peers);
    allocation::from_threads(&peers);
    fragmentation::compare(&peers);
}

/// Makes every contender give back the memory that it keeps.
fn trim_all(peers: &Peers) {
    peers.ours.device.synchronize().unwrap();
    peers.ours.device.pool().unwrap().trim().unwrap();
    peers.raw.trim_driver_pools();
}
