//! The state behind communicators, from the widest to the narrowest: a runtime for the thread, a
//! context for the ranks that started together, and a channel for each communicator.

mod agreement;
pub(crate) mod call;
mod channel;
mod context;
mod flight;
mod flights;
mod roll_call;
mod route;
mod runtime;
mod wait;

pub(crate) use agreement::{agree_on, settle};
pub(crate) use channel::Channel;
pub(crate) use context::Context;
pub(crate) use flight::Order;
pub(crate) use flights::Flights;
pub(crate) use route::{Route, Tiers};
pub(crate) use runtime::Runtime;
pub(crate) use wait::{Awaited, Wait};
