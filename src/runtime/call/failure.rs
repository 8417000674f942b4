//! Gives all ranks of a blocking collective the same error: a mismatch, or one rank's failure.

use super::{Agreed, Call, Kind};
use crate::exchange::{Header, Payload};
use crate::op::{self, Op, Operands, Typed};
use crate::runtime::collective::Collective;
use crate::types::{Datatype, Error, ErrorKind, Result, bytes};

/// A kind travels as its index here.
const KINDS: [ErrorKind; 9] = {
    use ErrorKind::*;
    [Argument, Mismatch, Data, Failed, Setting, State, Mpi, Io, Memory]
};

/// How many of some ranks have failed, and the error of the first.
#[derive(Clone, Copy, rankwise_derive::Datatype)]
#[repr(C)]
struct Failure {
    count: usize,
    first_rank: usize,
    kind: usize,
    text_len: usize,
}

impl Call<'_> {
    /// Waits for all ranks, and gives `own` if none has failed. Otherwise all get the same error.
    pub(crate) fn share_outcome<T>(&self, own: Result<T>) -> Result<T> {
        let value = own.map_err(|error| self.share_failure(&error))?;
        self.exchange(0, Payload::NONE).map(|_| value)
    }

    /// The outcome of an exchange that compared `extent` and ended with `status`.
    #[inline]
    pub(super) fn verdict(&self, extent: usize, status: u32) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(self.explain(extent, status, None)) }
    }

    /// The error that the caller gets, once the other ranks have it too if they must.
    #[cold]
    pub(super) fn conclude(&self, kind: Kind, error: Error) -> Error {
        let error = if kind != Kind::Collective || error.is_settled() {
            error
        } else if self.skips_comparison() {
            self.break_off(error)
        } else {
            self.share_failure(&error)
        };
        error.at(self.signature.site)
    }

    /// Makes the communicator refuse further collectives, after an error that the other ranks cannot
    /// be told of.
    #[cold]
    pub(crate) fn break_off(&self, error: Error) -> Error {
        let site = self.signature.site;
        self.comm.broken.get_or_init(|| {
            Error::new(error.kind(), format_args!("{site} was broken off: {error}"))
        });
        error.settled()
    }

    /// Joins the exchange that the other ranks make next, and tells them there.
    #[cold]
    fn share_failure(&self, own: &Error) -> Error {
        let header = Header { status: Header::FAILED, ..self.signature.header(0) };
        let exchange = || self.run_exchange(&self.comm.steps, header, &mut { Payload::NONE });
        self.explain(0, self.runtime.holding(Some(own.clone()), exchange), Some(own))
    }

    #[cold]
    fn explain(&self, extent: usize, status: u32, own: Option<&Error>) -> Error {
        if status & Header::MISMATCH == 0 {
            return self.first_failure(own).expect("all ranks are here");
        }
        // Some ranks may be in a nonblocking call, so the report is made as those make it.
        let report = Collective::report(self.comm, self.signature, own, extent);
        self.finish(self.start_collective(report)).1.expect_err("a report is an error")
    }

    /// The error of the lowest rank that has one. All ranks know that some have.
    fn first_failure(&self, own: Option<&Error>) -> Result<Error> {
        let mut text = own.map(Error::to_string).unwrap_or_default().into_bytes();
        let own = Failure {
            count: own.is_some().into(),
            first_rank: self.rank(),
            kind: KINDS.iter().position(|&kind| Some(kind) == own.map(Error::kind)).unwrap_or(0),
            text_len: text.len(),
        };
        let merge = |earlier: Failure, later: Failure| match earlier.count {
            0 => later,
            count => Failure { count: count + later.count, ..earlier },
        };
        let Failure { count, first_rank, kind, text_len } =
            self.all_reduce_few(own, op::from_fn(merge))?;
        text.resize(text_len, 0);
        for part in bytes::of_numbers(&mut text).chunks_mut(self.comm.short.max(64)) {
            self.exchange(part.len(), Payload::broadcast(first_rank == self.rank(), part))?;
        }
        let others =
            if count > 1 { format!(" (and {} more failed)", count - 1) } else { String::new() };
        let (rank, text) = (self.comm.world_rank(first_rank), String::from_utf8_lossy(&text));
        let error = Error::new(KINDS[kind], format_args!("rank {rank}: {text}{others}"));
        Ok(self.comm.agreed(error, first_rank))
    }

    /// An all-reduce of a value of at most 64 bytes, which fits an exchange under any cap.
    pub(crate) fn all_reduce_few<T: Datatype>(&self, value: T, op: impl Op<T>) -> Result<T> {
        self.agree_and_reduce(value, op).map(|(_, total)| total)
    }

    /// The same, for a call that goes on to move data.
    pub(crate) fn agree_and_reduce<T: Datatype>(
        &self,
        value: T,
        op: impl Op<T>,
    ) -> Result<(Agreed<'_>, T)> {
        const { assert!(size_of::<T>() <= 64) };
        let mut values = [value];
        let agreed = bytes::overwrite(&mut values, |data| {
            self.exchange(data.len(), Payload::reduce(Operands::InPlace(data), &Typed::new(op)))
        })?;
        Ok((agreed, values[0]))
    }
}
