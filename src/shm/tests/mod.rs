//! The protocol without MPI: under loom, and on threads that count their work.

mod model;
mod work;

use crate::data::bytes;
use crate::op::kernel::{Kernel, Operands};
use crate::op::{self, Typed};
use crate::shm::memory::Memory;
use crate::shm::{Idle, Mismatch, ShmCall};

/// Joins hexadecimal digits, so that the result spells the order of the operands.
fn digits() -> impl Kernel {
    Typed::new(op::from_fn(|a: u64, b| a << (b.ilog2() / 4 * 4 + 4) | b))
}

fn reduce<M: Memory, I: Idle>(
    party: &ShmCall<'_, M, I>,
    values: &mut [u64],
    kernel: &impl Kernel,
    root: Option<usize>,
) -> Result<(), Mismatch> {
    let receives = root.is_none_or(|root| root == party.group.index);
    let run = |data: &mut [_]| {
        let operands = if receives { Operands::InPlace(data) } else { Operands::SendOnly(data) };
        Ok(party.reduce(operands, kernel, root))
    };
    bytes::overwrite(values, run).expect("any bits are numbers")
}
