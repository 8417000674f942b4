//! New communicators from old ones.

use crate::api::Comm;
use crate::base::{Result, name};
use crate::check::Signature;
use crate::data::bytes;
use crate::op::Max;
use crate::runtime::{Call, CommState};
use crate::settings::{CommSettings, Settings};
use crate::sys;
use crate::transport::agree_on;

impl Comm {
    /// A communicator of the ranks that pass the same `color`, in their order here. Collective.
    #[track_caller]
    pub fn split(&self, color: usize) -> Result<Comm> {
        self.split_as(Signature::new(name!("split")), Ok(()), color)
    }

    pub(crate) fn split_as(
        &self,
        signature: Signature<'_>,
        valid: Result<()>,
        color: usize,
    ) -> Result<Comm> {
        self.collective(signature, valid, |call| {
            let mut colors = vec![0_usize; self.size()];
            bytes::overwrite(&mut colors, |all| call.gather(None, bytes::of_one(&color), all))?;
            let ranks: Vec<_> = (0..self.size()).filter(|&rank| colors[rank] == color).collect();
            let members = ranks.iter().map(|&rank| self.state.members[rank]).collect();
            // MPI's colours are C ints, so the lowest rank stands in for the user's.
            self.child(call, members, |raw| Ok((raw.split(ranks[0])?, self.state.settings)))
        })
    }

    /// A communicator of the same ranks, whose calls and messages never meet this one's. Collective.
    #[track_caller]
    pub fn duplicate(&self) -> Result<Comm> {
        self.collective(Signature::new(name!("duplicate")), Ok(()), |call| {
            self.child(call, self.state.members.clone(), |raw| {
                Ok((raw.duplicate()?, self.state.settings))
            })
        })
    }

    /// A [`duplicate`](Self::duplicate) on which `settings` replace this one's. The node path cannot
    /// be switched on here if it was off at the start. Collective.
    #[track_caller]
    pub fn with_settings(&self, settings: Settings) -> Result<Comm> {
        self.collective(Signature::new(name!("with_settings")), Ok(()), |call| {
            self.child(call, self.state.members.clone(), |raw| {
                let raw = raw.duplicate()?;
                let (settings, trace) = agree_on(&raw, Ok(settings), self.state.settings)?;
                self.state.job.recorder.adopt_file(trace);
                Ok((raw, settings))
            })
        })
    }

    /// `make` can only block, so it runs once all ranks have come.
    fn child(
        &self,
        call: &Call<'_>,
        members: Vec<usize>,
        make: impl FnOnce(&sys::Comm) -> Result<(sys::Comm, CommSettings)>,
    ) -> Result<Comm> {
        let serial = call.all_reduce_few(self.runtime.next_serial(), Max)?;
        let (raw, settings) = make(&self.state.raw)?;
        let state = CommState::new(self.state.job, raw, serial, members, settings)?;

        Ok(Comm { runtime: self.runtime, state })
    }
}
