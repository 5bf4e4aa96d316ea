//! cuDNN's graph API called directly: a kept plan, with a kept workspace and variant pack.
//!
//! It chooses its engine by the rules that cuda-libs has. Its descriptors are never destroyed.

use std::ffi::c_void;
use std::ptr;

use cuda_core::sys_13::cudnn::{
    self, cudnnBackendAttributeName_t as Name, cudnnBackendAttributeType_t as Type,
    cudnnBackendDescriptorType_t as Kind, cudnnBackendNumericalNote_t as Note,
    cudnnDataType_t as DataType, cudnnPointwiseMode_t as Mode, cudnnReduceTensorOp_t as Reduce,
    cudnnStatus_t as Status,
};
use cuda_core::{Buffer, Stream};

use super::{Layer, Pass};

type Descriptor = *mut c_void;
const FLOAT: DataType = DataType::CUDNN_DATA_FLOAT;
const HALF: DataType = DataType::CUDNN_DATA_HALF;

/// A finalized descriptor. Each attribute has the name of a type, and an array.
macro_rules! describe {
    ($kind:ident { $($name:ident: $type:ident $values:expr),* $(,)? }) => {{
        let descriptor = blank(Kind::$kind);
        $(set(descriptor, Name::$name, Type::$type, &$values);)*
        finalize(descriptor).then_some(descriptor)
    }};
}

fn ok(status: Status) {
    assert_eq!(status, Status::CUDNN_STATUS_SUCCESS);
}

fn blank(kind: Kind) -> Descriptor {
    let mut descriptor = ptr::null_mut();
    // SAFETY: it writes one handle.
    ok(unsafe { cudnn::cudnnBackendCreateDescriptor(kind, &mut descriptor) });
    descriptor
}

fn set<T>(descriptor: Descriptor, name: Name, kind: Type, values: &[T]) {
    if !values.is_empty() {
        // SAFETY: each caller gives values of the type that it names.
        ok(unsafe {
            cudnn::cudnnBackendSetAttribute(
                descriptor,
                name,
                kind,
                values.len() as i64,
                values.as_ptr().cast(),
            )
        });
    }
}

fn get<T>(descriptor: Descriptor, name: Name, kind: Type, mut room: Vec<T>) -> Vec<T> {
    let (mut count, len) = (0, room.len() as i64);
    // SAFETY: each caller gives room of the type that it names.
    ok(unsafe {
        cudnn::cudnnBackendGetAttribute(
            descriptor,
            name,
            kind,
            len,
            &mut count,
            room.as_mut_ptr().cast(),
        )
    });
    room.truncate(count as usize);
    room
}

fn finalize(descriptor: Descriptor) -> bool {
    // SAFETY: no descriptor is ever destroyed.
    unsafe { cudnn::cudnnBackendFinalize(descriptor) == Status::CUDNN_STATUS_SUCCESS }
}

#[derive(Default)]
struct Graph {
    operations: Vec<Descriptor>,
    ids: Vec<i64>,
    addresses: Vec<u64>,
    tensors: i64,
}

impl Graph {
    /// `order` gives the axes, innermost first. With no address it is virtual, and with one element it
    /// is on the host.
    fn tensor(
        &mut self,
        data_type: DataType,
        shape: [usize; 4],
        order: [usize; 4],
        address: Option<u64>,
    ) -> Descriptor {
        let (shape, mut strides, mut len) = (shape.map(|size| size as i64), [0; 4], 1);
        order.into_iter().for_each(|axis| (strides[axis], len) = (len, len * shape[axis]));
        self.tensors += 1;
        self.ids.extend(address.map(|_| self.tensors));
        self.addresses.extend(address);
        describe!(CUDNN_BACKEND_TENSOR_DESCRIPTOR {
            CUDNN_ATTR_TENSOR_DATA_TYPE: CUDNN_TYPE_DATA_TYPE [data_type],
            CUDNN_ATTR_TENSOR_DIMENSIONS: CUDNN_TYPE_INT64 shape,
            CUDNN_ATTR_TENSOR_STRIDES: CUDNN_TYPE_INT64 strides,
            CUDNN_ATTR_TENSOR_UNIQUE_ID: CUDNN_TYPE_INT64 [self.tensors],
            CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT: CUDNN_TYPE_INT64 [16_i64],
            CUDNN_ATTR_TENSOR_IS_VIRTUAL: CUDNN_TYPE_BOOLEAN [address.is_none()],
            CUDNN_ATTR_TENSOR_IS_BY_VALUE: CUDNN_TYPE_BOOLEAN [len == 1],
        })
        .unwrap()
    }

    fn pointwise(
        &mut self,
        mode: Mode,
        precision: DataType,
        axis: &[i64],
        inputs: &[Descriptor],
        y: Descriptor,
    ) -> Descriptor {
        let settings = describe!(CUDNN_BACKEND_POINTWISE_DESCRIPTOR {
            CUDNN_ATTR_POINTWISE_MODE: CUDNN_TYPE_POINTWISE_MODE [mode],
            CUDNN_ATTR_POINTWISE_MATH_PREC: CUDNN_TYPE_DATA_TYPE [precision],
            CUDNN_ATTR_POINTWISE_AXIS: CUDNN_TYPE_INT64 axis,
        });
        let input = |at: usize| inputs.get(at..=at).unwrap_or_default();
        self.operations.extend(describe!(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR {
            CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR: CUDNN_TYPE_BACKEND_DESCRIPTOR [settings.unwrap()],
            CUDNN_ATTR_OPERATION_POINTWISE_XDESC: CUDNN_TYPE_BACKEND_DESCRIPTOR input(0),
            CUDNN_ATTR_OPERATION_POINTWISE_BDESC: CUDNN_TYPE_BACKEND_DESCRIPTOR input(1),
            CUDNN_ATTR_OPERATION_POINTWISE_TDESC: CUDNN_TYPE_BACKEND_DESCRIPTOR input(2),
            CUDNN_ATTR_OPERATION_POINTWISE_YDESC: CUDNN_TYPE_BACKEND_DESCRIPTOR [y],
        }));
        y
    }

    fn matmul(&mut self, [a, b, c]: [Descriptor; 3]) {
        let settings = describe!(CUDNN_BACKEND_MATMUL_DESCRIPTOR {
            CUDNN_ATTR_MATMUL_COMP_TYPE: CUDNN_TYPE_DATA_TYPE[FLOAT]
        });
        self.operations.extend(describe!(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR {
            CUDNN_ATTR_OPERATION_MATMUL_ADESC: CUDNN_TYPE_BACKEND_DESCRIPTOR[a],
            CUDNN_ATTR_OPERATION_MATMUL_BDESC: CUDNN_TYPE_BACKEND_DESCRIPTOR[b],
            CUDNN_ATTR_OPERATION_MATMUL_CDESC: CUDNN_TYPE_BACKEND_DESCRIPTOR[c],
            CUDNN_ATTR_OPERATION_MATMUL_DESC: CUDNN_TYPE_BACKEND_DESCRIPTOR[settings.unwrap()],
        }));
    }

    fn reduce(&mut self, operator: Reduce, x: Descriptor, y: Descriptor) {
        let settings = describe!(CUDNN_BACKEND_REDUCTION_DESCRIPTOR {
            CUDNN_ATTR_REDUCTION_COMP_TYPE: CUDNN_TYPE_DATA_TYPE[FLOAT],
            CUDNN_ATTR_REDUCTION_OPERATOR: CUDNN_TYPE_REDUCTION_OPERATOR_TYPE[operator],
        });
        self.operations.extend(describe!(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR {
            CUDNN_ATTR_OPERATION_REDUCTION_XDESC: CUDNN_TYPE_BACKEND_DESCRIPTOR[x],
            CUDNN_ATTR_OPERATION_REDUCTION_YDESC: CUDNN_TYPE_BACKEND_DESCRIPTOR[y],
            CUDNN_ATTR_OPERATION_REDUCTION_DESC: CUDNN_TYPE_BACKEND_DESCRIPTOR[settings.unwrap()],
        }));
    }
}

/// A handle on one stream.
pub struct Cudnn<'a> {
    stream: &'a Stream,
    handle: cudnn::cudnnHandle_t,
}

pub struct Plan {
    handle: cudnn::cudnnHandle_t,
    plan: Descriptor,
    pack: Descriptor,
    _workspace: Buffer<u8>,
}

impl Plan {
    /// # Safety
    ///
    /// The plan's buffers must be alive, and the device's context current.
    pub unsafe fn run(&self) {
        // SAFETY: by this function's contract.
        ok(unsafe { cudnn::cudnnBackendExecute(self.handle, self.plan, self.pack) });
    }
}

impl<'a> Cudnn<'a> {
    pub fn new(stream: &'a Stream) -> Self {
        let mut handle = ptr::null_mut();
        // SAFETY: the stream outlives the handle's use.
        unsafe {
            ok(cudnn::cudnnCreate(&mut handle));
            ok(cudnn::cudnnSetStream(handle, stream.as_raw().cast()));
        }
        Self { stream, handle }
    }

    /// The addresses are those of x, w, y and the bias. What cuda-libs does not fuse has no plan.
    pub fn convolution(&self, layer: &Layer, pass: Pass, addresses: [u64; 4]) -> Option<Plan> {
        let (data_type, order) =
            if layer.is_half { (HALF, [1, 3, 2, 0]) } else { (FLOAT, [3, 2, 1, 0]) };
        let (shapes, mut graph) = (layer.shapes(), Graph::default());
        let [x, w, y] =
            [0, 1, 2].map(|at| graph.tensor(data_type, shapes[at], order, Some(addresses[at])));
        let [padding, stride] = [layer.taps / 2, layer.stride].map(|value| [value as i64; 2]);
        let settings = describe!(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR {
            CUDNN_ATTR_CONVOLUTION_COMP_TYPE: CUDNN_TYPE_DATA_TYPE [FLOAT],
            CUDNN_ATTR_CONVOLUTION_CONV_MODE: CUDNN_TYPE_CONVOLUTION_MODE [cudnn::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION],
            CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS: CUDNN_TYPE_INT64 [2_i64],
            CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS: CUDNN_TYPE_INT64 padding,
            CUDNN_ATTR_CONVOLUTION_POST_PADDINGS: CUDNN_TYPE_INT64 padding,
            CUDNN_ATTR_CONVOLUTION_DILATIONS: CUDNN_TYPE_INT64 [1_i64; 2],
            CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES: CUDNN_TYPE_INT64 stride,
        })?;
        let (kind, first_attribute, tensors) = match pass {
            Pass::Silu => return None,
            Pass::Relu if layer.groups > 1 => return None,
            Pass::Forward | Pass::Relu => {
                let mut sums = y;
                if pass == Pass::Relu {
                    let bias = graph.tensor(
                        data_type,
                        [1, layer.filters, 1, 1],
                        order,
                        Some(addresses[3]),
                    );
                    let [product, biased] =
                        [(); 2].map(|()| graph.tensor(FLOAT, shapes[2], order, None));
                    graph.pointwise(
                        Mode::CUDNN_POINTWISE_ADD,
                        FLOAT,
                        &[],
                        &[product, bias],
                        biased,
                    );
                    graph.pointwise(Mode::CUDNN_POINTWISE_RELU_FWD, FLOAT, &[], &[biased], y);
                    sums = product;
                }
                (
                    Kind::CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                    Name::CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                    [w, x, sums],
                )
            }
            Pass::InputGradient => (
                Kind::CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                Name::CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                [w, x, y],
            ),
            Pass::FilterGradient => (
                Kind::CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                Name::CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                [w, x, y],
            ),
        };
        // Each pass numbers its attributes in a row: alpha, beta, the settings, w, x and y.
        let (operation, name) = (blank(kind), |at| Name(first_attribute.0 + at));
        set(operation, name(0), Type::CUDNN_TYPE_FLOAT, &[1.0_f32]);
        set(operation, name(1), Type::CUDNN_TYPE_FLOAT, &[0.0_f32]);
        for (at, descriptor) in (2..).zip([settings].into_iter().chain(tensors)) {
            set(operation, name(at), Type::CUDNN_TYPE_BACKEND_DESCRIPTOR, &[descriptor]);
        }
        assert!(finalize(operation));
        graph.operations.insert(0, operation);
        self.plan(&graph, layer.is_half)
    }

    /// Causal attention in `f16`. The addresses are those of q, k, v and the output.
    pub fn attention(&self, shape: [usize; 4], addresses: [u64; 4]) -> Option<Plan> {
        const ROWS: [usize; 4] = [3, 2, 1, 0];
        let ([batch, heads, positions, features], mut graph) = (shape, Graph::default());
        let [q, v, output] =
            [0, 2, 3].map(|at| graph.tensor(HALF, shape, ROWS, Some(addresses[at])));
        let k = graph.tensor(
            HALF,
            [batch, heads, features, positions],
            [2, 3, 1, 0],
            Some(addresses[1]),
        );
        let [scale, masked_score] =
            [(features as f32).powf(-0.5), f32::NEG_INFINITY].map(|value| {
                graph.tensor(FLOAT, [1; 4], ROWS, Some(Box::into_raw(Box::new(value)) as u64))
            });
        let [maximum, sum, logarithm, log_sum_exp] =
            [(); 4].map(|()| graph.tensor(FLOAT, [batch, heads, positions, 1], ROWS, None));
        let products = graph.tensor(FLOAT, [batch, heads, positions, positions], ROWS, None);
        let map = |graph: &mut Graph, mode, data_type, axis: &[i64], inputs: &[Descriptor]| {
            let y = graph.tensor(data_type, [batch, heads, positions, positions], ROWS, None);
            graph.pointwise(
                mode,
                if data_type == HALF { FLOAT } else { data_type },
                axis,
                inputs,
                y,
            )
        };
        graph.matmul([q, k, products]);
        let scores = map(&mut graph, Mode::CUDNN_POINTWISE_MUL, FLOAT, &[], &[products, scale]);
        let indices = [2, 3].map(|axis| {
            map(
                &mut graph,
                Mode::CUDNN_POINTWISE_GEN_INDEX,
                DataType::CUDNN_DATA_INT32,
                &[axis],
                &[scores],
            )
        });
        let mask = map(
            &mut graph,
            Mode::CUDNN_POINTWISE_CMP_GE,
            DataType::CUDNN_DATA_BOOLEAN,
            &[],
            &indices,
        );
        let scores = map(
            &mut graph,
            Mode::CUDNN_POINTWISE_BINARY_SELECT,
            FLOAT,
            &[],
            &[scores, masked_score, mask],
        );
        graph.reduce(Reduce::CUDNN_REDUCE_TENSOR_MAX, scores, maximum);
        let shifted = map(&mut graph, Mode::CUDNN_POINTWISE_SUB, FLOAT, &[], &[scores, maximum]);
        let powers = map(&mut graph, Mode::CUDNN_POINTWISE_EXP, FLOAT, &[], &[shifted]);
        graph.reduce(Reduce::CUDNN_REDUCE_TENSOR_ADD, powers, sum);
        graph.pointwise(Mode::CUDNN_POINTWISE_LOG, FLOAT, &[], &[sum], logarithm);
        graph.pointwise(Mode::CUDNN_POINTWISE_ADD, FLOAT, &[], &[maximum, logarithm], log_sum_exp);
        let weights = map(&mut graph, Mode::CUDNN_POINTWISE_DIV, HALF, &[], &[powers, sum]);
        graph.matmul([weights, v, output]);
        self.plan(&graph, true)
    }

    fn plan(&self, graph: &Graph, may_use_tensor_cores: bool) -> Option<Plan> {
        let operations = describe!(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR {
            CUDNN_ATTR_OPERATIONGRAPH_OPS: CUDNN_TYPE_BACKEND_DESCRIPTOR graph.operations,
            CUDNN_ATTR_OPERATIONGRAPH_HANDLE: CUDNN_TYPE_HANDLE [self.handle],
        })?;
        let heuristic = describe!(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR {
            CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH: CUDNN_TYPE_BACKEND_DESCRIPTOR[operations],
            CUDNN_ATTR_ENGINEHEUR_MODE: CUDNN_TYPE_HEUR_MODE
                [cudnn::cudnnBackendHeurMode_t::CUDNN_HEUR_MODE_A],
        })?;
        let descriptors = |of, name, kind, count| {
            get(
                of,
                name,
                Type::CUDNN_TYPE_BACKEND_DESCRIPTOR,
                (0..count).map(|_| blank(kind)).collect(),
            )
        };
        let is_allowed = |config: &Descriptor| {
            let engine = descriptors(
                *config,
                Name::CUDNN_ATTR_ENGINECFG_ENGINE,
                Kind::CUDNN_BACKEND_ENGINE_DESCRIPTOR,
                1,
            )[0];
            let notes = get(
                engine,
                Name::CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                Type::CUDNN_TYPE_NUMERICAL_NOTE,
                vec![Note(0); 32],
            );
            notes.into_iter().all(|note| match note {
                Note::CUDNN_NUMERICAL_NOTE_TENSOR_CORE => may_use_tensor_cores,
                Note::CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS
                | Note::CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION
                | Note::CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC => false,
                _ => true,
            })
        };
        let configs = descriptors(
            heuristic,
            Name::CUDNN_ATTR_ENGINEHEUR_RESULTS,
            Kind::CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
            128,
        );
        let plan = configs.into_iter().filter(is_allowed).find_map(|config| {
            describe!(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR {
                CUDNN_ATTR_EXECUTION_PLAN_HANDLE: CUDNN_TYPE_HANDLE[self.handle],
                CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG: CUDNN_TYPE_BACKEND_DESCRIPTOR[config],
            })
        })?;
        let bytes = get(
            plan,
            Name::CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
            Type::CUDNN_TYPE_INT64,
            vec![0_i64],
        )[0];
        let workspace = self.stream.alloc(bytes as usize).unwrap();
        let pack = describe!(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR {
            CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS: CUDNN_TYPE_INT64 graph.ids,
            CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS: CUDNN_TYPE_VOID_PTR graph.addresses,
            CUDNN_ATTR_VARIANT_PACK_WORKSPACE: CUDNN_TYPE_VOID_PTR [workspace.address()],
        })?;
        Some(Plan { handle: self.handle, plan, pack, _workspace: workspace })
    }
}
