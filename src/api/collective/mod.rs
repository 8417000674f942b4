//! The blocking collectives, one file for each family.

// The reference shows the calls of `Comm` in this order.
mod reduce;

mod broadcast;

mod gather;

mod scatter;

mod split;

mod all_to_all;

mod scan;

mod batch;

mod counted;

mod interleaved;

mod sparse;

mod agree;

pub use batch::Batch;
pub use counted::Counts;
