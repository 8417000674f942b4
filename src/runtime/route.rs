//! How the ranks of a communicator reach each other. All of them get the same kind of route.

use std::collections::BTreeMap;

use super::job::Job;
use crate::base::error::Result;
use crate::shm::{Geometry, HostRanks};
use crate::sys;

pub(crate) enum Route {
    /// One rank.
    Alone,
    /// One host, through the window.
    Node(HostRanks),
    /// Several hosts: through the window on each, and through MPI between their first ranks.
    TwoLevel(TwoLevel),
    /// Through MPI alone.
    Flat,
}

pub(crate) struct TwoLevel {
    /// The ranks on this host, unless this rank is alone on it.
    pub(crate) group: Option<HostRanks>,
    /// The first rank of each host, on those ranks.
    pub(crate) leaders: Option<sys::Comm>,
    /// Whether each host's ranks follow each other, so that two levels keep rank order.
    pub(crate) consecutive: bool,
}

/// The hosts of a communicator, numbered in the order of their first ranks.
pub(crate) struct Hosts {
    pub(crate) of_rank: Vec<u32>,
    pub(crate) first_ranks: Vec<usize>,
    /// The size of the largest element that the window can reduce on every host.
    pub(crate) largest_element: usize,
}

impl Hosts {
    pub(super) fn new(job: &Job, members: &[usize]) -> Self {
        let (mut seen, mut first_ranks) = (BTreeMap::new(), Vec::new());
        let number = |(rank, &member): (usize, &usize)| {
            let (number, count) = seen.entry(job.addresses[member].host).or_insert_with(|| {
                first_ranks.push(rank);
                (first_ranks.len() as u32 - 1, 0)
            });
            *count += 1;
            *number
        };
        let of_rank = members.iter().enumerate().map(number).collect();
        let widest = seen.values().map(|&(_, count)| count).max().unwrap_or(1);
        Self { of_rank, first_ranks, largest_element: Geometry::largest_element(widest) }
    }

    #[inline(always)]
    pub(crate) fn count(&self) -> usize {
        self.first_ranks.len()
    }
}

impl Route {
    /// Collective over `comm`, whose ranks are `members` of the context.
    pub(super) fn new(
        job: &Job,
        comm: &sys::Comm,
        members: &[usize],
        hosts: &Hosts,
        node: bool,
    ) -> Result<Self> {
        if comm.size == 1 {
            return Ok(Self::Alone);
        }
        if !node || job.node_off.is_some() || hosts.count() == comm.size {
            return Ok(Self::Flat);
        }
        let here = (0..comm.size).filter(|&rank| hosts.of_rank[rank] == hosts.of_rank[comm.rank]);
        let index = here.clone().take_while(|&rank| rank < comm.rank).count();
        let here: Vec<_> =
            here.map(|rank| job.addresses[members[rank]].rank_on_host as usize).collect();
        let node = job.node.as_ref().filter(|_| here.len() > 1);
        Ok(match node.map(|node| HostRanks::new(&node.geometry, here, index)) {
            Some(group) if hosts.count() == 1 => Self::Node(group),
            group => Self::TwoLevel(TwoLevel {
                group,
                leaders: Some(comm.split(index.min(1))?).filter(|_| index == 0),
                consecutive: hosts.of_rank.is_sorted(),
            }),
        })
    }
}
