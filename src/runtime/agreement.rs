//! Settles values among ranks straight on MPI, for use before and after the paths exist.

use std::slice;

use crate::base::error::{Error, ErrorKind, Result};
use crate::data::bytes;
use crate::data::datatype::Datatype;
use crate::data::text::Text;
use crate::op::kernel::Operands;
use crate::op::{self, Op, Typed};
use crate::profile::TraceFile;
use crate::settings::{Choices, CommSettings, Settings};
use crate::sys::{self, MpiCall, ReduceKind, Reducer, life};

/// An all-reduce of one value.
pub(crate) fn all_reduce_one<T: Datatype>(
    comm: &sys::Comm,
    mut value: T,
    op: impl Op<T>,
) -> Result<T> {
    let kernel = Typed::new(op);
    let reducer = &Reducer::new(&kernel)?;
    bytes::overwrite(slice::from_mut(&mut value), |data| {
        comm.run(MpiCall::Reduce {
            reach: ReduceKind::All,
            operands: Operands::InPlace(data),
            reducer,
        })
    })?;
    Ok(value)
}

/// Gives every rank the error of the lowest rank that has one.
fn all_fine<T>(comm: &sys::Comm, own: Result<T>) -> Result<T> {
    #[derive(Clone, Copy, rankwise_derive::Datatype)]
    #[repr(C)]
    struct Complaint(bool, Text<400>);

    let text = |error| Text::new(format_args!("{error} (on rank {})", life::world_rank()));
    let complaint = Complaint(own.is_err(), own.as_ref().err().map_or(Text::EMPTY, text));
    match all_reduce_one(comm, complaint, op::max_by_key(|complaint: &Complaint| complaint.0))? {
        Complaint(true, text) => Err(Error::new(ErrorKind::Setting, format_args!("{text}"))),
        Complaint(false, _) => own,
    }
}

/// `base` with the settings of all ranks, and on one rank the file for a trace, if one is wanted.
pub(crate) fn agree_on(
    comm: &sys::Comm,
    own: Result<Settings>,
    base: CommSettings,
) -> Result<(CommSettings, Option<TraceFile>)> {
    let own = all_fine(comm, own)?;
    let tracer = all_reduce_one(comm, own.trace_path().map_or(usize::MAX, |_| comm.rank), op::Min)?;
    let ballot =
        all_reduce_one(comm, Choices::new(&own, life::world_rank()), op::from_fn(Choices::merge))?;
    let agreed =
        ballot.count(CommSettings { trace: base.trace || tracer != usize::MAX, ..base })?;
    if tracer == usize::MAX {
        return Ok((agreed, None));
    }
    let file = own.trace_path().filter(|_| tracer == comm.rank).map(TraceFile::create);
    Ok((agreed, all_fine(comm, file.transpose())?))
}
