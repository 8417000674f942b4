//! A nonblocking all-reduce that is set up once and repeated.

use std::sync::Arc;
use std::{fmt, mem};

use smallbox::smallbox;

use super::request::{finish, test};
use crate::api::Comm;
use crate::exchange::{Signature, signature, site};
use crate::op::{Kernel, Op, Typed};
use crate::runtime::{Action, BoxedKernel, Collective, Handle, Kind};
use crate::types::{Buffer, Datatype, Owned, Result, error};

/// A nonblocking all-reduce with its own buffer, to be repeated. Make one with
/// [`Comm::plan_all_reduce`].
///
/// Dropping a plan waits for nobody.
///
/// ```
/// # use rankwise::op::Sum;
/// # rankwise::run(|world| {
/// let mut plan = world.plan_all_reduce(vec![1_usize], Sum)?;
/// for step in 0..10 {
///     plan.values_mut()?.fill(step);
///     plan.start()?;
///     assert_eq!(plan.wait()?, [step * world.size()]);
/// }
/// # Ok(()) });
/// ```
pub struct Plan<T> {
    comm: Comm,
    signature: Signature<'static>,
    kernel: Arc<dyn Kernel + Send>,
    /// Empty while an operation has them.
    values: Vec<T>,
    under_way: Option<Handle>,
}

/// # Plans
///
/// A nonblocking all-reduce that is set up once and repeated.
impl Comm {
    /// Sets up an all-reduce of `values` that can be started many times.
    ///
    /// Collective: the element type, the length and the op must match.
    ///
    /// In C: `MPI_Allreduce_init`.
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
    /// let mut plan = world.plan_all_reduce(vec![1_usize], Sum)?;
    /// plan.start()?;
    /// assert_eq!(plan.wait()?, [world.size()]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allreduce_init")]
    #[track_caller]
    pub fn plan_all_reduce<T: Datatype>(
        &self,
        values: Vec<T>,
        op: impl Op<T> + Send + 'static,
    ) -> Result<Plan<T>> {
        let signature = signature!("plan_all_reduce").buffer(&values.lend()).op(&op);
        self.collective(signature, |call| call.barrier().map(|()| call.open_mailboxes()))?;
        // Starts of different plans must not match, even where their arguments do.
        let (signature, kernel) =
            (signature.with(self.state.count.get()), Arc::new(Typed::new(op)));
        Ok(Plan { comm: self.clone(), signature, kernel, values, under_way: None })
    }
}

impl<T: Datatype> Plan<T> {
    /// The buffer: the inputs before a start, the results after a wait. Not collective.
    ///
    /// # Errors
    ///
    /// [`State`](crate::ErrorKind::State) between a start and its wait.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let mut plan = world.plan_all_reduce(vec![1_usize], Sum)?;
    /// plan.values_mut()?[0] = 5;
    /// plan.start()?;
    /// assert_eq!(plan.wait()?, [5 * world.size()]);
    /// # Ok(()) });
    /// ```
    pub fn values_mut(&mut self) -> Result<&mut [T]> {
        if self.under_way.is_some() {
            return Err(error!(State, "the plan is under way: wait for it first"));
        }
        Ok(&mut self.values)
    }

    /// Starts the all-reduce.
    ///
    /// Collective: all ranks must start the same plan.
    ///
    /// In C: `MPI_Start`.
    ///
    /// # Errors
    ///
    /// [`State`](crate::ErrorKind::State) if it is still under way. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let mut plan = world.plan_all_reduce(vec![1_usize], Sum)?;
    /// plan.start()?;
    /// assert_eq!(plan.wait()?, [world.size()]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Start")]
    #[track_caller]
    pub fn start(&mut self) -> Result<()> {
        let signature = self.signature.at(site!("Plan::start"));
        self.values_mut().map_err(|why| why.at(signature.site))?;
        self.under_way = Some(self.comm.call(Kind::Start, &signature, |call| {
            let data = Owned::new(mem::take(&mut self.values));
            let kernel: BoxedKernel = smallbox!(self.kernel.clone());
            let action = Action::Reduce { root: None };
            Ok(call.start_collective(Collective::new(
                call.number,
                signature,
                action,
                data,
                Some(kernel),
            )))
        })?);
        Ok(())
    }

    /// Moves the all-reduce on, and says whether [`wait`](Self::wait) would return at once.
    /// Not collective.
    ///
    /// In C: `MPI_Test`.
    ///
    /// # Errors
    ///
    /// [`State`](crate::ErrorKind::State) as in [every call](Comm#errors). An error of the operation
    /// itself comes from `wait`.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let mut plan = world.plan_all_reduce(vec![1_usize], Sum)?;
    /// plan.start()?;
    /// while !plan.test()? {
    ///     // Do other work.
    /// }
    /// assert_eq!(plan.wait()?, [world.size()]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Test")]
    pub fn test(&mut self) -> Result<bool> {
        self.under_way.as_ref().map_or(Ok(true), test)
    }

    /// Waits until the all-reduce is over, if one was started, and returns the buffer. Not collective.
    ///
    /// In C: `MPI_Wait`.
    ///
    /// # Errors
    ///
    /// [`Mismatch`](crate::ErrorKind::Mismatch) if the ranks have started different plans or calls. The
    /// others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let mut plan = world.plan_all_reduce(vec![1_usize], Sum)?;
    /// plan.start()?;
    /// assert_eq!(plan.wait()?, [world.size()]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Wait")]
    #[track_caller]
    pub fn wait(&mut self) -> Result<&mut [T]> {
        let site = site!("Plan::wait");
        if self.under_way.is_some() {
            let _busy = self.comm.runtime.enter()?;
            let handle = &mut self.under_way.take().expect("it is under way");
            let (mut data, outcome) = finish(handle, site);
            self.values = data.take_vec().0;
            outcome?;
        }
        Ok(&mut self.values)
    }
}

impl<T> fmt::Debug for Plan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("under_way", &self.under_way.is_some()).finish_non_exhaustive()
    }
}
