//! Compares a call across ranks, and says how they differ.

use std::slice;

use super::{Call, Kind};
use crate::base::error::{Error, Result, error};
use crate::check::comparison::Census;
use crate::data::bytes;
use crate::op::kernel::Operands;
use crate::op::{BitOr, Typed};
use crate::runtime::{Awaited, Channel, Route};
use crate::shm::{Discord, Group};
use crate::sys::{self, Reach, Reducer, Step, life};
use crate::transport::doubling::Doubling;

impl Call<'_> {
    pub(super) fn compare(&self) -> Result<()> {
        match (&self.channel.checks, &self.channel.route) {
            (Some(checks), _) => self.take_census(checks),
            (None, Route::Alone | Route::Node(_)) => self.agree(),
            (None, _) => {
                let (kernel, own) = (Typed::<u64, _>::new(BitOr), self.signature.fingerprint);
                let mut bits = [own, !own];
                bytes::overwrite(&mut bits, |data| {
                    self.all_reduce_together([
                        Some(Doubling::new(&self.channel.raw, data, &kernel)),
                        None,
                    ])
                })?;
                // A bit that is set on one rank and clear on another is now set in both words.
                if bits[0] & bits[1] != 0 {
                    self.make_way(false);
                    return self.take_census(&self.channel.raw);
                }
                self.agreed.set(true);
                Ok(())
            }
        }
    }

    fn take_census(&self, checks: &sys::Comm) -> Result<()> {
        let (kernel, mut wait) = (Census::kernel(), self.wait());
        let reducer = &Reducer::new(&kernel)?;
        self.census(|operands| {
            let step = Step::Reduce { reach: Reach::All, operands, reducer };
            sys::run_one(checks, step, |peer| wait.idle(Awaited::Step(peer)))
        })?;
        self.agreed.set(true);
        Ok(())
    }

    fn census(&self, reduce: impl FnOnce(Operands<'_>) -> Result<()>) -> Result<()> {
        let mut census = Census::new(&self.signature, life::world_rank());
        bytes::overwrite(slice::from_mut(&mut census), |data| reduce(Operands::InPlace(data)))?;
        census.verdict()
    }

    /// Turns down this rank's arguments. Where calls are compared anyway, the others learn of it.
    #[cold]
    pub(super) fn refuse(self, kind: Kind, why: Error) -> Error {
        let call = Call { signature: self.signature.refused(&why), ..self };
        let Channel { settings, route, count, .. } = call.channel;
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
    pub(super) fn explain(&self, group: &Group, discord: Discord) -> Error {
        let context = self.channel.context;
        if let Discord::Communicators(peer) = discord {
            let peer = context.world_rank(context.neighbours[peer]);
            life::fail(format_args!(
                "{} met rank {peer} in a collective on another communicator: two ranks must make \
                 the collectives that they share in the same order",
                self.signature.site
            ));
        }
        let vague = || error!(Mismatch, "{} does not match the other ranks' calls", self.signature);
        let fits = size_of::<Census>() <= self.channel.hosts.largest_element;
        let party = self.party(group, 0);
        let reduce = |operands: Operands<'_>| {
            party.reduce(operands, &Census::kernel(), None).map_err(|_| vague())
        };
        let error = fits.then(|| self.census(reduce).err()).flatten().unwrap_or_else(vague);
        match self.channel.route {
            Route::Node(_) => error,
            // The other hosts know nothing of it, and would wait.
            _ => life::fail(error),
        }
    }
}
