//! Calls that are under way while the rank does other things. They move on in every wait and test.

mod collective;
mod data_phase;
mod handle;
mod table;

pub(crate) use collective::{Action, BoxedKernel, Collective};
pub(super) use data_phase::DataPhase;
pub(crate) use handle::Handle;
pub(super) use table::Collectives;
