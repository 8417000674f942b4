//! Picks the path of a reduction, and joins the two levels of one that spans hosts.

use super::link;
use crate::base::error::Result;
use crate::data::bytes::Byte;
use crate::data::scratch::Scratch;
use crate::op::kernel::{Compression, Kernel, Operands};
use crate::profile::Path;
use crate::runtime::call::Call;
use crate::runtime::{Route, TwoLevel};
use crate::sys::{self, ReduceKind};

/// Up to here the time between hosts is mostly latency, which two reductions can share.
const LATENCY_BOUND: usize = 32 << 10;

impl<'a> Call<'a> {
    /// Reduces one piece of at most `scratch::PIECE` bytes, or one element, to `root` or to all.
    #[inline(always)]
    pub(crate) fn reduce(
        &self,
        mut operands: Operands<'_>,
        kernel: &impl Kernel,
        root: Option<usize>,
    ) -> Result<()> {
        let state = self.comm;
        match &state.route {
            Route::Node(group) if kernel.size() <= state.hosts.largest_element => self.on_node(
                group,
                #[inline(always)]
                |party| party.reduce(operands, kernel, root),
            ),
            Route::Alone => {
                operands.pass_through();
                Ok(())
            }
            _ => self.reduce_off_node(operands, kernel, root),
        }
    }

    #[inline(always)]
    fn reduce_off_node(
        &self,
        operands: Operands<'_>,
        kernel: &impl Kernel,
        root: Option<usize>,
    ) -> Result<()> {
        if self.comm.hosts.count() == 1 {
            self.agree()?;
            return self.reduce_flat(&self.comm.raw, operands, kernel, reach(root));
        }
        // On a fast fabric, the library's own collective moves long buffers with all ranks' cores.
        let long = operands.input().len() > LATENCY_BOUND
            && kernel.hints().compression == Compression::Dense;
        match self.two_level(kernel).filter(|_| !long || link::is_slow(self.comm)) {
            Some(two_level) => {
                self.reduce_in_two_levels(two_level, operands, &(kernel as &dyn Kernel), root)
            }
            None => self.reduce_across(&self.comm.raw, operands, &(kernel as &dyn Kernel), root),
        }
    }

    /// The two levels, if they keep the order that the op needs and the elements fit the window.
    fn two_level(&self, kernel: &impl Kernel) -> Option<&'a TwoLevel> {
        let Route::TwoLevel(two_level) = &self.comm.route else { return None };
        let fits = kernel.size() <= self.comm.hosts.largest_element;
        (fits && (two_level.consecutive || kernel.hints().commutes)).then_some(two_level)
    }

    fn reduce_in_two_levels(
        &self,
        two_level: &TwoLevel,
        operands: Operands<'_>,
        kernel: &impl Kernel,
        root: Option<usize>,
    ) -> Result<()> {
        let hosts = &self.comm.hosts;
        let root_host = root.map(|root| hosts.of_rank[root] as usize);
        let here = hosts.of_rank[self.comm.raw.rank] as usize;
        // Every rank gets a place for the result, so that one code serves with and without a root.
        let spare = &mut Scratch::new(if let Operands::SendOnly(input) = operands {
            input.len()
        } else {
            0
        });
        let mut operands = match operands {
            Operands::SendOnly(input) => Operands::Into(input, spare),
            other => other,
        };
        self.reduce_to_leader(two_level, &mut operands, kernel)?;
        let result = operands.output().expect("a place for the result");
        if let Some(leaders) = &two_level.leaders {
            let own = match root_host.is_none_or(|host| host == here) {
                true => Operands::InPlace(result),
                false => Operands::SendOnly(result),
            };
            self.reduce_across(leaders, own, kernel, root_host)?;
        }
        let path = self.path.get();
        if root_host.is_none_or(|host| host == here && Some(hosts.first_ranks[host]) != root) {
            self.broadcast_from_leader(two_level, result)?;
        }
        self.path.set(path.max(Path::TwoLevel));
        Ok(())
    }

    /// Reduces the ranks of this host into the output of the first.
    fn reduce_to_leader(
        &self,
        two_level: &TwoLevel,
        operands: &mut Operands<'_>,
        kernel: &impl Kernel,
    ) -> Result<()> {
        let Some(group) = &two_level.group else {
            operands.pass_through();
            return Ok(());
        };
        let len = operands.input().len();
        let own = if group.index == 0 {
            operands.part(0..len)
        } else {
            Operands::SendOnly(operands.input())
        };
        self.on_node(group, |party| party.reduce(own, kernel, Some(0)))
    }

    /// Hands the first rank's result to the others of this host.
    fn broadcast_from_leader(&self, two_level: &TwoLevel, result: &mut [Byte]) -> Result<()> {
        let group = two_level.group.as_ref();
        group.map_or(Ok(()), |group| self.on_node(group, |party| party.broadcast(0, result)))
    }

    /// Whether an all-reduce of `len` bytes gains from [`Self::begin_all_reduce`].
    pub(crate) fn is_latency_bound(&self, len: usize, kernel: &impl Kernel) -> bool {
        let short = len <= LATENCY_BOUND.min(self.comm.cap);
        self.comm.hosts.count() > 1 && short && kernel.hints().compression == Compression::Dense
    }

    /// The part of an all-reduce that comes before the network. Returns the communicator over
    /// which the caller is to all-reduce `data`, if this rank has a part in that.
    pub(crate) fn begin_all_reduce(
        &self,
        data: &mut [Byte],
        kernel: &impl Kernel,
    ) -> Result<Option<&'a sys::Comm>> {
        let Some(two_level) = self.two_level(kernel) else { return Ok(Some(&self.comm.raw)) };
        self.reduce_to_leader(two_level, &mut Operands::InPlace(data), kernel)?;
        Ok(two_level.leaders.as_ref())
    }

    /// The part that comes after the network.
    pub(crate) fn end_all_reduce(&self, data: &mut [Byte], kernel: &impl Kernel) -> Result<()> {
        let two_level = self.two_level(kernel);
        two_level.map_or(Ok(()), |two_level| self.broadcast_from_leader(two_level, data))?;
        self.path.set(if two_level.is_some() { Path::TwoLevel } else { Path::Mpi });
        Ok(())
    }

    /// Reduces over `comm`, whose ranks are on several hosts.
    fn reduce_across(
        &self,
        comm: &sys::Comm,
        mut operands: Operands<'_>,
        kernel: &impl Kernel,
        root: Option<usize>,
    ) -> Result<()> {
        let compression = kernel.hints().compression;
        if compression == Compression::Dense {
            return self.reduce_dense(comm, operands, kernel, root);
        }
        let mut copy;
        operands.pass_through();
        let data = match operands {
            Operands::InPlace(data) | Operands::Into(_, data) => data,
            Operands::SendOnly(input) => {
                copy = Scratch::new(input.len());
                copy.copy_from_slice(input);
                &mut copy
            }
        };
        match compression {
            Compression::Sparse => self.all_reduce_sparse(comm, data, kernel),
            _ => self.all_reduce_as_f32(comm, data),
        }
    }

    pub(super) fn reduce_dense(
        &self,
        comm: &sys::Comm,
        mut operands: Operands<'_>,
        kernel: &impl Kernel,
        root: Option<usize>,
    ) -> Result<()> {
        if root.is_none() && self.suits_ring(comm, operands.input().len(), kernel) {
            operands.pass_through();
            self.all_reduce_on_ring(comm, operands.output().expect("all ranks get it"), kernel)
        } else {
            self.reduce_flat(comm, operands, kernel, reach(root))
        }
    }
}

#[inline(always)]
fn reach(root: Option<usize>) -> ReduceKind {
    root.map_or(ReduceKind::All, ReduceKind::Root)
}
