//! Tells the ranks of a ragged all-to-all their counts. Among few ranks, short parts go along.
//!
//! Each rank then adds one record to the exchange: what it sends, what it accepts, and its values if
//! they are short. All ranks see all records, so all know whether the call ends there.

use super::moves::SPARED;
use crate::exchange::Payload;
use crate::op::Operands;
use crate::runtime::Call;
use crate::types::counts::{self, Destination};
use crate::types::{Byte, Datatype, PIECE, Result, Scratch, bytes, copy};

const WORD: usize = size_of::<usize>();
/// With more ranks, the counts alone would fill the exchange.
const MOST_RANKS: usize = 8;
/// For the room of a rank whose values are not in its record, and for a count that may be any.
const NONE: usize = usize::MAX;

/// One rank's room, its counts to send and to receive, and its values for the other ranks.
#[derive(Clone, Copy)]
struct Record<'a> {
    words: &'a [Byte],
    values: &'a [Byte],
}

impl Record<'_> {
    #[inline(always)]
    fn word(&self, at: usize) -> usize {
        bytes::read(&self.words[at * WORD..][..WORD]).expect("a plain number")
    }

    #[inline]
    fn room(&self) -> usize {
        self.word(0)
    }

    #[inline]
    fn sends(&self, rank: usize) -> usize {
        self.word(1 + 2 * rank)
    }

    #[inline]
    fn accepts(&self, rank: usize, count: usize) -> bool {
        [NONE, count].contains(&self.word(2 + 2 * rank))
    }
}

impl Call<'_> {
    /// Sets `theirs` to the count that each rank has for this one. Returns whether `out` has got the
    /// parts too.
    #[inline]
    pub(super) fn all_to_all_counts<T: Datatype>(
        &self,
        (values, counts): (&[T], &[usize]),
        theirs: &mut [usize],
        out: &mut impl Destination,
    ) -> Result<bool> {
        let (rank, size, element) = (self.comm.raw.rank, counts.len(), size_of::<T>());
        let (head, most) = ((1 + 2 * size) * WORD, self.comm.short.min(SPARED) / size);
        let Some((room, expected)) =
            out.demands().filter(|_| (2..=MOST_RANKS).contains(&size) && head <= most)
        else {
            bytes::overwrite(theirs, |theirs| self.all_to_all(bytes::of(counts), theirs))?;
            return Ok(false);
        };
        let (before, rest) = values.split_at(counts::total(&counts[..rank]));
        let (own, after) = rest.split_at(counts[rank]);
        // Up to a piece, a view always finds memory, so nothing can fail after the exchange.
        let is_short =
            head + size_of_val(before) + size_of_val(after) <= most && size_of_val(own) <= PIECE;

        let mut scratch = Scratch::new((size + 1) * most);
        let ((record, all), mut len) = (scratch.split_at_mut(most), 0);
        let mut put = |bytes: &[Byte]| {
            copy(&mut record[len..][..bytes.len()], bytes);
            len += bytes.len();
        };
        put(bytes::of_one(&if is_short { room } else { NONE }));
        for (at, &count) in counts.iter().enumerate() {
            put(bytes::of(&[count, expected.map_or(NONE, |expected| expected[at])]));
        }
        if is_short {
            [before, after].into_iter().for_each(|values| put(bytes::of(values)));
        }
        self.exchange_short(most, Payload::join(Operands::Into(&record[..len], all)))?;

        let (mut records, mut rest) = ([Record { words: &[], values: &[] }; MOST_RANKS], &*all);
        let records = &mut records[..size];
        for (from, record) in records.iter_mut().enumerate() {
            (record.words, rest) = rest.split_at(head);
            let others = (0..size).filter(|&to| to != from && record.room() != NONE);
            (record.values, rest) =
                rest.split_at(others.map(|to| record.sends(to) * element).sum());
            theirs[from] = record.sends(rank);
        }
        let accepts = |(to, receiver): (usize, &Record<'_>)| {
            let sent = records.iter().map(|sender| sender.sends(to));
            receiver.room() != NONE
                && sent.clone().fold(0, usize::saturating_add) <= receiver.room()
                && sent.enumerate().all(|(from, count)| receiver.accepts(from, count))
        };
        if !records.iter().enumerate().all(accepts) {
            return Ok(false);
        }
        out.fill(theirs, |mut data| {
            for (from, record) in records.iter().enumerate() {
                let part =
                    data.split_off_mut(..theirs[from] * element).expect("room for all parts");
                let earlier =
                    (0..rank).filter(|&to| to != from).map(|to| record.sends(to) * element);
                let values =
                    if from == rank { bytes::of(own) } else { &record.values[earlier.sum()..] };
                copy(part, &values[..part.len()]);
            }
            Ok(())
        })?;
        Ok(true)
    }
}
