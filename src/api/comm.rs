//! The communicator. Its calls are in the folders beside this file.

use std::fmt;
use std::rc::Rc;

use crate::exchange::Signature;
use crate::runtime::{Call, CommState, Kind, Runtime};
use crate::types::Result;

/// A group of ranks that communicate: all of a job's, or some of them.
///
/// Most programs need only these calls:
///
/// | Call | What it does |
/// |---|---|
/// | [`rank`](Self::rank), [`size`](Self::size) | say which rank this is, and how many there are |
/// | [`send`](Self::send), [`receive`](Self::receive) | pass a message from one rank to another |
/// | [`send_receive`](Self::send_receive) | sends and receives at once, as in a ring |
/// | [`all_reduce`](Self::all_reduce), [`all_reduce_value`](Self::all_reduce_value) | combine all ranks' values, on all |
/// | [`reduce`](Self::reduce) | combines them on one rank |
/// | [`broadcast`](Self::broadcast) | copies one rank's values to all |
/// | [`gather`](Self::gather), [`all_gather`](Self::all_gather) | collect all ranks' values, on one or on all |
/// | [`scatter`](Self::scatter) | gives each rank a part of one rank's values |
/// | [`barrier`](Self::barrier) | waits for all ranks |
/// | [`split`](Self::split) | makes communicators of fewer ranks |
///
/// All calls, by topic:
///
/// - The basics: [rank and size](#rank-and-size), [messages](#messages), [reductions](#reductions),
///   [broadcasts](#broadcasts), [gathers](#gathers), [scatters](#scatters), [splits](#splits).
/// - More collectives: [all to all](#all-to-all), [scans and reduce-scatter](#scans-and-reduce-scatter),
///   [batches](#batches), [parts with counts](#parts-with-counts), [gathers in place](#gathers-in-place),
///   [sparse exchange](#sparse-exchange), [shared failure](#shared-failure), [exact sums](#exact-sums).
/// - Without blocking: [nonblocking calls](#nonblocking-calls), [scopes](#scopes), [plans](#plans).
/// - Domains: [grids](#grids), [distributions](#distributions), [neighbours](#neighbours), [ghosts](#ghosts),
///   [migration](#migration).
/// - One-sided: [distributed arrays](#distributed-arrays), [shared tables](#shared-tables), [tasks](#tasks).
/// - With a feature: [along an axis](#along-an-axis) (`ndarray`), [objects](#objects) and
///   [object messages](#object-messages) (`serde`), [archives](#archives) and [files](#files) (`npy`).
/// - Around the calls: [reports](#reports), [regions](#regions), [threads](#threads),
///   [other MPI code](#beside-other-mpi-code).
///
/// In the examples, `world` is the communicator that [`run`](crate::run) lends, and `Sum` and `Max`
/// come from [`op`](crate::op). They hold on any number of ranks.
///
/// # Order and threads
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
///
/// # Errors
///
/// Any call can return these. Its own section on errors names only what it adds.
///
/// | Kind | Cause | Who gets it |
/// |---|---|---|
/// | [`Mismatch`](crate::ErrorKind::Mismatch) | The call, type, length, shape, op or root of a collective differs between ranks. | all ranks |
/// | [`Argument`](crate::ErrorKind::Argument) | An argument is wrong on some rank, such as an output of the wrong length. | all ranks of a blocking collective |
/// | [`Memory`](crate::ErrorKind::Memory) | Some rank has no memory for what the call needs. A few MiB are taken for granted, and their lack ends the job. | all ranks of a blocking collective |
/// | [`Data`](crate::ErrorKind::Data) | Bytes arrive that are no value of the type, such as a `bool` of 2. | the rank that receives them |
/// | [`State`](crate::ErrorKind::State) | MPI has ended, the call is made inside an op, or the communicator does not belong to the [`ThreadComm::run`](crate::ThreadComm::run) that is under way. | this rank |
/// | [`Mpi`](crate::ErrorKind::Mpi) | The MPI library reports an error. | this rank |
///
/// An error that all ranks get is the same on all and names the ranks at fault, and the communicator
/// stays usable. The other ranks cannot be told of `Mpi`, or of any error in a collective that
/// [skips the comparison](crate::Settings::skip_comparison). Such an error in a collective breaks the
/// communicator: make no further collectives on it.
///
/// A nonblocking collective reports a mismatch when it is waited for. A message reports an error
/// only on the rank that finds it: `Argument` if the peer is no rank, or the [tag](crate::Tag) is
/// out of range or an [`AnyTag`](crate::AnyTag) that the call does not take.
///
/// ```
/// # use rankwise::ErrorKind;
/// # rankwise::run(|world| {
/// let error = world.broadcast(world.size(), &mut [0_u8]).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Argument);
/// world.barrier()?;
/// # Ok(()) });
/// ```
#[derive(Clone)]
pub struct Comm {
    pub(crate) runtime: Rc<Runtime>,
    pub(crate) state: Rc<CommState>,
}

/// # Rank and size
///
/// Where this process stands in the communicator.
impl Comm {
    /// This rank's number, from 0 to `size() - 1`. Not collective.
    ///
    /// In C: `MPI_Comm_rank`.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// assert!(world.rank() < world.size());
    /// if world.rank() == 0 {
    ///     println!("only one rank prints this");
    /// }
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Comm_rank")]
    pub fn rank(&self) -> usize {
        self.state.raw.rank
    }

    /// The number of ranks. Not collective.
    ///
    /// In C: `MPI_Comm_size`.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// assert_eq!(world.all_reduce_value(1, Sum)?, world.size());
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Comm_size")]
    pub fn size(&self) -> usize {
        self.state.raw.size
    }

    /// Runs `body` as one blocking collective. All ranks get an error that it returns before its last exchange.
    #[inline]
    pub(crate) fn collective<R>(
        &self,
        signature: Signature<'_>,
        body: impl FnOnce(&Call<'_>) -> Result<R>,
    ) -> Result<R> {
        self.call(Kind::Collective, &signature, body)
    }

    /// Runs `body` as a call that involves only some other ranks.
    #[inline]
    pub(crate) fn message<R>(
        &self,
        signature: Signature<'_>,
        body: impl FnOnce(&Call<'_>) -> Result<R>,
    ) -> Result<R> {
        self.call(Kind::Message, &signature, body)
    }

    /// This is all that a program compiles for each call and type. The rest is compiled once.
    #[inline]
    pub(crate) fn call<R>(
        &self,
        kind: Kind,
        signature: &Signature<'_>,
        body: impl FnOnce(&Call<'_>) -> Result<R>,
    ) -> Result<R> {
        let _busy = self.runtime.enter()?;
        Call::run(&self.runtime, &self.state, kind, signature, body)
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
