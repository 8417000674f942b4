//! The ways to combine values in a reduction.
//!
//! | Op | Works on |
//! |---|---|
//! | [`Sum`], [`Product`] | integers (wrapping), floats, complex numbers |
//! | [`Min`], [`Max`] | integers, floats, `bool` |
//! | [`BitAnd`], [`BitOr`], [`BitXor`] | integers, `bool` |
//! | [`Plus`] | any datatype that has `Add`, such as a newtype or a vector |
//! | [`MinLoc`], [`MaxLoc`] | [`WithRank`] of an ordered datatype |
//! | [`min_by_key`], [`max_by_key`], [`from_fn`] | any datatype |
//! | [`SparseSum`], [`SumAsF32`] | sums that put fewer bytes on a slow network |
//!
//! The first three rows also work on arrays `[T; N]`, element by element. A wrong pair of op and
//! type does not compile:
//!
//! ```compile_fail,E0277
//! rankwise::run(|world| Ok(world.all_reduce(&mut 1.5_f64, rankwise::op::BitOr)?));
//! ```

mod builtin;
mod closure;
mod compressed;
mod contract;
mod kernel;
mod keys;
mod located;

pub use builtin::{BitAnd, BitOr, BitXor, Max, Min, Product, Sum};
pub use closure::{FromFn, MaxByKey, MinByKey, Plus, from_fn, max_by_key, min_by_key};
pub use compressed::{SparseSum, SumAsF32};
pub use contract::Op;
pub(crate) use contract::Typed;

pub(crate) use kernel::{Builtin, BuiltinOp, Compression, Hints, Kernel, Operands};
pub use located::{MaxLoc, MinLoc, WithRank};
