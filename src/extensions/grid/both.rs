//! Reduces along rows and columns at once.

use super::topology::Grid;
use crate::exchange::Payload;
use crate::extend::{Call, ElementsMut, Kernel, Signature, Typed, signature};
use crate::op::{Op, Operands};
use crate::runtime::Kind;
use crate::{BufferMut, Comm, Result};

impl Grid<2> {
    /// All-reduces `row` along this rank's row and `column` along its column. Between hosts the two
    /// wait for the network together, so short buffers take about the time of one.
    ///
    /// Collective over the grid: the element type, the length and the op must match within each row for
    /// `row`, and within each column for `column`.
    ///
    /// In C: `MPI_Allreduce`.
    ///
    /// # Errors
    ///
    /// [`Mismatch`](crate::ErrorKind::Mismatch) reaches only the row or column in which the calls
    /// differ, so pass it on with `?`. The others are [those of every call](crate::Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let grid = world.balanced_grid::<2>()?;
    /// let (mut across, mut down) = ([1_usize], [1_usize]);
    /// grid.all_reduce_row_and_column(&mut across, &mut down, Sum)?;
    /// assert_eq!([down[0], across[0]], grid.shape());
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn all_reduce_row_and_column<R, C, O>(
        &self,
        row: &mut R,
        column: &mut C,
        op: O,
    ) -> Result<()>
    where
        R: BufferMut + ?Sized,
        C: BufferMut + ?Sized,
        O: Op<R::Element> + Op<C::Element>,
    {
        let mut across = Line {
            comm: self.row(),
            signature: signature!("all_reduce_row_and_column: row").op::<R::Element, _>(&op),
            buf: row.lend_mut(),
            kernel: &Typed::<R::Element, _>::new(&op),
        };
        let mut down = Line {
            comm: self.column(),
            signature: signature!("all_reduce_row_and_column: column").op::<C::Element, _>(&op),
            buf: column.lend_mut(),
            kernel: &Typed::<C::Element, _>::new(&op),
        };
        let state = &self.comm().state;
        let _busy = self.comm().runtime.enter()?;
        // The profile makes a call wait at its start.
        if state.settings.profile || state.hosts.count() == 1 {
            return across
                .all_reduce(&mut |_| {}, &mut || {})
                .and(down.all_reduce(&mut |_| {}, &mut || {}));
        }
        // Every rank ends its row before it waits for its column, so no two wait for each other.
        let mut of_row = Ok(());
        let of_column =
            down.all_reduce(&mut |poll| of_row = across.all_reduce(&mut |_| {}, poll), &mut || {});
        of_row.and(of_column)
    }
}

/// The all-reduce along a row or a column.
struct Line<'a> {
    comm: &'a Comm,
    signature: Signature<'a>,
    buf: ElementsMut<'a>,
    kernel: &'a dyn Kernel,
}

impl Line<'_> {
    /// Makes it after `work`. A short one starts before that, and `work` gets a way to poll it.
    fn all_reduce(
        &mut self,
        work: &mut dyn FnMut(&mut dyn FnMut()),
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let signature = self.signature.buffer(&self.buf);
        Call::run(&self.comm.runtime, &self.comm.state, Kind::Collective, &signature, |call| {
            if !call.is_short_reduction(signature.bytes, self.kernel) {
                work(&mut || {});
                return call.reduce_in_place(&mut self.buf, self.kernel);
            }
            let mut data = self.buf.edit(0..self.buf.len())?;
            let len = data.len();
            call.exchange_during(
                len,
                Payload::reduce(Operands::InPlace(&mut data), self.kernel),
                &mut *work,
                meanwhile,
            )?;
            data.store()
        })
    }
}
