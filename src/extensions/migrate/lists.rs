//! Moves some items of a `Vec` to other ranks. The `Vec` changes only once nothing can fail.

use std::cell::Cell;

use crate::algorithm::{Announcement, Announcements, cut};
use crate::runtime::Call;
use crate::types::{Byte, Datatype, Result, bytes, in_bytes};

/// What a migration works in. A thread keeps it, so that steps of like size allocate nothing.
#[derive(Default)]
pub(crate) struct Migration {
    /// The destination and the place of each item that goes to another rank.
    pub(crate) leaving: Vec<[usize; 2]>,
    announcements: [Announcements; 2],
    /// The items that leave, and those that arrive.
    items: [Vec<Byte>; 2],
}

impl Migration {
    pub(crate) fn with<R>(work: impl FnOnce(&mut Self) -> R) -> R {
        thread_local!(static SPARE: Cell<Migration> = Cell::default());
        // It is gone only while the thread ends.
        let mut this = SPARE.try_with(Cell::take).unwrap_or_default();
        this.leaving.clear();
        let value = work(&mut this);
        let _ = SPARE.try_with(|spare| spare.set(this));
        value
    }
}

/// Aligned room for `len` values in `block`.
fn room<T>(block: &mut Vec<Byte>, len: usize) -> Result<&mut [Byte]> {
    let size = len.saturating_mul(size_of::<T>());
    let needed = size.saturating_add(align_of::<T>());
    if block.len() < needed {
        block.try_reserve(needed - block.len()).map_err(|_| bytes::no_memory::<T>(len))?;
        block.resize(needed, Byte::ZERO);
    }
    let start = block.as_ptr().addr().wrapping_neg() % align_of::<T>();
    Ok(&mut block[start..][..size])
}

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
    pub(crate) fn migrate<T: Datatype>(
        &self,
        items: &mut Vec<T>,
        lists: &mut Migration,
    ) -> Result<()> {
        let Migration { leaving, announcements: [own, heard], items: [outgoing, incoming] } = lists;
        leaving.sort_unstable();
        own.clear();
        own.extend(leaving.chunk_by(|a, b| a[0] == b[0]).map(|same| (same[0][0], [same.len(), 0])));
        let outgoing = room::<T>(outgoing, leaving.len())?;
        for (at, &[_, place]) in leaving.iter().enumerate() {
            outgoing[in_bytes::<T>(at..at + 1)].copy_from_slice(bytes::of_one(&items[place]));
        }

        self.announce(own, heard, |_| false)?;
        let (arriving, growth) = (total(heard), total(heard).saturating_sub(leaving.len()));
        let incoming = room::<T>(incoming, arriving)?;
        items.try_reserve(growth).map_err(|_| bytes::no_memory::<T>(growth))?;
        let sends = places::<T>(own).map(|(dest, place)| (dest, &outgoing[place]));
        self.agree(0)?.transfer(sends, cut(incoming, places::<T>(heard)));

        leaving.sort_unstable_by_key(|&[_, place]| place);
        for (gone, pair) in (1..).zip(0..leaving.len()) {
            let (start, end) =
                (leaving[pair][1] + 1, leaving.get(pair + 1).map_or(items.len(), |it| it[1]));
            items.copy_within(start..end, start - gone);
        }
        let staying = items.len() - leaving.len();
        items.truncate(staying);
        items.extend_from_slice(bytes::as_values(incoming, arriving));
        let earlier = total(&heard[..heard.partition_point(|it| it.0 < self.comm.raw.rank)]);
        items[..staying + earlier].rotate_right(earlier);
        Ok(())
    }
}
