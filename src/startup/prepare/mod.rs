//! What happens before MPI starts: the library is loaded, the launcher is checked, and MPI's parameters
//! are set for a restricted machine.

// Lowest first. Each uses only those before it.
pub(super) mod environment;

mod variable;

pub(super) mod shared_memory;

pub(super) mod container;

pub(super) mod child;

#[cfg(not(feature = "link"))]
mod search;

pub(super) mod launch;
