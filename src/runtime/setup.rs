//! Agrees on values and settings over a bare MPI communicator, before and after it has a `Comm`.
#![allow(unsafe_code)]

use std::thread;

use crate::op::{self, Op};
use crate::profile::TraceFile;
use crate::settings::{Choices, CommSettings, Settings};
use crate::sys::{self, MpiCall, life};
use crate::types::{Byte, Datatype, Error, ErrorKind, Result, Text, bytes};

/// An all-reduce of one short value, up a binomial tree and down again. All ranks must be known to make it.
pub(crate) fn all_reduce_one<T: Datatype>(comm: &sys::Comm, mut value: T, op: impl Op<T>) -> T {
    // SAFETY: the callers are steps of a set-up, which all ranks make in the same order and with the same
    // type. No other message with this tag is under way then.
    let run = |call: MpiCall<'_>| unsafe { sys::run_all(comm, [call], || {}, thread::yield_now) };
    let (rank, tag, mut data) = (comm.rank, comm.largest_tag, vec![Byte::ZERO; size_of::<T>()]);
    let read = |data: &[Byte]| bytes::read(data).expect("all ranks have this type");
    let children = (0..rank.trailing_zeros()).map(|level| rank + (1 << level));
    for child in children.take_while(|&child| child < comm.size) {
        run(MpiCall::Receive { source: Some(child), tag, data: &mut data });
        value = op.combine(value, read(&data));
    }
    data.copy_from_slice(bytes::of_one(&value));
    if rank > 0 {
        run(MpiCall::Send { dest: rank & (rank - 1), tag, data: &data, synchronous: false });
    }
    run(MpiCall::Broadcast { root: 0, data: &mut data });
    read(&data)
}

/// Waits for all ranks, with `idle` between the polls. All ranks must be known to make it.
pub(crate) fn barrier(comm: &sys::Comm, idle: impl FnMut()) {
    // SAFETY: the caller knows that all ranks make it.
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
