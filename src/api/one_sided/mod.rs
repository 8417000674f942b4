//! What ranks use without a matching call on the others: tables, tasks and distributed arrays.

mod array;
mod epochs;
mod share;
mod tasks;

pub use array::DistributedArray;
pub use epochs::{ReadEpoch, UpdateEpoch, WriteEpoch};
pub use share::Shared;
pub use tasks::Tasks;
