//! New communicators from old ones.

use crate::api::Comm;
use crate::exchange::{Signature, signature};
use crate::runtime::{Call, CommState, Context, agree_on};
use crate::settings::{CommSettings, Settings};
use crate::sys;
use crate::types::{Result, Runs};

/// One rank's arguments of a split.
#[derive(Clone, Copy, PartialEq, rankwise_derive::Datatype)]
#[repr(C)]
struct Choice {
    takes_part: usize,
    color: usize,
    key: usize,
}

/// # Splits
///
/// These make new communicators, of some of the ranks or of all.
impl Comm {
    /// A communicator of the ranks that pass the same `color`, in their order here. Collective.
    ///
    /// In C: `MPI_Comm_split`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let same_parity = world.split(world.rank() % 2)?;
    /// assert_eq!(same_parity.rank(), world.rank() / 2);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Comm_split")]
    #[track_caller]
    pub fn split(&self, color: usize) -> Result<Comm> {
        self.split_as(signature!("split"), color)
    }

    /// A communicator of the ranks that pass the same `color`, in the order of their keys and then
    /// of their ranks here. A rank that passes `None` stays out, and gets `None`. Collective.
    ///
    /// In C: `MPI_Comm_split`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// // The even ranks, last first.
    /// if let Some(even) = world.split_by((rank % 2 == 0).then_some(0), size - rank)? {
    ///     assert_eq!(even.rank(), even.size() - 1 - rank / 2);
    /// }
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Comm_split")]
    #[track_caller]
    pub fn split_by(&self, color: Option<usize>, key: usize) -> Result<Option<Comm>> {
        self.split_ordered(signature!("split_by"), color, key)
    }

    /// A communicator of the ranks on this rank's host, in their order here. Collective.
    ///
    /// In C: `MPI_Comm_split_type`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let is_first = world.host()?.rank() == 0;
    /// assert_eq!(world.all_reduce_value(usize::from(is_first), Sum)?, world.report().hosts());
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Comm_split_type")]
    #[track_caller]
    pub fn host(&self) -> Result<Comm> {
        let host = self.state.hosts.of_rank.at(self.rank());
        self.split_as(signature!("host"), host)
    }

    pub(crate) fn split_as(&self, signature: Signature<'_>, color: usize) -> Result<Comm> {
        Ok(self.split_ordered(signature, Some(color), 0)?.expect("it has a colour"))
    }

    fn split_ordered(
        &self,
        signature: Signature<'_>,
        color: Option<usize>,
        key: usize,
    ) -> Result<Option<Comm>> {
        self.collective(signature, |call| {
            let own = Choice { takes_part: color.is_some().into(), color: color.unwrap_or(0), key };
            let all = call.all_gather_value(own)?;
            let mut ranks =
                Vec::from_iter((0..self.size()).filter(|&rank| Choice { key, ..all[rank] } == own));
            ranks.sort_unstable_by_key(|&rank| (all[rank].key, rank));
            let place = ranks.iter().position(|&rank| rank == self.rank()).expect("it is there");
            let members = ranks.iter().map(|&rank| self.state.members.at(rank)).collect();
            let context = call.open_context()?;
            // MPI's colours and keys are C ints, so ranks stand in for the user's.
            let raw = self.state.raw.split(ranks[0], place)?;
            color.map(|_| child(call, context, raw, members, self.state.settings)).transpose()
        })
    }

    /// A communicator of the same ranks, whose calls and messages never meet this one's. Collective.
    ///
    /// In C: `MPI_Comm_dup`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let for_a_library = world.duplicate()?;
    /// assert_eq!(for_a_library.rank(), world.rank());
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Comm_dup")]
    #[track_caller]
    pub fn duplicate(&self) -> Result<Comm> {
        self.collective(signature!("duplicate"), |call| {
            child(
                call,
                call.open_context()?,
                self.state.raw.duplicate()?,
                self.state.members.clone(),
                self.state.settings,
            )
        })
    }

    /// A [`duplicate`](Self::duplicate) on which `settings` replace this one's. The node path cannot
    /// be switched on here if it was off at the start. Collective.
    ///
    /// In C: `MPI_Comm_dup`.
    ///
    /// # Errors
    ///
    /// [`Setting`](crate::ErrorKind::Setting) if the settings differ between ranks. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let checked = world.with_settings(rankwise::Settings::new().check(true))?;
    /// assert_eq!(checked.size(), world.size());
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Comm_dup")]
    #[track_caller]
    pub fn with_settings(&self, settings: Settings) -> Result<Comm> {
        self.collective(signature!("with_settings"), |call| {
            let state = &self.state;
            let context = call.open_context()?;
            let raw = state.raw.duplicate()?;
            let (settings, trace) = agree_on(&raw, Ok(settings), state.settings)
                .map_err(|error| state.agreed(error, 0))?;
            state.job.recorder.adopt_file(trace);
            child(call, context, raw, state.members.clone(), settings)
        })
    }
}

/// MPI's calls that make `raw` can only block, so they come after the opening of the `context`, which
/// waits for all ranks.
fn child(
    call: &Call<'_>,
    context: Context,
    raw: sys::Comm,
    members: Runs,
    settings: CommSettings,
) -> Result<Comm> {
    let state = CommState::new(context, raw, Some(call.signature.site), members, settings)?;
    Ok(Comm { runtime: call.runtime.clone(), state: call.runtime.register(state) })
}
