//! The messages by which a rank asks others to serve it.

use std::rc::Rc;
use std::time::Instant;

use crate::profile::Path;
use crate::runtime::{Call, CommState, Contents, Context, Need, SendMode};
use crate::sys::life;
use crate::types::{Byte, Owned, Result};

/// The messages of one service, which their receivers do not expect. Nothing here waits.
pub(crate) struct Messages {
    comm: Rc<CommState>,
    context: Context,
}

impl Messages {
    /// Collective.
    pub(crate) fn open(call: &Call<'_>) -> Result<Self> {
        let context = call.open_context()?;
        // Otherwise a rank could block in MPI's collective while another needs it to serve.
        call.comm.polled.update(|polled| polled | call.comm.skips_comparison);
        Ok(Self { comm: call.comm.clone(), context })
    }

    /// Sends a copy of `parts` as one message.
    pub(crate) fn send(&self, dest: usize, parts: &[&[Byte]]) {
        let whole = Owned::new(parts.concat());
        let to = self.comm.destination(self.context.library(Some(dest), 0));
        let mut endpoint = self.comm.job.endpoint.borrow_mut();
        let started = endpoint.start_send(&to, &Contents::BYTES, whole, SendMode::Standard);
        endpoint.release(started.unwrap_or_else(|why| life::fail(why)));
    }

    /// The next message that has been read, with its source. Those of one source keep their order.
    pub(crate) fn receive(&self) -> Option<(usize, Vec<Byte>)> {
        let from = self.comm.source(self.context.library(None, 0));
        let (found, data) = self.comm.job.endpoint.borrow_mut().take_whole(&from)?;
        Some((found.source(), data))
    }
}

impl Call<'_> {
    /// Serves for as long as `awaited` names a rank from which this one needs an answer. It names this rank
    /// itself if that may be any.
    pub(crate) fn serve_while(&self, awaited: impl Fn() -> Option<usize>) {
        self.took(Path::Mpi);
        let other = |peer: usize| Some(peer).filter(|&peer| peer != self.comm.raw.rank);
        let Some(mut peer) = awaited() else { return };
        let start = self.comm.settings.profile.then(Instant::now);
        let mut wait = self.wait_for(other(peer), Need::Answer);
        loop {
            self.runtime.serve_other_ranks();
            match awaited() {
                None => return self.has_waited(start, other(peer)),
                Some(next) if next == peer => wait.idle(),
                Some(next) => (peer, wait) = (next, self.wait_for(other(next), Need::Answer)),
            }
        }
    }
}
