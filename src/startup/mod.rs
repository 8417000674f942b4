//! The start and the end of a job, and of rankwise inside a job that other code started.

pub(crate) mod adopt;
mod child;
pub(crate) mod container;
mod coupled;
mod environment;
mod exit;
mod finish;
mod init;
mod interop;
mod launch;
mod profile;
mod run;
#[cfg(not(feature = "link"))]
mod search;
mod shared_memory;
mod thread_comm;
mod variable;

pub use exit::abort;
pub use init::init;
pub(crate) use launch::load_library;
pub use run::run;
pub use thread_comm::ThreadComm;
