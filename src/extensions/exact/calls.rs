//! Correctly rounded sums, whose bits do not depend on the ranks, the layout or the MPI.

use super::{DotAccumulator, MAX_RANKS, Narrow, Span, SumAccumulator};
use crate::api::{Comm, reduce_buffer};
use crate::exchange::Signature;
use crate::op::{Max, Sum, Typed};
use crate::runtime::Call;
use crate::types::{
    Buffer, BufferMut, PIECE, Result, Scratch, buffer, bytes, fitting, name, pieces_of, require,
};

impl Comm {
    /// The sum of all ranks' terms, rounded once, to nearest with ties to even. It has the same bits
    /// for any number of ranks and any order or split of the terms. It costs one short all-reduce.
    ///
    /// - A NaN, or infinities of both signs, give NaN. Otherwise an infinite term wins.
    /// - Finite terms give an infinity only if their exact total rounds to it.
    /// - A total of zero is −0.0 if there are terms and all are −0.0, and +0.0 otherwise.
    ///
    /// Collective. The lengths may differ.
    ///
    /// In C: `MPI_Allreduce`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// assert_eq!(world.exact_sum(&[1e300, 1.0, -1e300])?, world.size() as f64);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn exact_sum<B: Buffer<Element = f64> + ?Sized>(&self, terms: &B) -> Result<f64> {
        let len = buffer::len(terms);
        let signature = Signature::new(name!("exact_sum")).ragged::<f64>(len);
        self.collective(signature, self.can_be_exact(), |call| {
            let mut sum = SumAccumulator::new();
            for piece in pieces_of::<f64>(len) {
                buffer::values(terms, piece, |terms| sum.add(terms));
            }
            let mut words = sum.to_words();
            add_words(call, &mut words).map(|()| SumAccumulator::round(words))
        })
    }

    /// The [`exact_sum`](Self::exact_sum) of the products `a[i] × b[i]` of all ranks. The products
    /// are not rounded either, and may lie outside the range of `f64`.
    ///
    /// Collective. The lengths may differ between ranks, but not between `a` and `b`.
    ///
    /// In C: `MPI_Allreduce`.
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn exact_dot<A, B>(&self, a: &A, b: &B) -> Result<f64>
    where
        A: Buffer<Element = f64> + ?Sized,
        B: Buffer<Element = f64> + ?Sized,
    {
        let (len, other) = (buffer::len(a), buffer::len(b));
        let shapes = (a.axis_lengths(), b.axis_lengths());
        let alike = shapes.0.is_empty() || shapes.1.is_empty() || shapes.0 == shapes.1;
        let valid = require!(len == other, "the factors have {len} and {other} elements")
            .and_then(|()| require!(alike, "the factors have the shapes {shapes:?}"))
            .and_then(|()| self.can_be_exact());
        self.collective(Signature::new(name!("exact_dot")).ragged::<f64>(len), valid, |call| {
            let mut dot = DotAccumulator::new();
            for piece in pieces_of::<f64>(len) {
                buffer::values(a, piece.clone(), |a| {
                    buffer::values(b, piece, |b| dot.add_products(a, b));
                });
            }
            let mut words = dot.to_words();
            add_words(call, &mut words).map(|()| DotAccumulator::round(words))
        })
    }

    /// Replaces each element with the [`exact_sum`](Self::exact_sum) of that element of all ranks.
    ///
    /// Values within about 20 decimal orders of each other travel as twice their bytes, and the full
    /// range of `f64` as up to 53 times. The working memory is a few MiB at any length.
    ///
    /// Collective: the length must match.
    ///
    /// In C: `MPI_Allreduce`.
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn exact_all_reduce<B: BufferMut<Element = f64> + ?Sized>(
        &self,
        buf: &mut B,
    ) -> Result<()> {
        let signature = Signature::new(name!("exact_all_reduce")).buffer(buf);
        self.collective(signature, self.can_be_exact(), |call| {
            pieces_of::<f64>(buffer::len(buf)).try_for_each(|piece| {
                let len = piece.len();
                buffer::update(buf, piece, |data| sum_each(call, bytes::as_values(data, len)))
            })
        })
    }

    fn can_be_exact(&self) -> Result<()> {
        let size = self.size();
        require!(size <= MAX_RANKS, "an exact sum takes at most {MAX_RANKS} ranks, not {size}")
    }
}

fn add_words(call: &Call<'_>, words: &mut [i64]) -> Result<()> {
    reduce_buffer(call, words, &Typed::<i64, _>::new(Sum), None)
}

/// The format follows from the span of all ranks' values, so all cut them in the same places.
fn sum_each(call: &Call<'_>, values: &mut [f64]) -> Result<()> {
    let mut span: Span = Narrow::span(values);
    reduce_buffer(call, &mut span, &Typed::<i32, _>::new(Max), None)?;
    let format = Narrow::new(span, call.comm.raw.size);
    let width = format.words_per_element();
    values.chunks_mut(fitting::<i64>(PIECE) / width).try_for_each(|values| {
        Scratch::with(values.len() * width, |words| {
            format.encode(values, words);
            add_words(call, words).map(|()| format.decode(words, values))
        })
    })
}
