//! Correctly rounded sums, whose bits do not depend on the ranks, the layout or the MPI.

use super::{DotAccumulator, MAX_RANKS, Narrow, Span, SumAccumulator};
use crate::extend::{
    Call, Elements, ElementsMut, PIECE, Scratch, Typed, bytes, require, signature,
};
use crate::op::{Max, Sum};
use crate::{Buffer, BufferMut, Comm, Result};

/// Among many ranks, the widest format of so many values costs less than finding a narrow one.
const FEW: usize = 8;

/// # Exact sums
///
/// Correctly rounded sums of `f64`, whose bits do not depend on the ranks or the MPI.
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
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// assert_eq!(world.exact_sum(&[1e300, 1.0, -1e300])?, world.size() as f64);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn exact_sum<B: Buffer<Element = f64> + ?Sized>(&self, terms: &B) -> Result<f64> {
        let terms = terms.lend();
        self.collective(signature!("exact_sum").part(&terms), |call| sum(call, &terms))
    }

    /// The [`exact_sum`](Self::exact_sum) of the products `a[i] × b[i]` of all ranks. The products
    /// are not rounded either, and may lie outside the range of `f64`.
    ///
    /// Collective. The lengths may differ between ranks, but not between `a` and `b`.
    ///
    /// In C: `MPI_Allreduce`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if `a` and `b` differ in length, or both have several
    /// axes and their shapes differ. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let dot = world.exact_dot(&[1e200, 2.0, -1e200], &[1e200, 3.0, 1e200])?;
    /// assert_eq!(dot, 6.0 * world.size() as f64);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn exact_dot<A, B>(&self, a: &A, b: &B) -> Result<f64>
    where
        A: Buffer<Element = f64> + ?Sized,
        B: Buffer<Element = f64> + ?Sized,
    {
        let a = a.lend();
        self.collective(signature!("exact_dot").part(&a), |call| dot(call, &a, &b.lend()))
    }

    /// Replaces each element with the [`exact_sum`](Self::exact_sum) of that element of all ranks.
    ///
    /// Values within about 20 decimal orders of each other travel as twice their bytes, and the full
    /// range of `f64` as up to 53 times. Up to eight values may always take the latter, which saves an
    /// exchange. The working memory is a few MiB at any length.
    ///
    /// Collective: the length must match.
    ///
    /// In C: `MPI_Allreduce`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut forces = [0.1_f64; 3];
    /// world.exact_all_reduce(&mut forces)?;
    /// assert_eq!(forces, [0.1 * world.size() as f64; 3]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn exact_all_reduce<B: BufferMut<Element = f64> + ?Sized>(
        &self,
        buf: &mut B,
    ) -> Result<()> {
        let mut buf = buf.lend_mut();
        self.collective(signature!("exact_all_reduce").buffer(&buf), |call| {
            sum_each(call, &mut buf)
        })
    }
}

fn sum(call: &Call<'_>, terms: &Elements<'_>) -> Result<f64> {
    let mut sum = SumAccumulator::new();
    for piece in terms.pieces() {
        sum.add(bytes::as_numbers(&terms.read(piece)?));
    }
    let mut words = sum.to_words();
    add_words(call, &mut words).map(|()| SumAccumulator::round(words))
}

fn dot(call: &Call<'_>, a: &Elements<'_>, b: &Elements<'_>) -> Result<f64> {
    require!(a.len() == b.len(), "the factors have {} and {} elements", a.len(), b.len())?;
    let shapes = (a.shape(), b.shape());
    require!(
        shapes.0.is_empty() || shapes.1.is_empty() || shapes.0 == shapes.1,
        "the factors have the shapes {shapes:?}"
    )?;
    let mut dot = DotAccumulator::new();
    for piece in a.pieces() {
        dot.add_products(
            bytes::as_numbers(&a.read(piece.clone())?),
            bytes::as_numbers(&b.read(piece)?),
        );
    }
    let mut words = dot.to_words();
    add_words(call, &mut words).map(|()| DotAccumulator::round(words))
}

/// The format of a piece follows from the span of all ranks' values, so all cut them in the same places.
fn sum_each(call: &Call<'_>, buf: &mut ElementsMut<'_>) -> Result<()> {
    check_size(call)?;
    for piece in buf.pieces() {
        let mut data = buf.edit(piece.clone())?;
        let values = bytes::as_values(&mut data, piece.len());
        let mut span: Span = Narrow::FULL_SPAN;
        // An empty buffer has no words to add, and meets the other ranks here.
        if values.is_empty() || values.len() > FEW || !call.joins_parts() {
            span = Narrow::span(values);
            call.reduce_in_place(&mut span.lend_mut(), &Typed::<i32, _>::new(Max))?;
        }
        let format = Narrow::new(span, call.size());
        let width = format.words_per_element();
        for values in values.chunks_mut(PIECE / size_of::<i64>() / width) {
            let mut scratch = Scratch::new(size_of_val(values) * width);
            let words = bytes::as_values(&mut scratch, values.len() * width);
            format.encode(values, words);
            add_words(call, words)?;
            format.decode(words, values);
        }
        data.store()?;
    }
    Ok(())
}

fn add_words(call: &Call<'_>, words: &mut [i64]) -> Result<()> {
    check_size(call)?;
    call.reduce_in_place(&mut words.lend_mut(), &Typed::<i64, _>::new(Sum))
}

fn check_size(call: &Call<'_>) -> Result<()> {
    require!(
        call.size() <= MAX_RANKS,
        "an exact sum takes at most {MAX_RANKS} ranks, not {}",
        call.size()
    )
}
