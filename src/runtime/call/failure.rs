//! Gives all ranks of a blocking collective the same error: a mismatch, or one rank's failure.

use super::{Call, Kind};
use crate::exchange::{Header, Payload};
use crate::op::{self, Op, Operands, Typed};
use crate::runtime::Collective;
use crate::types::{Datatype, Error, ErrorKind, Result, bytes};

/// A kind travels as its index here.
const KINDS: [ErrorKind; 8] = {
    use ErrorKind::*;
    [Argument, Mismatch, Data, Failed, Setting, State, Mpi, Io]
};

impl Call<'_> {
    /// The outcome of an exchange that compared `extent` and ended with `status`.
    #[inline]
    pub(super) fn verdict(&self, extent: usize, status: u32) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(self.explain(extent, status, None)) }
    }

    #[cold]
    fn explain(&self, extent: usize, status: u32, own: Option<&Error>) -> Error {
        if status & Header::MISMATCH == 0 {
            return self.first_failure(own);
        }
        // Some ranks may be in a nonblocking call, so the report is made as those make it.
        let header = self.signature.header(extent);
        let report = self.start_collective(Collective::report(self.comm, &self.signature, header));
        self.finish(report).1.expect_err("a report is an error")
    }

    /// Turns down this rank's arguments. Unless all ranks do the same, that is a mismatch.
    #[cold]
    pub(super) fn refuse(&self, why: Error) -> Error {
        let (path, waited) = (self.path.clone(), self.waited.clone());
        let call = Call { signature: self.signature.refused(&why), path, waited, ..*self };
        self.runtime
            .holding(Some(why.clone()), || call.agree(0).err())
            .unwrap_or_else(|| self.comm.agreed(why.clone().at(self.signature.site), 0))
    }

    /// The error that the caller gets, once the other ranks have it too if they must.
    #[cold]
    pub(super) fn conclude(&self, kind: Kind, mut error: Error) -> Error {
        if kind == Kind::Collective && error.is_unshared() {
            if self.skips_comparison() {
                return self.break_off(error).at(self.signature.site);
            }
            error = self.share_failure(&error);
        }
        error.at(self.signature.site)
    }

    /// Waits for all ranks, and gives `own` if none has failed. Otherwise all get the same error.
    pub(crate) fn share_outcome<T>(&self, own: Result<T>) -> Result<T> {
        let value = own.map_err(|error| self.share_failure(&error))?;
        self.exchange_short(0, Payload::NONE).map(|()| value)
    }

    #[cold]
    fn share_failure(&self, own: &Error) -> Error {
        let header = Header { status: Header::FAILED, ..self.signature.header(0) };
        let exchange = || self.exchange(&self.comm.steps, header, &mut { Payload::NONE });
        self.explain(0, self.runtime.holding(Some(own.clone()), exchange), Some(own))
    }

    /// Makes the communicator refuse further collectives, after an error that the other ranks cannot
    /// be told of.
    #[cold]
    pub(crate) fn break_off(&self, error: Error) -> Error {
        let (kind, site) = (error.kind(), self.signature.site);
        let _ =
            self.comm.broken.set(Error::new(kind, format_args!("{site} was broken off: {error}")));
        Error::new(kind, format_args!("{error}"))
    }

    /// The error of the lowest rank that has one. All ranks know that some have.
    fn first_failure(&self, own: Option<&Error>) -> Error {
        let mut text = own.map(Error::to_string).unwrap_or_default().into_bytes();
        let kind = own.and_then(|own| KINDS.iter().position(|&kind| kind == own.kind()));
        let own = [own.is_some().into(), self.comm.raw.rank, kind.unwrap_or(0), text.len()];
        let merge = |a: [usize; 4], b: [usize; 4]| {
            if a[0] > 0 { [a[0] + b[0], a[1], a[2], a[3]] } else { b }
        };
        let [count, first, kind, len] =
            self.all_reduce_few(own, op::from_fn(merge)).expect("all ranks are here");
        text.resize(len, 0);
        for part in text.chunks_mut(self.comm.short.max(64)) {
            let sends = first == self.comm.raw.rank;
            let send =
                |data: &mut [_]| self.exchange_short(data.len(), Payload::broadcast(sends, data));
            bytes::overwrite(part, send).expect("all ranks are here");
        }
        let others =
            if count > 1 { format!(" (and {} more failed)", count - 1) } else { String::new() };
        let (rank, text) = (self.comm.world_rank(first), String::from_utf8_lossy(&text));
        let error = Error::new(KINDS[kind], format_args!("rank {rank}: {text}{others}"));
        self.comm.agreed(error, first)
    }

    /// An all-reduce of a value of at most 64 bytes, which fits an exchange under any cap.
    pub(crate) fn all_reduce_few<T: Datatype>(&self, value: T, op: impl Op<T>) -> Result<T> {
        const { assert!(size_of::<T>() <= 64) };
        let (mut values, op) = ([value], Typed::new(op));
        let kernel = Some(&op);
        bytes::overwrite(&mut values, |data| {
            self.exchange_short(data.len(), Payload { operands: Operands::InPlace(data), kernel })
        })?;
        Ok(values[0])
    }
}
