//! Joins the ranks' parts of an array into the stripes of a file, each on one rank.
//!
//! A slab is some ranks that follow each other, and together have one stretch of the array. They take turns
//! with the stripes that begin there. Only a slab's last stripe needs bytes of other slabs.

use std::ops::Range;

use super::tiling::Tiling;
use super::values::Values;
use crate::Result;
use crate::extend::{Byte, Call, Elements, Part, bytes, counts, cut};

/// A multiple of the usual stripes and blocks of Lustre, GPFS and NFS.
const STRIPE: usize = 4 << 20;

/// An array in a file, as all ranks know it. Stripes are counted from the start of the file.
struct Striped<'a> {
    tiling: &'a Tiling,
    element_size: usize,
    /// Where the array begins and ends, and where each slab ends. All have equally many ranks.
    start: usize,
    end: usize,
    slab_ends: Vec<usize>,
}

impl Striped<'_> {
    fn part_of(&self, rank: usize) -> Part {
        Part::new(&self.tiling.whole, &self.tiling.block_of(rank), self.element_size)
    }

    /// Where a slab's bytes begin. The first slab has all of the stripe in which the array begins.
    fn start_of(&self, slab: usize) -> usize {
        if slab == 0 { self.start / STRIPE * STRIPE } else { self.slab_ends[slab - 1] }
    }

    fn stripes_of(&self, slab: usize) -> Range<usize> {
        self.start_of(slab).div_ceil(STRIPE)..self.slab_ends[slab].div_ceil(STRIPE)
    }

    /// The array's bytes in a stripe.
    fn stripe(&self, number: usize) -> Range<usize> {
        self.start.max(number * STRIPE)..self.end.min(number * STRIPE + STRIPE)
    }

    /// The numbers of a part's bytes in a stripe, if there is one.
    fn share(&self, part: &Part, stripe: Option<usize>) -> Range<usize> {
        let Some(Range { start, end }) = stripe.map(|it| self.stripe(it)) else { return 0..0 };
        self.bytes_before(part, start)..self.bytes_before(part, end)
    }

    /// How many of the bytes of `part` lie before this `place` of the file.
    fn bytes_before(&self, part: &Part, place: usize) -> usize {
        let mut inside = part.strided.len();
        if inside == 0 {
            return 0;
        }
        let (mut rest, mut stride) = (place - self.start, self.end - self.start);
        let mut count = 0;
        for (len, range) in part.shape.iter().zip(&part.ranges) {
            stride /= len;
            inside /= range.len();
            let index = rest / stride;
            count += (index.clamp(range.start, range.end) - range.start) * inside;
            if !range.contains(&index) {
                return count;
            }
            rest %= stride;
        }
        count + rest
    }

    /// Puts a part's share of a stripe in its places in the `room` for that.
    fn unpack(&self, part: &Part, stripe: usize, packed: &[Byte], room: &mut [Byte]) {
        let mut strided = part.strided.clone();
        strided.start.array -= (self.stripe(stripe).start - self.start) as isize;
        strided.unpack(room, self.share(part, Some(stripe)).start, packed);
    }
}

/// Gives `write` each stripe that is this rank's, with its place in a file in which the array has this
/// `start`. Rank 0 gets the stripe with that place, unless one begins there. It takes three stripes of
/// memory. Any error is the same on all ranks.
pub(super) fn join_stripes(
    call: &Call<'_>,
    tiling: &Tiling,
    array: &Elements<'_>,
    start: usize,
    write: &mut dyn FnMut(usize, &[Byte]),
) -> Result<()> {
    let values = Values::new(array, &tiling.own);
    let element_size = array.element().size();
    let slab_ends = Vec::from_iter(tiling.slab_ends().map(|end| start + end * element_size));
    let end = slab_ends[slab_ends.len() - 1];
    let file = Striped { tiling, element_size, start, end, slab_ends };
    let len = STRIPE.min(end - start);
    let mut memory = call.share_outcome(bytes::zeroed::<u8>(2 * len + values.room_for(len)))?;
    let (room, rest) = bytes::of_numbers(&mut memory).split_at_mut(len);
    let (incoming, outgoing) = rest.split_at_mut(len);
    let call = call.agree(end)?;

    let own = file.part_of(call.rank());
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
            let theirs = file.part_of(slab * members + from);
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
        file.unpack(&own, stripe, packed, room);
        if place.end > file.slab_ends[slab] {
            unfinished = Some(stripe);
        } else {
            write(place.start, &room[..place.len()]);
        }
    }

    // What lies before the slab's first stripe goes to the rank with an earlier slab's last.
    let head = file.start_of(slab) / STRIPE;
    let sent = (head < stripes.start).then(|| {
        let earlier = file.slab_ends.partition_point(|&end| end <= head * STRIPE);
        let dest = earlier * members + (head - file.stripes_of(earlier).start) % members;
        (dest, values.packed(file.share(&own, Some(head)), outgoing))
    });
    let end = unfinished.map_or(0, |stripe| file.stripe(stripe).end);
    let later =
        ((slab + 1) * members..call.size()).take_while(|it| file.start_of(it / members) < end);
    let parts = Vec::from_iter(later.clone().map(|rank| file.part_of(rank)));
    let lengths = Vec::from_iter(parts.iter().map(|part| file.share(part, unfinished).len()));
    call.transfer(sent, cut(incoming, later.zip(counts::spans(&lengths))));
    if let Some(stripe) = unfinished {
        for (part, span) in parts.iter().zip(counts::spans(&lengths)) {
            file.unpack(part, stripe, &incoming[span], room);
        }
        let place = file.stripe(stripe);
        write(place.start, &room[..place.len()]);
    }
    Ok(())
}
