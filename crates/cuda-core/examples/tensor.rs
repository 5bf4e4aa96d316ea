//! A small tensor library: a matrix type that is erased over its elements, with shared storage and
//! views, an arena, and a layer that is captured once and replayed. Only its launches are `unsafe`.

use std::collections::HashMap;
use std::error::Error;
use std::ops::Range;

use cuda_core::arguments::{Nullable, in_place};
use cuda_core::element::ElementType;
use cuda_core::storage::{AnyMemory, SharedBuffer};
use cuda_core::{Buffer, Device, Kernel, LaunchConfig, Program, Stream, TensorElement, ViewMut};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SOURCE: &str = r#"
struct Layout { size_t rows, columns, row_stride, column_stride; };

template <class T> __global__ void linear(const T* a, Layout la, const T* b, Layout lb, const T* bias, T* c) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    size_t row = i / lb.columns, column = i % lb.columns;
    if (row >= la.rows) return;
    T sum = bias ? bias[column] : T(0);
    for (size_t k = 0; k < la.columns; k++)
        sum += a[row * la.row_stride + k * la.column_stride] * b[k * lb.row_stride + column * lb.column_stride];
    c[i] = sum;
}

template <class T> __global__ void relu(const T* x, T* y, size_t n) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] > T(0) ? x[i] : T(0);
}"#;

/// The element types that have kernels, and their names in C++.
const TYPES: [(ElementType, &str); 2] =
    [(ElementType::F32, "float"), (ElementType::I64, "long long")];

/// A matrix's shape, and its steps in elements.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Layout {
    rows: usize,
    columns: usize,
    row_stride: usize,
    column_stride: usize,
}

/// A matrix of any element type, in any kind of memory. Clones and views share the storage, which
/// always holds all that the layout reaches.
#[derive(Clone)]
struct Tensor {
    storage: SharedBuffer<u8, AnyMemory>,
    element: ElementType,
    element_bytes: usize,
    layout: Layout,
}

impl Tensor {
    fn transposed(&self) -> Self {
        let Layout { rows, columns, row_stride, column_stride } = self.layout;
        let layout = Layout {
            rows: columns,
            columns: rows,
            row_stride: column_stride,
            column_stride: row_stride,
        };
        Self { layout, ..self.clone() }
    }

    fn rows(&self, range: Range<usize>) -> Result<Self> {
        self.check_dense()?;
        let row_bytes = self.layout.columns * self.element_bytes;
        let storage = self.storage.slice(range.start * row_bytes..range.end * row_bytes)?;
        Ok(Self { storage, layout: Layout { rows: range.len(), ..self.layout }, ..*self })
    }

    fn check_dense(&self) -> Result<()> {
        let is_dense =
            (self.layout.row_stride, self.layout.column_stride) == (self.layout.columns, 1);
        if is_dense { Ok(()) } else { Err("the tensor is transposed".into()) }
    }

    fn check_elements<T: TensorElement>(&self) -> Result<()> {
        if self.element != T::ELEMENT_TYPE {
            return Err("the tensor has another element type".into());
        }
        self.check_dense()
    }

    fn elements_mut<T: TensorElement>(&mut self) -> Result<ViewMut<'_, T>> {
        self.check_elements::<T>()?;
        Ok(self.storage.get_mut().ok_or("the tensor's storage is shared")?.cast()?)
    }

    fn to_vec<T: TensorElement>(&self, stream: &Stream) -> Result<Vec<T>> {
        self.check_elements::<T>()?;
        Ok(stream.download(self.storage.view().cast()?)?)
    }
}

/// Hands out owned parts of one allocation, which lives until the last of them is dropped.
struct Arena(Buffer<u8>);

impl Arena {
    fn take(&mut self, bytes: usize) -> Result<Buffer<u8>> {
        let mut part = self.0.split_to(bytes.next_multiple_of(256))?;
        Ok(part.split_to(bytes)?)
    }
}

struct Backend {
    stream: Stream,
    arena: Arena,
    kernels: HashMap<(&'static str, ElementType), Kernel>,
}

impl Backend {
    fn new(device: &Device) -> Result<Self> {
        let all = ["linear", "relu"]
            .into_iter()
            .flat_map(|op| TYPES.map(|(element, cpp)| ((op, element), format!("{op}<{cpp}>"))));
        let program =
            all.clone().fold(Program::new(SOURCE), |program, (_, name)| program.export(name));
        let module = program.load(device)?;
        let kernels =
            all.map(|(key, name)| Ok((key, module.kernel(&name)?))).collect::<Result<_>>()?;
        let stream = device.stream_with_priority(-1)?;
        Ok(Self { arena: Arena(stream.alloc(1 << 20)?), stream, kernels })
    }

    fn kernel(&self, op: &'static str, element: ElementType) -> Result<&Kernel> {
        Ok(self.kernels.get(&(op, element)).ok_or("the element type has no kernels")?)
    }

    fn tensor<T: TensorElement>(&mut self, columns: usize, values: &[T]) -> Result<Tensor> {
        let mut buffer = self.arena.take(size_of_val(values))?.cast::<T>()?;
        self.stream.upload_into(values, &mut buffer)?;
        Ok(Tensor {
            storage: buffer.cast()?.into_any().into_shared(),
            element: T::ELEMENT_TYPE,
            element_bytes: size_of::<T>(),
            layout: dense(values.len() / columns, columns),
        })
    }

    /// `a` times `b`, with a bias added to each row if there is one.
    fn linear(&mut self, a: &Tensor, b: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let layout = dense(a.layout.rows, b.layout.columns);
        let is_one_row = |bias: &Tensor| {
            (bias.element, bias.layout.rows, bias.layout.columns) == (a.element, 1, layout.columns)
        };
        if (a.element, a.layout.columns) != (b.element, b.layout.rows)
            || !bias.is_none_or(is_one_row)
        {
            return Err("the tensors' types or shapes do not match".into());
        }
        bias.map(Tensor::check_dense).transpose()?;
        let len = layout.rows * layout.columns;
        let mut c = self.arena.take(len * a.element_bytes)?;
        let bias = Nullable(bias.map(|bias| &bias.storage));
        let args = (&a.storage, a.layout, &b.storage, b.layout, bias, &mut c);
        let kernel = self.kernel("linear", a.element)?;
        // SAFETY: the types and shapes match, and each storage holds all that its layout reaches.
        unsafe { self.stream.launch(kernel, LaunchConfig::for_len(len), args) }?;
        Ok(Tensor { storage: c.into_any().into_shared(), layout, ..*a })
    }

    /// Works in place, on a copy if the storage is shared.
    fn relu(&self, mut x: Tensor) -> Result<Tensor> {
        if x.storage.get_mut().is_none() {
            x.storage = self.stream.duplicate(&x.storage)?.into_any().into_shared();
        }
        let len = x.storage.len() / x.element_bytes;
        let (input, output) = in_place(x.storage.get_mut().ok_or("the copy is shared")?);
        let kernel = self.kernel("relu", x.element)?;
        // SAFETY: each of `len` threads reads one element, and then writes the same one.
        unsafe { self.stream.launch(kernel, LaunchConfig::for_len(len), (input, output, len)) }?;
        Ok(x)
    }
}

fn dense(rows: usize, columns: usize) -> Layout {
    Layout { rows, columns, row_stride: columns, column_stride: 1 }
}

/// Captures two layers that share their weights, and checks them on two inputs.
fn run_network<T>(backend: &mut Backend) -> Result<()>
where
    T: TensorElement + From<i16> + PartialEq + std::fmt::Debug,
{
    let parameters = backend.tensor(3, &[1, 2, 3, -4, 5, -6, 10, 20, 30].map(T::from))?;
    let (weights, bias) = (parameters.rows(0..2)?, parameters.rows(2..3)?);
    let mut input = backend.tensor(3, &[0; 3].map(T::from))?;

    let stream = backend.stream.clone();
    let (graph, output) = stream.capture_returning(|_| {
        let hidden = backend.linear(&input, &weights.transposed(), None)?;
        let hidden = backend.relu(hidden)?;
        backend.linear(&hidden, &weights, Some(&bias))
    })?;
    let mut step = graph.instantiate()?;

    for (values, expected) in [([1, 1, 1], [16, 32, 48]), ([0, 2, 0], [-26, 78, -18])] {
        stream.upload_into(&values.map(T::from), input.elements_mut()?)?;
        stream.replay(&mut step)?;
        let found = output.to_vec::<T>(&stream)?;
        if found != expected.map(T::from) {
            return Err(format!("{values:?} gave {found:?}, not {expected:?}").into());
        }
    }
    // The weights are shared, so this must leave them as they are.
    let clamped = backend.relu(weights.clone())?.to_vec::<T>(&stream)?;
    if (clamped[3], weights.to_vec::<T>(&stream)?[3]) != (T::from(0), T::from(-4)) {
        return Err("relu changed a shared tensor".into());
    }
    Ok(())
}

fn main() -> Result<()> {
    let mut backend = Backend::new(&Device::new(0)?)?;
    run_network::<f32>(&mut backend)?;
    run_network::<i64>(&mut backend)?;
    println!("A captured network of f32 and one of i64 ran in one arena; all results are exact.");
    Ok(())
}
