//! Short all-reduces that we poll ourselves, and that can run side by side to share their latency.
//!
//! Each is recursive doubling over messages, in rank order. MPI's nonblocking all-reduce would not
//! do: Open MPI's is a reduce and then a broadcast, which takes twice the steps.

use crate::base::error::Result;
use crate::data::bytes::Byte;
use crate::data::scratch::Scratch;
use crate::op::kernel::{Kernel, Operands};
use crate::sys::{self, MpiCall};

/// One rank's part in one all-reduce.
pub(crate) struct Doubling<'a> {
    comm: &'a sys::Comm,
    data: &'a mut [Byte],
    kernel: &'a dyn Kernel,
    incoming: Scratch,
}

impl<'a> Doubling<'a> {
    pub(crate) fn new(comm: &'a sys::Comm, data: &'a mut [Byte], kernel: &'a dyn Kernel) -> Self {
        Self { comm, incoming: Scratch::new(data.len()), data, kernel }
    }

    /// The ranks beyond a power of two. So many pairs join in a first round, and part in a last.
    fn pairs(&self) -> usize {
        self.comm.size - (1 << self.comm.size.ilog2())
    }

    fn rounds(&self) -> usize {
        self.comm.size.ilog2() as usize + if self.pairs() > 0 { 2 } else { 0 }
    }

    /// Whom this rank sends to in `round`, and whom it receives from.
    fn peers(&self, round: usize) -> (Option<usize>, Option<usize>) {
        let (rank, pairs, last) = (self.comm.rank, self.pairs(), self.rounds() - 1);
        let (mate, defers) =
            ((rank < 2 * pairs).then_some(rank ^ 1), rank < 2 * pairs && rank % 2 == 0);
        if pairs > 0 && (round == 0 || round == last) {
            return if defers == (round == 0) { (mate, None) } else { (None, mate) };
        }
        if defers || round > last {
            return (None, None);
        }
        let seat = if mate.is_some() { rank / 2 } else { rank - pairs };
        let other = seat ^ (1 << (round - usize::from(pairs > 0)));
        let other = Some(if other < pairs { 2 * other + 1 } else { other + pairs });
        (other, other)
    }

    fn steps(
        &mut self,
        round: usize,
        tag: usize,
    ) -> impl Iterator<Item = (&sys::Comm, MpiCall<'_>)> {
        let ((dest, source), comm) = (self.peers(round), self.comm);
        let receive =
            source.map(|source| MpiCall::ReceiveGuarded { source, tag, data: &mut self.incoming });
        let send =
            dest.map(|dest| MpiCall::Send { dest, tag, data: self.data, synchronous: false });
        receive.into_iter().chain(send).map(move |step| (comm, step))
    }

    fn absorb(&mut self, round: usize) {
        match self.peers(round) {
            (None, Some(_)) if round > 0 => self.data.copy_from_slice(&self.incoming),
            (_, Some(source)) => Operands::InPlace(self.data).absorb(
                self.kernel,
                &self.incoming,
                source < self.comm.rank,
            ),
            (_, None) => {}
        }
    }
}

/// Runs the all-reduces to their ends. A round waits only for the same round on other ranks, so no
/// two ranks wait for each other.
pub(crate) fn run_together(
    mut all: [Option<Doubling<'_>>; 2],
    tag: usize,
    mut idle: impl FnMut(),
) -> Result<()> {
    for round in 0..all.iter().flatten().map(Doubling::rounds).max().unwrap_or(0) {
        let steps = all.iter_mut().flatten().flat_map(|one| one.steps(round, tag));
        sys::run_all(steps, || Ok(()), |_| idle())?;
        all.iter_mut().flatten().for_each(|one| one.absorb(round));
    }
    Ok(())
}
