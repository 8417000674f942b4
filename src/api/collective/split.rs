//! New communicators from old ones.

use crate::api::Comm;
use crate::exchange::Signature;
use crate::op::Max;
use crate::runtime::{Call, CommState, agree_on};
use crate::settings::{CommSettings, Settings};
use crate::sys;
use crate::types::{Result, Runs, bytes, name};

impl Comm {
    /// A communicator of the ranks that pass the same `color`, in their order here. Collective.
    ///
    /// In C: `MPI_Comm_split`.
    #[doc(alias = "MPI_Comm_split")]
    #[track_caller]
    pub fn split(&self, color: usize) -> Result<Comm> {
        self.split_as(Signature::new(name!("split")), Ok(()), color)
    }

    /// A communicator of the ranks that pass the same `color`, in the order of their keys and then
    /// of their ranks here. A rank that passes `None` stays out, and gets `None`. Collective.
    ///
    /// In C: `MPI_Comm_split`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// let workers = world.split_by((world.rank() > 0).then_some(0), world.rank())?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Comm_split")]
    #[track_caller]
    pub fn split_by(&self, color: Option<usize>, key: usize) -> Result<Option<Comm>> {
        self.split_ordered(Signature::new(name!("split_by")), Ok(()), color, key)
    }

    /// A communicator of the ranks on this rank's host, in their order here. Collective.
    ///
    /// In C: `MPI_Comm_split_type`.
    #[doc(alias = "MPI_Comm_split_type")]
    #[track_caller]
    pub fn host(&self) -> Result<Comm> {
        let host = self.state.hosts.of_rank.at(self.rank());
        self.split_as(Signature::new(name!("host")), Ok(()), host)
    }

    pub(crate) fn split_as(
        &self,
        signature: Signature<'_>,
        valid: Result<()>,
        color: usize,
    ) -> Result<Comm> {
        Ok(self.split_ordered(signature, valid, Some(color), 0)?.expect("it has a colour"))
    }

    fn split_ordered(
        &self,
        signature: Signature<'_>,
        valid: Result<()>,
        color: Option<usize>,
        key: usize,
    ) -> Result<Option<Comm>> {
        self.collective(signature, valid, |call| {
            let own = [color.is_some().into(), color.unwrap_or(0), key];
            let mut all = vec![own; self.size()];
            bytes::overwrite(&mut all, |all| call.gather(None, bytes::of_one(&own), all))?;
            let mut ranks = Vec::from_iter((0..self.size()).filter(|&it| all[it][..2] == own[..2]));
            ranks.sort_by_key(|&rank| all[rank][2]);
            let place = ranks.iter().position(|&rank| rank == self.rank()).expect("it is there");
            let members = ranks.iter().map(|&rank| self.state.members.at(rank)).collect();
            let id = self.next_id(call)?;
            // MPI's colours and keys are C ints, so ranks stand in for the user's.
            let raw = self.state.raw.split(ranks[0], place)?;
            color.map(|_| self.child(call, raw, id, members, self.state.settings)).transpose()
        })
    }

    /// A communicator of the same ranks, whose calls and messages never meet this one's. Collective.
    ///
    /// In C: `MPI_Comm_dup`.
    #[doc(alias = "MPI_Comm_dup")]
    #[track_caller]
    pub fn duplicate(&self) -> Result<Comm> {
        self.collective(Signature::new(name!("duplicate")), Ok(()), |call| {
            let (id, state) = (self.next_id(call)?, &self.state);
            self.child(call, state.raw.duplicate()?, id, state.members.clone(), state.settings)
        })
    }

    /// A [`duplicate`](Self::duplicate) on which `settings` replace this one's. The node path cannot
    /// be switched on here if it was off at the start. Collective.
    ///
    /// In C: `MPI_Comm_dup`.
    #[doc(alias = "MPI_Comm_dup")]
    #[track_caller]
    pub fn with_settings(&self, settings: Settings) -> Result<Comm> {
        self.collective(Signature::new(name!("with_settings")), Ok(()), |call| {
            let (id, state) = (self.next_id(call)?, &self.state);
            let raw = state.raw.duplicate()?;
            let (settings, trace) = agree_on(&raw, Ok(settings), state.settings)
                .map_err(|error| state.agreed(error, 0))?;
            state.job.recorder.adopt_file(trace);
            self.child(call, raw, id, state.members.clone(), settings)
        })
    }

    /// The id of the next communicator. MPI's calls that make one can only block, so they
    /// come after this, which waits for all ranks.
    fn next_id(&self, call: &Call<'_>) -> Result<u64> {
        call.all_reduce_few(self.runtime.next_id(), Max)
    }

    fn child(
        &self,
        call: &Call<'_>,
        raw: sys::Comm,
        id: u64,
        members: Runs,
        settings: CommSettings,
    ) -> Result<Comm> {
        let made_at = Some(call.signature.site);
        let state = CommState::new(self.state.job, raw, (id, made_at), members, settings)?;
        Ok(Comm { runtime: self.runtime, state })
    }
}
