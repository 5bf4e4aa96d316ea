//! The operations and their checks. All but one are methods of [`Communicator`] and of [`Group`].

use bytemuck::Pod;
use cuda_core::{Result, Stream, View, ViewMut};

use super::communicator::check_rank;
use super::operation::{Arithmetic, Call, Function, Operation};
use super::{Communicator, Group, Reducible, Reduction};
use crate::common::invalid;

/// Defines both methods from a body that checks the arguments and gives an [`Operation`]. The body's
/// first name is the communicator. Inputs, outputs and other arguments are divided by semicolons.
macro_rules! operations {
    ($(
        $(#[$attribute:meta])*
        fn $name:ident<T: $bound:ident>(
            $communicator:ident; $($input:ident)?; $($output:ident)?; $($other:ident: $type:ty),*
        ) $body:block
    )*) => {
        impl<'a> Operation<'a> {$(
            #[inline]
            fn $name<T: $bound>(
                $communicator: &Communicator,
                $($input: View<'a, T>,)? $($output: ViewMut<'a, T>,)? $($other: $type),*
            ) -> Result<Self> $body
        )*}

        impl Communicator {$(
            $(#[$attribute])*
            #[inline]
            pub fn $name<'a, T: $bound>(
                &self,
                stream: &Stream,
                $($input: impl Into<View<'a, T>>,)?
                $($output: impl Into<ViewMut<'a, T>>,)?
                $($other: $type),*
            ) -> Result<()> {
                let operation = Operation::$name(self, $($input.into(),)? $($output.into(),)? $($other),*);
                self.run(stream, operation?)
            }
        )*}

        impl<'a> Group<'a> {$(
            #[doc = concat!("Adds a [`Communicator::", stringify!($name), "`] to the group.")]
            pub fn $name<T: $bound>(
                &mut self,
                communicator: &'a Communicator,
                stream: &'a Stream,
                $($input: impl Into<View<'a, T>>,)?
                $($output: impl Into<ViewMut<'a, T>>,)?
                $($other: $type),*
            ) -> Result<()> {
                let operation =
                    Operation::$name(communicator, $($input.into(),)? $($output.into(),)? $($other),*);
                self.add(communicator, stream, operation?)
            }
        )*}
    };
}

operations! {
    /// Gives every rank the reduction of all ranks' inputs. The lengths are equal.
    #[doc(alias = "ncclAllReduce")]
    fn all_reduce<T: Reducible>(_communicator; input; output; reduction: Reduction) {
        check_lengths(("output", output.len()), 1, ("input", input.len()))?;
        let function = Function::AllReduce(arithmetic::<T>(reduction));
        Self::between(function, input.len(), Some(input), Some(output))
    }

    /// Replaces every rank's data with the reduction of all ranks'.
    fn all_reduce_in_place<T: Reducible>(_communicator; ; data; reduction: Reduction) {
        Self::in_place(Function::AllReduce(arithmetic::<T>(reduction)), data.len(), data, (0, 0))
    }

    /// Gives the root the reduction of all ranks' inputs. Other ranks' outputs are left alone, and
    /// may be empty.
    #[doc(alias = "ncclReduce")]
    fn reduce<T: Reducible>(communicator; input; output; reduction: Reduction, root: usize) {
        let function = Function::Reduce(arithmetic::<T>(reduction), communicator.peer("the root", root)?);
        let is_root = root == communicator.rank();
        if is_root || !output.is_empty() {
            check_lengths(("output", output.len()), 1, ("input", input.len()))?;
        }
        Self::between(function, input.len(), Some(input), is_root.then_some(output))
    }

    /// Replaces the root's data with the reduction of all ranks'. Other ranks' is left alone.
    fn reduce_in_place<T: Reducible>(communicator; ; data; reduction: Reduction, root: usize) {
        let function = Function::Reduce(arithmetic::<T>(reduction), communicator.peer("the root", root)?);
        Self::in_place(function, data.len(), data, (0, 0))
    }

    /// Gives every rank the root's input. Other ranks' inputs are not read, and may be empty.
    #[doc(alias = "ncclBroadcast")]
    fn broadcast<T: Pod>(communicator; input; output; root: usize) {
        let function = Function::Broadcast(communicator.peer("the root", root)?);
        let is_root = root == communicator.rank();
        if is_root || !input.is_empty() {
            check_lengths(("output", output.len()), 1, ("input", input.len()))?;
        }
        Self::between(function, bytes::<T>(output.len()), is_root.then_some(input), Some(output))
    }

    /// Replaces every rank's data with the root's.
    #[doc(alias = "ncclBcast")]
    fn broadcast_in_place<T: Pod>(communicator; ; data; root: usize) {
        let function = Function::Broadcast(communicator.peer("the root", root)?);
        Self::in_place(function, bytes::<T>(data.len()), data, (0, 0))
    }

    /// Gives every rank all ranks' inputs, in the order of the ranks. The output is `rank_count` times as
    /// long as the input.
    #[doc(alias = "ncclAllGather")]
    fn all_gather<T: Pod>(communicator; input; output;) {
        check_lengths(("output", output.len()), communicator.rank_count(), ("input", input.len()))?;
        Self::between(Function::AllGather, bytes::<T>(input.len()), Some(input), Some(output))
    }

    /// Divides the data into a part for each rank, and fills the other ranks' parts from theirs.
    fn all_gather_in_place<T: Pod>(communicator; ; data;) {
        let part = bytes::<T>(communicator.part_of("data", data.len())?);
        Self::in_place(Function::AllGather, part, data, (communicator.rank() * part, 0))
    }

    /// Reduces all ranks' inputs, and gives each rank its part of the result. The input is `ranks`
    /// times as long as the output.
    #[doc(alias = "ncclReduceScatter")]
    fn reduce_scatter<T: Reducible>(communicator; input; output; reduction: Reduction) {
        check_lengths(("input", input.len()), communicator.rank_count(), ("output", output.len()))?;
        let function = Function::ReduceScatter(arithmetic::<T>(reduction));
        Self::between(function, output.len(), Some(input), Some(output))
    }

    /// Divides the data into a part for each rank, and replaces this rank's part with the reduction
    /// of that part on all ranks.
    fn reduce_scatter_in_place<T: Reducible>(communicator; ; data; reduction: Reduction) {
        let part = communicator.part_of("data", data.len())?;
        let function = Function::ReduceScatter(arithmetic::<T>(reduction));
        Self::in_place(function, part, data, (0, bytes::<T>(communicator.rank() * part)))
    }

    /// Divides both views into a part for each rank. Part `j` of rank `i`'s input becomes part `i` of
    /// rank `j`'s output.
    #[doc(alias = "ncclAlltoAll")]
    fn all_to_all<T: Pod>(communicator; input; output;) {
        check_lengths(("output", output.len()), 1, ("input", input.len()))?;
        let part = bytes::<T>(communicator.part_of("input", input.len())?);
        Self::between(Function::AllToAll, part, Some(input), Some(output))
    }

    /// Sends the input to a rank, which must receive as many bytes. The stream may wait for that, so
    /// ranks that both send and receive do so in a [`group`](super::group).
    #[doc(alias = "ncclSend")]
    fn send<T: Pod>(communicator; input; ; to: usize) {
        let function = Function::Send(communicator.peer("the receiving rank", to)?);
        Self::between(function, bytes::<T>(input.len()), Some(input), None)
    }

    /// Fills the output with what a rank sends.
    #[doc(alias = "ncclRecv")]
    fn recv<T: Pod>(communicator; ; output; from: usize) {
        let function = Function::Receive(communicator.peer("the sending rank", from)?);
        Self::between(function, bytes::<T>(output.len()), None, Some(output))
    }
}

impl Communicator {
    /// As [`all_to_all`](Self::all_to_all), by way of a temporary copy of the data. A [`Group`]
    /// has no such method.
    pub fn all_to_all_in_place<'a, T: Pod>(
        &self,
        stream: &Stream,
        data: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let data = data.into();
        self.part_of("data", data.len())?;
        let mut input = stream.alloc::<T>(data.len())?;
        stream.copy(data.view(), &mut input)?;
        self.all_to_all(stream, &input, data)
    }

    /// A rank's number as NCCL takes it. The number of ranks was seen to fit.
    #[inline]
    fn peer(&self, what: &str, rank: usize) -> Result<i32> {
        check_rank(what, rank, self.rank_count()).map(|()| rank as i32)
    }

    /// The length of each rank's part of a view.
    #[inline]
    fn part_of(&self, name: &str, len: usize) -> Result<usize> {
        let ranks = self.rank_count();
        if len.is_multiple_of(ranks) {
            return Ok(len / ranks);
        }
        Err(invalid(format!(
            "the {name} has {len} elements, which {ranks} ranks cannot share equally"
        ))
        .with_advice("pad it to a multiple of the number of ranks"))
    }
}

impl<'a> Operation<'a> {
    #[inline]
    fn between<T: Pod>(
        function: Function,
        count: usize,
        input: Option<View<'a, T>>,
        output: Option<ViewMut<'a, T>>,
    ) -> Result<Self> {
        let input = input.map(View::cast).transpose()?;
        let output = output.map(ViewMut::cast).transpose()?;
        Ok(Self { call: Call { function, count, in_place: None }, input, output })
    }

    #[inline]
    fn in_place<T: Pod>(
        function: Function,
        count: usize,
        data: ViewMut<'a, T>,
        offsets: (usize, usize),
    ) -> Result<Self> {
        let call = Call { function, count, in_place: Some(offsets) };
        Ok(Self { call, input: None, output: Some(data.cast()?) })
    }
}

#[inline]
fn arithmetic<T: Reducible>(reduction: Reduction) -> Arithmetic {
    Arithmetic(T::DATA_TYPE, reduction.code(), size_of::<T>())
}

/// The size of `len` elements of a view, which cannot overflow.
#[inline]
fn bytes<T>(len: usize) -> usize {
    len * size_of::<T>()
}

/// Checks that one view is `times` as long as another. Each comes with its name.
#[inline]
fn check_lengths(long: (&str, usize), times: usize, short: (&str, usize)) -> Result<()> {
    if short.1.checked_mul(times) == Some(long.1) {
        return Ok(());
    }
    let ((long, long_len), (short, short_len)) = (long, short);
    let message = format!("the {long} has {long_len} elements and the {short} {short_len}");
    Err(invalid(message).with_advice(match times {
        1 => "make them equally long".to_owned(),
        _ => format!("make the {long} {times} times as long, a part for each rank"),
    }))
}
