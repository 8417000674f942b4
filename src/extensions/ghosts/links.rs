//! Finds out which elements go to which rank, whatever their type.

use std::collections::BTreeMap;

use super::indices::Indices;
use crate::extend::{Call, Elements, bytes, counts, require};
use crate::{Buffer, Result};

pub(super) struct Links {
    /// Where each rank's range of global indices ends.
    pub(super) ends: Vec<usize>,
    owned_len: usize,
    pub(super) ghost_count: usize,
    /// By channel, and so in rank order.
    pub(super) peers: Vec<Link>,
}

#[derive(Default)]
pub(super) struct Link {
    pub(super) peer: usize,
    /// This rank's elements that the peer needs, and the ghosts that it owns.
    pub(super) owned: Indices,
    pub(super) ghosts: Indices,
}

impl Links {
    pub(super) fn new(call: &Call<'_>, owned_len: usize, needed: &[usize]) -> Result<Self> {
        let ends = counts::ends(&call.all_gather_value(owned_len)?).to_vec();
        let total = ends[ends.len() - 1];
        require!(total < usize::MAX, "the ranks own more elements than a usize counts")?;
        let mut this = Self { ends, owned_len, ghost_count: needed.len(), peers: Vec::new() };

        // A counting sort puts the ghosts of each owner together, in their order.
        let mut lengths = vec![0; call.size()];
        for (ghost, &index) in needed.iter().enumerate() {
            require!(
                index < total,
                "needed[{ghost}] is {index}, but the ranks own {total} elements"
            )?;
            lengths[this.owner(index)] += 1;
        }
        let mut next = Vec::from_iter(counts::spans(&lengths).map(|span| span.start));
        let mut ghosts = bytes::zeroed(needed.len())?;
        let mut places = bytes::zeroed(needed.len())?;
        for (ghost, &index) in needed.iter().enumerate() {
            let owner = this.owner(index);
            ghosts[next[owner]] = ghost;
            places[next[owner]] = index - counts::span(&this.ends, owner).start;
            next[owner] += 1;
        }

        let mut links = BTreeMap::<usize, Link>::new();
        let mut requests = Vec::new();
        for (owner, span) in
            counts::spans(&lengths).enumerate().filter(|(_, span)| !span.is_empty())
        {
            links.entry(owner).or_default().ghosts = Indices::new(&ghosts[span.clone()])?;
            requests.push((owner, places[span].lend()));
        }
        for (peer, list) in call.sparse_exchange(&requests)? {
            links.entry(peer).or_default().owned = Indices::new(&list)?;
        }
        this.peers.extend(links.into_iter().map(|(peer, link)| Link { peer, ..link }));
        Ok(this)
    }

    /// Whether the arrays that a call has are as long as planned.
    #[inline]
    pub(super) fn check(
        &self,
        owned: Option<&Elements<'_>>,
        ghosts: Option<&Elements<'_>>,
    ) -> Result<()> {
        for (role, buf, planned) in
            [("owned elements", owned, self.owned_len), ("ghosts", ghosts, self.ghost_count)]
        {
            let len = buf.map_or(planned, Elements::len);
            require!(len == planned, "there are {len} {role}, but the plan is for {planned}")?;
        }
        Ok(())
    }

    /// The number of ranks if `index` is past the end.
    pub(super) fn owner(&self, index: usize) -> usize {
        self.ends.partition_point(|&end| end <= index)
    }
}
