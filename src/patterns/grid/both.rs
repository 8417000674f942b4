//! Reduces along rows and columns at once.

use super::topology::Grid;
use crate::api::collective::reduce_buffer;
use crate::base::error::Result;
use crate::base::hash::name;
use crate::check::signature::Signature;
use crate::data::buffer::{self, BufferMut};
use crate::data::bytes::Byte;
use crate::op::kernel::Kernel;
use crate::op::{Op, Typed};
use crate::runtime::call::{Call, Kind};
use crate::sys;
use crate::transport::doubling::Doubling;

impl Grid<2> {
    /// All-reduces `row` along this rank's row and `column` along its column. Between hosts the two
    /// wait for the network together, so short buffers take about the time of one.
    ///
    /// Collective over the grid: the element type, the length and the op must match within each row
    /// for `row`, and within each column for `column`. A mismatch is an error only in that row or
    /// column, so pass it on with `?`.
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
        let (runtime, down) = (self.comm().runtime, &self.column().state);
        self.row().collective(of_row, Ok(()), |across| {
            Call::run(runtime, down, Kind::Collective, of_column, Ok(()), |down| {
                // Every rank does the row's part of each stage first, so no two wait for each other.
                stage(across, row, &kernels.0, |first| {
                    stage(down, column, &kernels.1, |second| {
                        let first = first.map(|(comm, data)| Doubling::new(comm, data, &kernels.0));
                        let second =
                            second.map(|(comm, data)| Doubling::new(comm, data, &kernels.1));
                        across.all_reduce_together([first, second])
                    })
                })
            })
        })
    }
}

/// All-reduces `buf`, and leaves its step over the network to `cross` if it gains from that.
fn stage<B: BufferMut + ?Sized>(
    call: &Call<'_>,
    buf: &mut B,
    kernel: &impl Kernel,
    cross: impl FnOnce(Option<(&sys::Comm, &mut [Byte])>) -> Result<()>,
) -> Result<()> {
    if !call.is_latency_bound(call.signature.bytes, kernel) {
        reduce_buffer(call, buf, kernel, None)?;
        return cross(None);
    }
    buffer::update(buf, 0..buffer::len(buf), |data: &mut [Byte]| {
        let comm = call.begin_all_reduce(data, kernel)?;
        cross(comm.map(|comm| (comm, &mut *data)))?;
        call.end_all_reduce(data, kernel)
    })
}
