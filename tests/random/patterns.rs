//! Ghosts, tasks and epochs.

use rankwise::op::Sum;

use crate::Outcome;
use crate::element::same;
use crate::step::Step;

pub fn ghosts(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, .. } = *step;
    let lens = step.ragged_lens::<f64>(size).into_iter().map(|len| len.min(20_000));
    let lens = Vec::from_iter(lens);
    let mut whole = step.inputs::<f64>(&lens).concat();
    let counts = Vec::from_iter((0..size).map(|_| step.shared.usize(..=whole.len())));
    let mut draw = |count| Vec::from_iter((0..count).map(|_| step.shared.usize(..whole.len())));
    let needed = Vec::from_iter(counts.into_iter().map(&mut draw));
    step.call::<f64>("ghosts", needed[rank].len());

    let mut plan = comm.ghosts::<f64>(lens[rank], &needed[rank])?;
    let (mut owned, mut ghosts) = (whole[plan.owned()].to_vec(), vec![0.0; needed[rank].len()]);
    if step.own.bool() {
        plan.forward(&owned, &mut ghosts)?;
    } else {
        plan.start_forward(&owned).and_then(|()| plan.finish_forward(&mut ghosts))?;
    }
    same(&ghosts, &Vec::from_iter(needed[rank].iter().map(|&index| whole[index])));

    ghosts.fill(1.0);
    needed.iter().flatten().for_each(|&index| whole[index] += 1.0);
    plan.start_reverse(&ghosts)?;
    step.outstanding.defer(move || {
        plan.finish_reverse(&mut owned, Sum).map(|()| same(&owned, &whole[plan.owned()]))
    });
    Ok(())
}

/// Ranks other than the root may stop early.
pub fn tasks(step: &mut Step) -> Outcome {
    let count = step.shared.usize(..60);
    step.call::<u64>("tasks", count);
    let (mut tasks, mut claims) = (step.comm.tasks(count)?, vec![0_u64; count]);
    for _ in 0..if step.is_root() { usize::MAX } else { step.own.usize(..40) } {
        let Some(task) = tasks.claim()? else { break };
        claims[task] += 1;
    }
    drop(tasks);
    step.comm.all_reduce(&mut claims, Sum)?;
    same(&claims, &vec![1; count]);
    Ok(())
}

/// Every rank adds to a range of its own choice, and then reads the whole.
pub fn epochs(step: &mut Step) -> Outcome {
    let Step { comm, rank, size, .. } = *step;
    let len = step.len::<f64>().min(40_000);
    let starts = Vec::from_iter((0..size).map(|_| step.shared.usize(..=len)));
    let parts = step.inputs::<f64>(&Vec::from_iter(starts.iter().map(|start| len - start)));
    let mut expected = vec![0.0; len];
    for (start, part) in starts.iter().zip(&parts) {
        expected[*start..].iter_mut().zip(part).for_each(|(sum, value)| *sum += value);
    }
    step.call::<f64>("epochs", len);
    let (mut array, mut got) = (comm.distributed_array::<f64>(len)?, step.output(len));
    array.update(Sum, |epoch| epoch.accumulate(starts[rank], &parts[rank]))?;
    array.read(|epoch| epoch.get(0, got.get_mut()))?;
    got.holds(&expected);
    Ok(())
}
