//! Work on demand.

use std::fmt;
use std::rc::Rc;

use super::dealing::{Balancer, Queue};
use crate::extend::signature;
use crate::sys::life;
use crate::{Comm, Result};

/// Tasks that go to whichever rank is free. Make them with [`Comm::tasks`].
///
/// A rank may claim any number of them, or none, and the others get the rest. Dropping this waits for
/// nobody, and sends the tasks that the host has no more use for to other hosts.
pub struct Tasks {
    comm: Comm,
    queue: Rc<Queue>,
    balancer: Option<Rc<Balancer>>,
}

/// # Tasks
///
/// Work that goes to whichever rank is free.
impl Comm {
    /// Deals out the tasks `0..count` on demand, each to exactly one rank. No rank is set aside for that.
    /// They go out in rising order on one host and roughly so on several, so put long ones first.
    ///
    /// Collective: the count must match.
    ///
    /// In C: `MPI_Fetch_and_op`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut tasks = world.tasks(5)?;
    /// let mut squares = [0; 5];
    /// while let Some(task) = tasks.claim()? {
    ///     squares[task] = task * task;
    /// }
    /// world.all_reduce(&mut squares, rankwise::op::Sum)?;
    /// assert_eq!(squares, [0, 1, 4, 9, 16]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Fetch_and_op")]
    #[track_caller]
    pub fn tasks(&self, count: usize) -> Result<Tasks> {
        let shown = format!("{count} tasks");
        let signature = signature!("tasks").detail(count as u64, &shown);
        self.collective(signature, |call| {
            let queue = Rc::new(Queue::open(call, count)?);
            let balancer = if queue.is_whole() {
                None
            } else {
                Some(Balancer::open(self, call, queue.clone())?)
            };
            Ok(Tasks { comm: self.clone(), queue, balancer })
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
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut tasks = world.tasks(10)?;
    /// let mut claims = 0;
    /// while tasks.claim()?.is_some() {
    ///     claims += 1;
    /// }
    /// assert_eq!(world.all_reduce_value(claims, rankwise::op::Sum)?, 10);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Fetch_and_op")]
    #[inline]
    #[track_caller]
    pub fn claim(&mut self) -> Result<Option<usize>> {
        let Some(balancer) = &self.balancer else { return Ok(self.queue.take()) };
        self.comm.message(signature!("claim"), |call| Ok(balancer.claim(call)))
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        let Some(balancer) = &self.balancer else { return };
        match self.comm.runtime.enter() {
            Ok(_busy) => life::shield(|| {
                // What has already reached this rank is handed over too.
                balancer.catch_up();
                balancer.leave();
                balancer.deal();
            }),
            Err(_) => balancer.leave(),
        }
    }
}

impl fmt::Debug for Tasks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tasks").finish_non_exhaustive()
    }
}
