//! Opens memory that the ranks of each host share, apart from the job's segment.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;

use crate::extend::{Call, Typed, error, mix};
use crate::op::{BitOr, BitXor};
use crate::sys::{Mapping, os};
use crate::{BufferMut, Error, Result};

/// Even where MPI may need all of `/dev/shm`, a mapping may take one part in so many of what is free.
const SMALL_PART: u64 = 16;

impl Call<'_> {
    /// A random number that is the same on all ranks.
    pub(crate) fn token(&self) -> Result<u64> {
        self.all_reduce_few(RandomState::new().hash_one(self.rank()), BitXor)
    }

    /// The ranks of this host, in their order.
    fn ranks_on_host(&self) -> Vec<usize> {
        let hosts = &self.comm.hosts.of_rank;
        let own = hosts.at(self.rank());
        (0..self.size()).filter(|&rank| hosts.at(rank) == own).collect()
    }

    /// Maps `len` zero bytes on all ranks of a host, whose `own` ranges must cover them. The ranks must
    /// have agreed on the `token`, and those of a host on `len`. Any error is the same on all ranks.
    pub(crate) fn map_on_host(&self, token: u64, len: usize, own: Range<usize>) -> Result<Mapping> {
        let ranks = self.ranks_on_host();
        let index = ranks.partition_point(|&rank| rank < self.rank());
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
        let creates = index == 0 && ranks.len() > 1;
        agree(if creates { check_room(len, ranks.len()) } else { Ok(()) })?;

        let hosts = &self.comm.hosts;
        let host = hosts.of_rank.at(self.rank());
        let mut addresses = vec![[0; 4]; hosts.count()];
        let mut file = None;
        if creates && let Ok((created, address)) = Mapping::create_unnamed(len) {
            file = Some(created);
            addresses[host] = address;
        }
        self.reduce_in_place(
            &mut addresses.as_flattened_mut().lend_mut(),
            &Typed::<u64, _>::new(BitOr),
        )?;
        if index > 0 {
            file = Mapping::find_unnamed(addresses[host]);
        }
        if self.all_reduce_few(file.is_none() && ranks.len() > 1, BitOr)? {
            // A name needs no `/proc`, but stays behind if the job is killed before all have opened it.
            let token = mix(token, ranks[0] as u64);
            return Mapping::shared(token, [index, ranks.len()], len, own, agree);
        }
        self.share_outcome(Mapping::of(file, len, own).map_err(refusal))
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
        let ranks = vec![self.rank()];
        let len = place(&ranks).0;
        let mapping = Mapping::private(len).map_err(|why| no_memory(len, &why));
        self.share_outcome(mapping).map(|mapping| (mapping, ranks))
    }
}

/// Whether `/dev/shm` has room for `len` bytes, beside what MPI may still need for so many `ranks`.
fn check_room(len: usize, ranks: usize) -> io::Result<()> {
    let Some(room) = os::shared_memory() else { return Ok(()) };
    let for_mpi = ranks as u64 * os::ROOM_FOR_MPI;
    if len as u64 > room.free.saturating_sub(for_mpi).max(room.free / SMALL_PART) {
        return Err(io::Error::other(format!("too little, with {for_mpi} left to MPI")));
    }
    Ok(())
}

fn no_memory(len: usize, why: &io::Error) -> Error {
    error!(Memory, "no memory for {len} bytes: {why}")
}
