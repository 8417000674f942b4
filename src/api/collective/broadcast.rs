//! Broadcasts.

use crate::api::Comm;
use crate::base::{Result, name};
use crate::check::Signature;
use crate::data::{BufferMut, Datatype, buffer, bytes, pieces_of};
use crate::runtime::Call;

impl Comm {
    /// Copies the root's buffer into every other rank's.
    ///
    /// Collective: the root, the element type and the length must match.
    #[inline]
    #[track_caller]
    pub fn broadcast<B: BufferMut + ?Sized>(&self, root: usize, buf: &mut B) -> Result<()> {
        let signature = Signature::new(name!("broadcast")).buffer(buf).root(root);
        self.collective(signature, self.has("root", root), |call| broadcast_buffer(call, root, buf))
    }

    /// Makes every rank's `Vec` equal to the root's, whatever their lengths were.
    ///
    /// Collective: the root and the element type must match.
    #[track_caller]
    pub fn broadcast_ragged<T: Datatype>(&self, root: usize, values: &mut Vec<T>) -> Result<()> {
        let signature =
            Signature::new(name!("broadcast_ragged")).ragged::<T>(values.len()).root(root);
        self.collective(signature, self.has("root", root), |call| {
            let len = broadcast_value(call, root, values.len())?;
            bytes::resize(values, len)?;
            broadcast_buffer(call, root, values)
        })
    }
}

#[inline(always)]
fn broadcast_buffer<B: BufferMut + ?Sized>(
    call: &Call<'_>,
    root: usize,
    buf: &mut B,
) -> Result<()> {
    pieces_of::<B::Element>(buffer::len(buf)).try_for_each(|range| {
        match root == call.comm.raw.rank {
            true => buffer::lend_copy(buf, range, |data| call.broadcast(root, data)),
            false => buffer::fill(buf, range, |data| call.broadcast(root, data)),
        }
    })
}

#[inline]
pub(crate) fn broadcast_value<T: Datatype>(call: &Call<'_>, root: usize, value: T) -> Result<T> {
    let mut values = [value];
    bytes::overwrite(&mut values, |data| call.broadcast(root, data))?;
    Ok(values[0])
}
