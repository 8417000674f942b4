//! Moves encoded values: first their lengths, then their bytes.

use crate::api::Comm;
use crate::base::{Error, Result};
use crate::check::Signature;
use crate::data::{Ragged, bytes, ragged};
use crate::runtime::Call;

/// Who sends to whom. The numbers are roots.
#[derive(Clone, Copy)]
pub(super) enum Pattern {
    Broadcast(usize),
    Gather(usize),
    AllGather,
    Scatter(usize),
    AllToAll,
}

use Pattern::{AllGather, AllToAll, Broadcast, Gather, Scatter};

impl Comm {
    /// Sends `outgoing` and returns the parts that arrive here, as one collective. If `outgoing` is
    /// an error on any rank, so is the result on all.
    pub(super) fn transfer(
        &self,
        mut signature: Signature<'_>,
        pattern: Pattern,
        outgoing: Result<Ragged<u8>>,
    ) -> Result<Ragged<u8>> {
        signature.bytes = outgoing.as_ref().map_or(0, |parts| parts.values.len());
        let (signature, valid) = match pattern {
            Broadcast(root) | Gather(root) | Scatter(root) => {
                (signature.root(root), self.has("root", root))
            }
            AllGather | AllToAll => (signature, Ok(())),
        };
        self.collective(signature, valid, |call| {
            let outgoing = outgoing.map_err(Error::unshared)?;
            contents(call, pattern, &lengths(call, pattern, &outgoing)?, outgoing)
        })
    }
}

/// The length of each part that arrives here.
fn lengths(call: &Call<'_>, pattern: Pattern, outgoing: &Ragged<u8>) -> Result<Vec<usize>> {
    let senders = match pattern {
        Gather(root) if root != call.comm.raw.rank => 0,
        Broadcast(_) | Scatter(_) => 1,
        _ => call.comm.raw.size,
    };
    let own: Vec<usize> = outgoing.parts().map(<[u8]>::len).collect();
    let mut lengths = vec![own.first().copied().unwrap_or(0); senders];
    bytes::overwrite(&mut lengths, |theirs| match pattern {
        Broadcast(root) => call.broadcast(root, theirs),
        Gather(root) => call.gather(Some(root), bytes::of(&own), theirs),
        AllGather => call.gather(None, bytes::of(&own), theirs),
        Scatter(root) => call.scatter(root, bytes::of(&own), theirs),
        AllToAll => call.all_to_all(bytes::of(&own), theirs),
    })?;
    Ok(lengths)
}

fn contents(
    call: &Call<'_>,
    pattern: Pattern,
    lengths: &[usize],
    mut outgoing: Ragged<u8>,
) -> Result<Ragged<u8>> {
    let (rank, mut incoming) = (call.comm.raw.rank, Ragged::new());
    if matches!(pattern, Broadcast(root) if root == rank) {
        std::mem::swap(&mut incoming, &mut outgoing);
    }
    incoming.reshape(lengths.len(), |counts| {
        counts.copy_from_slice(lengths);
        Ok(())
    })?;
    let (own, span) = (bytes::of(&outgoing.values), |rank| ragged::span(&incoming.ends, rank));
    bytes::overwrite(&mut incoming.values, |all| match pattern {
        Broadcast(root) => call.broadcast(root, all),
        Gather(root) => call.agree(0).map(|call| call.gather_ragged(root, own, all, span)),
        AllGather => {
            all[span(rank)].copy_from_slice(own);
            call.all_gather_ragged(all, span)
        }
        Scatter(root) => {
            let span = |to| ragged::span(&outgoing.ends, to);
            call.agree(0).map(|call| call.scatter_ragged(root, own, span, all))
        }
        AllToAll => {
            let receives = (0..lengths.len()).map(|from| (from, span(from)));
            call.agree(0).map(|call| {
                call.transfer(outgoing.parts().map(bytes::of).enumerate(), all, receives)
            })
        }
    })?;
    Ok(incoming)
}
