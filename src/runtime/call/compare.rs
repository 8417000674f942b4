//! Compares a call across ranks, and says how they differ.

use std::slice;

use super::{Call, Kind};
use crate::base::error::{Error, Result, error};
use crate::check::comparison::CallComparison;
use crate::data::bytes;
use crate::op::kernel::Operands;
use crate::op::{BitOr, Typed};
use crate::runtime::{Awaited, CommState, Route};
use crate::shm::{HostRanks, Mismatch};
use crate::sys::{self, MpiCall, ReduceKind, Reducer, life};
use crate::transport::doubling::Doubling;

impl Call<'_> {
    pub(super) fn compare(&self) -> Result<()> {
        match (&self.comm.checks, &self.comm.route) {
            (Some(checks), _) => self.take_census(checks),
            (None, Route::Alone | Route::Node(_)) => self.agree(),
            (None, _) => {
                let (kernel, own) = (Typed::<u64, _>::new(BitOr), self.signature.fingerprint);
                let mut bits = [own, !own];
                bytes::overwrite(&mut bits, |data| {
                    self.all_reduce_together([
                        Some(Doubling::new(&self.comm.raw, data, &kernel)),
                        None,
                    ])
                })?;
                // A bit that is set on one rank and clear on another is now set in both words.
                if bits[0] & bits[1] != 0 {
                    self.post_deferred(false);
                    return self.take_census(&self.comm.raw);
                }
                self.agreed.set(true);
                Ok(())
            }
        }
    }

    fn take_census(&self, checks: &sys::Comm) -> Result<()> {
        let (kernel, mut wait) = (CallComparison::kernel(), self.wait());
        let reducer = &Reducer::new(&kernel)?;
        self.census(|operands| {
            let step = MpiCall::Reduce { reach: ReduceKind::All, operands, reducer };
            sys::run_one(checks, step, |peer| wait.idle(Awaited::Step(peer)))
        })?;
        self.agreed.set(true);
        Ok(())
    }

    fn census(&self, reduce: impl FnOnce(Operands<'_>) -> Result<()>) -> Result<()> {
        let mut census = CallComparison::new(&self.signature, life::world_rank());
        bytes::overwrite(slice::from_mut(&mut census), |data| reduce(Operands::InPlace(data)))?;
        census.verdict()
    }

    /// Turns down this rank's arguments. Where calls are compared anyway, the others learn of it.
    #[cold]
    pub(super) fn refuse(self, kind: Kind, why: Error) -> Error {
        let call = Call { signature: self.signature.refused(&why), ..self };
        let CommState { settings, route, count, .. } = call.comm;
        let compares = settings.check
            || settings.profile
            || call.signature.is_heavy
            || matches!(route, Route::Node(_));
        if kind == Kind::Collective && compares {
            count.set(call.number);
            if let Err(mismatch) = call.compare() {
                return mismatch;
            }
        }
        call.locate(why.clone())
    }

    #[cold]
    pub(super) fn explain(&self, group: &HostRanks, discord: Mismatch) -> Error {
        let job = self.comm.job;
        if let Mismatch::Communicators(peer) = discord {
            let peer = job.world_rank(job.neighbours[peer]);
            life::fail(format_args!(
                "{} met rank {peer} in a collective on another communicator: two ranks must make \
                 the collectives that they share in the same order",
                self.signature.site
            ));
        }
        let vague = || error!(Mismatch, "{} does not match the other ranks' calls", self.signature);
        let fits = size_of::<CallComparison>() <= self.comm.hosts.largest_element;
        let party = self.party(group, 0);
        let reduce = |operands: Operands<'_>| {
            party.reduce(operands, &CallComparison::kernel(), None).map_err(|_| vague())
        };
        let error = fits.then(|| self.census(reduce).err()).flatten().unwrap_or_else(vague);
        match self.comm.route {
            Route::Node(_) => error,
            // The other hosts know nothing of it, and would wait.
            _ => life::fail(error),
        }
    }
}
