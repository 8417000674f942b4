//! Moves items, such as particles, to their new owners.

mod lists;

use crate::api::Comm;
use crate::exchange::Signature;
use crate::types::{Datatype, Error, Result, name, require};
use lists::Migration;

impl Comm {
    /// Moves each item to the rank that `owner` gives for it. Afterwards the items stand in the order of
    /// their former ranks, and then of their former places.
    ///
    /// Only those that change ranks travel, and a rank need not know who sends to it. If any owner is no
    /// rank, or a rank has no memory for its items, that is an error on all, and no item moves. The thread
    /// keeps the room for those that travel, so that later steps allocate nothing.
    ///
    /// Collective: the item type must match.
    ///
    /// In C: `MPI_Alltoallv`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// let (mut positions, size) = (vec![[0.3, 0.5], [0.9, 0.1]], world.size());
    /// world.migrate(&mut positions, |&[x, _]| (x * size as f64) as usize)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoallv")]
    #[track_caller]
    pub fn migrate<T: Datatype>(
        &self,
        items: &mut Vec<T>,
        mut owner: impl FnMut(&T) -> usize,
    ) -> Result<()> {
        let (rank, size, signature) = (self.rank(), self.size(), Signature::new(name!("migrate")));
        Migration::with(|lists| {
            let leaving = &mut lists.leaving;
            let all = items.iter().enumerate().map(|(place, item)| [owner(item), place]);
            let valid = all.filter(|&[dest, _]| dest != rank).try_for_each(|[dest, place]| {
                require!(
                    dest < size,
                    "the owner of item {place} is {dest}, but there are {size} ranks"
                )?;
                require!(leaving.try_reserve(1).is_ok(), "no memory to list the items that leave")?;
                leaving.push([dest, place]);
                Ok(())
            });
            self.collective(signature.ragged::<T>(leaving.len()), Ok(()), |call| {
                valid.map_err(Error::unshared).and_then(|()| call.migrate(items, lists))
            })
        })
    }
}
