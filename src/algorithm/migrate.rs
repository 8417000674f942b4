//! Moves some items of a `Vec` to other ranks. The `Vec` changes only once nothing can fail.

use std::cell::Cell;

use super::announce::{Announcement, Announcements};
use super::pairs::cut;
use crate::base::Result;
use crate::data::{Datatype, Scratch, bytes, in_bytes};
use crate::runtime::Call;

thread_local!(static SPARE: Cell<[Announcements; 2]> = const { Cell::new([Vec::new(), Vec::new()]) });

/// Each peer with the bytes of its items, which follow each other.
fn places<T>(
    list: &[(usize, Announcement)],
) -> impl Iterator<Item = (usize, std::ops::Range<usize>)> {
    list.iter().scan(0, |end, &(peer, [count, _])| {
        *end += count;
        Some((peer, in_bytes::<T>(*end - count..*end)))
    })
}

fn total(list: &[(usize, Announcement)]) -> usize {
    list.iter().fold(0, |total, (_, [count, _])| total.saturating_add(*count))
}

impl Call<'_> {
    /// `leaving` has the destination and the place of each item that goes to another rank.
    pub(crate) fn migrate<T: Datatype>(
        &self,
        items: &mut Vec<T>,
        leaving: &mut [[usize; 2]],
    ) -> Result<()> {
        let [mut own, mut heard] = SPARE.try_with(Cell::take).unwrap_or_default();
        leaving.sort_unstable();
        own.clear();
        own.extend(leaving.chunk_by(|a, b| a[0] == b[0]).map(|same| (same[0][0], [same.len(), 0])));
        let mut outgoing = Scratch::try_of::<T>(leaving.len())?;
        let packed = bytes::as_values::<T>(&mut outgoing, leaving.len());
        packed.iter_mut().zip(&*leaving).for_each(|(it, &[_, place])| *it = items[place]);

        self.announce(&own, &mut heard, |_| false)?;
        let (arriving, growth) = (total(&heard), total(&heard).saturating_sub(leaving.len()));
        let mut incoming = Scratch::try_of::<T>(arriving)?;
        items.try_reserve(growth).map_err(|_| bytes::no_memory::<T>(growth))?;
        let sends = places::<T>(&own).map(|(dest, place)| (dest, &outgoing[place]));
        self.agree(0)?.transfer(sends, cut(&mut incoming, places::<T>(&heard)));

        leaving.sort_unstable_by_key(|&[_, place]| place);
        for (gone, pair) in (1..).zip(0..leaving.len()) {
            let (start, end) =
                (leaving[pair][1] + 1, leaving.get(pair + 1).map_or(items.len(), |it| it[1]));
            items.copy_within(start..end, start - gone);
        }
        let staying = items.len() - leaving.len();
        items.truncate(staying);
        items.extend_from_slice(bytes::as_values(&mut incoming, arriving));
        let earlier = total(&heard[..heard.partition_point(|it| it.0 < self.comm.raw.rank)]);
        items[..staying + earlier].rotate_right(earlier);
        let _ = SPARE.try_with(|spare| spare.set([own, heard]));
        Ok(())
    }
}
