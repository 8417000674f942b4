//! What the communicators among one set of ranks share: hosts, the segment, the hang detector.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

use super::Runtime;
use super::wait::HangDetector;
use crate::base::{Result, Runs};
use crate::data::{Datatype, bytes};
use crate::op;
use crate::profile::Recorder;
use crate::shm::{Channel, Geometry, Node, Place};
use crate::sys::{self, MpiCall, SharedSegment, life, os};
use crate::transport::all_reduce_one;

/// Where one rank lives.
#[derive(Clone, Copy, rankwise_derive::Datatype)]
#[repr(C)]
pub(super) struct Address {
    world_rank: u32,
    /// The lowest rank on the same host.
    pub(super) host: u32,
    pub(super) rank_on_host: u32,
    pub(super) place: Place,
}

pub(crate) struct Job {
    pub(crate) runtime: &'static Runtime,
    /// Random, and the same on all its ranks.
    id: u64,
    pub(crate) hang_detector: HangDetector,
    /// By rank in this job.
    pub(super) addresses: Vec<Address>,
    /// Why the node path is off on all hosts, if it is.
    pub(crate) node_off: Option<&'static str>,
    /// `None` also for a rank that is alone on its host.
    pub(super) node: Option<Node<SharedSegment>>,
    /// The bytes of payload that fit a mailbox on every host.
    pub(super) mailbox: usize,
    /// Whether ranks outnumber cores on any host.
    pub(crate) crowded_anywhere: bool,
    /// Bytes a second between hosts, if that was measured. The same on all ranks.
    pub(crate) link_rate: Cell<Option<f64>>,
    pub(crate) recorder: Recorder,
}

impl Job {
    /// Collective. `node` must be the same on all ranks.
    pub(crate) fn new(
        runtime: &'static Runtime,
        comm: &sys::Comm,
        node: bool,
    ) -> Result<&'static Self> {
        let host = comm.split_by_host()?;
        let own = Address {
            world_rank: life::world_rank() as u32,
            host: all_reduce_one(&host, comm.rank as u32, op::Min),
            rank_on_host: host.rank as u32,
            place: os::place(),
        };
        // SAFETY: `comm` is new, and all its ranks come here.
        let addresses = unsafe { all_gather(comm, own)? };
        let cores = all_reduce_one(&host, os::allowed_processors(), op::BitOr);
        let crowded = host.size > cores.iter().map(|word| word.count_ones() as usize).sum();
        let [crowded, widest] = all_reduce_one(comm, [crowded.into(), host.size], op::Max);
        let mailbox = Geometry::new(widest).map(|geometry| geometry.payload);
        let opened = match mailbox {
            _ if !node => Err("switched off"),
            None => Err("a host has too many ranks"),
            Some(_) => open(comm, &host),
        };
        let job = &*Box::leak(Box::new(Self {
            runtime,
            id: all_reduce_one(comm, RandomState::new().hash_one(comm.rank), op::BitXor),
            hang_detector: HangDetector::new(comm.duplicate()?),
            addresses,
            node_off: opened.as_ref().err().copied(),
            node: opened.ok().flatten(),
            mailbox: mailbox.unwrap_or(0),
            crowded_anywhere: crowded != 0,
            link_rate: Cell::new(None),
            recorder: Recorder::new(comm.size),
        }));
        runtime.jobs.borrow_mut().push(job);
        Ok(job)
    }

    /// A job that has all ranks of `comm`, with their ranks in it. Collective, and `comm` must be new.
    pub(crate) fn find(
        runtime: &Runtime,
        comm: &sys::Comm,
    ) -> Result<Option<(&'static Self, Runs)>> {
        let jobs = runtime.jobs.borrow().clone();
        for at in 0.. {
            // The first rank proposes each of its own.
            let own = jobs.get(at).filter(|_| comm.rank == 0).map_or([0; 2], |job| [1, job.id]);
            let [1, id] = all_reduce_one(comm, own, op::BitOr) else { break };
            let job = jobs.iter().find(|job| job.id == id);
            let rank = job.map(|job| job.hang_detector.comm.rank);
            let members =
                match all_reduce_one(comm, [rank.is_some(), rank == Some(comm.rank)], op::BitAnd) {
                    [false, _] => continue,
                    [_, true] => (0..comm.size).collect(),
                    // SAFETY: all ranks come here, and have made no other call on `comm` that is not over.
                    _ => unsafe { all_gather(comm, rank.unwrap_or(0))? }.into_iter().collect(),
                };
            return Ok(job.map(|&job| (job, members)));
        }
        Ok(None)
    }

    /// Closes a channel of this job's segment, unless that is gone.
    pub(super) fn close<const WORDS: usize>(&self, channel: Channel<WORDS>) {
        if let Some(node) = self.node.as_ref().filter(|_| !self.runtime.has_ended()) {
            node.close(channel);
        }
    }

    /// Ends the runtime, whose only job this must be, and gives its communicator back to MPI.
    pub(crate) fn end(&self) {
        self.runtime.end();
        if self.runtime.jobs.take().iter().any(|&job| std::ptr::eq(job, self)) {
            // SAFETY: a job is never dropped, and only the calls of its runtime use the communicator.
            unsafe { self.hang_detector.comm.release() };
        }
    }

    pub(crate) fn world_rank(&self, rank: usize) -> usize {
        self.addresses[rank].world_rank as usize
    }
}

/// # Safety
///
/// All ranks must make this call next, with the same type.
unsafe fn all_gather<T: Datatype>(comm: &sys::Comm, own: T) -> Result<Vec<T>> {
    let mut values = vec![own; comm.size];
    // SAFETY: the caller vouches for the other ranks.
    bytes::overwrite(&mut values, |all| unsafe {
        comm.run(MpiCall::Gather { root: None, part: bytes::of_one(&own), all })
    })?;
    Ok(values)
}

/// Opens a segment on every host that has several ranks, or tells all ranks why one cannot.
fn open(comm: &sys::Comm, host: &sys::Comm) -> Result<Option<Node<SharedSegment>>, &'static str> {
    const NO_ROOM: &str = "/dev/shm has too little free space";
    const NO_WINDOW: &str = "MPI_Win_allocate_shared fails; with Open MPI, `osc` must allow `sm`";
    let everywhere =
        |fine: bool, why| all_reduce_one(comm, fine, op::BitAnd).then_some(()).ok_or(why);
    let geometry = Geometry::new(host.size).expect("the widest host has one");
    let free = os::shared_memory().map_or(u64::MAX, |room| room.free) / host.size as u64;
    let spare =
        all_reduce_one(host, free, op::Min).checked_sub(geometry.share() as u64 + os::ROOM_FOR_MPI);
    everywhere(host.size == 1 || spare.is_some(), NO_ROOM)?;
    // Plans can do without, so they get only half of what is left.
    let geometry = geometry.with_plans((spare.unwrap_or(0) / 2).try_into().unwrap_or(usize::MAX));
    let segment = (host.size > 1).then(|| SharedSegment::allocate(host, geometry.share()));
    everywhere(segment.as_ref().is_none_or(Result::is_ok), NO_WINDOW)?;
    let segment = segment.and_then(Result::ok);
    // SAFETY: each rank zeroes its own share, and makes its one `Node` after all have done so.
    unsafe {
        everywhere(segment.as_ref().is_none_or(|it| it.claim(host.rank)), NO_ROOM)?;
        Ok(segment.map(|segment| Node::new(segment, geometry, host.rank)))
    }
}
