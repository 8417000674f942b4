//! Moves an array from one layout to another, which is all that the distributed calls do.
//!
//! In each round every pair of ranks moves the next few of the elements that it has in common. So
//! all ranks work at once, and a round fits in a piece of scratch whatever the array's length.

use super::overlap::{Overlap, Owners};
use super::side::Side;
use super::whole::Whole;
use crate::algorithm::cut;
use crate::op::{self, Max};
use crate::runtime::Call;
use crate::types::{
    Buffer, BufferMut, Byte, Datatype, Elements, PIECE, Result, Scratch, buffer, fitting,
};

/// Fills `output`, this rank's share of `to`, from all ranks' `input`, their shares of `from`.
pub(crate) fn redistribute<B, O>(
    call: &Call<'_>,
    (from, input): (Owners, Option<&B>),
    (to, mut output): (Owners, Option<&mut O>),
) -> Result<()>
where
    B: Buffer + ?Sized,
    O: BufferMut<Element = B::Element> + ?Sized,
{
    let (rank, size) = (call.comm.raw.rank, call.comm.raw.size);
    if size_of::<B::Element>() == 0 {
        return call.barrier();
    }
    let side = |own: Owners, peers: Owners, is_slice: bool| {
        Side::new((0..size).map(|peer| Overlap::new(own.share(rank), peers.share(peer))), is_slice)
    };
    let mut sends =
        side(from, to, input.is_none_or(|buf| matches!(buf.lend(), Elements::Slice(_))));
    // Types with tags are checked where they arrive, and a direct round may span the whole buffer.
    let is_slice = !B::Element::LAYOUT.restricted
        && output.as_mut().is_none_or(|buf| matches!(buf.lend_mut(), Elements::Slice(_)));
    let mut receives = side(to, from, is_slice);
    let peers = sends.peers_in_scratch().max(receives.peers_in_scratch()).max(1);
    let are_small = size * size_of::<B::Element>() <= PIECE;
    let whole = Whole::of(from, to).filter(|_| call.joins_parts() && are_small);
    let peers = call.all_reduce_few(whole.map_or(peers, |_| size), Max)?;
    // The two layouts size every message, so they are compared verbatim.
    let own = [from, to].map(|owners| match owners {
        Owners::Blocks { blocks, unit } => [blocks.len, unit],
        Owners::Cyclic(cyclic) => [cyclic.len, !cyclic.block],
        Owners::Whole { len, .. } => [!len, 0],
    });
    let first = call.all_reduce_few(own, op::from_fn(|first, _| first))?;
    let call = call.agree(usize::from(first != own))?;
    // Half a piece, since a view is packed in ranges of up to twice a round.
    let step = fitting::<B::Element>(PIECE / 2 / peers);
    // Bad bytes in one round must not keep the peers waiting for the next.
    let mut valid = Ok(());
    // Ranks that pass parts on go through all rounds.
    let goes_on = |own: bool| whole.map_or(Ok(own), |_| call.all_reduce_few(own, op::BitOr));
    while goes_on(sends.next_round(step) | receives.next_round(step))? {
        let mut round = |outgoing: &[Byte]| {
            let exchange = |incoming: &mut [Byte]| {
                let parts = sends.parts::<B::Element>().map(|(peer, part)| (peer, &outgoing[part]));
                let places = cut(incoming, receives.parts::<B::Element>());
                match whole {
                    Some(whole) => return whole.transfer(&call, parts, places),
                    None => call.transfer(parts, places),
                }
                Ok(())
            };
            match output.as_deref_mut() {
                None => exchange(&mut []),
                Some(output) if receives.direct => {
                    buffer::fill(output, receives.range.clone(), exchange)
                }
                Some(output) => {
                    let mut incoming = Scratch::new(receives.len * size_of::<B::Element>());
                    exchange(&mut incoming)?;
                    valid = valid.clone().and(receives.unpack(&incoming, output));
                    Ok(())
                }
            }
        };
        match input {
            None => round(&[]),
            Some(input) if sends.direct => buffer::read(input, sends.range.clone(), round),
            Some(input) => round(&sends.pack(input)),
        }?;
    }
    valid
}
