//! The opening of a ragged all-to-all among so many ranks that their counts do not fit the exchange.

use super::records::join;
use crate::op;
use crate::runtime::Call;
use crate::types::{Byte, Destination, Element, PIECE, Result, Scratch, Spare, bytes, counts};

const WORD: usize = size_of::<usize>();
const SHORT_PART: usize = 256;

/// The extremes of what the ranks send. Lengths are in bytes.
#[derive(Clone, Copy, rankwise_derive::Datatype)]
#[repr(C)]
struct Extremes {
    longest_part: usize,
    most_peers: usize,
    least_bytes: usize,
}

impl Extremes {
    fn merge(self, other: Self) -> Self {
        Self {
            longest_part: self.longest_part.max(other.longest_part),
            most_peers: self.most_peers.max(other.most_peers),
            least_bytes: self.least_bytes.min(other.least_bytes),
        }
    }

    fn are_short_and_many(self, ranks: usize) -> bool {
        self.longest_part <= SHORT_PART && 4 * self.most_peers > ranks
    }

    /// Whether slots add at most a quarter to the bytes of any rank, and fit a piece.
    fn are_even(self, ranks: usize) -> bool {
        self.longest_part <= (self.least_bytes + self.least_bytes / 4).min(PIECE) / ranks
    }
}

impl Call<'_> {
    /// Sends each rank its count. If slots of one size waste little, each part goes along in one, since
    /// `MPI_Alltoall` may need only log₂ p messages. Otherwise it returns the counts.
    pub(super) fn all_to_all_in_slots(
        &self,
        element: Element,
        counts: &[usize],
        data: &[Byte],
        out: &mut dyn Destination,
    ) -> Result<Option<Spare<usize>>> {
        let own = Extremes {
            longest_part: counts.iter().max().map_or(0, |count| count * element.size()),
            most_peers: counts.iter().filter(|&&count| count > 0).count(),
            least_bytes: data.len(),
        };
        let (agreed, all) = self.agree_and_reduce(own, op::from_fn(Extremes::merge))?;
        let parts_go_along = all.are_short_and_many(self.size())
            || (self.joins_parts() && all.are_even(self.size()));
        let slot = WORD + if parts_go_along { all.longest_part } else { 0 };
        let [mut sent, mut received] = [(); 2].map(|()| Scratch::new(slot * self.size()));
        for (slot, span) in sent.chunks_mut(slot).zip(counts::spans(counts)) {
            let (count, room) = slot.split_at_mut(WORD);
            count.copy_from_slice(bytes::of_one(&span.len()));
            let part = if parts_go_along { &data[element.bytes(span)] } else { &[] };
            room[..part.len()].copy_from_slice(part);
            room[part.len()..].fill(Byte::ZERO);
        }
        agreed.all_to_all_long(&sent, &mut received)?;
        let count = |slot: &[Byte]| bytes::read(&slot[..WORD]).expect("a plain number");
        let theirs = Spare::from_iter(received.chunks(slot).map(count));
        if !parts_go_along {
            return Ok(Some(theirs));
        }
        let part =
            |sender: usize| &received[sender * slot + WORD..][element.bytes(0..theirs[sender])];
        let agreed = out.demands().is_none().then_some(agreed);
        self.fill_output(agreed, out, &theirs, &|_, all| {
            join(all, part, self.size());
            Ok(())
        })?;
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::Extremes;

    #[test]
    fn one_even_sender_does_not_make_all_send_slots() {
        let even = Extremes { longest_part: 1000, most_peers: 100, least_bytes: 80_000 };
        let silent = Extremes { longest_part: 0, most_peers: 0, least_bytes: 0 };
        assert!(even.merge(even).are_even(100));
        assert!(!even.merge(silent).are_even(100) && !silent.merge(even).are_even(100));
    }
}
