//! What the communicators among one set of ranks share: hosts, the segment, messages and the
//! search for deadlocks.
#![allow(unsafe_code)]

mod control;
mod waves;

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::rc::Rc;
use std::time::Instant;

use rustc_hash::FxHashSet;

use super::message::{Counts, Endpoint};
use super::setup::all_reduce_one;
use crate::op;
use crate::profile::Recorder;
use crate::shm::{Geometry, Node, Place, SharedSegment};
use crate::sys::{self, Mapping, MpiCall, life, os};
use crate::types::{Datatype, Result, Runs, bytes, mix};

pub(crate) use control::ControlTag;
pub(crate) use waves::Ending;
pub(super) use waves::{Tally, Verdict, WHOLE};

/// Where one rank lives.
#[derive(Clone, Copy, rankwise_derive::Datatype)]
#[repr(C)]
pub(super) struct Residence {
    /// Tells ranks apart also where they come from several worlds.
    runtime: u64,
    world_rank: u32,
    /// The lowest rank on the same host.
    pub(super) host: u32,
    pub(super) rank_on_host: u32,
    pub(super) place: Place,
}

pub(crate) struct Job {
    /// Random, and the same on all its ranks.
    pub(crate) id: u64,
    pub(crate) rank: usize,
    pub(crate) size: usize,
    pub(crate) endpoint: RefCell<Endpoint>,
    wave: RefCell<waves::Wave>,
    pub(crate) ending: Cell<Option<Ending>>,
    /// Counts what the search for deadlocks must notice, and no endpoint counts: each long wait, and
    /// each step of a collective.
    steps: Cell<u64>,
    /// The text of the last error that all ranks have, if it is for another rank to print.
    pub(super) agreed_error: RefCell<Option<String>>,
    /// The earlier jobs whose ranks are all in this one. A deadlock may reach into them.
    parts: Vec<Rc<Job>>,
    pub(super) is_a_part: Cell<bool>,
    /// When another rank first said that it is about to report a timeout.
    pub(super) other_report: Cell<Option<Instant>>,
    /// Whether any of its communicators has been in checked mode.
    pub(crate) is_checked: Cell<bool>,
    /// By rank in this job.
    pub(super) residences: Vec<Residence>,
    /// Why the node path is off on all hosts, if it is.
    pub(crate) node_off: Option<&'static str>,
    /// `None` also for a rank that is alone on its host.
    pub(super) node: Option<Rc<Node<SharedSegment>>>,
    /// The bytes of payload that fit a mailbox on every host.
    pub(super) mailbox: usize,
    /// Whether ranks outnumber cores on any host.
    pub(crate) crowded_anywhere: bool,
    /// Whether every host has the device of a fabric.
    pub(crate) has_a_fabric: bool,
    pub(crate) recorder: Recorder,
}

impl Job {
    /// Collective. `node` must be the same on all ranks. `runtime` is the id of this rank's, which has
    /// the `earlier` jobs.
    pub(super) fn new(
        runtime: u64,
        earlier: &[Rc<Self>],
        comm: &sys::Comm,
        node: bool,
    ) -> Result<Self> {
        let host = comm.split_by_host()?;
        let own = Residence {
            runtime,
            world_rank: life::world_rank() as u32,
            host: all_reduce_one(&host, comm.rank as u32, op::Min),
            rank_on_host: host.rank as u32,
            place: os::place(),
        };
        // SAFETY: `comm` is new, and all its ranks come here.
        let residences = unsafe { all_gather(comm, own)? };
        let cores = all_reduce_one(&host, os::allowed_processors(), op::BitOr);
        let crowded = host.size > cores.iter().map(|word| word.count_ones() as usize).sum();
        let here = [crowded.into(), host.size, usize::from(!os::has_a_fabric())];
        let [crowded, widest, lacks_a_fabric] = all_reduce_one(comm, here, op::Max);
        let mailbox = Geometry::new(widest).map(|geometry| geometry.payload);
        let id = all_reduce_one(comm, RandomState::new().hash_one(comm.rank), op::BitXor);
        let opened = match mailbox {
            _ if !node => Err("switched off"),
            None => Err("a host has too many ranks"),
            Some(_) => open(comm, &host, mix(id, own.host.into())),
        };
        let node_off = opened.as_ref().err().copied();
        let node = opened.ok().flatten().map(Rc::new);
        let near =
            (0..comm.size).filter(|&rank| residences[rank].host == own.host && rank != comm.rank);
        let near = near.map(|rank| (rank, residences[rank].rank_on_host as usize)).collect();

        let runtimes = FxHashSet::from_iter(residences.iter().map(|it| it.runtime));
        let mut parts = earlier.to_vec();
        parts.retain(|job| job.residences.iter().all(|it| runtimes.contains(&it.runtime)));
        parts.iter().for_each(|part| part.is_a_part.set(true));
        let job = Self {
            id,
            rank: comm.rank,
            size: comm.size,
            endpoint: RefCell::new(Endpoint::new(comm, node.clone(), near)?),
            parts,
            residences,
            node_off,
            node,
            mailbox: mailbox.unwrap_or(0),
            crowded_anywhere: crowded != 0,
            has_a_fabric: lacks_a_fabric == 0,
            recorder: Recorder::new(comm.size),
            wave: RefCell::default(),
            ending: Cell::default(),
            steps: Cell::default(),
            agreed_error: RefCell::default(),
            is_a_part: Cell::default(),
            other_report: Cell::default(),
            is_checked: Cell::default(),
        };
        job.greet_the_tree();
        Ok(job)
    }

    /// One of the `jobs` that has all ranks of `comm`, with their ranks in it. Collective, and `comm` must be new.
    pub(crate) fn find(jobs: &[Rc<Self>], comm: &sys::Comm) -> Result<Option<(Rc<Self>, Runs)>> {
        for at in 0.. {
            // The first rank proposes each of its own.
            let own = jobs.get(at).filter(|_| comm.rank == 0).map_or([0; 2], |job| [1, job.id]);
            let [1, id] = all_reduce_one(comm, own, op::BitOr) else { break };
            let job = jobs.iter().find(|job| job.id == id);
            let rank = job.map(|job| job.rank);
            let members =
                match all_reduce_one(comm, [rank.is_some(), rank == Some(comm.rank)], op::BitAnd) {
                    [false, _] => continue,
                    [_, true] => (0..comm.size).collect(),
                    // SAFETY: all ranks come here, and have made no other call on `comm` that is not over.
                    _ => unsafe { all_gather(comm, rank.unwrap_or(0))? }.into_iter().collect(),
                };
            return Ok(job.map(|job| (job.clone(), members)));
        }
        Ok(None)
    }

    /// The segment, on a route that has one.
    pub(super) fn node(&self) -> &Node<SharedSegment> {
        self.node.as_ref().expect("the host has several ranks")
    }

    pub(crate) fn count_a_step(&self) {
        self.steps.update(|steps| steps + 1);
    }

    /// What this rank has begun, ended and done in it.
    pub(super) fn counts(&self) -> Counts {
        let counts = self.endpoint.borrow().counts();
        Counts { steps: counts.steps + self.steps.get(), ..counts }
    }

    /// For a `Drop`: runs `work`, unless the job is over or the drop happens inside an op.
    pub(super) fn with_endpoint_if_free(&self, work: impl FnOnce(&mut Endpoint)) {
        if life::running()
            && self.ending.get().is_none()
            && !life::IN_OP.get()
            && let Ok(mut endpoint) = self.endpoint.try_borrow_mut()
        {
            life::shield(|| work(&mut endpoint));
        }
    }

    /// Whether `other` is this job, or an earlier one that has no other ranks.
    pub(crate) fn contains(&self, other: &Self) -> bool {
        self.with_parts().any(|part| std::ptr::eq(part, other))
    }

    pub(super) fn with_parts(&self) -> impl Iterator<Item = &Self> {
        self.parts.iter().map(Rc::as_ref).chain([self])
    }

    pub(crate) fn world_rank(&self, rank: usize) -> usize {
        self.residences[rank].world_rank as usize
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
fn open(
    comm: &sys::Comm,
    host: &sys::Comm,
    token: u64,
) -> Result<Option<Node<SharedSegment>>, &'static str> {
    let agree = |own: io::Result<()>| {
        let is_missing = own.as_ref().is_err_and(|why| why.kind() == io::ErrorKind::NotFound);
        match all_reduce_one(comm, [is_missing, own.is_err()], op::BitOr) {
            [true, _] => Err("the ranks of a host do not see the same /dev/shm"),
            [_, true] => Err("/dev/shm has too little free space"),
            _ => Ok(()),
        }
    };
    let geometry = Geometry::new(host.size).expect("the widest host has one");
    let free = os::shared_memory().map_or(u64::MAX, |room| room.free) / host.size as u64;
    let spare =
        all_reduce_one(host, free, op::Min).checked_sub(geometry.share() as u64 + os::ROOM_FOR_MPI);
    agree(if host.size == 1 || spare.is_some() {
        Ok(())
    } else {
        Err(io::ErrorKind::StorageFull.into())
    })?;
    // Plans and messages can do without, so they get only half of what is left.
    let geometry = geometry.with_spare((spare.unwrap_or(0) / 2).try_into().unwrap_or(usize::MAX));
    let (share, len) = (geometry.share(), host.size * geometry.share());
    let own = host.rank * share..(host.rank + 1) * share;
    let segment = SharedSegment(Mapping::shared(token, [host.rank, host.size], len, own, agree)?);
    // SAFETY: the memory is new and so zero, all its shares are backed, and each rank makes one `Node`.
    Ok((host.size > 1).then(|| unsafe { Node::new(segment, geometry, host.rank) }))
}
