//! Starts nonblocking calls.

use smallbox::smallbox;

use super::request::Request;
use crate::api::{Comm, Tag};
use crate::exchange::{Signature, signature};
use crate::op::{Op, Typed};
use crate::runtime::{Action, BoxedKernel, Collective, Contents, Handle, Kind, SendMode};
use crate::types::{Buffer, Datatype, Owned, Result, bytes};

/// # Nonblocking calls
///
/// Each returns a [`Request`] at once, which owns the buffer until its `wait` hands that back.
impl Comm {
    /// Starts to send `values` to `dest`. Not collective.
    ///
    /// In C: `MPI_Isend`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let request = world.start_send(next, 0, vec![rank])?;
    /// assert_eq!(world.receive::<usize>(previous, 0)?, [previous]);
    /// let buffer = request.wait()?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Isend")]
    #[track_caller]
    pub fn start_send<T: Datatype>(
        &self,
        dest: usize,
        tag: impl Tag,
        values: Vec<T>,
    ) -> Result<Request<Vec<T>>> {
        self.start_send_as(signature!("start_send"), dest, tag, values)
    }

    pub(crate) fn start_send_as<T: Datatype>(
        &self,
        signature: Signature<'_>,
        dest: usize,
        tag: impl Tag,
        values: Vec<T>,
    ) -> Result<Request<Vec<T>>> {
        let contents = Contents::of_buffer(&values.lend());
        self.message(signature.part(&values.lend()), |call| {
            let to = call.address("destination", dest, tag.widen())?;
            // A profile has a line for each wait, which needs the handle.
            if !call.comm.settings.profile && call.send_at_once(to, &contents, bytes::of(&values)) {
                return Ok(Request::of_a_finished_call(values));
            }
            call.start_send(to, &contents, Owned::new(values), SendMode::Standard)
                .map(Request::of_values)
        })
    }

    /// Starts to receive a message with the type and the length of `values`, which it overwrites.
    /// Not collective.
    ///
    /// In C: `MPI_Irecv`.
    ///
    /// # Errors
    ///
    /// Any other message makes [`Request::wait`] return [`Data`](crate::ErrorKind::Data). The others
    /// are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let request = world.start_receive(previous, 0, vec![0_usize])?;
    /// world.send(next, 0, &[rank])?;
    /// assert_eq!(request.wait()?, [previous]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Irecv")]
    #[track_caller]
    pub fn start_receive<T: Datatype>(
        &self,
        source: usize,
        tag: impl Tag,
        values: Vec<T>,
    ) -> Result<Request<Vec<T>>> {
        let room = Contents::of_buffer(&values.lend());
        self.message(signature!("start_receive").part(&values.lend()), |call| {
            let from = call.address("source", source, tag.widen())?;
            Ok(Request::of_values(call.start_receive(from, &room, Owned::new(values))))
        })
    }

    /// Starts a barrier, which is over once all ranks have started it. Collective.
    ///
    /// In C: `MPI_Ibarrier`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let request = world.start_barrier()?;
    /// // Do other work.
    /// request.wait()?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Ibarrier")]
    #[track_caller]
    pub fn start_barrier(&self) -> Result<Request<()>> {
        let signature = signature!("start_barrier");
        self.start(signature, Action::Barrier, Owned::default(), None).map(Request::of_nothing)
    }

    /// Starts a [`broadcast`](Self::broadcast).
    ///
    /// Collective: the root, the element type and the length must match.
    ///
    /// In C: `MPI_Ibcast`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let request = world.start_broadcast(0, vec![world.rank() + 5])?;
    /// assert_eq!(request.wait()?, [5]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Ibcast")]
    #[track_caller]
    pub fn start_broadcast<T: Datatype>(
        &self,
        root: usize,
        values: Vec<T>,
    ) -> Result<Request<Vec<T>>> {
        let signature = signature!("start_broadcast").buffer(&values.lend()).root(root);
        self.start(signature, Action::Broadcast { root }, Owned::new(values), None)
            .map(Request::of_values)
    }

    /// Starts an [`all_reduce`](Self::all_reduce).
    ///
    /// Collective: the element type, the length and the op must match.
    ///
    /// In C: `MPI_Iallreduce`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let request = world.start_all_reduce(vec![1_usize], Sum)?;
    /// // Do other work.
    /// assert_eq!(request.wait()?, [world.size()]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Iallreduce")]
    #[track_caller]
    pub fn start_all_reduce<T: Datatype>(
        &self,
        values: Vec<T>,
        op: impl Op<T> + Send + 'static,
    ) -> Result<Request<Vec<T>>> {
        let signature = signature!("start_all_reduce").buffer(&values.lend()).op(&op);
        let kernel: BoxedKernel = smallbox!(Typed::new(op));
        self.start(signature, Action::Reduce { root: None }, Owned::new(values), Some(kernel))
            .map(Request::of_values)
    }

    /// Starts a [`reduce`](Self::reduce). The other ranks get their values back unchanged.
    ///
    /// Collective: the root, the element type, the length and the op must match.
    ///
    /// In C: `MPI_Ireduce`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let request = world.start_reduce(0, vec![1_usize], Sum)?;
    /// assert_eq!(request.wait()?, [if rank == 0 { size } else { 1 }]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Ireduce")]
    #[track_caller]
    pub fn start_reduce<T: Datatype>(
        &self,
        root: usize,
        values: Vec<T>,
        op: impl Op<T> + Send + 'static,
    ) -> Result<Request<Vec<T>>> {
        let signature = signature!("start_reduce").buffer(&values.lend()).op(&op).root(root);
        let kernel: BoxedKernel = smallbox!(Typed::new(op));
        self.start(signature, Action::Reduce { root: Some(root) }, Owned::new(values), Some(kernel))
            .map(Request::of_values)
    }

    fn start(
        &self,
        signature: Signature<'static>,
        action: Action,
        data: Owned,
        kernel: Option<BoxedKernel>,
    ) -> Result<Handle> {
        self.call(Kind::Start, &signature, |call| {
            if let Some(Err(why)) = signature.root.map(|root| call.check_rank("root", root)) {
                drop(call.start_collective(Collective::refused(
                    call.number,
                    signature,
                    why.clone(),
                )));
                return Err(why);
            }
            Ok(call.start_collective(Collective::new(call.number, signature, action, data, kernel)))
        })
    }
}
