//! Picks the path of a reduction, and joins the two levels of one that spans hosts.

use std::ops::Range;

use crate::exchange::Payload;
use crate::op::{Compression, Kernel, Operands};
use crate::runtime::{Agreed, Call, Route, TwoLevel};
use crate::sys::{self, ReduceKind};
use crate::types::{Elements, ElementsMut, PIECE, Result, pieces};

/// Up to here the time between hosts is mostly latency, of which two levels have less.
const LATENCY_BOUND: usize = 32 << 10;
/// Compressing fewer bytes than this gains nothing.
const COMPRESSIBLE: usize = 4 << 10;

impl Call<'_> {
    /// Reduces in place, to the call's root or to all.
    #[inline]
    pub(crate) fn reduce_in_place(
        &self,
        buf: &mut ElementsMut<'_>,
        kernel: &dyn Kernel,
    ) -> Result<()> {
        let (root, receives) = (self.signature.root, self.gets_the_result());
        if let Some(data) = buf.as_plain_bytes().filter(|data| data.len() <= PIECE) {
            return self.reduce(Operands::in_place_if(receives, data), kernel, root);
        }
        self.reduce_in_pieces(buf, kernel)
    }

    #[inline(never)]
    fn reduce_in_pieces(&self, buf: &mut ElementsMut<'_>, kernel: &dyn Kernel) -> Result<()> {
        let (root, receives) = (self.signature.root, self.gets_the_result());
        for piece in buf.pieces() {
            let mut data = buf.edit(piece)?;
            self.reduce(Operands::in_place_if(receives, &mut data), kernel, root)?;
            data.store()?;
        }
        Ok(())
    }

    /// Reduces a `range` of `input` into `out`, on `root` or on all.
    pub(crate) fn reduce_into(
        &self,
        input: &Elements<'_>,
        range: Range<usize>,
        out: &mut ElementsMut<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) -> Result<()> {
        for piece in pieces(range.len(), input.element().fitting(PIECE)) {
            let input = input.read(range.start + piece.start..range.start + piece.end)?;
            if root.is_none_or(|root| root == self.rank()) {
                out.fill(piece, |output| {
                    self.reduce(Operands::Into(&input, output), kernel, root)
                })?;
            } else {
                self.reduce(Operands::SendOnly(&input), kernel, root)?;
            }
        }
        Ok(())
    }

    /// Whether a reduction of `len` bytes travels in the exchange.
    #[inline]
    pub(crate) fn is_short_reduction(&self, len: usize, kernel: &dyn Kernel) -> bool {
        let is_plain =
            || self.comm.hosts.count() == 1 || kernel.hints().compression == Compression::Dense;
        self.is_short(len) && (len <= COMPRESSIBLE || is_plain())
    }

    /// Reduces one piece of at most `PIECE` bytes, or one element, to `root` or to all.
    #[inline(always)]
    pub(crate) fn reduce(
        &self,
        operands: Operands<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) -> Result<()> {
        let len = operands.input().len();
        if self.is_short_reduction(len, kernel) {
            return self.exchange(len, Payload::reduce(operands, kernel)).map(drop);
        }
        self.reduce_long(operands, kernel, root)
    }

    fn reduce_long(
        &self,
        operands: Operands<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) -> Result<()> {
        let len = operands.input().len();
        let (comm, hints) = (self.comm, kernel.hints());
        let fits = kernel.size() <= comm.hosts.largest_element;
        // On a fast fabric, the library's own collective moves long buffers with all ranks' cores.
        let gains =
            len <= LATENCY_BOUND || hints.compression != Compression::Dense || comm.has_a_slow_link;
        match &comm.route {
            Route::Node(_) if fits => {
                self.on_stages(len, |stages| stages.reduce(operands, kernel, root))
            }
            Route::TwoLevel(levels) if fits && gains && (levels.consecutive || hints.commutes) => {
                self.agree(len)?.reduce_in_two_levels(levels, operands, kernel, root)
            }
            _ => self.agree(len)?.reduce_through_mpi(&comm.raw, operands, kernel, root),
        }
    }
}

impl Agreed<'_> {
    fn reduce_in_two_levels(
        &self,
        levels: &TwoLevel,
        operands: Operands<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) -> Result<()> {
        let (hosts, len) = (&self.comm.hosts, operands.input().len());
        let root_host = root.map(|root| hosts.of_rank.at(root));
        let gets = root_host.is_none_or(|host| host == hosts.of_rank.at(self.rank()));
        let has_company = levels.host.members.len() > 1;
        // Every rank gets a place for the result, so that one code serves with and without a root.
        let mut spare = None;
        let mut operands = operands.or_into(&mut spare);
        if has_company {
            let own = match levels.leaders {
                Some(_) => operands.part(0..len),
                None => Operands::SendOnly(operands.input()),
            };
            self.on_stages(len, |stages| stages.reduce(own, kernel, Some(0)))?;
        } else {
            operands.pass_through();
        }
        let result = operands.output().expect("a place for the result");
        if let Some(leaders) = &levels.leaders {
            let operands = Operands::in_place_if(gets, result);
            self.reduce_through_mpi(leaders, operands, kernel, root_host)?;
        }
        let leader_is_root = root_host.is_some_and(|host| Some(hosts.first_ranks.at(host)) == root);
        if has_company && gets && !leader_is_root {
            self.on_stages(len, |stages| stages.broadcast(0, result))?;
        }
        Ok(())
    }

    fn reduce_through_mpi(
        &self,
        comm: &sys::Comm,
        operands: Operands<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) -> Result<()> {
        let compression = kernel.hints().compression;
        if compression == Compression::Dense || self.comm.hosts.count() == 1 {
            return self.reduce_dense(comm, operands, kernel, root);
        }
        let mut spare = None;
        let mut operands = operands.or_into(&mut spare).into_place();
        let data = operands.output().expect("a place for the result");
        match compression {
            Compression::Sparse => self.all_reduce_sparse(comm, data, kernel),
            _ => self.all_reduce_as_f32(comm, data),
        }
    }

    pub(super) fn reduce_dense(
        &self,
        comm: &sys::Comm,
        mut operands: Operands<'_>,
        kernel: &dyn Kernel,
        root: Option<usize>,
    ) -> Result<()> {
        if root.is_none() && self.suits_ring(comm, operands.input().len(), kernel) {
            operands.pass_through();
            self.all_reduce_on_ring(comm, operands.output().expect("all ranks get it"), kernel);
            return Ok(());
        }
        self.reduce_flat(comm, operands, kernel, root.map_or(ReduceKind::All, ReduceKind::Root))
    }
}
