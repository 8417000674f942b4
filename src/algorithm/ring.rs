//! An all-reduce that keeps a slow link full.
//!
//! The hosts form a ring. In h − 1 steps each ends up with the total of one segment, and in h − 1
//! more the totals go round. Each sends the least that any all-reduce can, 2(h − 1)/h of the bytes,
//! to one neighbour, in chunks small enough to need no handshake (Patarasuk and Yuan, "Bandwidth optimal
//! all-reduce algorithms for clusters of workstations", 2009).

use super::spans::disjoint;
use crate::op::Kernel;
use crate::profile::Path;
use crate::runtime::Agreed;
use crate::sys;
use crate::types::{Byte, Inputs, Scratch, nth};

/// Under the eager limit of Open MPI's TCP transport. With half of it, a fast link loses a third.
const CHUNK: usize = 64_000;
/// With shorter segments the ring's many steps cost more than its bytes save.
const SHORTEST_SEGMENT: usize = 16 << 10;

impl Agreed<'_> {
    pub(super) fn suits_ring(&self, comm: &sys::Comm, len: usize, kernel: &dyn Kernel) -> bool {
        len / comm.size >= SHORTEST_SEGMENT && kernel.hints().commutes && self.comm.has_a_slow_link
    }

    pub(super) fn all_reduce_on_ring(
        &self,
        comm: &sys::Comm,
        data: &mut [Byte],
        kernel: &dyn Kernel,
    ) {
        self.took(Path::Ring);
        let sys::Comm { rank, size: hosts, .. } = *comm;
        let len = data.len();
        let segment = (len / kernel.size()).div_ceil(hosts) * kernel.size();
        let span = |step: usize| nth((rank + 2 * hosts - step) % hosts, segment, len);
        let mut incoming = Scratch::new(segment);
        for step in 0..2 * (hosts - 1) {
            let [outgoing, own] = disjoint(data, [span(step), span(step + 1)]);
            let pass_on = |room: &mut [Byte]| {
                let (next, previous) = ((rank + 1) % hosts, (rank + hosts - 1) % hosts);
                self.transfer_on(comm, CHUNK, [(next, &*outgoing)], [(previous, room)]);
            };
            if step < hosts - 1 {
                let incoming = &mut incoming[..own.len()];
                pass_on(incoming);
                kernel.combine(own, Inputs::Left(incoming));
            } else {
                pass_on(own);
            }
        }
    }
}
