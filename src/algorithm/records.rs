//! Tells the ranks of a ragged call their counts. Short parts go along, and the call then ends there.
//!
//! Each rank adds one *record* to the opening exchange: what its output demands, its counts, and its values
//! if they are short. All ranks see all records, so all know whether every rank has got its parts.

use std::ops::Range;

use crate::exchange::Payload;
use crate::op::Operands;
use crate::runtime::{Agreed, Call};
use crate::sys::life;
use crate::types::{
    Byte, Demands, Destination, Element, ErrorKind, PIECE, Result, Scratch, Spare, bytes, copy,
    counts, mix,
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

/// What all ranks know of a call's records before they are written.
#[derive(Clone, Copy)]
struct Format {
    pattern: Pattern,
    element: Element,
    ranks: usize,
    has_demands: bool,
    /// The most bytes of all records.
    room: usize,
}

impl Format {
    fn counts_of_a_sender(self) -> usize {
        if self.pattern.has_a_count_for_each_receiver() { self.ranks } else { 1 }
    }

    /// The bytes of all records without their values.
    fn heads(self) -> usize {
        let demands = if self.has_demands { self.ranks * size_of::<Load>() } else { 0 };
        demands + self.pattern.senders(self.ranks).len() * self.counts_of_a_sender() * WORD
    }

    /// Whether so many bytes of a sender's values go into its record.
    fn is_short(self, len: usize) -> bool {
        len <= (self.room - self.heads()) / self.pattern.senders(self.ranks).len() / WORD * WORD
    }

    /// The bytes of all values of a sender with these `counts`.
    fn values_len(self, counts: &[usize]) -> usize {
        self.element.bytes(self.pattern.span(counts, self.ranks - 1)).end
    }

    /// Cuts `all` into the records of all ranks if they have demands, and else of the senders.
    fn parse(self, mut all: &[Byte]) -> Spare<Record<'_>> {
        let mut take = |len: usize| {
            &all.split_off(..len.next_multiple_of(WORD)).expect("the records are whole")[..len]
        };
        let senders = self.pattern.senders(self.ranks);
        let writers = if self.has_demands { 0..self.ranks } else { senders.clone() };
        Spare::from_iter(writers.map(|rank| {
            let mut record = Record::default();
            if self.has_demands {
                record.demand = bytes::read(take(size_of::<Load>())).expect("plain numbers");
            }
            if senders.contains(&rank) {
                record.counts = bytes::as_numbers(take(self.counts_of_a_sender() * WORD));
                let len = self.values_len(record.counts);
                record.values = take(if self.is_short(len) { len } else { 0 });
            }
            record
        }))
    }
}

/// Writes the `parts` of a record to the start of `room`, and returns that.
fn write_record<'a>(room: &'a mut [Byte], parts: &[&[Byte]]) -> &'a [Byte] {
    let mut start = 0;
    for part in parts {
        let end = start + part.len().next_multiple_of(WORD);
        copy(&mut room[start..][..part.len()], part);
        room[start + part.len()..end].fill(Byte::ZERO);
        start = end;
    }
    &room[..start]
}

/// How the opening of a ragged call has ended.
pub(super) enum Opening<'a> {
    /// The output has its parts.
    Delivered,
    /// The values have yet to move. These are the counts of all senders, and what
    /// [`Call::fill_output`] needs.
    Counts(Spare<usize>, Option<Agreed<'a>>),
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
    ) -> Result<Opening<'_>> {
        let (rank, ranks) = (self.rank(), self.size());
        let demand = out.demands().map(Load::demanded);
        let room = self.most_spared().min(self.comm.joined);
        let format = Format { pattern, element, ranks, has_demands: demand.is_some(), room };
        if ranks == 1 || format.heads() > room {
            return Ok(Opening::NoRoom);
        }

        let mut scratch = Scratch::new(2 * room);
        let (all, own) = scratch.split_at_mut(room);
        let values = if format.is_short(values.len()) { values } else { &[] };
        let parts = [bytes::of(demand.as_slice()), bytes::of(counts), values];
        let is_a_sender = pattern.senders(ranks).contains(&rank);
        let own = write_record(own, if is_a_sender { &parts } else { &parts[..1] });
        let agreed = self.exchange(format.heads(), Payload::join(Operands::Into(own, all)))?;

        let records = format.parse(all);
        let senders = if format.has_demands { &records[pattern.senders(ranks)] } else { &records };
        let lengths = senders.iter().map(|sender| format.values_len(sender.counts));
        let none_can_fail = lengths.clone().fold(0, usize::saturating_add) <= PIECE
            && (!format.has_demands || all_accept(pattern, &records));
        if !none_can_fail || !lengths.into_iter().all(|len| format.is_short(len)) {
            let counts = senders.iter().flat_map(|it| it.counts).copied().collect();
            return Ok(Opening::Counts(counts, none_can_fail.then_some(agreed)));
        }
        let senders = if pattern.receivers(ranks).contains(&rank) { senders } else { &[] };
        let counts = Spare::from_iter(senders.iter().map(|sender| sender.count_for(rank)));
        let part =
            |at: usize| &senders[at].values[element.bytes(pattern.span(senders[at].counts, rank))];
        self.fill_output(Some(agreed), out, &counts, &|_, all| {
            join(all, part, counts.len());
            Ok(())
        })?;
        Ok(Opening::Delivered)
    }

    /// Lets `write` set parts of these `counts` in `out`, once all ranks are known to take theirs.
    ///
    /// That takes an exchange, unless the ranks have `agreed` that all outputs accept and that the values
    /// are a piece at most. No other rank could be told of a lack of memory then, so that ends the job.
    pub(super) fn fill_output(
        &self,
        agreed: Option<Agreed<'_>>,
        out: &mut dyn Destination,
        counts: &[usize],
        write: &dyn Fn(&Agreed<'_>, &mut [Byte]) -> Result<()>,
    ) -> Result<()> {
        let Some(agreed) = agreed else {
            return out.fill(counts, &mut |all| write(&self.agree(0)?, all));
        };
        match out.fill(counts, &mut |all| write(&agreed, all)) {
            Err(why) if why.kind() == ErrorKind::Memory => life::fail(why),
            outcome => outcome,
        }
    }
}

/// Fills `all` with the parts of so many `senders`.
pub(super) fn join<'a>(mut all: &mut [Byte], part: impl Fn(usize) -> &'a [Byte], senders: usize) {
    for part in (0..senders).map(part) {
        copy(all.split_off_mut(..part.len()).expect("room for all parts"), part);
    }
}
