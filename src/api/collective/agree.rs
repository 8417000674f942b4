//! Turns one rank's failure into an error on all.

use std::fmt::Display;

use crate::api::Comm;
use crate::exchange::signature;
use crate::types::{Result, error};

impl Comm {
    /// This rank's value if `result` is `Ok` on all ranks. Otherwise all get the same error, of the
    /// kind [`Failed`](crate::ErrorKind::Failed), with the lowest failing rank and its message.
    /// That is the alternate form, `{:#}`, in which anyhow gives all causes. Collective.
    ///
    /// In C: `MPI_Allreduce`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// let mesh = world.agree(std::fs::read(format!("mesh.{}", world.rank())))?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn agree<T, E: Display>(&self, result: Result<T, E>) -> Result<T> {
        let result = result.map_err(|why| error!(Failed, "{why:#}"));
        let own = result.as_ref().map(drop).map_err(Clone::clone);
        self.collective(signature!("agree"), |call| call.share_outcome(own))?;
        result
    }
}
