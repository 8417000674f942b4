//! Broadcasts.

use crate::api::Comm;
use crate::exchange::signature;
use crate::types::{Buffer, BufferMut, Datatype, Result};

impl Comm {
    /// Copies the root's buffer into every other rank's.
    ///
    /// Collective: the root, the element type and the length must match.
    ///
    /// In C: `MPI_Bcast`.
    #[doc(alias = "MPI_Bcast")]
    #[track_caller]
    pub fn broadcast<B: BufferMut + ?Sized>(&self, root: usize, buf: &mut B) -> Result<()> {
        let mut buf = buf.lend_mut();
        self.collective(signature!("broadcast").buffer(&buf).root(root), |call| {
            call.broadcast_buffer(root, &mut buf)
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
        let signature = signature!("broadcast_ragged").part(&values.lend()).root(root);
        self.collective(signature, |call| call.broadcast_ragged(root, values))
    }
}
