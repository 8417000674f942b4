//! Collectives and messages of serialised values.

use crate::step::Step;
use crate::{Outcome, is_skipped};

type Object = (usize, String, Option<Vec<u64>>);

/// `count` objects of different sizes, which are the same on all ranks.
fn objects(step: &mut Step, count: usize) -> Vec<Object> {
    let lens = step.ragged_lens::<u8>(count);
    let object = |(index, &len): (usize, &usize)| {
        let text = step.input_by(index, len, |bits| b'a' + (bits % 26) as u8);
        (index, String::from_utf8(text).unwrap(), (len % 2 == 1).then(|| step.input(index, 3)))
    };
    lens.iter().enumerate().map(object).collect()
}

pub fn collective(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, root, .. } = *step;
    let form = step.shared.usize(..5);
    let all = objects(step, if form == 4 { size * size } else { size });
    let name = ["broadcast", "gather", "all_gather", "scatter", "all_to_all"][form];
    step.call::<Object>(name, all.len());
    let right = match form {
        0 => {
            let mut value = all[rank].clone();
            comm.broadcast_object(root, &mut value)?;
            value == all[root]
        }
        1 => comm.gather_objects(root, &all[rank])? == (rank == root).then_some(all),
        2 => comm.all_gather_objects(&all[rank])? == all,
        3 => comm.scatter_objects(root, (rank == root).then_some(&all[..]))? == all[rank],
        _ => {
            let got = comm.all_to_all_objects(&all[rank * size..][..size])?;
            got.iter().eq(all[rank..].iter().step_by(size))
        }
    };
    assert!(right, "the objects differ from the model");
    Ok(())
}

/// Every rank sends one object to the root.
pub fn messages(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, root, unique_tag: tag, .. } = *step;
    let all = objects(step, size);
    step.call::<Object>("send_object and its receives", 1);
    let sends = |rank: &usize| *rank != root || !is_skipped("send_to_self");
    if sends(&rank) {
        comm.send_object(root, tag, &all[rank])?;
    }
    let mut missing = Vec::from_iter((0..size).filter(sends));
    step.own.shuffle(&mut missing);
    while let Some(&next) = missing.first().filter(|_| rank == root) {
        let (got, source): (Object, _) = match step.own.bool() {
            true => comm.receive_any_object(tag)?,
            false => (comm.receive_object(next, tag)?, next),
        };
        assert!(missing.contains(&source), "a second object came from rank {source}");
        assert!(got == all[source], "the object of rank {source} differs from the model");
        missing.retain(|&rank| rank != source);
    }
    Ok(())
}
