//! The state behind communicators, and how a call on one waits.
//!
//! From the widest to the narrowest: a `Runtime` for the thread, a `Job` for the ranks that started
//! together, a `CommState` for each communicator, and a `Call`.

mod call;
mod comm_state;
mod context;
mod control;
mod job;
mod link;
mod message;
mod plan;
mod request;
mod route;
mod service;
mod setup;
mod thread;
mod wait;

pub(crate) use call::{Agreed, Call, Kind};
pub(crate) use comm_state::{CommState, DataTag};
use context::LibraryTag;
pub(crate) use context::{Address, Context};
pub(crate) use control::ControlTag;
pub(crate) use job::Job;
pub(crate) use message::{ANY as ANY_TAG, Contents, Found, LARGEST_TAG, SendMode};
pub(crate) use plan::{Channels, Pack, Packer, Unpack, Wanted};
pub(crate) use request::{Action, BoxedKernel, Collective, Handle};
pub(crate) use route::{Route, TwoLevel};
pub(crate) use service::{Service, Services};
pub(crate) use setup::{agree_on, all_reduce_one, barrier};
pub(crate) use thread::Runtime;
pub(crate) use wait::{Awaited, Ending, Need, Wait};
