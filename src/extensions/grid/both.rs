//! Reduces along rows and columns at once.

use super::topology::Grid;
use crate::api::reduce_buffer;
use crate::exchange::{Payload, Signature};
use crate::op::{Kernel, Op, Operands, Typed};
use crate::runtime::{Call, Kind};
use crate::types::{BufferMut, Result, buffer, name};

impl Grid<2> {
    /// All-reduces `row` along this rank's row and `column` along its column. Between hosts the two
    /// wait for the network together, so short buffers take about the time of one.
    ///
    /// Collective over the grid: the element type, the length and the op must match within each row
    /// for `row`, and within each column for `column`. A mismatch is an error only in that row or
    /// column, so pass it on with `?`.
    ///
    /// In C: `MPI_Allreduce`.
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
        let of_row = Signature::new(name!("all_reduce_row_and_column: row"))
            .buffer(row)
            .op::<R::Element, _>(&op);
        let of_column = Signature::new(name!("all_reduce_row_and_column: column"))
            .buffer(column)
            .op::<C::Element, _>(&op);
        let kernels = (Typed::<R::Element, _>::new(&op), Typed::<C::Element, _>::new(&op));
        let (runtime, settings) = (self.comm().runtime, self.comm().state.settings);
        let _busy = runtime.enter()?;
        let mut across = |meanwhile: &mut dyn FnMut()| {
            Call::run(runtime, &self.row().state, Kind::Collective, of_row, Ok(()), |call| {
                all_reduce_during(call, row, &kernels.0, |_| Ok(()), meanwhile)
            })
        };
        let mut down = |work: &mut dyn FnMut(&mut dyn FnMut()) -> Result<()>| {
            Call::run(runtime, &self.column().state, Kind::Collective, of_column, Ok(()), |call| {
                all_reduce_during(call, column, &kernels.1, work, &mut || {})
            })
        };
        // Every rank ends its row before it waits for its column, so no two wait for each other.
        // The profile makes a call wait at its start.
        match settings.profile || self.comm().state.hosts.count() == 1 {
            true => across(&mut || {}).and(down(&mut |_| Ok(()))),
            false => down(&mut across),
        }
    }
}

/// All-reduces `buf` after `work`. A short one starts before it, and `work` gets a way to poll it.
fn all_reduce_during<B: BufferMut + ?Sized>(
    call: &Call<'_>,
    buf: &mut B,
    kernel: &impl Kernel,
    work: impl FnOnce(&mut dyn FnMut()) -> Result<()>,
    meanwhile: &mut dyn FnMut(),
) -> Result<()> {
    if !call.is_short_reduction(call.signature.bytes, kernel) {
        return work(&mut || {}).and(reduce_buffer(call, buf, kernel, None));
    }
    let mut other = Ok(());
    let own = buffer::update(buf, 0..buffer::len(buf), |data| {
        let (len, operands) = (data.len(), Operands::InPlace(data));
        let payload = Payload { operands, kernel: Some(kernel) };
        call.exchange_during(len, payload, |poll| other = work(poll), meanwhile)
    });
    other.and(own)
}
