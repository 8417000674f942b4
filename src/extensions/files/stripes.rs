//! Joins the ranks' parts of an array into the stripes of a file, each on one rank.
//!
//! A slab is some ranks that follow each other, and together have one stretch of the array. They take turns
//! with the stripes that begin there. Only a slab's last stripe needs bytes of other slabs.

use std::ops::Range;

use super::part::Part;
use crate::algorithm::cut;
use crate::runtime::{Agreed, Call};
use crate::types::{Byte, Owned, Result, bytes, counts, nth};

/// A multiple of the usual stripes and blocks of Lustre, GPFS and NFS.
const STRIPE: usize = 4 << 20;

/// A file, as all ranks know it.
pub(crate) struct Striped<'a> {
    /// It is shorter than a stripe, and not empty.
    pub(crate) header: &'a [Byte],
    /// Where in the array each slab ends. All have equally many ranks.
    pub(crate) slab_ends: &'a [usize],
    pub(crate) part_of: &'a dyn Fn(usize) -> Part,
}

/// This rank's bytes, by their numbers in its [`Part`].
pub(crate) trait Source {
    fn pack(&self, numbers: Range<usize>, packed: &mut [Byte]);

    /// The same without a copy, if that is possible.
    fn lend(&self, numbers: Range<usize>) -> Option<&[Byte]>;
}

impl Striped<'_> {
    pub(crate) fn len(&self) -> usize {
        self.header.len() + self.slab_ends[self.slab_ends.len() - 1]
    }

    /// A slab's bytes in the file. The header belongs to the first.
    fn bytes_of(&self, slab: usize) -> Range<usize> {
        let Range { start, end } = counts::span(self.slab_ends, slab);
        (if slab == 0 { 0 } else { self.header.len() + start })..self.header.len() + end
    }

    fn stripes_of(&self, slab: usize) -> Range<usize> {
        let Range { start, end } = self.bytes_of(slab);
        start.div_ceil(STRIPE)..end.div_ceil(STRIPE)
    }

    fn stripe(&self, number: usize) -> Range<usize> {
        nth(number, STRIPE, self.len())
    }

    /// The numbers of a part's bytes in a stripe, if there is one.
    fn share(&self, part: &Part, stripe: Option<usize>) -> Range<usize> {
        let Some(Range { start, end }) = stripe.map(|it| self.stripe(it)) else { return 0..0 };
        part.within(start.saturating_sub(self.header.len())..end - self.header.len())
    }

    /// Lets `fill` set each run of a part's bytes in the `room` for a stripe.
    fn place(
        &self,
        (part, stripe): (&Part, usize),
        room: &mut [Byte],
        mut fill: impl FnMut(Range<usize>, &mut [Byte]),
    ) {
        for (numbers, place) in part.runs(self.share(part, Some(stripe))) {
            let start = self.header.len() + place - stripe * STRIPE;
            fill(numbers.clone(), &mut room[start..][..numbers.len()]);
        }
    }

    fn unpack(&self, of: (&Part, usize), mut packed: &[Byte], room: &mut [Byte]) {
        self.place(of, room, |_, run| {
            run.copy_from_slice(packed.split_off(..run.len()).expect("the part's share"));
        });
    }
}

impl Call<'_> {
    /// Gives `write` each stripe that is this rank's, with its place in the file. It takes three stripes
    /// of memory. Any error is the same on all ranks.
    pub(crate) fn join_stripes(
        &self,
        file: &Striped<'_>,
        source: &dyn Source,
        write: &mut dyn FnMut(usize, &[Byte]),
    ) -> Result<()> {
        let room = || bytes::zeroed::<u8>(file.len().min(STRIPE)).map(Owned::new);
        let mut memory = self.share_outcome((|| Ok([room()?, room()?, room()?]))())?;
        self.agree(file.len())?.join(file, source, memory.each_mut().map(Owned::bytes), write);
        Ok(())
    }
}

impl Agreed<'_> {
    fn join(
        &self,
        file: &Striped<'_>,
        source: &dyn Source,
        [room, outgoing, incoming]: [&mut [Byte]; 3],
        write: &mut dyn FnMut(usize, &[Byte]),
    ) {
        let (rank, size) = (self.comm.raw.rank, self.comm.raw.size);
        let (members, own) = (size / file.slab_ends.len(), (file.part_of)(rank));
        let (slab, member) = (rank / members, rank % members);
        let (stripes, mut unfinished) = (file.stripes_of(slab), None);
        for first in stripes.clone().step_by(members) {
            let stripe_of = |member: usize| Some(first + member).filter(|&it| it < stripes.end);
            let stripe = stripe_of(member);
            // One pair at a time, since all of a rank's part may lie in the stripes of one round.
            for shift in 1..members {
                let [to, from] = [shift, members - shift].map(|it| (member + it) % members);
                let sent = packed(source, file.share(&own, stripe_of(to)), outgoing);
                let theirs = (file.part_of)(slab * members + from);
                let got = &mut incoming[..file.share(&theirs, stripe).len()];
                self.transfer([(slab * members + to, sent)], [(slab * members + from, &mut *got)]);
                stripe.into_iter().for_each(|stripe| file.unpack((&theirs, stripe), got, room));
            }
            let Some(stripe) = stripe else { break };
            let (place, numbers) = (file.stripe(stripe), file.share(&own, Some(stripe)));
            if let Some(whole) =
                (numbers.len() == place.len()).then(|| source.lend(numbers)).flatten()
            {
                write(place.start, whole);
                continue;
            }
            if stripe == 0 {
                room[..file.header.len()].copy_from_slice(file.header);
            }
            file.place((&own, stripe), room, |numbers, run| source.pack(numbers, run));
            match place.end > file.bytes_of(slab).end {
                true => unfinished = Some(stripe),
                false => write(place.start, &room[..place.len()]),
            }
        }

        // What lies before the slab's first stripe goes to the rank with an earlier slab's last.
        let head = file.bytes_of(slab).start / STRIPE;
        let sent = (head < stripes.start).then(|| {
            let earlier =
                file.slab_ends.partition_point(|end| file.header.len() + end <= head * STRIPE);
            let dest = earlier * members + (head - file.stripes_of(earlier).start) % members;
            (dest, packed(source, file.share(&own, Some(head)), outgoing))
        });
        let end = unfinished.map_or(0, |stripe| file.stripe(stripe).end);
        let later =
            ((slab + 1) * members..size).take_while(|it| file.bytes_of(it / members).start < end);
        let parts = Vec::from_iter(later.clone().map(file.part_of));
        let lengths = Vec::from_iter(parts.iter().map(|part| file.share(part, unfinished).len()));
        self.transfer(sent, cut(incoming, later.zip(counts::spans(&lengths))));
        if let Some(stripe) = unfinished {
            for (part, span) in parts.iter().zip(counts::spans(&lengths)) {
                file.unpack((part, stripe), &incoming[span], room);
            }
            write(stripe * STRIPE, &room[..file.stripe(stripe).len()]);
        }
    }
}

fn packed<'a>(source: &'a dyn Source, numbers: Range<usize>, room: &'a mut [Byte]) -> &'a [Byte] {
    source.lend(numbers.clone()).unwrap_or_else(|| {
        let room = &mut room[..numbers.len()];
        source.pack(numbers, room);
        room
    })
}
