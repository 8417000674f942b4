//! The state behind communicators, from the widest to the narrowest: a runtime for the thread, a
//! context for the ranks that started together, and a channel for each communicator.

mod agreement;
pub(crate) mod call;
mod comm_state;
mod hang_detector;
mod job;
mod operation;
mod request_table;
mod route;
mod runtime;
mod wait;

pub(crate) use agreement::{agree_on, all_reduce_one};
pub(crate) use comm_state::CommState;
pub(crate) use job::Job;
pub(crate) use operation::Order;
pub(crate) use request_table::RequestTable;
pub(crate) use route::{Route, TwoLevel};
pub(crate) use runtime::Runtime;
pub(crate) use wait::{Awaited, Wait};
