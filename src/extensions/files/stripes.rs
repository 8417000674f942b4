//! Joins the ranks' parts of an array into the stripes of a file, each on one rank.
//!
//! A slab is some ranks that follow each other, and together have one stretch of the array. They take turns
//! with the stripes that begin there. Only a slab's last stripe needs bytes of other slabs.

use std::ops::Range;

use super::values::Values;
use crate::Result;
use crate::extend::{Byte, Call, Part, bytes, counts, cut, nth};

/// A multiple of the usual stripes and blocks of Lustre, GPFS and NFS.
const STRIPE: usize = 4 << 20;

/// A file, as all ranks know it.
pub(super) struct Striped<'a> {
    /// It is shorter than a stripe, and not empty.
    pub(super) header: &'a [Byte],
    /// Where in the array each slab ends. All have equally many ranks.
    pub(super) slab_ends: &'a [usize],
    pub(super) part_of: &'a dyn Fn(usize) -> Part,
}

impl Striped<'_> {
    pub(super) fn len(&self) -> usize {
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
        bytes_before(part, start.saturating_sub(self.header.len()))
            ..bytes_before(part, end - self.header.len())
    }

    /// Puts a part's share of a stripe in its places in the `room` for that.
    fn unpack(&self, part: &Part, stripe: usize, packed: &[Byte], room: &mut [Byte]) {
        let mut strided = part.strided.clone();
        strided.start.array += self.header.len() as isize - (stripe * STRIPE) as isize;
        strided.unpack(room, self.share(part, Some(stripe)).start, packed);
    }
}

/// How many of the bytes of `part` lie before this `place` of its array.
fn bytes_before(part: &Part, mut place: usize) -> usize {
    let mut inside = part.strided.len();
    if inside == 0 {
        return 0;
    }
    let size = inside / part.ranges.iter().map(Range::len).product::<usize>();
    let mut stride = size * part.shape.iter().product::<usize>();
    let mut count = 0;
    for (len, range) in part.shape.iter().zip(&part.ranges) {
        stride /= len;
        inside /= range.len();
        let index = place / stride;
        count += (index.clamp(range.start, range.end) - range.start) * inside;
        if !range.contains(&index) {
            return count;
        }
        place %= stride;
    }
    count + place
}

/// Gives `write` each stripe that is this rank's, with its place in the file. It takes three stripes
/// of memory. Any error is the same on all ranks.
pub(super) fn join_stripes(
    call: &Call<'_>,
    file: &Striped<'_>,
    values: &Values<'_>,
    write: &mut dyn FnMut(usize, &[Byte]),
) -> Result<()> {
    let len = file.len().min(STRIPE);
    let mut memory = call.share_outcome(bytes::zeroed::<u8>(2 * len + values.room_for(len)))?;
    let (room, rest) = bytes::of_numbers(&mut memory).split_at_mut(len);
    let (incoming, outgoing) = rest.split_at_mut(len);
    let call = call.agree(file.len())?;

    let own = (file.part_of)(call.rank());
    let members = call.size() / file.slab_ends.len();
    let (slab, member) = (call.rank() / members, call.rank() % members);
    let stripes = file.stripes_of(slab);
    let mut unfinished = None;
    for first in stripes.clone().step_by(members) {
        let stripe_of = |member: usize| Some(first + member).filter(|&it| it < stripes.end);
        let stripe = stripe_of(member);
        // One pair at a time, since all of a rank's part may lie in the stripes of one round.
        for shift in 1..members {
            let (to, from) = ((member + shift) % members, (member + members - shift) % members);
            let sent = values.packed(file.share(&own, stripe_of(to)), outgoing);
            let theirs = (file.part_of)(slab * members + from);
            let got = &mut incoming[..file.share(&theirs, stripe).len()];
            call.transfer([(slab * members + to, sent)], [(slab * members + from, &mut *got)]);
            if let Some(stripe) = stripe {
                file.unpack(&theirs, stripe, got, room);
            }
        }
        let Some(stripe) = stripe else { break };
        let place = file.stripe(stripe);
        let packed = values.packed(file.share(&own, Some(stripe)), outgoing);
        if packed.len() == place.len() {
            write(place.start, packed);
            continue;
        }
        if stripe == 0 {
            room[..file.header.len()].copy_from_slice(file.header);
        }
        file.unpack(&own, stripe, packed, room);
        if place.end > file.bytes_of(slab).end {
            unfinished = Some(stripe);
        } else {
            write(place.start, &room[..place.len()]);
        }
    }

    // What lies before the slab's first stripe goes to the rank with an earlier slab's last.
    let head = file.bytes_of(slab).start / STRIPE;
    let sent = (head < stripes.start).then(|| {
        let earlier =
            file.slab_ends.partition_point(|end| file.header.len() + end <= head * STRIPE);
        let dest = earlier * members + (head - file.stripes_of(earlier).start) % members;
        (dest, values.packed(file.share(&own, Some(head)), outgoing))
    });
    let end = unfinished.map_or(0, |stripe| file.stripe(stripe).end);
    let later = ((slab + 1) * members..call.size())
        .take_while(|it| file.bytes_of(it / members).start < end);
    let parts = Vec::from_iter(later.clone().map(file.part_of));
    let lengths = Vec::from_iter(parts.iter().map(|part| file.share(part, unfinished).len()));
    call.transfer(sent, cut(incoming, later.zip(counts::spans(&lengths))));
    if let Some(stripe) = unfinished {
        for (part, span) in parts.iter().zip(counts::spans(&lengths)) {
            file.unpack(part, stripe, &incoming[span], room);
        }
        write(stripe * STRIPE, &room[..file.stripe(stripe).len()]);
    }
    Ok(())
}
