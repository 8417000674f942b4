//! Agrees on values and settings over a bare MPI communicator, before and after it has a `Comm`.
#![allow(unsafe_code)]

use std::{slice, thread};

use crate::base::{Error, ErrorKind, Result};
use crate::data::{Byte, Datatype, Text, bytes};
use crate::op::{self, Op, Operands, Typed};
use crate::profile::TraceFile;
use crate::settings::{Choices, CommSettings, Settings};
use crate::sys::{self, MpiCall, ReduceKind, Reducer, life};

/// An all-reduce of one short value. All ranks must be known to make it.
pub(crate) fn all_reduce_one<T: Datatype>(comm: &sys::Comm, mut value: T, op: impl Op<T>) -> T {
    let kernel = Typed::new(op);
    let reduce = |data: &mut [Byte]| {
        let (operands, reducer) = (Operands::InPlace(data), &Reducer::new(&kernel)?);
        let call = MpiCall::Reduce { kind: ReduceKind::All, operands, reducer };
        // SAFETY: the callers are steps of a set-up, which all ranks make in the same order.
        unsafe { sys::run_all(comm, [call], || {}, thread::yield_now) };
        Ok(())
    };
    bytes::overwrite(slice::from_mut(&mut value), reduce).unwrap_or_else(|why| life::fail(why));
    value
}

/// Waits for all ranks, with `idle` between the polls. All ranks must be known to make it.
pub(crate) fn barrier(comm: &sys::Comm, idle: impl FnMut()) {
    // SAFETY: as in `all_reduce_one`.
    unsafe { sys::run_all(comm, [MpiCall::Barrier], || {}, idle) };
}

/// Gives every rank the error of the lowest rank that has one.
fn all_fine<T>(comm: &sys::Comm, own: Result<T>) -> Result<T> {
    #[derive(Clone, Copy, rankwise_derive::Datatype)]
    #[repr(C)]
    struct Failure(bool, Text<400>);

    let text = |error| Text::new(format_args!("{error} (on rank {})", life::world_rank()));
    let failure = Failure(own.is_err(), own.as_ref().err().map_or(Text::EMPTY, text));
    match all_reduce_one(comm, failure, op::max_by_key(|failure: &Failure| failure.0)) {
        Failure(true, text) => Err(Error::new(ErrorKind::Setting, format_args!("{text}"))),
        Failure(false, _) => own,
    }
}

/// `base` with the settings of all ranks, and on one rank the file for a trace, if one is wanted.
pub(crate) fn agree_on(
    comm: &sys::Comm,
    own: Result<Settings>,
    base: CommSettings,
) -> Result<(CommSettings, Option<TraceFile>)> {
    let own = all_fine(comm, own)?;
    let tracer = all_reduce_one(comm, own.trace_path().map_or(usize::MAX, |_| comm.rank), op::Min);
    let skips = all_reduce_one(comm, own.skip_comparison || base.skip_comparison, op::BitOr);
    let choices =
        all_reduce_one(comm, Choices::new(&own, life::world_rank()), op::from_fn(Choices::merge));
    let agreed = choices.resolve(CommSettings {
        trace: base.trace || tracer != usize::MAX,
        skip_comparison: skips,
        ..base
    })?;
    if tracer == usize::MAX {
        return Ok((agreed, None));
    }
    let file = own.trace_path().filter(|_| tracer == comm.rank).map(TraceFile::create);
    Ok((agreed, all_fine(comm, file.transpose())?))
}
