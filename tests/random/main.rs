//! Seeded random programs of legal calls, checked against a serial model.
//!
//! A program is one sequence of steps, which every rank derives from the seed. A rank takes part in
//! the steps on its own communicators. No program can deadlock, even if every send and collective
//! synchronises: each step can finish once all earlier ones have, and a request is left for later
//! only if all its peers start their side within the same step.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `RANKWISE_TEST_SEED` | The seed. With the number of ranks it fixes the program. |
//! | `RANKWISE_TEST_STEPS` | The number of steps. A shorter program is the start of a longer one. |
//! | `RANKWISE_TEST_SKIP` | Kinds of step to leave out, by their names in `program.rs`, or `zero_sized`, `send_to_self`, `all_reduce_into` |
//! | `RANKWISE_TEST_BREAK` | A step at which one rank drops its call, or swaps it with its next |
//! | `RANKWISE_TEST_VERBOSE` | If set, ranks print each call, which locates a crash. |
//! | `RANKWISE_TEST_ABORT` | If set, a job that has passed says so and aborts, to avoid `MPI_Finalize`. |
//! | `RANKWISE_EXPECT_HOSTS`, `RANKWISE_EXPECT_CROWDED` | Each rank's host, and 1 if ranks outnumber some host's cores, else 0 |

#![forbid(unsafe_code)]

mod broken;
mod buffer;
mod communicators;
mod distributed;
mod element;
mod grid;
#[path = "../support/launch.rs"]
mod launch;
mod messages;
mod moves;
mod objects;
mod outstanding;
mod patterns;
mod position;
mod program;
mod reductions;
mod route;
mod step;

use std::{env, error::Error};

use rankwise::Comm;

type Outcome = rankwise::Result<()>;

const STEPS: u64 = if cfg!(debug_assertions) { 300 } else { 2000 };

#[rankwise::test(ranks = [1, 2, 3, 4, 5], timeout = 300)]
fn a_random_program_matches_the_model(world: &Comm) -> Result<(), Box<dyn Error>> {
    let seed = number("RANKWISE_TEST_SEED").unwrap_or(1);
    let steps = number("RANKWISE_TEST_STEPS").unwrap_or(STEPS);
    route::check_job(world);
    position::report_failures(world, seed, || program::run(world, seed, steps))?;
    // No rank leaves this barrier unless all have passed.
    world.barrier()?;
    if world.rank() == 0 && env::var_os("RANKWISE_TEST_ABORT").is_some() {
        return Err("every rank has passed, and the job aborts as asked".into());
    }
    Ok(())
}

fn number(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok().filter(|text| !text.trim().is_empty())?;
    Some(text.trim().parse().unwrap_or_else(|_| panic!("{variable} is {text:?}, not a number")))
}

fn is_skipped(name: &str) -> bool {
    env::var("RANKWISE_TEST_SKIP").is_ok_and(|list| list.split(',').any(|word| word.trim() == name))
}
