//! The start and the end of a job, and of rankwise inside a job that other code started.

// Lowest first. Each uses only those before it.
mod prepare;

mod profile;

mod unrun;

mod finish;

mod adopt;

mod world;

mod exit;

mod init;

mod run;

mod thread_comm;

mod interop;

pub use exit::abort;
pub use init::init;
pub(crate) use prepare::launch::load_library;
pub use run::run;
pub use thread_comm::ThreadComm;
