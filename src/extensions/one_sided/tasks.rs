//! Work on demand.

use std::fmt;
use std::rc::Rc;

use super::dealing::{Balancer, Queue};
use crate::api::Comm;
use crate::exchange::Signature;
use crate::runtime::Kind;
use crate::sys::life;
use crate::types::{Result, name};

/// Tasks that go to whichever rank is free. Make them with [`Comm::tasks`].
///
/// A rank may claim any number of them, or none, and the others get the rest. Dropping this waits for nobody.
pub struct Tasks {
    comm: Comm,
    queue: Rc<Queue>,
    balancer: Option<Rc<Balancer>>,
}

impl Comm {
    /// Deals out the tasks `0..count` on demand, each to exactly one rank. No rank is set aside for that.
    /// They go out in rising order on one host and roughly so on several, so put long ones first.
    ///
    /// Collective: the count must match.
    ///
    /// In C: `MPI_Fetch_and_op`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| { let solve = |_: usize| 1.0;
    /// let (mut tasks, mut results) = (world.tasks(1000)?, vec![0.0; 1000]);
    /// while let Some(task) = tasks.claim()? {
    ///     results[task] = solve(task);
    /// }
    /// world.all_reduce(&mut results, rankwise::op::Sum)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Fetch_and_op")]
    #[track_caller]
    pub fn tasks(&self, count: usize) -> Result<Tasks> {
        let shown = format!("{count} tasks");
        let signature = Signature::new(name!("tasks")).detail(count as u64, &shown);
        self.collective(signature, Ok(()), |call| {
            let queue = Rc::new(Queue::open(call, count)?);
            let balancer = (!queue.is_whole()).then(|| Balancer::open(call, queue.clone()));
            Ok(Tasks { comm: self.clone(), queue, balancer: balancer.transpose()? })
        })
    }
}

impl Tasks {
    /// The next task for this rank, or `None` once all have been claimed. Not collective.
    ///
    /// On one host this is one atomic operation. On several, each host starts with its share. A rank whose
    /// host has used that up waits until others claim again, or wait in any call of rankwise's. None
    /// of them may meanwhile block in [other MPI code](Comm#beside-other-mpi-code) that waits for this rank.
    ///
    /// In C: `MPI_Fetch_and_op`.
    #[doc(alias = "MPI_Fetch_and_op")]
    #[inline]
    #[track_caller]
    pub fn claim(&mut self) -> Result<Option<usize>> {
        let Some(balancer) = &self.balancer else { return Ok(self.queue.take()) };
        self.comm.call(Kind::Message, Signature::new(name!("claim")), Ok(()), |call| {
            let Some((task, was_last)) = balancer.take() else { return Ok(balancer.wait(call)) };
            if was_last || call.runtime.services.is_due() {
                call.runtime.serve_all_that_has_arrived();
            }
            Ok(Some(task))
        })
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        let Some(balancer) = &self.balancer else { return };
        balancer.leave();
        if let Ok(_busy) = self.comm.runtime.enter() {
            life::shield(|| self.comm.runtime.serve_other_ranks());
        }
    }
}

impl fmt::Debug for Tasks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tasks").finish_non_exhaustive()
    }
}
