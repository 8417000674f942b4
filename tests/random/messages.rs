//! Messages between two ranks. Most share a few tags, so they also test the order of matching.

use std::thread;

use rankwise::{Envelope, Result, op::Sum, wait_any};

use crate::broken::is_broken;
use crate::element::{Element, same};
use crate::reductions::FLOAT_SUM;
use crate::step::{Step, mix};
use crate::{Outcome, is_skipped};

const COMMON_TAGS: usize = 3;

#[derive(Clone, Copy, Debug)]
struct Message {
    from: usize,
    to: usize,
    tag: usize,
    len: usize,
    /// The number of the step's input that it holds.
    index: usize,
}

fn draw<T>(step: &mut Step, index: usize) -> Message {
    let (from, to) = (step.shared.usize(..step.size), step.shared.usize(..step.size));
    Message { from, to, tag: draw_tag(step), len: step.len::<T>(), index }
}

/// In a broken program a message must not pass for that of another step, which nobody could notice.
fn draw_tag(step: &mut Step) -> usize {
    let common = step.shared.usize(..COMMON_TAGS);
    if is_broken() { step.unique_tag } else { common }
}

fn draw_several<T>(step: &mut Step) -> Vec<Message> {
    (0..step.shared.usize(1..=2 * step.size)).map(|index| draw::<T>(step, index)).collect()
}

fn start_send<T: Element>(step: &mut Step, message: Message) -> Outcome {
    step.call::<T>(&format!("start_send of {message:?}"), message.len);
    let values = step.input::<T>(message.index, message.len);
    let request = step.comm.start_send(message.to, message.tag, values.clone())?;
    step.outstanding.keep_or_drop(request, values, &mut step.own);
    Ok(())
}

/// Sends in any form, so it may wait for the receive.
fn send<T: Element>(step: &mut Step, message: Message) -> Outcome {
    if step.own.bool() || (message.to == step.rank && is_skipped("send_to_self")) {
        return start_send::<T>(step, message);
    }
    step.call::<T>(&format!("send of {message:?}"), message.len);
    let buf = step.buffer(&step.input::<T>(message.index, message.len));
    step.comm.send(message.to, message.tag, buf.get())
}

fn start_receive<T: Element>(step: &mut Step, message: Message) -> Outcome {
    let Message { from, tag, len, index, .. } = message;
    step.call::<T>(&format!("start_receive of {message:?}"), len);
    let request = step.comm.start_receive(from, tag, [T::filler()].repeat(len))?;
    let expected = step.input(index, len);
    step.outstanding.keep(request, expected);
    Ok(())
}

fn probe<T: Element>(step: &mut Step, source: Option<usize>, tag: usize) -> Result<Envelope> {
    if step.own.bool() || is_broken() {
        return step.comm.probe::<T>(source, tag);
    }
    loop {
        match step.comm.try_probe::<T>(source, tag)? {
            Some(envelope) => return Ok(envelope),
            None => thread::yield_now(),
        }
    }
}

/// Receives in any form, so it may wait for the send.
fn receive<T: Element>(step: &mut Step, message: Message) -> Outcome {
    let Message { from, tag, len, index, .. } = message;
    if step.own.u8(..4) == 0 {
        step.call::<T>(&format!("probe for {message:?}"), len);
        let envelope = probe::<T>(step, Some(from), tag)?;
        assert_eq!((envelope.source, envelope.len), (from, len));
    }
    let (form, expected) = (step.own.usize(..4), step.input::<T>(index, len));
    let name = ["receive", "receive_into", "receive_ragged_into", "start_receive"][form];
    step.call::<T>(&format!("{name} of {message:?}"), len);
    match form {
        0 => same(&step.comm.receive(from, tag)?, &expected),
        1 => {
            let mut out = step.output(len);
            step.comm.receive_into(from, tag, out.get_mut())?;
            out.holds(&expected);
        }
        2 => {
            let mut out = step.used_vec();
            assert_eq!(step.comm.receive_ragged_into(from, tag, &mut out)?, from);
            same(&out, &expected);
        }
        _ => start_receive::<T>(step, message)?,
    }
    Ok(())
}

/// Shuffles messages, but keeps the order of those that MPI matches in order.
fn shuffle(step: &mut Step, messages: &mut [Message]) {
    let seed = step.own.u64(..);
    messages.sort_by_key(|m| mix(seed, (m.from << 16 | m.to << 8 | m.tag) as u64));
}

/// All ranks go through the same messages in the same order.
pub fn in_order<T: Element>(step: &mut Step) -> Outcome {
    for message in draw_several::<T>(step) {
        if message.from == step.rank {
            send::<T>(step, message)?;
        }
        if message.to == step.rank {
            receive::<T>(step, message)?;
        }
    }
    Ok(())
}

/// Each rank starts all its sends, and then receives in an order of its own.
pub fn sends_first<T: Element>(step: &mut Step) -> Outcome {
    let (mut messages, rank) = (draw_several::<T>(step), step.rank);
    shuffle(step, &mut messages);
    messages.iter().filter(|m| m.from == rank).try_for_each(|&m| start_send::<T>(step, m))?;
    messages.iter().filter(|m| m.to == rank).try_for_each(|&m| receive::<T>(step, m))
}

/// The same with sends in any form, which need no receive to be waiting.
pub fn sends_before_receives<T: Element>(step: &mut Step) -> Outcome {
    let (mut messages, rank) = (draw_several::<T>(step), step.rank);
    shuffle(step, &mut messages);
    messages.iter().filter(|m| m.from == rank).try_for_each(|&m| send::<T>(step, m))?;
    messages.iter().filter(|m| m.to == rank).try_for_each(|&m| receive::<T>(step, m))
}

/// Each rank starts all its messages in one scope.
pub fn scope<T: Element>(step: &mut Step) -> Outcome {
    let (mut messages, rank) = (draw_several::<T>(step), step.rank);
    shuffle(step, &mut messages);
    step.call::<T>(&format!("a scope with {messages:?}"), 0);
    let (mut sends, mut receives) = (Vec::new(), Vec::new());
    for message in messages {
        if message.from == rank {
            sends.push((message, step.buffer(&step.input::<T>(message.index, message.len))));
        }
        if message.to == rank {
            receives.push((message, step.output::<T>(message.len)));
        }
    }
    let lent = receives.iter_mut();
    step.comm.scope(|s| {
        sends.iter().try_for_each(|(m, buf)| s.send(m.to, m.tag, buf.get()))?;
        { lent }.try_for_each(|(m, out)| s.receive_into(m.from, m.tag, out.get_mut()))
    })?;
    receives.into_iter().for_each(|(m, out)| out.holds(&step.input(m.index, m.len)));
    Ok(())
}

/// Each rank starts all its receives, and then sends in an order of its own.
pub fn receives_first<T: Element>(step: &mut Step) -> Outcome {
    let (mut messages, rank) = (draw_several::<T>(step), step.rank);
    shuffle(step, &mut messages);
    messages.iter().filter(|m| m.to == rank).try_for_each(|&m| start_receive::<T>(step, m))?;
    messages.iter().filter(|m| m.from == rank).try_for_each(|&m| send::<T>(step, m))
}

/// Every rank sends to the root, which takes the messages as they come.
pub fn any_source<T: Element>(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, root, unique_tag: tag, .. } = *step;
    let lens = step.ragged_lens::<T>(size);
    let message = |from: usize| Message { from, to: root, tag, len: lens[from], index: from };
    send::<T>(step, message(rank))?;
    let mut missing = Vec::from_iter(0..size);
    while rank == root && !missing.is_empty() {
        let (form, mut got) = (step.own.usize(..3), step.used_vec::<T>());
        let name = ["probe", "receive_any", "receive_ragged_into"][form];
        step.call::<T>(&format!("{name} from any of {missing:?}, lengths {lens:?}"), 0);
        let source;
        match form {
            0 => {
                let envelope = probe::<T>(step, None, tag)?;
                source = envelope.source;
                assert_eq!(envelope.len, lens[source]);
                receive::<T>(step, message(source))?;
            }
            1 => (got, source) = comm.receive_any(tag)?,
            _ => source = comm.receive_ragged_into(None, tag, &mut got)?,
        }
        if form > 0 {
            same(&got, &step.input(source, lens[source]));
        }
        assert!(missing.contains(&source), "a second message came from rank {source}");
        missing.retain(|&rank| rank != source);
    }
    Ok(())
}

/// Every rank sends to the one a fixed distance ahead, which may be itself.
pub fn ring<T: Element>(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, root: shift, .. } = *step;
    let (lens, tag) = (step.ragged_lens::<T>(size), draw_tag(step));
    let message =
        |from| Message { from, to: (from + shift) % size, tag, len: lens[from], index: from };
    let (out, back) = (message(rank), message((rank + size - shift) % size));
    let (buf, expected) =
        (step.buffer(&step.input::<T>(rank, out.len)), step.input::<T>(back.from, back.len));
    step.call::<T>(&format!("send_receive of {out:?} and {back:?}"), out.len);
    match step.own.u8(..4) {
        0 => same(&comm.send_receive(out.to, back.from, tag, buf.get())?, &expected),
        1 => {
            let mut got = step.output(back.len);
            comm.send_receive_into(out.to, back.from, tag, buf.get(), got.get_mut())?;
            got.holds(&expected);
        }
        2 => start_send::<T>(step, out).and_then(|()| receive::<T>(step, back))?,
        _ => start_receive::<T>(step, back).and_then(|()| send::<T>(step, out))?,
    }
    Ok(())
}

/// A dropped receive uses up a message that has arrived, and is withdrawn if none has been sent.
pub fn dropped_receive<T: Element>(step: &mut Step) -> Outcome {
    // Long messages are favoured, since their receives have more states to be dropped in.
    let len = step.len::<T>().max(step.len::<T>()).max(step.len::<T>());
    let first = Message { tag: step.unique_tag, len, ..draw::<T>(step, 0) };
    let Message { from, to, tag, .. } = first;
    let (second, arrived) = (Message { index: 1, ..first }, step.shared.bool());
    if arrived && step.rank == from {
        start_send::<T>(step, first)?;
        start_send::<T>(step, second)?;
    }
    step.call::<T>(&format!("dropping the receive of {first:?} (arrived: {arrived})"), len);
    if step.rank == to {
        if arrived {
            probe::<T>(step, Some(from), tag)?;
        }
        drop(step.comm.start_receive(from, tag, [T::filler()].repeat(len))?);
    }
    if !arrived {
        step.comm.barrier()?;
        if step.rank == from {
            send::<T>(step, second)?;
        }
    }
    if step.rank == to {
        receive::<T>(step, second)?;
    }
    Ok(())
}

/// The root waits for a late message or an all-reduce, which the others start only after the root
/// has joined their barrier. That is no deadlock, although one of the two requests cannot complete.
pub fn wait_any_before_the_others_start(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, root, unique_tag: tag, .. } = *step;
    if size == 1 {
        return Ok(());
    }
    let (len, from) = (step.len::<f64>().max(1), (root + step.shared.usize(1..size)) % size);
    step.call::<f64>(&format!("wait_any, with a message from rank {from}"), len);
    let (duplicate, own) = (comm.duplicate()?, FLOAT_SUM.input(step, rank, len));
    let request = if rank == root {
        let sum = duplicate.start_all_reduce(own, Sum)?;
        let mut requests = vec![sum, comm.start_receive(from, tag, vec![0.0; len])?];
        let (at, got) = wait_any(&mut requests)?;
        assert_eq!(at, 1, "the all-reduce was over before all ranks had started it");
        same(&got, &step.input(size, len));
        comm.barrier()?;
        requests.remove(0)
    } else {
        step.nap(from);
        if rank == from {
            send::<f64>(step, Message { from, to: root, tag, len, index: size })?;
        }
        comm.barrier()?;
        duplicate.start_all_reduce(own, Sum)?
    };
    let expected = FLOAT_SUM.fold(step, 0..size, len);
    step.outstanding.keep(request, expected);
    Ok(())
}
