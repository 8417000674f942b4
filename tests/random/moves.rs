//! Collectives that move elements without combining them.

use rankwise::Ragged;

use crate::Outcome;
use crate::element::{Element, same};
use crate::step::Step;

#[track_caller]
fn same_parts<T: Element>(got: &Ragged<T>, expected: &[Vec<T>]) {
    assert_eq!(got.parts().len(), expected.len(), "the numbers of parts differ");
    for (got, expected) in got.parts().zip(expected) {
        same(got, expected);
    }
}

fn used_ragged<T: Element>(step: &mut Step) -> Ragged<T> {
    (0..step.own.usize(..7)).map(|_| step.used_vec::<T>()).collect()
}

pub fn broadcast<T: Element>(step: &mut Step) -> Outcome {
    let len = step.len::<T>();
    let values = step.input::<T>(0, len);
    if step.shared.u8(..3) == 0 {
        step.call::<T>("broadcast_ragged", len);
        let mut got = if step.is_root() { values.clone() } else { step.used_vec() };
        step.comm.broadcast_ragged(step.root, &mut got)?;
        same(&got, &values);
    } else {
        step.call::<T>("broadcast", len);
        let mut buf = if step.is_root() { step.buffer(&values) } else { step.output(len) };
        step.comm.broadcast(step.root, buf.get_mut())?;
        buf.holds(&values);
    }
    Ok(())
}

pub fn start_broadcast<T: Element>(step: &mut Step) -> Outcome {
    let len = step.len::<T>();
    step.call::<T>("start_broadcast", len);
    let request = step.comm.start_broadcast(step.root, step.input::<T>(step.rank, len))?;
    let expected = step.input(step.root, len);
    step.outstanding.keep_or_drop(request, expected, &mut step.own);
    Ok(())
}

pub fn gather<T: Element>(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, root, .. } = *step;
    let (len, to_all, into) = (step.part_len::<T>(size), step.shared.bool(), step.own.bool());
    step.call::<T>(&format!("gather (to all: {to_all}, into: {into})"), len);
    let parts = step.inputs::<T>(&vec![len; size]);
    let (buf, whole) = (step.buffer(&parts[rank]), parts.concat());
    if into {
        let mut out = (to_all || rank == root).then(|| step.output(whole.len()));
        match out.as_mut().map(|out| out.get_mut()) {
            Some(out) if to_all => comm.all_gather_into(buf.get(), out)?,
            out => comm.gather_into(root, buf.get(), out)?,
        }
        out.into_iter().for_each(|out| out.holds(&whole));
    } else if to_all {
        same(&comm.all_gather(buf.get())?, &whole);
    } else {
        let got = comm.gather(root, buf.get())?;
        assert_eq!(got.is_some(), rank == root);
        got.inspect(|got| same(got, &whole));
    }
    buf.holds(&parts[rank]);
    Ok(())
}

pub fn gather_ragged<T: Element>(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, root, .. } = *step;
    let (lens, to_all, into) = (step.ragged_lens::<T>(size), step.shared.bool(), step.own.bool());
    step.call::<T>(&format!("{lens:?} (to all: {to_all}, into: {into})"), lens[rank]);
    let parts = step.inputs::<T>(&lens);
    let (buf, mut out) = (step.buffer(&parts[rank]), used_ragged(step));
    match (to_all, into) {
        (true, true) => comm.all_gather_ragged_into(buf.get(), &mut out)?,
        (true, false) => out = comm.all_gather_ragged(buf.get())?,
        (false, true) => comm.gather_ragged_into(root, buf.get(), &mut out)?,
        (false, false) => out = comm.gather_ragged(root, buf.get())?.unwrap_or_default(),
    }
    same_parts(&out, if to_all || rank == root { &parts } else { &[] });
    Ok(())
}

pub fn scatter<T: Element>(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, root, .. } = *step;
    // These two forms do not match each other: only `scatter` sends the length.
    let (len, into) = (step.part_len::<T>(size), step.shared.bool());
    step.call::<T>(&format!("scatter (into: {into})"), len);
    let parts = step.inputs::<T>(&vec![len; size]);
    let whole = (rank == root).then(|| step.buffer(&parts.concat()));
    let whole = whole.as_ref().map(|whole| whole.get());
    if into {
        let mut out = step.output(len);
        comm.scatter_into(root, whole, out.get_mut())?;
        out.holds(&parts[rank]);
    } else {
        same(&comm.scatter(root, whole)?, &parts[rank]);
    }
    Ok(())
}

pub fn scatter_ragged<T: Element>(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, root, .. } = *step;
    let (lens, into) = (step.ragged_lens::<T>(size), step.own.bool());
    step.call::<T>(&format!("{lens:?} (into: {into})"), lens[rank]);
    let parts = step.inputs::<T>(&lens);
    let (whole, mut out) = ((rank == root).then(|| Ragged::from_iter(&parts)), step.used_vec());
    match into {
        true => comm.scatter_ragged_into(root, whole.as_ref(), &mut out)?,
        false => out = comm.scatter_ragged(root, whole.as_ref())?,
    }
    same(&out, &parts[rank]);
    Ok(())
}

/// The parts that this rank sends and receives, given the length for each source and destination.
fn row_and_column<T: Element>(step: &Step, lens: &[usize]) -> [Vec<Vec<T>>; 2] {
    let part = |from, to| step.input(from * step.size + to, lens[from * step.size + to]);
    let sent = (0..step.size).map(|to| part(step.rank, to)).collect();
    [sent, (0..step.size).map(|from| part(from, step.rank)).collect()]
}

pub fn all_to_all<T: Element>(step: &mut Step) -> Outcome {
    let (len, into) = (step.part_len::<T>(step.size), step.own.bool());
    step.call::<T>(&format!("all_to_all (into: {into})"), len);
    let [sent, received] = row_and_column::<T>(step, &vec![len; step.size.pow(2)]);
    let buf = step.buffer(&sent.concat());
    if into {
        let mut out = step.output(len * step.size);
        step.comm.all_to_all_into(buf.get(), out.get_mut())?;
        out.holds(&received.concat());
    } else {
        same(&step.comm.all_to_all(buf.get())?, &received.concat());
    }
    Ok(())
}

pub fn all_to_all_ragged<T: Element>(step: &mut Step) -> Outcome {
    let (lens, into) = (step.ragged_lens::<T>(step.size.pow(2)), step.own.bool());
    step.call::<T>(&format!("{lens:?} (into: {into})"), lens.iter().sum());
    let [sent, received] = row_and_column::<T>(step, &lens);
    let (parts, mut out) = (Ragged::from_iter(&sent), used_ragged(step));
    match into {
        true => step.comm.all_to_all_ragged_into(&parts, &mut out)?,
        false => out = step.comm.all_to_all_ragged(&parts)?,
    }
    same_parts(&out, &received);
    Ok(())
}

pub fn sparse_exchange<T: Element>(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, .. } = *step;
    let count = step.shared.usize(..3 * size);
    let (mut sent, mut expected) = (Vec::new(), Vec::new());
    for index in 0..count {
        let (from, to) = (step.shared.usize(..size), step.shared.usize(..size));
        let len = step.len::<T>();
        if from == rank {
            sent.push((to, step.input::<T>(index, len)));
        }
        if to == rank {
            expected.push((from, step.input::<T>(index, len)));
        }
    }
    step.call::<T>("sparse_exchange", sent.iter().map(|(_, values)| values.len()).sum());
    expected.sort_by_key(|&(from, _)| from);
    let got = comm.sparse_exchange(sent)?;
    assert_eq!(got.len(), expected.len(), "the numbers of messages differ");
    for (got, expected) in got.iter().zip(&expected) {
        assert_eq!(got.0, expected.0, "the sources differ");
        same(&got.1, &expected.1);
    }
    Ok(())
}
