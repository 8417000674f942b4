//! Correctly rounded sums and dot products of `f64`, as integer words that ranks can add.
//!
//! Terms are added as fixed-point integers, so nothing is rounded until the end and neither their
//! order nor their split among ranks matters. Each rank exports words, one integer sum combines
//! them, and the total is rounded once, to nearest with ties to even.
//!
//! - Any NaN, `inf - inf` and `0 * inf` give one canonical NaN. Otherwise an infinite term wins.
//! - Finite terms give an infinity only if their exact total rounds to it.
//! - An exact total of zero is -0.0 if there are terms and all are -0.0, and +0.0 otherwise.

mod accumulator;
mod block;
mod calls;
mod digits;
mod dot;
mod float;
mod narrow;
mod special;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use accumulator::SumAccumulator;
pub(crate) use dot::DotAccumulator;
pub(crate) use narrow::{Narrow, Span};
pub(crate) use special::MAX_RANKS;
