//! An op with its element type erased, as the paths see it.

use std::ops::Deref;

use super::closure::is_nan;
use super::keys::Keys;
use crate::types::{Byte, Datatype, Inputs, Scalar, Scratch, bytes, vectorised};

/// Combines spans of elements.
pub(crate) trait Kernel: Sync {
    /// The bytes in one element.
    fn size(&self) -> usize;
    fn hints(&self) -> Hints;
    /// Sets each element of `out` to the left operand combined with the right one.
    fn combine(&self, out: &mut [Byte], inputs: Inputs<'_>);

    /// The fewest bytes that MPI can reduce by themselves. Only its own ops can split an element.
    fn unit(&self) -> usize {
        self.hints().builtin.map_or(self.size(), |builtin| builtin.size).max(1)
    }

    /// Leaves the result in both operands.
    fn combine_both(&self, left: &mut [Byte], right: &mut [Byte]) {
        self.combine(left, Inputs::Right(right));
        right.copy_from_slice(left);
    }
}

/// What a path may assume of an op.
#[derive(Clone, Copy)]
pub struct Hints {
    pub(crate) commutes: bool,
    /// An op of MPI's own that gives the same results on every MPI.
    pub(crate) builtin: Option<Builtin>,
    /// Or one that does so on keys that stand for the values.
    pub(crate) keys: Option<Keys>,
    pub(crate) compression: Compression,
}

impl Hints {
    pub(crate) const ORDERED: Self =
        Self { commutes: false, builtin: None, keys: None, compression: Compression::Dense };
    pub(crate) const COMMUTES: Self = Self { commutes: true, ..Self::ORDERED };

    pub(crate) fn adds_floats(&self) -> bool {
        self.builtin.is_some_and(|builtin| builtin.scalar == Scalar::Float)
    }

    /// After MPI's own sum, ranks may hold different NaNs. This makes them all the same one.
    ///
    /// That happens only to short buffers, where each rank does all additions itself. Of a long one
    /// MPI computes each element once, and a second pass over it would cost a quarter of the time.
    pub(crate) fn unify_nans(&self, data: &mut [Byte]) {
        match self.builtin {
            _ if data.len() > 16 << 10 => {}
            Some(Builtin { scalar: Scalar::Float, size: 4, .. }) => replace_nans(data, f32::NAN),
            Some(Builtin { scalar: Scalar::Float, .. }) => replace_nans(data, f64::NAN),
            _ => {}
        }
    }
}

fn replace_nans<F: Datatype + PartialOrd>(data: &mut [Byte], nan: F) {
    let values = bytes::as_values::<F>(data, data.len() / size_of::<F>());
    // A search that never stops early becomes vector code.
    if vectorised(|| values.iter().fold(false, |any, value| any | is_nan(value))) {
        for value in values.iter_mut().filter(|value| is_nan(*value)) {
            *value = nan;
        }
    }
}

impl<P: Deref<Target: Kernel> + Sync> Kernel for P {
    fn size(&self) -> usize {
        (**self).size()
    }

    fn hints(&self) -> Hints {
        (**self).hints()
    }

    fn combine(&self, out: &mut [Byte], inputs: Inputs<'_>) {
        (**self).combine(out, inputs);
    }
}

/// One of MPI's own ops, over scalars of `size` bytes.
#[derive(Clone, Copy)]
pub(crate) struct Builtin {
    pub(crate) op: BuiltinOp,
    pub(crate) scalar: Scalar,
    pub(crate) size: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum BuiltinOp {
    Sum,
    Min,
    Max,
    And,
    Or,
    Xor,
}

/// How elements cross the network.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Compression {
    Dense,
    /// Elements whose bytes are all zero are not sent. The element type has no padding.
    Sparse,
    /// The elements are `f64`, and travel as `f32`.
    Single,
}

/// One rank's side of a reduction.
pub(crate) enum Operands<'a> {
    /// The result replaces the input.
    InPlace(&'a mut [Byte]),
    /// The input and the output.
    Into(&'a [Byte], &'a mut [Byte]),
    /// The result goes elsewhere.
    SendOnly(&'a [Byte]),
}

impl<'a> Operands<'a> {
    /// `data` as the input, and as the output too if this rank `receives` the result.
    pub(crate) fn in_place_if(receives: bool, data: &'a mut [Byte]) -> Self {
        if receives { Self::InPlace(data) } else { Self::SendOnly(data) }
    }

    pub(crate) fn input(&self) -> &[Byte] {
        match self {
            Self::InPlace(data) => data,
            Self::Into(input, _) | Self::SendOnly(input) => input,
        }
    }

    pub(crate) fn output(&mut self) -> Option<&mut [Byte]> {
        match self {
            Self::InPlace(output) | Self::Into(_, output) => Some(output),
            Self::SendOnly(_) => None,
        }
    }

    /// The operands for a range of the bytes.
    #[inline]
    pub(crate) fn part(&mut self, range: std::ops::Range<usize>) -> Operands<'_> {
        match self {
            Self::InPlace(data) => Operands::InPlace(&mut data[range]),
            Self::Into(input, output) => Operands::Into(&input[range.clone()], &mut output[range]),
            Self::SendOnly(input) => Operands::SendOnly(&input[range]),
        }
    }

    /// Sets the output, if there is one, to the input combined with `other`, which may be the left operand.
    #[inline]
    pub(crate) fn absorb<K: Kernel + ?Sized>(&mut self, kernel: &K, other: &[Byte], is_left: bool) {
        let (out, inputs) = match self {
            Self::InPlace(data) if is_left => (data, Inputs::Left(other)),
            Self::InPlace(data) => (data, Inputs::Right(other)),
            Self::Into(own, out) if is_left => (out, Inputs::Both(other, own)),
            Self::Into(own, out) => (out, Inputs::Both(own, other)),
            Self::SendOnly(_) => return,
        };
        kernel.combine(out, inputs);
    }

    /// The same with an output in `spare`, if there is none.
    pub(crate) fn or_into(self, spare: &'a mut Option<Scratch>) -> Self {
        let Self::SendOnly(input) = self else { return self };
        Self::Into(input, spare.insert(Scratch::new(input.len())))
    }

    /// The same with the input copied to the output, if those are apart.
    pub(crate) fn into_place(mut self) -> Self {
        self.pass_through();
        if let Self::Into(_, output) = self { Self::InPlace(output) } else { self }
    }

    /// Makes the input the result.
    #[inline]
    pub(crate) fn pass_through(&mut self) {
        if let Self::Into(input, output) = self {
            output.copy_from_slice(input);
        }
    }
}
