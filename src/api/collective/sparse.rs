//! Messages to a few ranks that do not know of them in advance.

use crate::api::Comm;
use crate::exchange::signature;
use crate::types::{Buffer, Datatype, Element, Result, Spare};

/// # Sparse exchange
///
/// Messages to a few ranks that do not expect them.
impl Comm {
    /// Sends each buffer to the rank that it is paired with. Returns the messages that were sent
    /// here, each with its source, sorted by source and then in the order in which they were given.
    ///
    /// A rank need not know who sends to it. Its number of messages grows with its peers, and only as
    /// the logarithm of `size()`. Messages may be empty, go to this rank itself, or share a destination.
    ///
    /// Collective, also for ranks that send nothing: the element type must match.
    ///
    /// In C: `MPI_Alltoallv`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if any rank names a destination that does not exist.
    /// Nothing is delivered then. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let arrived = world.sparse_exchange([(next, vec![1.5_f64, 2.5])])?;
    /// assert_eq!(arrived, [(previous, vec![1.5, 2.5])]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoallv")]
    #[track_caller]
    pub fn sparse_exchange<T: Datatype, B: Buffer<Element = T>>(
        &self,
        messages: impl IntoIterator<Item = (usize, B)>,
    ) -> Result<Vec<(usize, Vec<T>)>> {
        let buffers = Spare::from_iter(messages);
        let mut messages = Spare::from_iter(buffers.iter().map(|(dest, buf)| (*dest, buf.lend())));
        messages.sort_by_key(|(dest, _)| *dest);
        let len = messages.iter().map(|(_, buf)| buf.len()).sum();
        self.collective(signature!("sparse_exchange").ragged(Element::of::<T>(), len), |call| {
            call.sparse_exchange(&messages)
        })
    }
}
