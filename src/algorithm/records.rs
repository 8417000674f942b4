//! Tells the ranks of a ragged call their counts. Short parts go along, and the call then ends there.
//!
//! Each rank adds one *record* to the opening exchange: what its output demands, its counts, and its values
//! if they are short. All ranks see all records, so all know whether every rank has got its parts.

use std::ops::Range;

use crate::exchange::Payload;
use crate::op::Operands;
use crate::runtime::Call;
use crate::sys::life;
use crate::types::{
    Byte, Demands, Destination, Element, ErrorKind, Result, Scratch, Spare, bytes, copy, counts,
    mix,
};

const WORD: usize = size_of::<usize>();

/// Which ranks send in a ragged call, and which of their values each receiver gets.
#[derive(Clone, Copy)]
pub(super) enum Pattern {
    Broadcast {
        root: usize,
    },
    /// To all ranks if there is no root.
    Gather {
        root: Option<usize>,
    },
    /// Its one count is that of every part.
    EqualScatter {
        root: usize,
    },
    Scatter {
        root: usize,
    },
    AllToAll,
}

impl Pattern {
    fn senders(self, size: usize) -> Range<usize> {
        match self {
            Self::Broadcast { root } | Self::EqualScatter { root } | Self::Scatter { root } => {
                root..root + 1
            }
            Self::Gather { .. } | Self::AllToAll => 0..size,
        }
    }

    fn receivers(self, size: usize) -> Range<usize> {
        match self {
            Self::Gather { root: Some(root) } => root..root + 1,
            _ => 0..size,
        }
    }

    fn has_a_count_for_each_receiver(self) -> bool {
        matches!(self, Self::Scatter { .. } | Self::AllToAll)
    }

    /// Where the part of `receiver` lies among the values of a sender with these `counts`.
    fn span(self, counts: &[usize], receiver: usize) -> Range<usize> {
        match self {
            Self::Broadcast { .. } | Self::Gather { .. } => 0..counts[0],
            Self::EqualScatter { .. } => receiver * counts[0]..(receiver + 1) * counts[0],
            Self::Scatter { .. } | Self::AllToAll => {
                let start = counts::total(&counts[..receiver]);
                start..start.saturating_add(counts[receiver])
            }
        }
    }
}

/// What an output can take, or what is on its way to one.
#[derive(Clone, Copy, Default, rankwise_derive::Datatype)]
#[repr(C)]
struct Load {
    elements: usize,
    /// The fingerprint of the counts, or zero if an output takes any.
    counts: u64,
}

impl Load {
    fn of(counts: impl Iterator<Item = usize>) -> Self {
        counts.fold(Self::default(), |load, count| Self {
            elements: load.elements.saturating_add(count),
            counts: mix(load.counts, count as u64) | 1,
        })
    }

    fn demanded(demands: Demands<'_>) -> Self {
        let expected = Self::of(demands.counts.unwrap_or_default().iter().copied());
        Self { elements: demands.room.unwrap_or(usize::MAX), counts: expected.counts }
    }

    fn takes(self, sent: Self) -> bool {
        sent.elements <= self.elements && (self.counts == 0 || self.counts == sent.counts)
    }
}

/// Each part starts at a whole word, and the parts that a rank does not have are left out.
#[derive(Clone, Copy, Default)]
struct Record<'a> {
    demand: Load,
    counts: &'a [usize],
    values: &'a [Byte],
}

impl Record<'_> {
    fn count_for(&self, receiver: usize) -> usize {
        if let [only] = *self.counts { only } else { self.counts[receiver] }
    }
}

/// Whether no output turns its parts down.
fn all_accept(pattern: Pattern, records: &[Record<'_>]) -> bool {
    let senders = &records[pattern.senders(records.len())];
    let load = |receiver| Load::of(senders.iter().map(|sender| sender.count_for(receiver)));
    let common = (!pattern.has_a_count_for_each_receiver()).then(|| load(0));
    let mut receivers = pattern.receivers(records.len());
    receivers.all(|rank| records[rank].demand.takes(common.unwrap_or_else(|| load(rank))))
}

/// How the opening of a ragged call has ended.
pub(super) enum Opening {
    /// The output has its parts.
    Delivered,
    /// The values have yet to move. These are the counts of all senders.
    Counts(Spare<usize>),
    /// The counts alone would fill the exchange, or one rank makes none. Nothing has been done.
    NoRoom,
}

impl Call<'_> {
    /// Only senders need `counts` and `values`. Either the outputs of all ranks have demands, or none.
    pub(super) fn exchange_records(
        &self,
        pattern: Pattern,
        element: Element,
        counts: &[usize],
        values: &[Byte],
        out: &mut dyn Destination,
    ) -> Result<Opening> {
        let (size, senders) = (self.size(), pattern.senders(self.size()));
        let demand = out.demands().map(Load::demanded);
        let per_sender = if pattern.has_a_count_for_each_receiver() { size } else { 1 };
        let heads =
            size * demand.map_or(0, |_| size_of::<Load>()) + senders.len() * per_sender * WORD;
        let most = self.most_spared().min(self.comm.joined);
        if size == 1 || heads > most {
            return Ok(Opening::NoRoom);
        }
        let short_values = (most - heads) / senders.len() / WORD * WORD;

        let mut scratch = Scratch::new(2 * most);
        let (all, own) = scratch.split_at_mut(most);
        let mut own_len = 0;
        let mut put = |part: &[Byte]| {
            let end = own_len + part.len().next_multiple_of(WORD);
            copy(&mut own[own_len..][..part.len()], part);
            own[own_len + part.len()..end].fill(Byte::ZERO);
            own_len = end;
        };
        put(bytes::of(demand.as_slice()));
        if senders.contains(&self.rank()) {
            put(bytes::of(counts));
            put(if values.len() <= short_values { values } else { &[] });
        }
        self.exchange(heads, Payload::join(Operands::Into(&own[..own_len], all)))?;

        let mut rest = &*all;
        let mut take = |len: usize| {
            &rest.split_off(..len.next_multiple_of(WORD)).expect("the records are whole")[..len]
        };
        let writers = if demand.is_some() { 0..size } else { senders.clone() };
        let mut records = Spare::from_iter(writers.clone().map(|_| Record::default()));
        let mut all_are_short = true;
        for (rank, record) in writers.clone().zip(&mut *records) {
            if demand.is_some() {
                record.demand = bytes::read(take(size_of::<Load>()))?;
            }
            if senders.contains(&rank) {
                record.counts = bytes::as_numbers(take(per_sender * WORD));
                let len = element.bytes(pattern.span(record.counts, size - 1)).end;
                all_are_short &= len <= short_values;
                record.values = take(if len <= short_values { len } else { 0 });
            }
        }

        let senders = &records[senders.start - writers.start..][..senders.len()];
        if !all_are_short || (demand.is_some() && !all_accept(pattern, &records)) {
            return Ok(Opening::Counts(senders.iter().flat_map(|it| it.counts).copied().collect()));
        }
        let rank = self.rank();
        let senders = if pattern.receivers(size).contains(&rank) { senders } else { &[] };
        let counts = Spare::from_iter(senders.iter().map(|sender| sender.count_for(rank)));
        let part =
            |at: usize| &senders[at].values[element.bytes(pattern.span(senders[at].counts, rank))];
        fill_at_the_end(out, &counts, part).map(|()| Opening::Delivered)
    }
}

/// Gives `out` each sender's short `part` after the call's last exchange. No other rank could be told of a
/// lack of memory any more, so that ends the job.
pub(super) fn fill_at_the_end<'a>(
    out: &mut dyn Destination,
    counts: &[usize],
    part: impl Fn(usize) -> &'a [Byte],
) -> Result<()> {
    let outcome = out.fill(counts, &mut |all| {
        join(all, &part, counts.len());
        Ok(())
    });
    match outcome {
        Err(why) if why.kind() == ErrorKind::Memory => life::fail(why),
        outcome => outcome,
    }
}

/// Fills `all` with the parts of so many `senders`.
pub(super) fn join<'a>(mut all: &mut [Byte], part: impl Fn(usize) -> &'a [Byte], senders: usize) {
    for part in (0..senders).map(part) {
        copy(all.split_off_mut(..part.len()).expect("room for all parts"), part);
    }
}
