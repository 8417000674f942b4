//! The messages by which a rank asks others to serve it.

use std::cell::Cell;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use crate::Result;
use crate::extend::{Byte, Call, SendMode};
use crate::profile::Path;
use crate::runtime::{CommState, Contents, Context, Need, Runtime};
use crate::sys::life;
use crate::types::Owned;

/// A rank that does not wait serves at most this often, so that it costs about 1% of its time.
const INTERVAL: Duration = Duration::from_millis(1);
/// MPI may need so many polls to notice a message that has arrived.
const POLLS: usize = 8;

/// The messages of one service, which their receivers do not expect. Nothing here waits.
pub(super) struct Messages {
    /// Weak, so that an idle service does not keep its communicator.
    pub(super) comm: Weak<CommState>,
    context: Context,
    caught_up: Cell<Option<Instant>>,
}

impl Messages {
    /// Collective.
    pub(super) fn open(call: &Call<'_>) -> Result<Self> {
        let context = call.open_context()?;
        if call.comm.skips_comparison {
            // Otherwise a rank could block in MPI's collective while another needs it to serve.
            call.comm.polled.set(true);
        }
        Ok(Self { comm: Rc::downgrade(call.comm), context, caught_up: Cell::new(None) })
    }

    /// Sends a copy of `parts` as one message.
    pub(super) fn send(&self, dest: usize, parts: &[&[Byte]]) {
        let comm = self.comm.upgrade().expect("a sender keeps its communicator");
        let whole = Owned::new(parts.concat());
        let to = comm.destination(self.context.library(Some(dest), 0));
        let mut endpoint = comm.job.endpoint.borrow_mut();
        let started = endpoint.start_send(&to, &Contents::BYTES, whole, SendMode::Standard);
        endpoint.release(started.unwrap_or_else(|why| life::fail(why)));
    }

    /// The next message that has been read, with its source. Those of one source keep their order.
    pub(super) fn receive(&self) -> Option<(usize, Vec<Byte>)> {
        let comm = self.comm.upgrade()?;
        let from = comm.source(self.context.library(None, 0));
        let (found, data) = comm.job.endpoint.borrow_mut().take_whole(&from)?;
        Some((found.source(), data))
    }

    /// Whether it is time to [catch up](Self::catch_up).
    pub(super) fn is_due(&self) -> bool {
        self.caught_up.get().is_none_or(|last| last.elapsed() > INTERVAL)
    }

    /// Serves all that has arrived, for a rank that is between two pieces of its own work.
    pub(super) fn catch_up(&self, runtime: &Runtime) {
        for _ in 0..POLLS {
            runtime.serve_other_ranks();
        }
        self.caught_up.set(Some(Instant::now()));
    }
}

/// Serves until `is_done`, for which this rank needs an answer from `peer`, or else from any rank.
pub(super) fn serve_until(call: &Call<'_>, peer: Option<usize>, is_done: impl Fn() -> bool) {
    call.took(Path::Mpi);
    let start = call.clock();
    let mut wait = call.wait_for(peer, Need::Answer);
    loop {
        call.runtime.serve_other_ranks();
        if is_done() {
            return call.has_waited(start, peer);
        }
        wait.idle();
    }
}
