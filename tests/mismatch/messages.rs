//! Every form of send against every form of receive, with every way in which a message can fail to fit.

use std::any::type_name;

use rankwise::{AnyTag, Comm, Datatype, ErrorKind, Result, wait_any};

use crate::buffers::{Element, Guarded};
use crate::common::{Outcome, on_every_path, refused};

#[derive(Clone, Copy, Debug)]
enum Send {
    Blocking,
    Synchronous,
    Started,
    Scoped,
    WithAReceive,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Receive {
    Into,
    IntoWithAnyTag,
    /// It is started before its message is sent.
    StartedEarly,
    StartedAfterAProbe,
    Scoped,
    WithASend,
    /// These take any length.
    NewVec,
    FromAnyRank,
}

const SENDS: [Send; 5] =
    [Send::Blocking, Send::Synchronous, Send::Started, Send::Scoped, Send::WithAReceive];
const RECEIVES: [Receive; 8] = [
    Receive::Into,
    Receive::IntoWithAnyTag,
    Receive::StartedEarly,
    Receive::StartedAfterAProbe,
    Receive::Scoped,
    Receive::WithASend,
    Receive::NewVec,
    Receive::FromAnyRank,
];

const TAG: usize = 5;
/// Tells the sender that the receiver is ready.
const READY: usize = 6;

/// Its padding must never show as data.
#[derive(Clone, Copy, PartialEq, Datatype)]
#[repr(C)]
struct Padded(u8, u32);

impl From<u8> for Padded {
    fn from(fill: u8) -> Self {
        Self(fill, 0)
    }
}

fn send<T: Element>(comm: &Comm, form: Send, dest: usize, values: &[T]) -> Outcome {
    comm.receive::<u8>(dest, READY)?;
    match form {
        Send::Blocking => comm.send(dest, TAG, values),
        Send::Synchronous => comm.send_synchronous(dest, TAG, values),
        Send::Started => comm.start_send(dest, TAG, values.to_vec())?.wait().map(drop),
        Send::Scoped => comm.scope(|s| s.send(dest, TAG, values)),
        Send::WithAReceive => {
            comm.send(comm.rank(), TAG, &0_u8)?;
            comm.send_receive_into(dest, comm.rank(), TAG, values, &mut 0_u8)
        }
    }
}

/// Receives into `out`, or else returns a `Vec`.
fn receive<T: Element>(comm: &Comm, form: Receive, out: &mut [T]) -> Result<Option<Vec<T>>> {
    let early = (form == Receive::StartedEarly).then(|| comm.start_receive(0, TAG, out.to_vec()));
    comm.send(0, READY, &0_u8)?;
    match form {
        Receive::Into => comm.receive_into(0, TAG, out)?,
        Receive::IntoWithAnyTag => comm.receive_into(0, AnyTag, out)?,
        Receive::StartedEarly => return wait_any(&mut vec![early.unwrap()?]).map(|it| Some(it.1)),
        Receive::StartedAfterAProbe => {
            comm.probe::<u8>(0, AnyTag)?;
            return comm.start_receive(0, TAG, out.to_vec())?.wait().map(Some);
        }
        Receive::Scoped => comm.scope(|s| s.receive_into(0, TAG, out))?,
        Receive::WithASend => {
            let outcome = comm.send_receive_into(comm.rank(), 0, TAG, &0_u8, out);
            comm.receive::<u8>(comm.rank(), TAG)?;
            outcome?
        }
        Receive::NewVec => return comm.receive(0, TAG).map(Some),
        Receive::FromAnyRank => return comm.receive_any(TAG).map(|it| Some(it.0)),
    }
    Ok(None)
}

/// Rank 0 sends `sent` values of `S` to the last rank, which has `room` for values of `R`.
fn pass<S: Element, R: Element>(comm: &Comm, sent: usize, room: usize) -> Outcome {
    let (last, mut memory) = (comm.size() - 1, Guarded::<R>::new(100));
    for (send_form, form) in SENDS.into_iter().flat_map(|send| RECEIVES.map(|it| (send, it))) {
        let takes_any_length = matches!(form, Receive::NewVec | Receive::FromAnyRank);
        if comm.rank() == 0 {
            send(comm, send_form, last, &[S::from(7)].repeat(sent))?;
            comm.send(last, TAG, &42_u16)?;
        } else if comm.rank() == last {
            let outcome = receive(comm, form, memory.lend(room));
            if type_name::<S>() == type_name::<R>() && (sent == room || takes_any_length) {
                let got = outcome?.unwrap_or_else(|| memory.lend(room).to_vec());
                assert!(got == [R::from(7)].repeat(sent), "{send_form:?} to {form:?}");
                memory.lend(room).copy_from_slice(&[R::from(100)].repeat(room));
            } else {
                let what = format!("rank 0 sent {sent} × {}", type_name::<S>());
                refused(outcome, ErrorKind::Data, &[&what, type_name::<R>(), file!()]);
            }
            assert!(memory.is_untouched(), "{send_form:?} of {sent} to {form:?} of {room}");
            assert_eq!(comm.receive::<u16>(0, TAG)?, [42], "after {send_form:?} to {form:?}");
        }
    }
    Ok(())
}

/// In elements of 8 bytes: within a cache line, a packet, a ring and none of them.
const LENGTHS: [usize; 4] = [1, 100, 2500, 9000];

#[rankwise::test(ranks = [2, 3, 4])]
fn another_length(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        pass::<u8, u8>(comm, 20_000, 100)?;
        for len in LENGTHS {
            for (sent, room) in [(len, len), (len, len - 1), (len - 1, len), (len, 2), (2, len)] {
                pass::<f64, f64>(comm, sent, room)?;
            }
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [2, 3, 4])]
fn another_type(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for len in [0].into_iter().chain(LENGTHS) {
            pass::<i64, f64>(comm, len, len)?;
            pass::<Padded, u8>(comm, len, 8 * len)?;
        }
        Ok(())
    })
}

#[cfg(feature = "ndarray")]
#[rankwise::test(ranks = [2, 3, 4])]
fn another_shape(world: &Comm) -> Outcome {
    use ndarray::Array2;
    on_every_path(world, |comm| {
        let (rank, last) = (comm.rank(), comm.size() - 1);
        for long in [3, 9000] {
            let (wide, column) =
                (Array2::from_elem((2, long), 7.0), Array2::from_elem((long, 1), 8.0));
            if rank == 0 {
                (0..3).try_for_each(|_| comm.send(last, TAG, &wide))?;
                comm.send(last, TAG, &column)?;
            } else if rank == last {
                let (mut tall, mut row) =
                    (Array2::<f64>::zeros((long, 2)), Array2::zeros((1, long)));
                let (kind, said) = (ErrorKind::Data, ["rank 0 sent", "another shape"]);
                refused(comm.receive_into(0, TAG, &mut tall), kind, &said);
                refused(comm.scope(|s| s.receive_into(0, TAG, &mut tall)), kind, &said);
                assert!(tall.iter().all(|&cell| cell == 0.0));
                assert!(comm.receive::<f64>(0, TAG)? == vec![7.0; 2 * long]);
                comm.receive_into(0, TAG, &mut row)?;
                assert!(row.iter().all(|&cell: &f64| cell == 8.0));
            }

            // A buffer of one axis between two arrays must not hide that those differ.
            let mut own =
                if rank == last { Array2::from_elem((long, 2), 7.0) } else { wide.clone() };
            let outcome = match rank == 0 || rank == last {
                true => comm.all_reduce(&mut own, rankwise::op::Sum),
                false => comm.all_reduce(own.as_slice_mut().unwrap(), rankwise::op::Sum),
            };
            refused(
                outcome,
                ErrorKind::Mismatch,
                &[&format!("[2, {long}]"), &format!("[{long}, 2]")],
            );
            assert!(own.iter().all(|&cell| cell == 7.0));
        }
        Ok(())
    })
}

/// The same shapes in the same order, but in other places of the batch.
#[cfg(feature = "ndarray")]
#[rankwise::test(ranks = [2])]
fn shapes_in_a_batch(world: &Comm) -> Outcome {
    use rankwise::op::Sum;
    let [mut wide, mut tall] = [(2, 3), (3, 2)].map(ndarray::Array2::<f64>::zeros);
    let (batch, mut flat) = (world.batch(), [0.0; 6]);
    let batch = match world.rank() {
        0 => batch.with(&mut wide, Sum).with(&mut tall, Sum).with(&mut flat, Sum),
        _ => batch.with(&mut flat, Sum).with(&mut wide, Sum).with(&mut tall, Sum),
    };
    refused(batch.all_reduce(), ErrorKind::Mismatch, &["do not match"]);
    Ok(())
}
