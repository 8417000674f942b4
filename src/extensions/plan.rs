//! The channels of a pattern, with the communicator on which its calls run.

use crate::api::Comm;
use crate::exchange::{Signature, Site};
use crate::runtime::{Call, Channels, Kind, Packer, Wanted};
use crate::types::{Datatype, Name, Result};

pub(super) struct Plan<T, P> {
    comm: Comm,
    pub(super) channels: Channels<T, P>,
}

impl<T: Datatype, P: Packer> Plan<T, P> {
    /// As `Channels::open`, in a collective of `parent`.
    pub(super) fn open(
        parent: &Comm,
        call: &Call<'_>,
        wanted: impl Iterator<Item = Wanted<P>>,
    ) -> Result<Self> {
        Ok(Self { comm: parent.clone(), channels: Channels::open(call, wanted.collect())? })
    }

    /// Runs `work` as the call `name`, if the plan can be started or else `finished`, and the
    /// arguments are `valid`.
    #[inline(always)]
    #[track_caller]
    pub(super) fn run(
        &mut self,
        name: &'static Name,
        finished: bool,
        valid: Result<()>,
        work: impl FnOnce(&mut Channels<T, P>, &Call<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut signature, valid) =
            (Signature::new(name), self.channels.is_ready(finished).and(valid));
        signature.bytes = self.channels.bytes;
        self.comm.call(Kind::Message, signature, valid, |call| work(&mut self.channels, call))
    }

    /// As [`Self::run`], for `work` that starts a turn and, if it `waits`, ends it. An error before
    /// the start is that turn's error on the neighbours too.
    #[inline(always)]
    #[track_caller]
    pub(super) fn start_turn(
        &mut self,
        name: &'static Name,
        waits: bool,
        valid: Result<()>,
        work: impl FnOnce(&mut Channels<T, P>, &Call<'_>) -> Result<()>,
    ) -> Result<()> {
        self.run(name, false, Ok(()), |channels, call| {
            let before = channels.turns;
            valid.and_then(|()| work(channels, call)).inspect_err(|why| {
                if channels.turns == before {
                    channels.refuse(call, why);
                }
                if waits {
                    channels.end_refused_turn(call);
                }
            })
        })
    }

    /// Runs `work` as the second half of the collective at `site`.
    pub(super) fn continue_call(
        &mut self,
        site: Site,
        work: impl FnOnce(&mut Channels<T, P>, &Call<'_>) -> Result<()>,
    ) -> Result<()> {
        self.comm.call(Kind::Message, Signature::new(site.name).at(site), Ok(()), |call| {
            call.comm.job.recorder.continues.set(call.comm.settings.profile);
            work(&mut self.channels, call)
        })
    }
}
