//! The communicator. Its calls are in the folders beside this file.

use std::fmt;
use std::rc::Rc;

use crate::exchange::Signature;
use crate::runtime::{Call, CommState, Kind, Runtime};
use crate::types::{Datatype, Name, Result, bytes, require};

/// A group of ranks that communicate: all of a job's, or some of them.
///
/// A *collective* call must be made by all ranks of the communicator. Two ranks must make the
/// blocking collectives that they share in the same order, on whichever communicators. Nonblocking
/// ones need the same order only on each communicator.
///
/// A clone is another handle to the same communicator, and dropping one never waits for a peer.
/// A `Comm` stays on its thread. Give other threads copies of [`rank`](Self::rank) and
/// [`size`](Self::size), or a communicator of their own with [`for_thread`](Self::for_thread).
///
/// ```compile_fail,E0277
/// rankwise::run(|world| {
///     std::thread::scope(|scope| { scope.spawn(|| world.barrier()); });
///     Ok(())
/// });
/// ```
#[derive(Clone)]
pub struct Comm {
    pub(crate) runtime: &'static Runtime,
    pub(crate) state: Rc<CommState>,
}

impl Comm {
    /// This rank's number, from 0 to `size() - 1`. Not collective.
    ///
    /// In C: `MPI_Comm_rank`.
    #[doc(alias = "MPI_Comm_rank")]
    pub fn rank(&self) -> usize {
        self.state.raw.rank
    }

    /// The number of ranks. Not collective.
    ///
    /// In C: `MPI_Comm_size`.
    #[doc(alias = "MPI_Comm_size")]
    pub fn size(&self) -> usize {
        self.state.raw.size
    }

    /// Runs `body` as one blocking collective, if this rank's arguments are `valid`.
    #[inline(always)]
    pub(crate) fn collective<'a, R>(
        &'a self,
        signature: Signature<'a>,
        valid: Result<()>,
        body: impl FnOnce(&Call<'a>) -> Result<R>,
    ) -> Result<R> {
        self.call(Kind::Collective, signature, valid, body)
    }

    #[inline(always)]
    pub(crate) fn call<'a, R>(
        &'a self,
        kind: Kind,
        signature: Signature<'a>,
        valid: Result<()>,
        body: impl FnOnce(&Call<'a>) -> Result<R>,
    ) -> Result<R> {
        let _busy = self.runtime.enter()?;
        Call::run(self.runtime, &self.state, kind, signature, valid, body)
    }

    /// The `len` elements that the collective `name` is to return. If there is no memory for them,
    /// this rank turns the call down, which tells the others.
    #[track_caller]
    pub(crate) fn output<T: Datatype>(&self, name: &'static Name, len: usize) -> Result<Vec<T>> {
        let signature = Signature::new(name);
        bytes::zeroed(len).or_else(|why| self.collective(signature, Err(why), |_| unreachable!()))
    }

    /// Whether there is such a rank. `role` is what the user calls it.
    #[inline(always)]
    pub(crate) fn has(&self, role: &str, rank: usize) -> Result<()> {
        let size = self.size();
        require!(rank < size, "{role} {rank} is out of range for a communicator of size {size}")
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}

/// Whether an output of `len` elements is the one that is `needed`.
#[inline(always)]
pub(crate) fn output_fits(len: usize, needed: usize) -> Result<()> {
    require!(len == needed, "the output has {len} elements, but {needed} are needed")
}
