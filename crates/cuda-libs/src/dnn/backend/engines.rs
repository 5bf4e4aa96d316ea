//! Choosing the engine for a graph: the first that cuDNN's heuristics name and our rules allow.

use cuda_core::ext::{Major, with_bindings};
use cuda_core::{Error, ErrorKind, Result};

use super::descriptor::{Descriptor, Value, constant, describe};
use super::{GraphBuilder, is_refusal, with_last_words};
use crate::common::library::RawHandle;

/// More than any heuristic has been seen to name.
const MOST_CANDIDATES: usize = 128;
const MOST_NOTES: usize = 32;

/// What an engine may do. None may convert its inputs down, or sum in less than `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::dnn) struct Numerics {
    /// For `f32` inputs this means TF32.
    pub(in crate::dnn) may_use_tensor_cores: bool,
    pub(in crate::dnn) may_be_nondeterministic: bool,
    /// Compiling takes up to seconds for each shape.
    pub(in crate::dnn) may_compile: bool,
}

/// A finalized execution plan, which the graph's builder owns.
pub(super) struct Chosen {
    pub(super) plan: RawHandle,
    pub(super) workspace_bytes: usize,
}

/// Builds a plan for the graph. The error is `Unsupported` if no engine suits, and `Unavailable` if one
/// might have but its sub-library is missing.
pub(super) fn choose(
    major: Major,
    handle: RawHandle,
    graph: &mut GraphBuilder,
    numerics: Numerics,
    workspace_limit: usize,
) -> Result<Chosen> {
    let operations = describe!(
        major,
        CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR {
            CUDNN_ATTR_OPERATIONGRAPH_OPS: Value::Descriptors(&graph.operations),
            CUDNN_ATTR_OPERATIONGRAPH_HANDLE: Value::Handle(handle),
        }
    )?;
    let operations = graph.keep(operations);
    let modes = [
        constant!(major, cudnnBackendHeurMode_t::CUDNN_HEUR_MODE_A),
        constant!(major, cudnnBackendHeurMode_t::CUDNN_HEUR_MODE_FALLBACK),
    ];
    let (mut reason, mut least_workspace, mut is_any_forbidden) = (None, None::<usize>, false);
    for mode in modes {
        let Some((heuristic, configs)) =
            unless_refused(major, candidates(major, operations, mode), &mut reason)?
        else {
            continue;
        };
        graph.keep(heuristic);
        for config in configs {
            if !is_allowed(major, &config, numerics)? {
                is_any_forbidden = true;
                continue;
            }
            let plan = describe!(
                major,
                CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR {
                    CUDNN_ATTR_EXECUTION_PLAN_HANDLE: Value::Handle(handle),
                    CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG: Value::Descriptor(config.raw()),
                }
            );
            let Some(plan) = unless_refused(major, plan, &mut reason)? else { continue };
            let workspace_bytes = workspace_of(major, &plan)?;
            if workspace_bytes <= workspace_limit {
                graph.keep(config);
                return Ok(Chosen { plan: graph.keep(plan), workspace_bytes });
            }
            least_workspace = Some(workspace_bytes.min(least_workspace.unwrap_or(usize::MAX)));
        }
    }
    let error =
        Error::new(ErrorKind::Unsupported, "cuDNN has no engine for these operands on this device");
    let error = match (least_workspace, reason.as_ref()) {
        (Some(bytes), _) => error.with_advice(format!(
            "raise the workspace limit from {workspace_limit} to {bytes} bytes"
        )),
        _ if is_any_forbidden => error.with_advice(
            "each that it has is nondeterministic or reduces precision, so try \
             `allow_nondeterminism`, or `allow_tf32` for f32",
        ),
        _ => error.with_advice("this error's source has cuDNN's reasons, if it gave any"),
    };
    Err(match reason {
        Some(missing) if missing.kind() == ErrorKind::Unavailable => missing,
        Some(refusal) => error.with_source(refusal),
        None => with_last_words(major, error),
    })
}

/// `None` if cuDNN turned down one candidate or lacks its sub-library, after which another may serve.
/// `reason` keeps a missing sub-library, or else the first refusal. Other errors are passed on.
fn unless_refused<T>(
    major: Major,
    outcome: Result<T>,
    reason: &mut Option<Error>,
) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Unavailable => *reason = Some(error),
        Err(error) if is_refusal(major, &error) => _ = reason.get_or_insert(error),
        outcome => return outcome.map(Some),
    }
    Ok(None)
}

/// A heuristic, and the configurations of engines that it names, best first.
fn candidates(
    major: Major,
    operations: RawHandle,
    mode: u32,
) -> Result<(Descriptor, Vec<Descriptor>)> {
    let heuristic = describe!(
        major,
        CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR {
            CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH: Value::Descriptor(operations),
            CUDNN_ATTR_ENGINEHEUR_MODE: Value::HeuristicMode(mode),
        }
    )?;
    let configs = heuristic.get_descriptors(
        constant!(major, cudnnBackendAttributeName_t::CUDNN_ATTR_ENGINEHEUR_RESULTS),
        constant!(major, cudnnBackendDescriptorType_t::CUDNN_BACKEND_ENGINECFG_DESCRIPTOR),
        MOST_CANDIDATES,
    )?;
    Ok((heuristic, configs))
}

fn is_allowed(major: Major, config: &Descriptor, numerics: Numerics) -> Result<bool> {
    with_bindings!(major, cudnn => {
        use cudnn::cudnnBackendAttributeName_t as Attribute;
        use cudnn::cudnnBackendAttributeType_t as Type;
        use cudnn::cudnnBackendBehaviorNote_t as Behavior;
        use cudnn::cudnnBackendNumericalNote_t as Note;

        let of_engines = cudnn::cudnnBackendDescriptorType_t::CUDNN_BACKEND_ENGINE_DESCRIPTOR.0;
        let engine = config.get_descriptors(Attribute::CUDNN_ATTR_ENGINECFG_ENGINE.0, of_engines, 1)?;
        let Some(engine) = engine.first() else { return Ok(false) };
        let (mut notes, mut behaviors) = ([Note(0); MOST_NOTES], [Behavior(0); MOST_NOTES]);
        // SAFETY: each array has the type that is named.
        let (notes, behaviors) = unsafe {(
            engine.get(Attribute::CUDNN_ATTR_ENGINE_NUMERICAL_NOTE.0, Type::CUDNN_TYPE_NUMERICAL_NOTE.0, &mut notes)?,
            engine.get(Attribute::CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE.0, Type::CUDNN_TYPE_BEHAVIOR_NOTE.0, &mut behaviors)?,
        )};
        let compiles = behaviors.contains(&Behavior::CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
        Ok((numerics.may_compile || !compiles) && notes.iter().all(|note| match *note {
            Note::CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS
            | Note::CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION => false,
            Note::CUDNN_NUMERICAL_NOTE_TENSOR_CORE => numerics.may_use_tensor_cores,
            Note::CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC => numerics.may_be_nondeterministic,
            _ => true,
        }))
    })
}

fn workspace_of(major: Major, plan: &Descriptor) -> Result<usize> {
    let attribute =
        constant!(major, cudnnBackendAttributeName_t::CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    let kind = constant!(major, cudnnBackendAttributeType_t::CUDNN_TYPE_INT64);
    let mut bytes = [0_i64];
    // SAFETY: the array has the type that is named.
    unsafe { plan.get(attribute, kind, &mut bytes) }?;
    Ok(usize::try_from(bytes[0]).unwrap_or(usize::MAX))
}
