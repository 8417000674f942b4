use rankwise::{Comm, Ghosts, Result, op::Sum};
use std::collections::HashMap;

/// `owned` has the ids of this rank's elements, in their order, and `needed` those of its ghosts.
fn ghosts_by_id(world: &Comm, owned: &[usize], needed: &[usize]) -> Result<Ghosts<f64>> {
    let first = world.exclusive_scan_value(owned.len(), Sum)?.unwrap_or(0);
    let mut book = Vec::from_iter(owned.iter().zip(first..).map(|(&id, index)| [id, index]));
    world.migrate(&mut book, |[id, _]| id % world.size())?;
    let book: HashMap<_, _> = book.into_iter().map(|[id, index]| (id, index)).collect();

    let mut asked = Vec::from_iter((0..needed.len()).map(|at| [needed[at], world.rank(), at]));
    world.migrate(&mut asked, |[id, _, _]| id % world.size())?;
    let look_up = |[id, rank, at]: [usize; 3]| match book.get(&id) {
        Some(&index) => Ok([index, rank, at]),
        None => Err(format!("no rank owns the id {id}")),
    };
    let mut answers: Vec<_> = world.agree(asked.into_iter().map(look_up).collect())?;
    world.migrate(&mut answers, |&[_, rank, _]| rank)?;
    answers.sort_by_key(|&[_, _, at]| at);
    world.ghosts(owned.len(), &Vec::from_iter(answers.iter().map(|&[index, _, _]| index)))
}
