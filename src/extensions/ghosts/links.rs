//! Finds out which elements go to which rank, whatever their type.

use std::collections::BTreeMap;

use crate::extend::{Call, bytes, counts, require};
use crate::extensions::neighbors::{Array, Graph, Indices, Link};
use crate::{Buffer, Result};

/// `ends` says where each rank's range of global indices ends.
pub(super) fn graph(call: &Call<'_>, ends: &[usize], needed: &[usize]) -> Result<Graph> {
    let total = ends[ends.len() - 1];
    require!(total < usize::MAX, "the ranks own more elements than a usize counts")?;

    // A counting sort puts the ghosts of each owner together, in their order.
    let mut lengths = vec![0; call.size()];
    for (ghost, &index) in needed.iter().enumerate() {
        require!(index < total, "needed[{ghost}] is {index}, but the ranks own {total} elements")?;
        lengths[owner(ends, index)] += 1;
    }
    let mut next = Vec::from_iter(counts::spans(&lengths).map(|span| span.start));
    let mut ghosts = bytes::zeroed(needed.len())?;
    let mut places = bytes::zeroed(needed.len())?;
    for (ghost, &index) in needed.iter().enumerate() {
        let owner = owner(ends, index);
        ghosts[next[owner]] = ghost;
        places[next[owner]] = index - counts::span(ends, owner).start;
        next[owner] += 1;
    }

    let mut links = BTreeMap::<usize, Link>::new();
    let mut requests = Vec::new();
    for (owner, span) in counts::spans(&lengths).enumerate().filter(|(_, span)| !span.is_empty()) {
        links.entry(owner).or_default().received = Indices::new(&ghosts[span.clone()])?;
        requests.push((owner, places[span].lend()));
    }
    for (peer, list) in call.sparse_exchange(&requests)? {
        links.entry(peer).or_default().sent = Indices::new(&list)?;
    }
    Ok(Graph {
        links: links.into_iter().map(|(peer, link)| Link { peer, ..link }).collect(),
        sent: Array { len: counts::span(ends, call.rank()).len(), role: "owned elements" },
        received: Array { len: needed.len(), role: "ghosts" },
    })
}

/// The number of ranks if `index` is past the end.
pub(super) fn owner(ends: &[usize], index: usize) -> usize {
    ends.partition_point(|&end| end <= index)
}
