//! Moves an array from one layout to another, which is all that the distributed calls do.
//!
//! In each round every pair of ranks moves the next few of the elements that it has in common. So
//! all ranks work at once, and a round fits in a piece of scratch whatever the array's length.

use super::joined::Joined;
use super::overlap::Owners;
use super::side::Side;
use crate::Result;
use crate::extend::{Byte, Call, Element, Elements, ElementsMut, PIECE, Scratch, cut};
use crate::op::Max;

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
    if let Some(joined) = Joined::new(call, element, from, to) {
        return joined.run(call, (from, input), (to, output));
    }
    let mut sends = Side::new(call, from, to, element, input.as_bytes().is_some());
    // Types with tags are checked where they arrive, and a direct round may span the whole buffer.
    let is_plain = output.as_bytes().is_some() && !element.layout.restricted;
    let mut receives = Side::new(call, to, from, element, is_plain);
    let peers = sends.peers_in_scratch().max(receives.peers_in_scratch()).max(1);
    // Here no sender tells its lengths, so the layouts that give them are compared verbatim.
    call.same_on_all(format_args!("the layouts {from:?} and {to:?}"))?;
    let (call, peers) = call.agree_and_reduce(peers, Max)?;

    // Half a piece, since a view is packed in ranges of up to twice a round.
    let step = element.fitting(PIECE / 2 / peers);
    // Bad bytes in one round must not keep the peers waiting for the next.
    let mut valid = Ok(());
    while sends.next_round(step) | receives.next_round(step) {
        let outgoing = sends.pack(&input);
        let exchange = |incoming: &mut [Byte]| {
            let parts = sends.parts().map(|(peer, part)| (peer, &outgoing[part]));
            call.transfer(parts, cut(incoming, receives.parts()));
            Ok(())
        };
        if receives.direct {
            output.fill(receives.range.clone(), exchange)?;
        } else {
            let mut incoming = Scratch::new(receives.len * element.size());
            exchange(&mut incoming)?;
            valid = valid.and(receives.unpack(&incoming, &mut output));
        }
    }
    valid
}
