//! Broadcasts.

use crate::api::Comm;
use crate::exchange::signature;
use crate::types::{Buffer, BufferMut, Datatype, Result};

/// # Broadcasts
///
/// These copy the values of one rank, the root, to all.
impl Comm {
    /// Copies the root's buffer into every other rank's.
    ///
    /// Collective: the root, the element type and the length must match.
    ///
    /// In C: `MPI_Bcast`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut shape = if world.rank() == 0 { [600_u32, 800] } else { [0, 0] };
    /// world.broadcast(0, &mut shape)?;
    /// assert_eq!(shape, [600, 800]);
    /// # Ok(()) });
    /// ```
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
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors). After a lack of memory, only the root has its values.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut primes = if world.rank() == 0 { vec![2_u32, 3, 5] } else { Vec::new() };
    /// world.broadcast_ragged(0, &mut primes)?;
    /// assert_eq!(primes, [2, 3, 5]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Bcast")]
    #[track_caller]
    pub fn broadcast_ragged<T: Datatype>(&self, root: usize, values: &mut Vec<T>) -> Result<()> {
        let signature = signature!("broadcast_ragged").part(&values.lend()).root(root);
        self.collective(signature, |call| call.broadcast_ragged(root, values))
    }
}
