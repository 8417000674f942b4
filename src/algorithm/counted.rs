//! Tells the ranks of a ragged all-to-all their counts. Among few ranks, short parts go along.
//!
//! Each rank then adds one record to the exchange: what it sends, what it accepts, and its values if
//! they are short. All ranks see all records, so all know whether the call ends there.

use super::moves::SPARED;
use crate::exchange::Payload;
use crate::op::Operands;
use crate::runtime::Call;
use crate::sys::life;
use crate::types::{
    Byte, Destination, Element, ErrorKind, PIECE, Result, Scratch, bytes, copy, counts,
};

const WORD: usize = size_of::<usize>();
/// With more ranks, the counts alone would fill the exchange.
const MOST_RANKS: usize = 8;
/// For the room of a rank whose values are not in its record, and for a count that may be any.
const NONE: usize = usize::MAX;
/// The room of a rank whose `Vec` grows.
const UNLIMITED: usize = NONE - 1;

/// One rank's room, its counts to send and to receive, and its values for the other ranks.
#[derive(Clone, Copy, Default)]
struct Record<'a> {
    words: &'a [Byte],
    values: &'a [Byte],
}

impl Record<'_> {
    fn word(&self, at: usize) -> usize {
        bytes::read(&self.words[at * WORD..][..WORD]).expect("a plain number")
    }

    fn room(&self) -> usize {
        self.word(0)
    }

    fn sends(&self, rank: usize) -> usize {
        self.word(1 + 2 * rank)
    }

    /// Whether its rank, which is `to`, takes what `all` records send it.
    fn accepts(&self, to: usize, all: &[Self]) -> bool {
        let sent = all.iter().map(|sender| sender.sends(to));
        self.room() != NONE
            && sent.clone().fold(0, usize::saturating_add) <= self.room()
            && sent
                .enumerate()
                .all(|(from, count)| [NONE, count].contains(&self.word(2 + 2 * from)))
    }
}

impl Call<'_> {
    /// Sets `theirs` to the count that each rank has for this one. Returns whether `out` has got the
    /// parts too.
    pub(super) fn all_to_all_counts(
        &self,
        element: Element,
        values: &[Byte],
        counts: &[usize],
        theirs: &mut [usize],
        out: &mut dyn Destination,
    ) -> Result<bool> {
        let (rank, size) = (self.rank(), self.size());
        let head = (1 + 2 * size) * WORD;
        let most = self.comm.short.min(SPARED) / size;
        let Some(demands) =
            out.demands().filter(|_| (2..=MOST_RANKS).contains(&size) && head <= most)
        else {
            self.all_to_all(bytes::of(counts), bytes::of_numbers(theirs))?;
            return Ok(false);
        };
        let (before, rest) = values.split_at(counts::total(&counts[..rank]) * element.size());
        let (own, after) = rest.split_at(counts[rank] * element.size());
        // Nothing may fail after the exchange. Memory for a piece of a view, and for a short `Vec`, is
        // taken for granted.
        let longest = if demands.room.is_some() { PIECE } else { SPARED };
        let is_short = head + before.len() + after.len() <= most && own.len() <= longest;

        let mut scratch = Scratch::new((size + 1) * most);
        let (record, all) = scratch.split_at_mut(most);
        let mut len = 0;
        let mut put = |bytes: &[Byte]| {
            copy(&mut record[len..][..bytes.len()], bytes);
            len += bytes.len();
        };
        put(bytes::of_one(&if is_short { demands.room.unwrap_or(UNLIMITED) } else { NONE }));
        for (at, &count) in counts.iter().enumerate() {
            put(bytes::of(&[count, demands.counts.map_or(NONE, |expected| expected[at])]));
        }
        if is_short {
            put(before);
            put(after);
        }
        self.exchange(most, Payload::join(Operands::Into(&record[..len], all)))?;

        let records = &mut [Record::default(); MOST_RANKS][..size];
        let mut rest = &*all;
        // The bytes in a record's values that go to the ranks before `end`.
        let sent_before = |record: &Record<'_>, from: usize, end: usize| {
            (0..end).filter(|&to| to != from).map(|to| record.sends(to) * element.size()).sum()
        };
        for (from, record) in records.iter_mut().enumerate() {
            (record.words, rest) = rest.split_at(head);
            if record.room() != NONE {
                (record.values, rest) = rest.split_at(sent_before(record, from, size));
            }
            theirs[from] = record.sends(rank);
        }
        if !(0..size).all(|to| records[to].accepts(to, records)) {
            return Ok(false);
        }
        out.fill(theirs, &mut |mut data| {
            for (from, record) in records.iter().enumerate() {
                let part = data
                    .split_off_mut(..theirs[from] * element.size())
                    .expect("room for all parts");
                let values = if from == rank {
                    own
                } else {
                    &record.values[sent_before(record, from, rank)..]
                };
                copy(part, &values[..part.len()]);
            }
            Ok(())
        })
        .inspect_err(|why| {
            if why.kind() == ErrorKind::Memory {
                life::fail(why)
            }
        })?;
        Ok(true)
    }
}
