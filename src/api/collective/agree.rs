//! Turns one rank's failure into an error on all.

use std::fmt::Display;

use super::broadcast::broadcast_value;
use super::reduce::reduce_buffer;
use crate::api::comm::Comm;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::hash::name;
use crate::check::signature::Signature;
use crate::data::bytes;
use crate::op::{self, Typed};
use crate::runtime::call::Call;
use crate::sys::life;

/// The number of ranks that failed, and the lowest of them, here and in the world.
type Tally = [usize; 3];

impl Comm {
    /// This rank's value if `result` is `Ok` on all ranks. Otherwise all get the same error, of the
    /// kind [`ErrorKind::Failed`], with the lowest failing rank and its message. Collective.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// let mesh = world.agree(std::fs::read(format!("mesh.{}", world.rank())))?;
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn agree<T, E: Display>(&self, result: Result<T, E>) -> Result<T> {
        let message = result.as_ref().err().map(E::to_string);
        self.collective(Signature::new(name!("agree")), Ok(()), |call| {
            all_fine(call, ErrorKind::Failed, message)
        })?;
        Ok(result.ok().expect("this rank's failure is everyone's"))
    }
}

/// An error of `kind` on all ranks if any has a `message`.
pub(crate) fn all_fine(call: &Call<'_>, kind: ErrorKind, message: Option<String>) -> Result<()> {
    let mut tally: [Tally; 1] =
        [[message.is_some().into(), call.comm.raw.rank, life::world_rank()]];
    let merge = |a: Tally, b: Tally| if a[0] > 0 { [a[0] + b[0], a[1], a[2]] } else { b };
    reduce_buffer(call, &mut tally, &Typed::new(op::from_fn(merge)), None)?;
    let [[count, first, world_rank]] = tally;
    if count == 0 {
        return Ok(());
    }
    let mut text = message.unwrap_or_default().into_bytes();
    text.resize(broadcast_value(call, first, text.len())?, 0);
    bytes::overwrite(&mut text, |data| call.broadcast(first, data))?;
    let others =
        if count > 1 { format!(" (and {} more failed)", count - 1) } else { String::new() };
    Err(Error::new(
        kind,
        format_args!("rank {world_rank}: {}{others}", String::from_utf8_lossy(&text)),
    ))
}
