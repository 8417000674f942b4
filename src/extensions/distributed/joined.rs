//! Moves an array by ragged collectives, which join the parts on their way.
//!
//! Among many ranks that beats a message for each pair, if the array is whole on one side or the shares are short.

use super::overlap::Owners;
use super::side::Side;
use crate::Result;
use crate::extend::{
    Call, Destination, Element, Elements, ElementsMut, PIECE, Scratch, Writer, counts,
};

/// The longest mean of the parts between two ranks, in bytes, for which one all-to-all is used.
const SHORT_PART: usize = 256;

#[derive(Clone, Copy)]
enum Collective {
    /// To the call's root, or to all.
    Gather,
    Scatter {
        root: usize,
    },
    AllToAll,
}

pub(super) struct Joined {
    collective: Collective,
    element: Element,
    /// The most elements that a pair moves in a round.
    step: usize,
    rounds: usize,
}

impl Joined {
    /// `None` if messages between pairs are better. All ranks choose alike.
    pub(super) fn new(call: &Call<'_>, element: Element, from: Owners, to: Owners) -> Option<Self> {
        // Half a piece, since a view is packed in ranges of up to twice a round.
        let (ranks, room) = (call.size(), PIECE / 2);
        if !call.joins_parts() || element.size() > PIECE / ranks {
            return None;
        }
        let (collective, longest) = match (from, to) {
            (Owners::Whole { root, .. }, _) => (Collective::Scatter { root: root? }, to.longest()),
            (_, Owners::Whole { .. }) => (Collective::Gather, from.longest()),
            _ => (Collective::AllToAll, from.longest().max(to.longest())),
        };
        let step = match collective {
            Collective::Gather | Collective::Scatter { .. } => element.fitting(room / ranks),
            Collective::AllToAll if longest <= room.min(SHORT_PART * ranks) / element.size() => {
                longest.max(1)
            }
            Collective::AllToAll => return None,
        };
        Some(Self { collective, element, step, rounds: longest.div_ceil(step).max(1) })
    }

    pub(super) fn run(
        &self,
        call: &Call<'_>,
        (from, input): (Owners, Elements<'_>),
        (to, mut output): (Owners, ElementsMut<'_>),
    ) -> Result<()> {
        // A part for all ranks is packed only once.
        let receivers = match to {
            Owners::Whole { len, root: None } => Owners::Whole { len, root: Some(0) },
            _ => to,
        };
        let mut sends = Side::new(call, from, receivers, self.element, false);
        let mut receives = Side::new(call, to, from, self.element, false);
        // Bad bytes in one round must not keep the peers waiting for the next.
        let mut valid = Ok(());
        for _ in 0..self.rounds {
            sends.next_round(self.step);
            receives.next_round(self.step);
            let packed = sends.pack(&input);
            let outgoing = &Elements::packed(self.element, &packed);
            let incoming = &mut Incoming {
                bytes: Scratch::new(receives.len * self.element.size()),
                len: receives.len,
            };
            match self.collective {
                Collective::Gather => call.gather_ragged(outgoing, incoming)?,
                Collective::Scatter { root } => {
                    call.scatter_ragged(root, outgoing, &sends.counts(call.size()), incoming)?
                }
                Collective::AllToAll => {
                    call.all_to_all_ragged(outgoing, &sends.counts(call.size()), incoming)?
                }
            }
            valid = valid.and(receives.unpack(&incoming.bytes, &mut output));
        }
        valid
    }
}

/// Room for what this rank's layouts make it expect in a round.
struct Incoming {
    bytes: Scratch,
    len: usize,
}

impl Destination for Incoming {
    fn fill(&mut self, counts: &[usize], write: &mut Writer<'_>) -> Result<()> {
        assert_eq!(counts::total(counts), self.len, "the ranks have compared their layouts");
        write(&mut self.bytes)
    }
}
