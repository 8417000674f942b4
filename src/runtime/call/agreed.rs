//! The only way from a collective call to MPI's own calls and to streams, which is open once the ranks agree.
#![allow(unsafe_code)]

use std::ops::Deref;

use super::Call;
use crate::profile::Path;
use crate::runtime::wait::Need;
use crate::shm::Stream;
use crate::sys::{self, MpiCall, ReduceKind, library};
use crate::types::Result;

/// A call that all ranks are known to be in, with the same arguments.
///
/// Its users take every length, and every choice between MPI's calls, from those
/// arguments and from what the ranks have told each other since. That is what MPI needs.
pub(crate) struct Agreed<'a>(pub(super) &'a Call<'a>);

impl<'a> Deref for Agreed<'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Call<'a> {
        self.0
    }
}

impl Agreed<'_> {
    /// Runs one of MPI's collectives. It may block, since no rank needs this one for anything else.
    pub(crate) fn mpi(&self, comm: &sys::Comm, call: MpiCall<'_>) -> Result<()> {
        self.took(Path::Mpi);
        let is_rooted = matches!(call, MpiCall::Reduce { kind: ReduceKind::Root(_), .. });
        if self.comm.polled.get() || (is_rooted && library::loaded().reduces_to_a_root_wrongly()) {
            self.messages(comm, [call], || {}, || {});
            return Ok(());
        }
        // SAFETY: the ranks have agreed.
        unsafe { comm.run(call) }.map_err(|error| self.break_off(error))
    }

    /// Runs `streams` to their ends through the mailboxes. All ranks must be on this host.
    pub(crate) fn streams(&self, streams: &mut Vec<Stream<'_>>) {
        let mut wait = self.wait_for(None, Need::Time);
        let node = self.comm.job.node();
        let host = self.comm.route.host().expect("the node path");
        self.took(Path::Node);
        while !streams.is_empty() {
            let is_alone = streams.len() == 1;
            let tries = if is_alone { self.runtime.spins() } else { 1 };
            let mut has_moved = false;
            streams.retain_mut(|stream| {
                if stream.peer == self.rank() {
                    stream.keep(node.geometry.slice);
                    has_moved = true;
                } else {
                    has_moved |=
                        node.advance(&node.mailboxes[host.members[stream.peer]], stream, tries);
                }
                !stream.is_over()
            });
            if has_moved {
                wait = self.wait_for(None, Need::Time);
            } else if is_alone {
                wait.pause();
            } else {
                wait.idle();
            }
        }
    }

    /// Starts all `calls` in order, runs `first`, and polls them to their ends with `idle` between.
    pub(crate) fn messages<'c>(
        &self,
        comm: &sys::Comm,
        calls: impl IntoIterator<Item = MpiCall<'c>>,
        first: impl FnOnce(),
        mut idle: impl FnMut(),
    ) {
        self.took(Path::Mpi);
        let mut wait = self.wait_for(None, Need::Time);
        let idle = || {
            idle();
            wait.idle();
        };
        // SAFETY: the ranks have agreed.
        unsafe { sys::run_all(comm, calls, first, idle) };
    }
}
