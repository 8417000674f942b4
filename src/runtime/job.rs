//! What the communicators among one set of ranks share: hosts, the window, the roll call.

use std::cell::Cell;

use super::agreement::all_reduce_one;
use super::hang_detector::HangDetector;
use crate::base::error::Result;
use crate::data::bytes;
use crate::op;
use crate::profile::Recorder;
use crate::shm::{Geometry, Node};
use crate::sys::{self, MpiCall, SharedSegment, life, os};

/// Where one rank lives.
#[derive(Clone, Copy, rankwise_derive::Datatype)]
#[repr(C)]
pub(crate) struct Address {
    pub(crate) world_rank: u32,
    /// The lowest rank on the same host.
    pub(crate) host: u32,
    pub(crate) rank_on_host: u32,
}

pub(crate) struct Job {
    pub(crate) hang_detector: HangDetector,
    /// By rank in this context.
    pub(crate) addresses: Vec<Address>,
    /// The ranks on this host.
    pub(crate) neighbours: Vec<usize>,
    /// Why the node path is off on all hosts, if it is.
    pub(crate) node_off: Option<&'static str>,
    /// `None` also for a rank that is alone on its host.
    pub(crate) node: Option<Node<SharedSegment>>,
    /// Whether ranks outnumber cores on any host.
    pub(crate) crowded_anywhere: bool,
    pub(crate) largest_tag: usize,
    /// Bytes a second between hosts, if that was measured. The same on all ranks.
    pub(crate) link_rate: Cell<Option<f64>>,
    pub(crate) recorder: Recorder,
}

impl Job {
    /// Collective. `node` must be the same on all ranks.
    pub(crate) fn new(comm: &sys::Comm, node: bool) -> Result<Self> {
        let host = comm.split_by_host()?;
        let own = Address {
            world_rank: life::world_rank() as u32,
            host: all_reduce_one(&host, comm.rank as i32, op::Min)? as u32,
            rank_on_host: host.rank as u32,
        };
        let mut addresses = vec![own; comm.size];
        bytes::overwrite(&mut addresses, |all| {
            comm.run(MpiCall::Gather { root: None, part: bytes::of_one(&own), all })
        })?;
        let cores = all_reduce_one(&host, os::allowed_processors(), op::BitOr)?;
        let crowded = host.size > cores.iter().map(|word| word.count_ones() as usize).sum();
        let (node, node_off) = match if node { open(comm, &host)? } else { Err("switched off") } {
            Ok(node) => (node, None),
            Err(why) => (None, Some(why)),
        };
        Ok(Self {
            hang_detector: HangDetector::new(comm.duplicate()?),
            neighbours: (0..comm.size).filter(|&rank| addresses[rank].host == own.host).collect(),
            addresses,
            node_off,
            node,
            crowded_anywhere: all_reduce_one(comm, crowded, op::BitOr)?,
            largest_tag: comm.largest_tag()?,
            link_rate: Cell::new(None),
            recorder: Recorder::new(),
        })
    }

    pub(crate) fn world_rank(&self, rank: usize) -> usize {
        self.addresses[rank].world_rank as usize
    }
}

/// Opens the window on every host, or says on every rank why not.
fn open(
    comm: &sys::Comm,
    host: &sys::Comm,
) -> Result<Result<Option<Node<SharedSegment>>, &'static str>> {
    const NO_ROOM: &str = "/dev/shm has too little free space";
    let everywhere = |fine: bool| all_reduce_one(comm, fine, op::BitAnd);
    let geometry = Geometry::new(host.size);
    let (true, Some(geometry)) = (everywhere(geometry.is_some())?, geometry) else {
        return Ok(Err("a host has too many ranks"));
    };
    // MPI's own segments are sparse files that grow with use, and need room too.
    let needed = (host.size * (geometry.share() + (4 << 20))) as u64;
    if !everywhere(host.size == 1 || os::shared_memory().is_none_or(|room| room.free >= needed))? {
        return Ok(Err(NO_ROOM));
    }
    let window =
        (host.size > 1).then(|| SharedSegment::allocate(host, geometry.share())).transpose();
    let claimed =
        window.as_ref().is_ok_and(|own| own.as_ref().is_none_or(|own| own.claim(host.rank)));
    match (everywhere(claimed)?, window) {
        (true, Ok(window)) => Ok(Ok(window.map(|window| Node::new(window, geometry)))),
        _ => Ok(Err(NO_ROOM)),
    }
}
