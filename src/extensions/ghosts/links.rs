//! Finds out which elements go to which rank, whatever their type.

use std::collections::BTreeMap;

use super::places::Indices;
use crate::runtime::Call;
use crate::types::{Error, Result, bytes, counts, require};

pub(super) struct Links {
    /// Where each rank's range of global indices ends.
    pub(super) ends: Vec<usize>,
    pub(super) ghost_count: usize,
    /// By peer: this rank's elements that it needs, and the ghosts that it owns.
    pub(super) peers: BTreeMap<usize, [Indices; 2]>,
}

impl Links {
    pub(super) fn new(call: &Call<'_>, owned_len: usize, needed: &[usize]) -> Result<Self> {
        let mut ends = vec![0; call.comm.raw.size];
        bytes::overwrite(&mut ends, |all| call.gather(None, bytes::of_one(&owned_len), all))?;
        counts::accumulate(&mut ends);
        let total = ends[ends.len() - 1];
        require!(total < usize::MAX, "the ranks own more elements than a usize counts")?;
        let mut this = Self { ends, ghost_count: needed.len(), peers: BTreeMap::new() };

        let mut by_owner = BTreeMap::<usize, [Vec<usize>; 2]>::new();
        for (ghost, &index) in needed.iter().enumerate() {
            require!(
                index < total,
                "needed[{ghost}] is {index}, but the ranks own {total} elements"
            )
            .map_err(Error::unshared)?;
            let owner = this.owner(index);
            let [theirs, ghosts] = by_owner.entry(owner).or_default();
            theirs.push(index - counts::span(&this.ends, owner).start);
            ghosts.push(ghost);
        }
        let requests = Vec::from_iter(by_owner.iter().map(|(&owner, [theirs, _])| (owner, theirs)));
        let asked =
            call.sparse_exchange(&requests)?.into_iter().map(|(peer, list)| (peer, 0, list));
        for (peer, side, list) in
            asked.chain(by_owner.into_iter().map(|(peer, [_, list])| (peer, 1, list)))
        {
            let none = || [Indices::new(&[]), Indices::new(&[])];
            this.peers.entry(peer).or_insert_with(none)[side] = Indices::new(&list);
        }
        Ok(this)
    }

    /// The number of ranks if `index` is past the end.
    pub(super) fn owner(&self, index: usize) -> usize {
        self.ends.partition_point(|&end| end <= index)
    }
}
