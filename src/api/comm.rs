//! The communicator. Its calls are in the folders beside this file.

use std::fmt;
use std::rc::Rc;

use crate::exchange::Signature;
use crate::runtime::{Call, CommState, Kind, Runtime};
use crate::types::Result;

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
    pub(crate) runtime: Rc<Runtime>,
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

    /// Runs `body` as one blocking collective. All ranks get an error that it returns before its last exchange.
    pub(crate) fn collective<R>(
        &self,
        signature: Signature<'_>,
        body: impl FnOnce(&Call<'_>) -> Result<R>,
    ) -> Result<R> {
        self.call(Kind::Collective, &signature, body)
    }

    /// Runs `body` as a call that involves only some other ranks.
    pub(crate) fn message<R>(
        &self,
        signature: Signature<'_>,
        body: impl FnOnce(&Call<'_>) -> Result<R>,
    ) -> Result<R> {
        self.call(Kind::Message, &signature, body)
    }

    /// This is all that a program compiles for each call and type. The rest is compiled once.
    pub(crate) fn call<R>(
        &self,
        kind: Kind,
        signature: &Signature<'_>,
        body: impl FnOnce(&Call<'_>) -> Result<R>,
    ) -> Result<R> {
        let _busy = self.runtime.enter()?;
        let mut body = Some(body);
        let mut value = None;
        Call::run(&self.runtime, &self.state, kind, signature, &mut |call| {
            value = Some(body.take().expect("it runs once")(call)?);
            Ok(())
        })?;
        Ok(value.expect("the body has run"))
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
