//! Agrees on values and settings over a bare MPI communicator, before and after it has a `Comm`.
#![allow(unsafe_code)]

use std::thread;

use crate::op::{self, Op};
use crate::profile::TraceFile;
use crate::settings::{Choices, CommSettings, Settings};
use crate::sys::{self, MpiCall, life};
use crate::types::{Byte, Datatype, Result, Text, binomial, bytes, error};

/// An all-reduce of one short value, up a binomial tree and down again. All ranks must be known to make it.
pub(crate) fn all_reduce_one<T: Datatype>(comm: &sys::Comm, mut value: T, op: impl Op<T>) -> T {
    // SAFETY: the callers are steps of a set-up, which all ranks make in the same order and with the same
    // type. No other message with this tag is under way then.
    let run = |call: MpiCall<'_>| unsafe { sys::run_all(comm, [call], || {}, thread::yield_now) };
    let tag = comm.largest_tag;
    let mut data = vec![Byte::ZERO; size_of::<T>()];
    let read = |data: &[Byte]| bytes::read(data).expect("all ranks have this type");
    for child in binomial::children(comm.rank, comm.size) {
        run(MpiCall::Receive { source: Some(child), tag, data: &mut data });
        value = op.combine(value, read(&data));
    }
    data.copy_from_slice(bytes::of_one(&value));
    if let Some(dest) = binomial::parent(comm.rank) {
        run(MpiCall::Send { dest, tag, data: &data, synchronous: false });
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
fn share_outcome<T>(comm: &sys::Comm, own: Result<T>) -> Result<T> {
    let text = |error| Text::<400>::new(format_args!("{error} (on rank {})", life::world_rank()));
    let first = op::max_by_key(|text: &Text<400>| *text != Text::EMPTY);
    let text = all_reduce_one(comm, own.as_ref().err().map_or(Text::EMPTY, text), first);
    if text == Text::EMPTY { own } else { Err(error!(Setting, "{text}")) }
}

/// `base` with the settings of all ranks, and on one rank the file for a trace, if one is wanted.
pub(crate) fn agree_on(
    comm: &sys::Comm,
    own: Result<Settings>,
    base: CommSettings,
) -> Result<(CommSettings, Option<TraceFile>)> {
    let own = share_outcome(comm, own)?;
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
    Ok((agreed, share_outcome(comm, file.transpose())?))
}
