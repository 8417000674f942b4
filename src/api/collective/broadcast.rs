//! Broadcasts.

use crate::api::Comm;
use crate::exchange::Signature;
use crate::types::{BufferMut, Datatype, Result, buffer, name, pieces_of};

impl Comm {
    /// Copies the root's buffer into every other rank's.
    ///
    /// Collective: the root, the element type and the length must match.
    ///
    /// In C: `MPI_Bcast`.
    #[doc(alias = "MPI_Bcast")]
    #[track_caller]
    pub fn broadcast<B: BufferMut + ?Sized>(&self, root: usize, buf: &mut B) -> Result<()> {
        let signature = Signature::new(name!("broadcast")).buffer(buf).root(root);
        self.collective(signature, self.has("root", root), |call| {
            pieces_of::<B::Element>(buffer::len(buf)).try_for_each(|range| {
                match root == self.rank() {
                    true => buffer::lend_copy(buf, range, |data| call.broadcast(root, data)),
                    false => buffer::fill(buf, range, |data| call.broadcast(root, data)),
                }
            })
        })
    }

    /// Makes every rank's `Vec` equal to the root's, whatever their lengths were.
    ///
    /// Collective: the root and the element type must match.
    ///
    /// In C: `MPI_Bcast`.
    #[doc(alias = "MPI_Bcast")]
    #[track_caller]
    pub fn broadcast_ragged<T: Datatype>(&self, root: usize, values: &mut Vec<T>) -> Result<()> {
        let signature =
            Signature::new(name!("broadcast_ragged")).ragged::<T>(values.len()).root(root);
        self.collective(signature, self.has("root", root), |call| {
            call.broadcast_ragged(root, values)
        })
    }
}
