use cuda_core::{Buffer, Graph, GraphExec, Kernel, LaunchConfig, Node, Stream};

fn two_threads_replay(stream: &Stream, graph: &mut GraphExec) {
    std::thread::scope(|scope| {
        scope.spawn(|| stream.replay(graph));
        scope.spawn(|| stream.replay(graph));
    });
}

fn a_captured_stream_escapes(stream: &Stream) {
    let _ = stream.capture_returning(|captured| cuda_core::Result::<_>::Ok(captured));
}

fn a_node_overlaps_itself(graph: &mut Graph, mut x: Buffer<u8>) {
    let _ = graph.add_copy(&[], &x, &mut x);
}

fn a_host_node_borrows(graph: &mut Graph, count: &mut u32) {
    let _ = graph.add_host(&[], move || *count += 1);
}

fn kernel_nodes_are_unsafe(graph: &mut Graph, ready: &mut GraphExec, node: Node, kernel: &Kernel) {
    let _ = graph.add_kernel(&[], kernel, LaunchConfig::for_len(1), ());
    let _ = ready.set_kernel(node, kernel, LaunchConfig::for_len(1), ());
}

fn main() {}
