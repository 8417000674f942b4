//! The blocking collectives, one file for each family.

mod agree;
mod all_to_all;
mod batch;
mod broadcast;
mod counted;
mod gather;
mod interleaved;
mod reduce;
mod scan;
mod scatter;
mod sparse;
mod split;

pub use batch::Batch;
pub use counted::Counts;
