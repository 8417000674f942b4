//! The start and the end of a job, and of rankwise inside a job that other code started.

pub(crate) mod adopt;
mod exit;
mod finish;
mod init;
mod interop;
mod prepare;
mod profile;
mod run;
mod thread_comm;
mod world;

pub use exit::abort;
pub use init::init;
pub(crate) use prepare::launch::load_library;
pub use run::run;
pub use thread_comm::ThreadComm;
