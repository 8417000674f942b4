//! The exchange with which every collective opens, over shared memory and over MPI.

pub(crate) mod doubling;
