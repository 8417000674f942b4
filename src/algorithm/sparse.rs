//! Tells each rank who sends to it, with messages only between those pairs.
//!
//! A rank announces each length with a synchronous send, and joins a nonblocking collective once all
//! have been received. So when that collective ends, no announcement is under way anywhere.

use std::slice;

use crate::base::error::Result;
use crate::data::bytes;
use crate::op::kernel::Operands;
use crate::op::{BitOr, Typed};
use crate::profile::Path;
use crate::runtime::Awaited;
use crate::runtime::call::Call;
use crate::sys::{self, MpiCall, ReduceKind, Reducer, life};

impl Call<'_> {
    /// Announces a length to each destination, none of which may come twice. Returns the lengths
    /// that were announced here, sorted by source, or `None` on all ranks if any has `failed`.
    pub(crate) fn announce(
        &self,
        lengths: &[(usize, usize)],
        failed: bool,
    ) -> Result<Option<Vec<(usize, usize)>>> {
        self.agree()?;
        self.post_deferred(false);
        self.path.set(Path::Mpi);
        let (state, comm) = (self.comm, &self.comm.raw);
        // A peer may begin the next exchange while this rank still listens, but not the one after.
        let turn = state.sparse_turn.replace(!state.sparse_turn.get());
        let tag = state.reserved_tag(1 + usize::from(turn));

        let mut heard = Vec::from_iter(lengths.iter().copied().find(|own| own.0 == comm.rank));
        let mut wait = self.wait();
        let mut listen = |peer| match self.hear(tag).unwrap_or_else(|error| life::fail(error)) {
            Some(announcement) => heard.push(announcement),
            None => wait.idle(Awaited::Step(peer)),
        };
        let sends = lengths.iter().filter(|(dest, _)| *dest != comm.rank).map(|(dest, len)| {
            (comm, MpiCall::Send { dest: *dest, tag, data: bytes::of_one(len), synchronous: true })
        });
        sys::run_all(sends, || Ok(()), &mut listen)?;

        // No rank has the result of an all-reduce before all have joined, so it serves as the barrier.
        let (kernel, mut failed) = (Typed::<u8, _>::new(BitOr), [u8::from(failed)]);
        let reducer = &Reducer::new(&kernel)?;
        bytes::overwrite(&mut failed, |data| {
            let operands = Operands::InPlace(data);
            sys::run_one(
                comm,
                MpiCall::Reduce { reach: ReduceKind::All, operands, reducer },
                listen,
            )
        })?;
        heard.sort_unstable();
        Ok((failed == [0]).then_some(heard))
    }

    /// Receives one announcement, if one has arrived.
    fn hear(&self, tag: usize) -> Result<Option<(usize, usize)>> {
        let comm = &self.comm.raw;
        let Some((source, _)) = comm.probe(None, tag)? else { return Ok(None) };
        let (mut len, mut wait) = (0_usize, self.wait());
        bytes::overwrite(slice::from_mut(&mut len), |data| {
            let step = MpiCall::Receive { source, tag, data };
            sys::run_one(comm, step, |peer| wait.idle(Awaited::Step(peer)))
        })?;
        Ok(Some((source, len)))
    }
}
