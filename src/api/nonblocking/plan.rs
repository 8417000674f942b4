//! A nonblocking all-reduce that is set up once and repeated.

use std::fmt;

use super::request::Handle;
use crate::api::comm::Comm;
use crate::base::error::{Result, error};
use crate::base::hash::name;
use crate::check::signature::{Signature, Site};
use crate::data::bytes::Owned;
use crate::data::datatype::Datatype;
use crate::op::kernel::Hints;
use crate::op::{Op, Typed};
use crate::runtime::call::Kind;
use crate::sys::{Action, ReduceKind};

/// A nonblocking all-reduce with its own buffer, to be repeated. Make one with
/// [`Comm::plan_all_reduce`].
///
/// On MPI 4 it is a persistent request, if the buffer fits one message. Otherwise each start is a
/// nonblocking call. Dropping a plan waits for nobody.
///
/// ```no_run
/// # rankwise::run(|world| {
/// let mut plan = world.plan_all_reduce(vec![0.0; 2], rankwise::op::Sum)?;
/// for step in 0..1000 {
///     plan.values_mut()?.fill(f64::from(step));
///     plan.start()?;
///     let sums = plan.wait()?;
/// }
/// # Ok(()) });
/// ```
pub struct Plan<T> {
    comm: Comm,
    handle: Handle,
    signature: Signature<'static>,
    hints: Hints,
    /// `None` while the flight has them.
    values: Option<Vec<T>>,
}

impl Comm {
    /// Sets up an all-reduce of `values` that can be started many times.
    ///
    /// Collective: the element type, the length and the op must match.
    #[track_caller]
    pub fn plan_all_reduce<T: Datatype>(
        &self,
        values: Vec<T>,
        op: impl Op<T> + Send + 'static,
    ) -> Result<Plan<T>> {
        let (signature, hints) =
            (Signature::new(name!("plan_all_reduce")).buffer(&values).op(&op), op.hints());
        let (index, values) = self.collective(signature, Ok(()), |call| {
            call.arrive()?;
            let mut requests = self.runtime.requests.borrow_mut();
            let index = requests.reserve();
            let body = &mut requests.get(index).body;
            body.set_kernel(Typed::new(op))?;
            body.swap(Owned::new(values));
            if signature.bytes <= self.reduction_piece::<T>(hints) {
                body.persist(&self.state.raw)?;
            }
            Ok((index, body.swap(Owned::default()).into_vec().0))
        })?;
        // Starts of different plans must not match, even where their arguments do.
        let signature = signature.with(self.state.count.get());
        let handle = Handle { runtime: self.runtime, index };
        Ok(Plan { comm: self.clone(), handle, signature, hints, values: Some(values) })
    }
}

impl<T: Datatype> Plan<T> {
    /// The buffer: the inputs before a start, the results after a wait. An error in between.
    /// Not collective.
    pub fn values_mut(&mut self) -> Result<&mut [T]> {
        self.values.as_deref_mut().ok_or_else(under_way)
    }

    /// Starts the all-reduce. An error if it is still under way.
    ///
    /// Collective: all ranks must start the same plan.
    #[track_caller]
    pub fn start(&mut self) -> Result<()> {
        let Self { comm, handle, signature, hints, values } = self;
        let signature = signature.at(Signature::new(name!("Plan::start")).site);
        let idle = values.as_ref().map(drop).ok_or_else(under_way);
        comm.call(Kind::Start, signature, idle, |call| {
            let values = values.take().expect("the plan is idle");
            comm.start_operation(
                call,
                handle.index,
                Action::Reduce(ReduceKind::All),
                values,
                *hints,
            )
        })
    }

    /// Moves the all-reduce on, and says whether [`wait`](Self::wait) would return at once.
    /// Not collective.
    pub fn test(&mut self) -> Result<bool> {
        if self.values.is_some() { Ok(true) } else { self.handle.test() }
    }

    /// Waits until the all-reduce is over, if one was started, and returns the buffer. Not collective.
    #[track_caller]
    pub fn wait(&mut self) -> Result<&mut [T]> {
        let site: Site = Signature::new(name!("Plan::wait")).site;
        if self.values.is_none() {
            let (values, outcome) = self.handle.complete(site)?;
            self.values = Some(values);
            outcome?;
        }
        self.values_mut()
    }
}

fn under_way() -> crate::base::error::Error {
    error!(State, "the plan is under way: wait for it first")
}

impl<T> fmt::Debug for Plan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("under_way", &self.values.is_none()).finish_non_exhaustive()
    }
}
