//! The state behind communicators, and how a call on one waits.
//!
//! From the widest to the narrowest: a `Runtime` for the thread, a `Job` for the ranks that started
//! together, a `CommState` for each communicator, and a `Call`.

// Lowest first. Each uses only those before it, which `ci/lint` checks.
mod message;
mod setup;

mod job;

mod context;
mod crowding;
mod data_phase;
mod route;

mod comm_state;
mod link;

mod collective;
mod collectives;
mod service;
mod thread;
mod wait;

mod handle;

mod call;
mod plan;

pub(crate) use call::{Agreed, Call, Kind};
pub(crate) use collective::Collective;
pub(crate) use comm_state::{CommState, DataTag};
pub(crate) use context::{Address, Context};
pub(crate) use data_phase::{Action, BoxedKernel};
pub(crate) use handle::Handle;
pub(crate) use job::{ControlTag, Ending, Job};
pub(crate) use message::{ANY as ANY_TAG, Contents, Found, LARGEST_TAG, SendMode};
pub(crate) use plan::{ChannelSpec, Channels, Lane, Phase};
pub(crate) use route::{Route, TwoLevel};
pub(crate) use service::Service;
pub(crate) use setup::{agree_on, all_reduce_one, barrier};
pub(crate) use thread::Runtime;
pub(crate) use wait::{Awaited, Need, Wait};
