//! New communicators from old ones.

use std::rc::Rc;

use crate::api::comm::Comm;
use crate::base::error::Result;
use crate::base::hash::{mix, name};
use crate::check::signature::Signature;
use crate::data::bytes;
use crate::runtime::call::Call;
use crate::runtime::{CommState, agree_on};
use crate::settings::{CommSettings, Settings};
use crate::sys;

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
            call.arrive()?;
            // MPI's colours are C ints, so the lowest rank stands in for the user's.
            let raw = self.state.raw.split(ranks[0])?;
            let members = ranks.iter().map(|&rank| self.state.members[rank]).collect();
            self.child(call, raw, members, self.state.settings)
        })
    }

    /// A communicator of the same ranks, whose calls and messages never meet this one's. Collective.
    #[track_caller]
    pub fn duplicate(&self) -> Result<Comm> {
        self.collective(Signature::new(name!("duplicate")), Ok(()), |call| {
            call.arrive()?;
            self.child(
                call,
                self.state.raw.duplicate()?,
                self.state.members.clone(),
                self.state.settings,
            )
        })
    }

    /// A [`duplicate`](Self::duplicate) on which `settings` replace this one's. The node path cannot
    /// be switched on here if it was off at the start. Collective.
    #[track_caller]
    pub fn with_settings(&self, settings: Settings) -> Result<Comm> {
        self.collective(Signature::new(name!("with_settings")), Ok(()), |call| {
            call.arrive()?;
            let raw = self.state.raw.duplicate()?;
            let (settings, trace) = agree_on(&raw, Ok(settings), self.state.settings)?;
            self.state.job.recorder.adopt_file(trace);
            self.child(call, raw, self.state.members.clone(), settings)
        })
    }

    fn child(
        &self,
        call: &Call<'_>,
        raw: sys::Comm,
        members: Vec<usize>,
        settings: CommSettings,
    ) -> Result<Comm> {
        let id = mix(mix(self.state.id, call.number), members[0] as u64);
        let state = CommState::new(self.state.job, raw, id, members, settings)?;
        Ok(Comm { runtime: self.runtime, state: Rc::new(state) })
    }
}
