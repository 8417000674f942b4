//! The start and the end of a job, and of rankwise inside a job that other code started.

pub(crate) mod adopt;
pub(crate) mod container;
mod finish;
mod interop;
mod launch;
mod run;
mod shared_memory;
mod variable;

pub use run::run;
