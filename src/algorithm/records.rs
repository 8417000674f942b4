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
                start..start + counts[receiver]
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

/// The records of all ranks.
struct Records<'a> {
    pattern: Pattern,
    size: usize,
    /// Of each rank, if the call has outputs of the user's.
    demands: Spare<Load>,
    /// Those of each sender in turn, which has so many.
    counts: Spare<usize>,
    per_sender: usize,
    /// Those of each sender whose values are short.
    values: Spare<&'a [Byte]>,
}

impl Records<'_> {
    /// The count that each sender has for `receiver`.
    fn counts_for(&self, receiver: usize) -> impl Iterator<Item = usize> {
        let at = if self.pattern.has_a_count_for_each_receiver() { receiver } else { 0 };
        self.counts[at..].iter().step_by(self.per_sender).copied()
    }

    /// Whether all values have come, and no output turns its parts down.
    fn end_the_call(&self) -> bool {
        if self.values.len() < self.pattern.senders(self.size).len() {
            return false;
        }
        if self.demands.is_empty() {
            return true;
        }
        let load = |receiver| Load::of(self.counts_for(receiver));
        let common = (!self.pattern.has_a_count_for_each_receiver()).then(|| load(0));
        let takes = |receiver: usize| {
            self.demands[receiver].takes(common.unwrap_or_else(|| load(receiver)))
        };
        self.pattern.receivers(self.size).all(takes)
    }

    fn deliver(&self, rank: usize, element: Element, out: &mut dyn Destination) -> Result<()> {
        let receives = self.pattern.receivers(self.size).contains(&rank);
        let counts = Spare::from_iter(self.counts_for(rank).take_while(|_| receives));
        fill_at_the_end(out, &counts, |sender| {
            let span = self.pattern.span(&self.counts[sender * self.per_sender..], rank);
            &self.values[sender][element.bytes(span)]
        })
    }
}

/// How the opening of a ragged call has ended.
pub(super) enum Opening {
    /// The output has its parts.
    Delivered,
    /// The values have yet to move. These are the counts of all senders.
    Counts(Spare<usize>),
    /// The counts alone would fill the exchange, so nothing has been done.
    TooManyRanks,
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
            return Ok(Opening::TooManyRanks);
        }
        let short_values = (most - heads) / senders.len();

        let mut own = Spare::<Byte>::default();
        own.extend_from_slice(bytes::of(demand.as_slice()));
        if senders.contains(&self.rank()) {
            own.extend_from_slice(bytes::of(counts));
            own.extend_from_slice(if values.len() <= short_values { values } else { &[] });
        }
        let mut all = Scratch::new(most);
        self.exchange(heads, Payload::join(Operands::Into(&own, &mut all)))?;

        let mut records = Records {
            pattern,
            size,
            demands: Spare::default(),
            counts: Spare::default(),
            per_sender,
            values: Spare::default(),
        };
        let mut rest = &*all;
        let mut take = |len: usize| rest.split_off(..len).expect("the records are whole");
        for rank in 0..size {
            if demand.is_some() {
                records.demands.push(bytes::read(take(size_of::<Load>()))?);
            }
            if !senders.contains(&rank) {
                continue;
            }
            let first = records.counts.len();
            for _ in 0..per_sender {
                records.counts.push(bytes::read(take(WORD))?);
            }
            let len = element.bytes(0..pattern.span(&records.counts[first..], size - 1).end).len();
            if len <= short_values {
                records.values.push(take(len));
            }
        }
        if records.end_the_call() {
            return records.deliver(self.rank(), element, out).map(|()| Opening::Delivered);
        }
        Ok(Opening::Counts(records.counts))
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
