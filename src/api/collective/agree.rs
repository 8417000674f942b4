//! Turns one rank's failure into an error on all.

use std::fmt::Display;

use crate::api::Comm;
use crate::exchange::signature;
use crate::types::{Result, error};

/// # Shared failure
///
/// One rank's failure becomes an error on all, so that none is left waiting.
impl Comm {
    /// This rank's value if `result` is `Ok` on all ranks. Collective.
    ///
    /// In C: `MPI_Allreduce`.
    ///
    /// # Errors
    ///
    /// [`Failed`](crate::ErrorKind::Failed) on all ranks if `result` is an error on any, with the
    /// lowest failing rank and its message. That is the alternate form, `{:#}`, in which anyhow gives
    /// all causes. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::ErrorKind;
    /// # rankwise::run(|world| {
    /// assert_eq!(world.agree("100".parse::<u32>())?, 100);
    ///
    /// let mesh = if world.rank() == 0 { Err("no such file") } else { Ok(()) };
    /// assert_eq!(world.agree(mesh).unwrap_err().kind(), ErrorKind::Failed);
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
