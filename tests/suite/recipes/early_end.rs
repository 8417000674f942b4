use rankwise::{Comm, Result};

fn farm(world: &Comm, solve: impl Fn(usize) -> std::io::Result<()>) -> Result<()> {
    let (mut tasks, mut outcome) = (world.tasks(300)?, Ok(()));
    while let Some(task) = tasks.claim()? {
        outcome = outcome.and_then(|()| solve(task)); // after a failure, it only claims
    }
    world.agree(outcome)
}
