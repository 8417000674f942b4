//! What ranks use without a matching call on the others: tables, tasks and distributed arrays.

mod array;
mod dealing;
mod epochs;
mod host_memory;
mod messages;
mod share;
mod tasks;
mod window;

pub use array::DistributedArray;
pub use epochs::{ReadEpoch, UpdateEpoch, WriteEpoch};
pub use share::Shared;
pub use tasks::Tasks;
