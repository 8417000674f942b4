//! Opens memory that the ranks of each host share, apart from the job's segment.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;

use crate::op::BitXor;
use crate::runtime::Call;
use crate::sys::{Mapping, os};
use crate::types::{Error, Result, error, mix};

impl Call<'_> {
    /// A random number that is the same on all ranks.
    pub(crate) fn token(&self) -> Result<u64> {
        self.all_reduce_few(RandomState::new().hash_one(self.comm.raw.rank), BitXor)
    }

    /// The ranks of this host, in their order.
    pub(crate) fn ranks_on_host(&self) -> Vec<usize> {
        let (hosts, comm) = (&self.comm.hosts.of_rank, &self.comm.raw);
        (0..comm.size).filter(|&rank| hosts.at(rank) == hosts.at(comm.rank)).collect()
    }

    /// Maps `len` zero bytes on all ranks of a host, whose `own` ranges must cover them. The ranks must
    /// have agreed on the `token`, and those of a host on `len`. Any error is the same on all ranks.
    pub(crate) fn map_on_host(&self, token: u64, len: usize, own: Range<usize>) -> Result<Mapping> {
        let ranks = self.ranks_on_host();
        let index = ranks.partition_point(|&rank| rank < self.comm.raw.rank);
        let refusal = |why: io::Error| {
            if ranks.len() == 1 {
                return no_memory(len, &why);
            }
            let free = os::shared_memory().map(|room| format!(", which has {} free", room.free));
            let cure = match why.kind() {
                io::ErrorKind::NotFound => "all ranks of a host must see the same one",
                _ => "clear it or enlarge it (in Docker, with --shm-size)",
            };
            let free = free.unwrap_or_default();
            error!(Io, "{len} bytes cannot be shared in /dev/shm{free}: {why}; {cure}")
        };
        let agree = |own: io::Result<()>| self.share_outcome(own.map_err(refusal));
        let spare = if len > Mapping::ALIGN { ranks.len() as u64 * os::ROOM_FOR_MPI } else { 0 };
        agree(match os::shared_memory().filter(|_| index == 0 && ranks.len() > 1) {
            Some(room) if room.free.saturating_sub(spare) < len as u64 => {
                Err(io::Error::other(format!("too little, with {spare} left to MPI")))
            }
            _ => Ok(()),
        })?;
        Mapping::shared(mix(token, ranks[0] as u64), [index, ranks.len()], len, own, agree)
    }

    /// As [`Self::map_on_host`], but if the node path is off or a host has no room, each rank gets
    /// memory of its own. `place` takes the ranks that share the memory, and gives `len` and `own`.
    pub(crate) fn map_among_near_ranks(
        &self,
        token: u64,
        place: impl Fn(&[usize]) -> (usize, Range<usize>),
    ) -> Result<(Mapping, Vec<usize>)> {
        if self.comm.route.host().is_some() {
            let ranks = self.ranks_on_host();
            let (len, own) = place(&ranks);
            if let Ok(mapping) = self.map_on_host(token, len, own) {
                return Ok((mapping, ranks));
            }
        }
        let ranks = vec![self.comm.raw.rank];
        let len = place(&ranks).0;
        let mapping = Mapping::private(len).map_err(|why| no_memory(len, &why));
        self.share_outcome(mapping).map(|mapping| (mapping, ranks))
    }
}

fn no_memory(len: usize, why: &io::Error) -> Error {
    error!(Argument, "no memory for {len} bytes: {why}")
}
