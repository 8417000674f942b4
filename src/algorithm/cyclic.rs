//! The interleaved gather: through shared memory, packed, or with a strided datatype.

use crate::runtime::{Call, Route};
use crate::settings::Interleaving;
use crate::sys::{self, MpiCall, library};
use crate::types::{
    Byte, Cyclic, Distribution, ElementsMut, PIECE, Result, Scheme, Scratch, nth, pieces, require,
};

/// Fewer bytes from each rank would not pay for the exchange of a round.
const SHORTEST_PART: usize = 4 << 10;

impl Call<'_> {
    /// Fills in the elements of `whole` that `distribution` gives to the other ranks.
    pub(crate) fn all_gather_distributed(
        &self,
        distribution: &Distribution,
        whole: &mut ElementsMut<'_>,
    ) -> Result<()> {
        let (element, len) = (whole.element(), whole.len());
        distribution.fits(self.size())?;
        require!(
            len == distribution.global_len(),
            "the buffer has {len} elements, but the distribution is {distribution}"
        )?;
        let mut all = whole.edit(0..len)?;
        match distribution.0 {
            Scheme::Cyclic(cyclic) => {
                self.all_gather_cyclic(cyclic.in_bytes(element.size()), &mut all)?
            }
            Scheme::Block(blocks) => {
                self.all_gather_spans(&mut all, &|rank| element.bytes(blocks.span(rank)))?
            }
        }
        all.store()
    }

    fn all_gather_cyclic(&self, cyclic: Cyclic, all: &mut [Byte]) -> Result<()> {
        let (state, comm) = (self.comm, &self.comm.raw);
        let strided = match (state.settings.interleaving, &state.route) {
            (_, Route::Alone) => return self.barrier(),
            (Interleaving::Strided, _) if !library::loaded().gathers_strided_wrongly() => true,
            (_, Route::Node(_)) if !self.is_short(cyclic.local_len(0) * comm.size) => {
                return self.on_stages(cyclic.block, |stages| stages.gather_cyclic(cyclic, all));
            }
            (Interleaving::Auto, Route::Flat | Route::TwoLevel(_)) => {
                library::loaded().gathers_strided_quickly() && all.len() >= 64 << 10
            }
            _ => false,
        };
        // The datatype takes whole rounds of blocks. What is left is packed. MPI may keep a copy
        // of all that one call gathers.
        let (round, most) = (cyclic.block.saturating_mul(comm.size), state.cap.min(2 * PIECE));
        let whole = if strided && round <= most { all.len() / round * round } else { 0 };
        if whole > 0 {
            let agreed = self.agree(cyclic.block)?;
            for range in pieces(whole, most / round * round) {
                let (all, block) = (&mut all[range], cyclic.block);
                agreed.mpi(comm, MpiCall::GatherStrided { all, block })?;
            }
        }
        if whole > 0 && whole == all.len() {
            return Ok(());
        }
        self.all_gather_packed(Cyclic { len: cyclic.len - whole, ..cyclic }, &mut all[whole..])
    }

    fn all_gather_packed(&self, cyclic: Cyclic, all: &mut [Byte]) -> Result<()> {
        let sys::Comm { rank: me, size, .. } = self.comm.raw;
        // Short rounds stay in the cache. Between hosts it counts for more that they are few.
        let round = if self.comm.hosts.count() == 1 {
            (size * SHORTEST_PART).clamp(256 << 10, PIECE)
        } else {
            PIECE
        };
        let step = (round / size).max(1).next_multiple_of(64);
        for (number, longest) in pieces(cyclic.local_len(0), step).enumerate() {
            let mut own = Scratch::new(longest.len());
            let mut parts = Scratch::new(longest.len() * size);
            let len = |rank: usize| nth(number, step, cyclic.local_len(rank)).len();
            cyclic.strided(me).pack(all, longest.start, &mut own[..len(me)]);
            self.gather(None, &own, &mut parts)?;
            for rank in (0..size).filter(|&rank| rank != me) {
                let part = &parts[rank * longest.len()..][..len(rank)];
                cyclic.strided(rank).unpack(all, longest.start, part);
            }
        }
        Ok(())
    }
}
