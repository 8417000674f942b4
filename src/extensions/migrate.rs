//! Moves items, such as particles, to their new owners.

use std::ops::Range;

use crate::extend::{
    Announcement, Byte, Call, Element, Scratch, Spare, bytes, cut, error, require, signature,
};
use crate::{Comm, Datatype, Result};

/// An item that goes to another rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Departure {
    dest: usize,
    place: usize,
}

struct Arrivals {
    items: Scratch,
    count: usize,
    from_lower_ranks: usize,
}

/// # Migration
///
/// Items, such as particles, move to the ranks that own them.
impl Comm {
    /// Moves each item to the rank that `owner` gives for it. Afterwards the items stand in the order of
    /// their former ranks, and then of their former places.
    ///
    /// Only those that change ranks travel, and a rank need not know who sends to it. The thread keeps
    /// up to 32 MiB of the room for those that travel, so that later steps allocate nothing.
    ///
    /// Collective: the item type must match.
    ///
    /// In C: `MPI_Alltoallv`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if any owner is no rank, and
    /// [`Memory`](crate::ErrorKind::Memory) if a rank has no room for its items. No item moves then.
    /// The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let mut particles = vec![-1e-17_f64];
    /// // Just below 0, `rem_euclid` rounds to 1, which lies outside the box.
    /// particles.iter_mut().for_each(|x| *x = x.rem_euclid(1.0) % 1.0);
    /// world.migrate(&mut particles, |x| ((x * size as f64) as usize).min(size - 1))?;
    /// assert_eq!(particles, vec![0.0; if rank == 0 { size } else { 0 }]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoallv")]
    #[track_caller]
    pub fn migrate<T: Datatype>(
        &self,
        items: &mut Vec<T>,
        mut owner: impl FnMut(&T) -> usize,
    ) -> Result<()> {
        let mut leaving = Spare::<Departure>::default();
        let listed = items.iter().enumerate().try_for_each(|(place, item)| {
            let dest = owner(item);
            if dest != self.rank() {
                require!(
                    dest < self.size(),
                    "the owner of item {place} is {dest}, but there are {} ranks",
                    self.size()
                )?;
                leaving
                    .try_reserve(1)
                    .map_err(|_| error!(Memory, "no memory to list the items that leave"))?;
                leaving.push(Departure { dest, place });
            }
            Ok(())
        });
        self.collective(signature!("migrate").ragged(Element::of::<T>(), leaving.len()), |call| {
            listed?;
            leaving.sort_unstable();
            let mut outgoing = Scratch::try_new(leaving.len() * size_of::<T>())?;
            for (departure, room) in
                leaving.iter().zip(outgoing.chunks_exact_mut(size_of::<T>().max(1)))
            {
                room.copy_from_slice(bytes::of_one(&items[departure.place]));
            }
            let make_room = &mut |arriving: usize| {
                let growth = arriving.saturating_sub(leaving.len());
                items.try_reserve(growth).map_err(|_| bytes::no_memory(Element::of::<T>(), growth))
            };
            let arrivals = exchange(call, Element::of::<T>(), &leaving, &outgoing, make_room)?;

            // Nothing can fail from here on.
            leaving.sort_unstable_by_key(|departure| departure.place);
            for (gone, departure) in leaving.iter().enumerate() {
                let end = leaving.get(gone + 1).map_or(items.len(), |next| next.place);
                items.copy_within(departure.place + 1..end, departure.place - gone);
            }
            let staying = items.len() - leaving.len();
            items.truncate(staying);
            bytes::extend(items, arrivals.count, &mut |room| {
                room.copy_from_slice(&arrivals.items);
                Ok(())
            })?;
            items[..staying + arrivals.from_lower_ranks].rotate_right(arrivals.from_lower_ranks);
            Ok(())
        })
    }
}

/// Sends the `outgoing` items, which are sorted as `leaving` is, once `make_room` has succeeded on all
/// ranks for the number that arrive.
fn exchange(
    call: &Call<'_>,
    element: Element,
    leaving: &[Departure],
    outgoing: &[Byte],
    make_room: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<Arrivals> {
    let announcement =
        |same: &[Departure]| Announcement { peer: same[0].dest, messages: 1, len: same.len() };
    let own = Spare::from_iter(leaving.chunk_by(|a, b| a.dest == b.dest).map(announcement));
    let (heard, _) = call.announce(&own, &|_| false)?;
    let count = heard.iter().map(|it| it.len).sum();
    make_room(count)?;
    let mut items = Scratch::try_new(count * element.size())?;
    let sends = places(&own, element).map(|(dest, place)| (dest, &outgoing[place]));
    call.agree(0)?.transfer(sends, cut(&mut items, places(&heard, element)));
    let from_lower_ranks = heard.iter().filter(|it| it.peer < call.rank()).map(|it| it.len).sum();
    Ok(Arrivals { items, count, from_lower_ranks })
}

/// Each peer with the bytes of its items, which follow each other.
fn places(list: &[Announcement], element: Element) -> impl Iterator<Item = (usize, Range<usize>)> {
    list.iter().scan(0, move |end, it| {
        *end += it.len;
        Some((it.peer, element.bytes(*end - it.len..*end)))
    })
}
