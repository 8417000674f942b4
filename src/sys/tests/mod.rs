mod header;
#[path = "../../../tests/support/mpicc.rs"]
mod mpicc;
