//! How the ranks of a communicator reach each other. All of them get the same kind of route.

use rustc_hash::FxHashMap;

use super::job::Job;
use crate::exchange::{Radix, Step, recursive_doubling};
use crate::shm::{Geometry, Groups, HostRanks};
use crate::sys;
use crate::types::{Result, Runs};

pub(crate) enum Route {
    /// One rank.
    Alone,
    /// One host, through shared memory.
    Node(HostRanks),
    /// Several hosts: through shared memory on each, and through MPI between their first ranks.
    TwoLevel(TwoLevel),
    /// Through MPI alone.
    Flat,
}

pub(crate) struct TwoLevel {
    /// The ranks on this host, and the steps of an exchange among them.
    pub(crate) host: HostRanks,
    pub(super) steps: Vec<Step>,
    /// The first rank of each host, on those ranks.
    pub(crate) leaders: Option<sys::Comm>,
    /// Whether each host's ranks follow each other, so that two levels keep rank order.
    pub(crate) consecutive: bool,
}

/// The hosts of a communicator, numbered in the order of their first ranks.
pub(crate) struct Hosts {
    pub(crate) of_rank: Runs,
    pub(crate) first_ranks: Runs,
    /// The size of the largest element that the stages can reduce on every host.
    pub(crate) largest_element: usize,
}

impl Hosts {
    pub(super) fn new(job: &Job, members: &Runs) -> Self {
        let (mut seen, mut first_ranks) = (FxHashMap::default(), Vec::new());
        let number = |(rank, member): (usize, usize)| {
            let (number, count) = seen.entry(job.residences[member].host).or_insert_with(|| {
                first_ranks.push(rank);
                (first_ranks.len() - 1, 0)
            });
            *count += 1;
            *number
        };
        let of_rank = members.iter().enumerate().map(number).collect();
        let widest = seen.values().map(|&(_, count)| count).max().unwrap_or(1);
        let largest_element = Geometry::largest_element(widest);
        Self { of_rank, first_ranks: first_ranks.into_iter().collect(), largest_element }
    }

    pub(crate) fn count(&self) -> usize {
        self.first_ranks.len()
    }
}

impl Route {
    /// The ranks on this host, if they use shared memory.
    pub(crate) fn host(&self) -> Option<&HostRanks> {
        match self {
            Self::Node(host) | Self::TwoLevel(TwoLevel { host, .. }) => Some(host),
            Self::Alone | Self::Flat => None,
        }
    }

    /// The route, and the steps of an exchange on it. Collective over `comm`, whose ranks are
    /// `members` of the job. The `radix` is for the steps that go through MPI.
    pub(super) fn new(
        job: &Job,
        comm: &sys::Comm,
        members: &Runs,
        hosts: &Hosts,
        node: bool,
        radix: Radix,
    ) -> Result<(Self, Vec<Step>)> {
        let (rank, size, of_rank) = (comm.rank, comm.size, &hosts.of_rank);
        let doubling = |index, count, radix| {
            recursive_doubling(index, count, &Vec::from_iter(0..count), radix)
        };
        if !node || job.node_off.is_some() || hosts.count() == size {
            let route = if size == 1 { Self::Alone } else { Self::Flat };
            return Ok((route, doubling(rank, size, radix)));
        }
        let on_host = |rank: usize| job.residences[members.at(rank)].rank_on_host as usize;
        let connect = |step: &mut Step, peer: usize| {
            (step.peer, step.on_host) =
                (peer, (of_rank.at(peer) == of_rank.at(rank)).then(|| on_host(peer)));
        };
        let here = Vec::from_iter((0..size).filter(|&other| of_rank.at(other) == of_rank.at(rank)));
        let index = here.partition_point(|&other| other < rank);
        let places =
            Vec::from_iter(here.iter().map(|&rank| job.residences[members.at(rank)].place));
        let groups = Groups::new(&places, index);
        let host =
            HostRanks { members: here.iter().copied().map(on_host).collect(), index, groups };
        let mut steps = doubling(index, here.len(), Radix::Two);
        steps.iter_mut().for_each(|step| connect(step, here[step.peer]));
        if hosts.count() == 1 {
            return Ok((Self::Node(host), steps));
        }
        // Only the first of each run of ranks on one host uses the network.
        let starts = (0..size).filter(|&at| at == 0 || of_rank.at(at - 1) != of_rank.at(at));
        let consecutive = of_rank.iter().is_sorted();
        let radix = if consecutive { radix } else { Radix::Two };
        let mut all = recursive_doubling(rank, size, &Vec::from_iter(starts), radix);
        all.iter_mut().for_each(|step| connect(step, step.peer));
        let leaders = Some(comm.split(index.min(1), 0)?).filter(|_| index == 0);
        Ok((Self::TwoLevel(TwoLevel { host, steps, leaders, consecutive }), all))
    }
}
