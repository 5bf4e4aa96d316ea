//! Capturing, building, updating and replaying graphs.

use std::ffi::{CStr, c_char};
use std::mem::discriminant;

use super::{copy, module};
use crate::capture_rules::{CaptureMode, THREAD_MODE};
use crate::driver::{Driver, Kind, Launch};
use crate::graphs::{Action, CAPTURE_INVALIDATED, Capture, Node, graph_and_index};
use crate::status::*;
use crate::timeline::{Clock, Handle};

const UPDATE_FAILURE: u32 = 910;

/// The start of a `CUDA_KERNEL_NODE_PARAMS`.
#[repr(C)]
struct KernelNode {
    kernel: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
    values: *const *const u8,
}

/// The start of a `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
struct FillNode {
    to: u64,
    pitch: usize,
    value: u32,
    size: u32,
    count: usize,
}

/// The start of a `CUgraphNodeParams` for a conditional node.
#[repr(C)]
struct ConditionalNode {
    /// The node's type, padding, and the handle.
    head: [u64; 3],
    kind: u32,
    size: u32,
    bodies: *const Handle,
}

fn handle_slice<'a>(first: *const Handle, count: usize) -> &'a [Handle] {
    // SAFETY: the caller passes `count` handles, which stay valid during the driver call.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

fn create(driver: &mut Driver, nodes: Vec<Node>) -> Outcome<Handle> {
    let device = driver.current_device()?;
    let graph = driver.create(device, Kind::Graph);
    driver.graphs.nodes.insert(graph, nodes);
    Ok(graph)
}

fn destroy(driver: &mut Driver, graph: Handle) -> Outcome {
    driver.object_in_current_context(graph)?;
    driver.objects.remove(&graph);
    driver.graphs.instances.remove(&graph);
    let mut to_destroy = vec![graph];
    while let Some(graph) = to_destroy.pop() {
        for node in driver.graphs.nodes.remove(&graph).unwrap() {
            if let Action::Conditional(bodies) = node.action {
                to_destroy.extend(bodies);
            }
        }
    }
    Ok(())
}

fn begin_capture(driver: &mut Driver, stream: Handle, mode: CaptureMode) -> Outcome {
    if driver.graphs.captures.contains_key(&stream) {
        return Err(driver.record_violation(INVALID_VALUE, "got a capturing stream"));
    }
    let graph = create(driver, Vec::new())?;
    driver.graphs.captures.insert(stream, Capture::new(graph, mode));
    Ok(())
}

/// Turns one stream call into a node's action, by capturing it on a temporary stream.
fn capture_action(
    driver: &mut Driver,
    call: impl FnOnce(&mut Driver, Handle) -> Outcome,
) -> Outcome<Action> {
    let device = driver.current_device()?;
    let stream = driver.create(device, Kind::Stream(Clock::default()));
    let called =
        begin_capture(driver, stream, CaptureMode::Relaxed).and_then(|()| call(driver, stream));
    let graph = driver.graphs.captures.remove(&stream).unwrap().graph;
    let node = driver.nodes(graph)?.pop();
    driver.objects.remove(&stream);
    destroy(driver, graph).and(called).map(|()| node.unwrap().action)
}

fn kernel_action(driver: &mut Driver, node: &KernelNode) -> Outcome<Action> {
    let launch = Launch { shape: (node.grid, node.block, node.shared), ..Launch::default() };
    capture_action(driver, |driver, stream| {
        module::launch(driver, node.kernel, launch, stream, node.values)
    })
}

/// `words` is a `CUDA_MEMCPY3D`, whose layout is described at `cuMemcpy3DAsync`.
fn copy_action(driver: &mut Driver, words: &[u64; 25]) -> Outcome<Action> {
    capture_action(driver, |driver, stream| {
        copy::copy_any(driver, words[17], words[6], words[22] as usize, stream)
    })
}

fn fill_action(driver: &mut Driver, fill: &FillNode) -> Outcome<Action> {
    capture_action(driver, |driver, stream| match fill.size {
        1 => copy::fill(driver, fill.to, [fill.value as u8], fill.count, stream),
        2 => copy::fill(driver, fill.to, (fill.value as u16).to_ne_bytes(), fill.count, stream),
        _ => copy::fill(driver, fill.to, fill.value.to_ne_bytes(), fill.count, stream),
    })
}

/// `host` is a `CUDA_HOST_NODE_PARAMS`.
fn host_action(driver: &mut Driver, &[function, data]: &[usize; 2]) -> Outcome<Action> {
    // SAFETY: the first word is a `CUhostFn`, which has this type.
    let function = unsafe { std::mem::transmute::<usize, extern "C" fn(usize)>(function) };
    capture_action(driver, |driver, stream| {
        driver.enqueue(stream, &[], Box::new(move |_| function(data))).map(drop)
    })
}

/// Clones a graph's nodes. As `cuGraphClone` does, it refuses a graph with conditional nodes.
fn clone_nodes(driver: &mut Driver, graph: Handle) -> Outcome<Vec<Node>> {
    let nodes = driver.nodes(graph)?.clone();
    if nodes.iter().any(|node| matches!(node.action, Action::Conditional(_))) {
        Err(NOT_SUPPORTED)
    } else {
        Ok(nodes)
    }
}

/// The node of a `CUgraphExec` that stands for a node of the graph that it was made from.
fn instance_node(driver: &mut Driver, instance: Handle, node: Handle) -> Outcome<&mut Node> {
    let (graph, index) = graph_and_index(node);
    driver.nodes(graph).map(drop).and(driver.object_in_current_context(instance).map(drop))?;
    if driver.graphs.instances[&instance].0 != graph {
        return Err(driver.record_violation(INVALID_VALUE, "got a node of another graph"));
    }
    driver.nodes(instance)?.get_mut(index).ok_or(INVALID_VALUE)
}

fn get_capture_info(
    driver: &mut Driver,
    stream: Handle,
    status: &mut u32,
    first: &mut *const Handle,
    count: &mut usize,
) -> Outcome {
    let capture = driver.graphs.captures.get(&stream).ok_or(INVALID_VALUE)?;
    (*status, *first, *count) = (
        1 + u32::from(capture.is_invalidated),
        capture.dependencies.as_ptr(),
        capture.dependencies.len(),
    );
    Ok(())
}

fn set_capture_dependencies(
    driver: &mut Driver,
    stream: Handle,
    nodes: &[Handle],
    flags: u32,
) -> Outcome {
    const SET_CAPTURE_DEPENDENCIES: u32 = 1;
    let capture =
        driver.graphs.captures.get_mut(&stream).filter(|_| flags == SET_CAPTURE_DEPENDENCIES);
    capture.map(|capture| capture.dependencies = nodes.to_vec()).ok_or(INVALID_VALUE)
}

type Nodes = *const Handle;

functions! {
    fn cuThreadExchangeStreamCaptureMode(_, mode: &mut CaptureMode) since 10010 {
        *mode = THREAD_MODE.replace(*mode);
        Ok(())
    }

    fn cuStreamBeginCapture(driver, stream: Handle, mode: CaptureMode) since 10010 {
        driver.object_in_current_context(stream)?;
        begin_capture(driver, stream, mode)
    }

    fn cuStreamEndCapture(driver, stream: Handle, graph: &mut Handle) since 10000 {
        let capture = driver.graphs.captures.remove(&stream).ok_or(INVALID_VALUE)?;
        if capture.is_invalidated {
            return destroy(driver, capture.graph).and(Err(CAPTURE_INVALIDATED));
        }
        *graph = capture.graph;
        Ok(())
    }

    fn cuStreamGetCaptureInfo(driver, stream: Handle, status: &mut u32, _id: usize, _graph: usize, first: &mut Nodes, count: &mut usize) since 11030 {
        get_capture_info(driver, stream, status, first, count)
    }

    fn cuStreamGetCaptureInfo(
        driver, stream: Handle, status: &mut u32, _id: usize, _graph: usize, first: &mut Nodes, _edges: usize, count: &mut usize
    ) since 12030 {
        get_capture_info(driver, stream, status, first, count)
    }

    fn cuStreamUpdateCaptureDependencies(driver, stream: Handle, first: Nodes, count: usize, flags: u32) since 11030 {
        set_capture_dependencies(driver, stream, handle_slice(first, count), flags)
    }

    fn cuStreamUpdateCaptureDependencies(driver, stream: Handle, first: Nodes, _edges: usize, count: usize, flags: u32) since 12030 {
        set_capture_dependencies(driver, stream, handle_slice(first, count), flags)
    }

    fn cuEventRecordWithFlags(driver, event: Handle, stream: Handle, _flags: u32) since 11010 {
        driver.capture(stream, Action::Record(event))
    }

    fn cuGraphCreate(driver, graph: &mut Handle, _flags: u32) since 10000 {
        create(driver, Vec::new()).map(|made| *graph = made)
    }

    fn cuGraphClone(driver, clone: &mut Handle, graph: Handle) since 10000 {
        clone_nodes(driver, graph).and_then(|nodes| create(driver, nodes)).map(|made| *clone = made)
    }

    fn cuGraphDestroy(driver, graph: Handle) since 10000 {
        destroy(driver, graph)
    }

    fn cuGraphExecDestroy(driver, instance: Handle) since 10000 {
        destroy(driver, instance)
    }

    fn cuGraphAddEmptyNode(driver, node: &mut Handle, graph: Handle, first: Nodes, count: usize) since 10000 {
        driver.add_node(graph, handle_slice(first, count), Action::Nothing).map(|made| *node = made)
    }

    fn cuGraphAddKernelNode(driver, node: &mut Handle, graph: Handle, first: Nodes, count: usize, kernel: &KernelNode) since 12000 {
        let action = kernel_action(driver, kernel)?;
        driver.add_node(graph, handle_slice(first, count), action).map(|made| *node = made)
    }

    fn cuGraphKernelNodeSetAttribute(driver, node: Handle, id: u32, value: &[i32; 3]) since 11000 {
        let (graph, index) = graph_and_index(node);
        let Action::Work(.., Some((_, launch))) = &mut driver.nodes(graph)?[index].action else { return Err(INVALID_VALUE) };
        launch.options.push((id, *value));
        module::check_options(launch)
    }

    // A node's handle holds its index, so the fake can destroy only a graph's newest node.
    fn cuGraphDestroyNode(driver, node: Handle) since 10000 {
        let (graph, index) = graph_and_index(node);
        let nodes = driver.nodes(graph)?;
        if index + 1 == nodes.len() { nodes.pop().map(drop).ok_or(INVALID_VALUE) } else { Err(NOT_SUPPORTED) }
    }

    fn cuGraphAddMemcpyNode(driver, node: &mut Handle, graph: Handle, first: Nodes, count: usize, words: &[u64; 25], _context: Handle) since 10000 {
        let action = copy_action(driver, words)?;
        driver.add_node(graph, handle_slice(first, count), action).map(|made| *node = made)
    }

    fn cuGraphAddMemsetNode(driver, node: &mut Handle, graph: Handle, first: Nodes, count: usize, fill: &FillNode, _context: Handle) since 10000 {
        let action = fill_action(driver, fill)?;
        driver.add_node(graph, handle_slice(first, count), action).map(|made| *node = made)
    }

    fn cuGraphAddHostNode(driver, node: &mut Handle, graph: Handle, first: Nodes, count: usize, host: &[usize; 2]) since 10000 {
        let action = host_action(driver, host)?;
        driver.add_node(graph, handle_slice(first, count), action).map(|made| *node = made)
    }

    fn cuGraphAddEventRecordNode(driver, node: &mut Handle, graph: Handle, first: Nodes, count: usize, event: Handle) since 11010 {
        driver.add_node(graph, handle_slice(first, count), Action::Record(event)).map(|made| *node = made)
    }

    fn cuGraphAddEventWaitNode(driver, node: &mut Handle, graph: Handle, first: Nodes, count: usize, event: Handle) since 11010 {
        driver.add_node(graph, handle_slice(first, count), Action::Wait(event)).map(|made| *node = made)
    }

    fn cuGraphAddChildGraphNode(driver, node: &mut Handle, graph: Handle, first: Nodes, count: usize, child: Handle) since 10000 {
        let action = Action::Child(clone_nodes(driver, child)?);
        driver.add_node(graph, handle_slice(first, count), action).map(|made| *node = made)
    }

    fn cuGraphConditionalHandleCreate(driver, handle: &mut Handle, graph: Handle, _context: Handle, _value: u32, _flags: u32) since 12030 {
        driver.nodes(graph).map(|_| *handle = graph)
    }

    fn cuGraphAddNode(driver, node: &mut Handle, graph: Handle, first: Nodes, _edges: usize, count: usize, parameters: &mut ConditionalNode) since 12030 {
        if (parameters.size != 1 || parameters.kind == 2) && driver.config.version < (12, 8) {
            return Err(driver.record_violation(INVALID_VALUE, "got a kind of node that this driver lacks"));
        }
        let bodies: Box<[Handle]> = (0..parameters.size).map(|_| create(driver, Vec::new())).collect::<Outcome<_>>()?;
        bodies.iter().for_each(|body| _ = driver.objects.remove(body));
        parameters.bodies = bodies.as_ptr();
        driver.add_node(graph, handle_slice(first, count), Action::Conditional(bodies)).map(|made| *node = made)
    }

    fn cuGraphInstantiateWithFlags(driver, instance: &mut Handle, graph: Handle, _flags: u64) since 11040 {
        *instance = driver.flattened(graph).and_then(|nodes| create(driver, nodes))?;
        driver.graphs.instances.insert(*instance, (graph, Clock::default()));
        Ok(())
    }

    fn cuGraphExecUpdate(driver, instance: Handle, graph: Handle, result: &mut u32) since 12000 {
        let (new, old) = (driver.flattened(graph)?, driver.nodes(instance)?);
        let shape = |node: &Node| (node.parents.clone(), discriminant(&node.action));
        if !old.iter().map(shape).eq(new.iter().map(shape)) {
            *result = 2;
            return Err(UPDATE_FAILURE);
        }
        old.iter_mut().zip(new).for_each(|(old, new)| old.action = new.action);
        Ok(())
    }

    fn cuGraphExecKernelNodeSetParams(driver, instance: Handle, node: Handle, kernel: &KernelNode) since 12000 {
        let action = kernel_action(driver, kernel)?;
        instance_node(driver, instance, node).map(|node| node.action = action)
    }

    fn cuGraphExecMemcpyNodeSetParams(driver, instance: Handle, node: Handle, words: &[u64; 25], _context: Handle) since 10020 {
        let action = copy_action(driver, words)?;
        instance_node(driver, instance, node).map(|node| node.action = action)
    }

    fn cuGraphExecMemsetNodeSetParams(driver, instance: Handle, node: Handle, fill: &FillNode, _context: Handle) since 10020 {
        let action = fill_action(driver, fill)?;
        instance_node(driver, instance, node).map(|node| node.action = action)
    }

    fn cuGraphExecHostNodeSetParams(driver, instance: Handle, node: Handle, host: &[usize; 2]) since 10020 {
        let action = host_action(driver, host)?;
        instance_node(driver, instance, node).map(|node| node.action = action)
    }

    fn cuGraphNodeSetEnabled(driver, instance: Handle, node: Handle, enabled: u32) since 11060 {
        instance_node(driver, instance, node).map(|node| node.is_enabled = enabled != 0)
    }

    fn cuGraphUpload(driver, instance: Handle, stream: Handle) since 11010 {
        driver.object_in_current_context(instance)?;
        driver.clock(stream)?;
        driver.enqueue(stream, &[], Box::new(|_| ())).map(drop)
    }

    fn cuGraphLaunch(driver, instance: Handle, stream: Handle) since 10000 {
        let stream = driver.resolve_default_stream(stream)?;
        let (device, nodes) = (driver.stream_device(stream)?, driver.nodes(instance)?.clone());
        if driver.object(instance)?.device != device {
            return Err(driver.record_violation(INVALID_HANDLE, "got a graph of another device"));
        }
        let mut start = driver.clock(stream)?.clone();
        start.join(&driver.timeline.host);
        start.join(&driver.graphs.instances[&instance].1);
        let end = driver.queue_nodes(stream, &nodes, &start, &mut (instance << 24))?;
        driver.graphs.instances.get_mut(&instance).unwrap().1 = end.clone();
        driver.clock(stream).map(|clock| *clock = end)
    }

    fn cuGraphDebugDotPrint(driver, graph: Handle, path: *const c_char, _flags: u32) since 11030 {
        let mut text = "digraph dot {\n".to_owned();
        for (index, node) in driver.nodes(graph)?.iter().enumerate() {
            text.extend(node.parents.iter().map(|parent| format!("\"node_{parent}\" -> \"node_{index}\";\n")));
        }
        // SAFETY: the caller passes a C string.
        std::fs::write(unsafe { CStr::from_ptr(path) }.to_str().unwrap(), text + "}\n").map_err(|_| INVALID_VALUE)
    }
}
