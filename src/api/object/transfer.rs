//! Moves encoded values: first their lengths, which also tell of a failure, then their bytes.

use crate::api::collective::all_fine;
use crate::api::comm::Comm;
use crate::base::error::{Error, ErrorKind, Result};
use crate::check::signature::Signature;
use crate::data::bytes;
use crate::data::ragged::{self, Ragged};
use crate::runtime::call::Call;

/// The lengths by which a rank says that its arguments are wrong, or that a value has no encoding.
const REFUSED: usize = usize::MAX;
const UNENCODABLE: usize = usize::MAX - 1;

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
            let lengths = lengths(call, pattern, outgoing.as_ref())?;
            if let Some(&mark) = lengths.iter().find(|&&len| len >= UNENCODABLE) {
                let kind = if mark == REFUSED { ErrorKind::Argument } else { ErrorKind::Data };
                all_fine(call, kind, outgoing.as_ref().err().map(Error::to_string))?;
            }
            contents(call, pattern, outgoing?, &lengths)
        })
    }
}

/// The length of each sender's part. Every rank hears from every sender, even in a gather.
fn lengths(
    call: &Call<'_>,
    pattern: Pattern,
    outgoing: Result<&Ragged<u8>, &Error>,
) -> Result<Vec<usize>> {
    let size = call.comm.raw.size;
    let (sent, senders) = match pattern {
        Broadcast(_) => (1, 1),
        Gather(_) | AllGather => (1, size),
        Scatter(_) => (size, 1),
        AllToAll => (size, size),
    };
    let own: Vec<usize> = match outgoing {
        Ok(parts) => parts.parts().map(<[u8]>::len).collect(),
        Err(error) if error.kind() == ErrorKind::Argument => vec![REFUSED; sent],
        Err(_) => vec![UNENCODABLE; sent],
    };
    let mut lengths = vec![own.first().copied().unwrap_or(0); senders];
    bytes::overwrite(&mut lengths, |theirs| match pattern {
        Broadcast(root) => call.broadcast(root, theirs),
        Gather(_) | AllGather => call.gather(None, bytes::of(&own), theirs),
        Scatter(root) => call.scatter(root, bytes::of(&own), theirs),
        AllToAll => call.all_to_all(bytes::of(&own), theirs),
    })?;
    Ok(lengths)
}

fn contents(
    call: &Call<'_>,
    pattern: Pattern,
    outgoing: Ragged<u8>,
    lengths: &[usize],
) -> Result<Ragged<u8>> {
    let (rank, mut incoming) = (call.comm.raw.rank, Ragged::new());
    let (outgoing, lengths) = match pattern {
        Broadcast(root) if rank == root => {
            incoming = outgoing;
            (Ragged::new(), lengths)
        }
        Gather(root) if rank != root => (outgoing, &[][..]),
        _ => (outgoing, lengths),
    };
    incoming.reshape(lengths.len(), |counts| {
        counts.copy_from_slice(lengths);
        Ok(())
    })?;
    let (own, span) = (bytes::of(&outgoing.values), |rank| ragged::span(&incoming.ends, rank));
    bytes::overwrite(&mut incoming.values, |all| match pattern {
        Broadcast(root) => call.broadcast(root, all),
        Gather(root) => call.gather_ragged(root, own, all, span),
        AllGather => {
            all[span(rank)].copy_from_slice(own);
            call.all_gather_ragged(all, span)
        }
        Scatter(root) => call.scatter_ragged(root, own, |to| ragged::span(&outgoing.ends, to), all),
        AllToAll => {
            let receives = (0..lengths.len()).map(|from| (from, span(from)));
            call.exchange(outgoing.parts().map(bytes::of).enumerate(), all, receives)
        }
    })?;
    Ok(incoming)
}
