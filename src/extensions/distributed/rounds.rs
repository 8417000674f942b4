//! Moves an array from one layout to another, which is all that the distributed calls do.
//!
//! In each round every pair of ranks moves the next few of the elements that it has in common. So
//! all ranks work at once, and a round fits in a piece of scratch whatever the array's length.

use super::overlap::{Overlap, Owners};
use super::side::Side;
use super::whole::Whole;
use crate::Result;
use crate::extend::{Byte, Call, Element, Elements, ElementsMut, PIECE, Scratch, cut};
use crate::op::{self, Max};

/// Fills `output`, this rank's share of `to`, from all ranks' `input`, their shares of `from`. A rank
/// whose share is empty needs no buffer.
pub(super) fn redistribute(
    call: &Call<'_>,
    element: Element,
    (from, input): (Owners, Option<Elements<'_>>),
    (to, output): (Owners, Option<ElementsMut<'_>>),
) -> Result<()> {
    if element.size() == 0 {
        return call.barrier();
    }
    let input = input.unwrap_or(Elements::of::<u8>(&[]));
    let mut output = output.unwrap_or(ElementsMut::of::<u8>(&mut []));
    let side = |own: Owners, peers: Owners, is_slice: bool| {
        let overlaps =
            (0..call.size()).map(|peer| Overlap::new(own.share(call.rank()), peers.share(peer)));
        Side::new(overlaps, element, is_slice)
    };
    let mut sends = side(from, to, input.as_bytes().is_some());
    // Types with tags are checked where they arrive, and a direct round may span the whole buffer.
    let mut receives = side(to, from, output.as_bytes().is_some() && !element.layout.restricted);
    let peers = sends.peers_in_scratch().max(receives.peers_in_scratch()).max(1);
    let whole =
        Whole::of(from, to).filter(|_| call.joins_parts() && call.size() * element.size() <= PIECE);
    // The two layouts size every message, so they are compared verbatim.
    call.same_on_all(format_args!("the layouts {from:?} and {to:?}"))?;
    let (call, peers) = call.agree_and_reduce(whole.map_or(peers, |_| call.size()), Max)?;

    // Half a piece, since a view is packed in ranges of up to twice a round.
    let step = element.fitting(PIECE / 2 / peers);
    // Bad bytes in one round must not keep the peers waiting for the next.
    let mut valid = Ok(());
    // Ranks that pass parts on go through all rounds, of which there is one at least.
    let goes_on = |own: bool| whole.map_or(Ok(own), |_| call.all_reduce_few(own, op::BitOr));
    let mut has_a_round = sends.next_round(step) | receives.next_round(step) | whole.is_some();
    while has_a_round {
        let outgoing = sends.pack(&input);
        let exchange = |incoming: &mut [Byte]| {
            let parts = sends.parts().map(|(peer, part)| (peer, &outgoing[part]));
            let places = cut(incoming, receives.parts());
            match whole {
                Some(whole) => whole.transfer(&call, parts, places)?,
                None => call.transfer(parts, places),
            }
            Ok(())
        };
        if receives.direct {
            output.fill(receives.range.clone(), exchange)?;
        } else {
            let mut incoming = Scratch::new(receives.len * element.size());
            exchange(&mut incoming)?;
            valid = valid.and(receives.unpack(&incoming, &mut output));
        }
        has_a_round = goes_on(sends.next_round(step) | receives.next_round(step))?;
    }
    valid
}
