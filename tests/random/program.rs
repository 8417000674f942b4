//! Draws the steps of a program, and runs this rank's part in them.

use fastrand::Rng;
use rankwise::Comm;

use crate::broken::{self, Mistake};
use crate::communicators::Communicators;
use crate::element::{Record, ZeroSized};
use crate::outstanding::Outstanding;
use crate::reductions::{self, Call};
use crate::step::{Step, mix};
use crate::{Outcome, distributed, grid, is_skipped, messages, moves, objects, patterns, position};

/// A kind of step: its weight in the draw, its name, and what the ranks do.
type Kind = (u32, &'static str, fn(&mut Step) -> Outcome);

/// Calls a generic step with an element type that the ranks draw together.
macro_rules! any_element {
    ($module:ident::$step:ident) => {
        |step| match step.shared.u8(..12) {
            0 if is_skipped("zero_sized") => Ok(()),
            0 => $module::$step::<ZeroSized>(step),
            1..4 => $module::$step::<u8>(step),
            4..7 => $module::$step::<Record>(step),
            _ => $module::$step::<f64>(step),
        }
    };
}

const IN_ORDER: &[Kind] = &[
    (90, "all_reduce", |step| reductions::any(step, Call::AllReduce)),
    (50, "reduce", |step| reductions::any(step, Call::Reduce)),
    (30, "reduce_scatter", |step| reductions::any(step, Call::ReduceScatter)),
    (20, "scan", |step| reductions::any(step, Call::Scan)),
    (20, "exclusive_scan", |step| reductions::any(step, Call::ExclusiveScan)),
    (15, "plan", |step| reductions::any(step, Call::Plan)),
    (25, "batch", reductions::batch),
    (15, "exact", reductions::exact),
    (15, "synchronise", reductions::synchronise),
    (25, "broadcast", any_element!(moves::broadcast)),
    (35, "gather", any_element!(moves::gather)),
    (35, "gather_ragged", any_element!(moves::gather_ragged)),
    (20, "scatter", any_element!(moves::scatter)),
    (15, "scatter_ragged", any_element!(moves::scatter_ragged)),
    (20, "all_to_all", any_element!(moves::all_to_all)),
    (20, "all_to_all_ragged", any_element!(moves::all_to_all_ragged)),
    (20, "sparse_exchange", any_element!(moves::sparse_exchange)),
    (15, "interleaved", any_element!(distributed::interleaved)),
    (35, "distributed", any_element!(distributed::arrays)),
    (15, "axis", distributed::axis),
    (25, "objects", objects::collective),
    (10, "object_messages", objects::messages),
    (10, "row_and_column", grid::row_and_column),
    (12, "halo", grid::halo),
    (15, "ghosts", patterns::ghosts),
    (10, "tasks", patterns::tasks),
    (10, "epochs", patterns::epochs),
    (20, "scope", any_element!(messages::scope)),
    (15, "sends_before_receives", any_element!(messages::sends_before_receives)),
    (50, "messages", any_element!(messages::in_order)),
    (20, "sends_first", any_element!(messages::sends_first)),
    (20, "receives_first", any_element!(messages::receives_first)),
    (20, "any_source", any_element!(messages::any_source)),
    (20, "ring", any_element!(messages::ring)),
    (15, "dropped_receive", any_element!(messages::dropped_receive)),
    (4, "wait_any", messages::wait_any_before_the_others_start),
];

/// Calls that never wait, so that ranks may order them differently on different communicators.
const NONBLOCKING: &[Kind] = &[
    (5, "start_all_reduce", |step| reductions::any(step, Call::StartAllReduce)),
    (3, "start_reduce", |step| reductions::any(step, Call::StartReduce)),
    (3, "start_broadcast", any_element!(moves::start_broadcast)),
    (1, "start_barrier", reductions::start_barrier),
];

/// One step in this many begins with a late rank.
const NAP_ODDS: u32 = 400;

pub fn run(world: &Comm, seed: u64, steps: u64) -> Outcome {
    let (rank, seed) = (world.rank(), mix(seed, world.size() as u64));
    let (mut shared, mut own) = (Rng::with_seed(seed), Rng::with_seed(mix(seed, rank as u64)));
    position::enter_step(format!("rank {rank}, before the first step"));
    let mut communicators = Communicators::new(world, &mut shared)?;
    let mut outstanding = Outstanding::default();
    let (mut mistake, mut postponed) = (broken::mistake(world), None);
    for number in 0..steps {
        let place = format!("rank {rank}, step {number}");
        position::enter_step(place.clone());
        let (kinds, count) = match shared.u8(..100) {
            0..3 => {
                communicators.replace_one(&mut shared)?;
                continue;
            }
            3..15 => (NONBLOCKING, shared.usize(1..=3)),
            _ => (IN_ORDER, 1),
        };
        let mut chosen = Vec::from_iter(&communicators.all);
        shared.shuffle(&mut chosen);
        let with_kind = |&on| (on, draw(kinds, &mut shared), shared.u64(..));
        let mut calls = Vec::from_iter(chosen[..count].iter().map(with_kind));
        own.shuffle(&mut calls);
        for (on, &(_, name, act), seed) in calls {
            let Some(comm) = on.comm.as_ref().filter(|_| !is_skipped(name)) else { continue };
            position::enter_step(format!("{place}, {name} on [{}]", on.name));
            match mistake.take_if(|(step, _)| number >= *step && comm.size() > 1) {
                Some((_, Mistake::Drop)) => continue,
                Some((_, Mistake::Swap)) => {
                    postponed = Some((comm.clone(), number, seed, act));
                    continue;
                }
                None => {}
            }
            let mut step = Step::new(comm, number, seed, &mut outstanding);
            if step.shared.u32(..NAP_ODDS) == 0 {
                let late = step.shared.usize(..step.size);
                step.nap(late);
            }
            act(&mut step)?;
            if let Some((comm, number, seed, act)) = postponed.take() {
                act(&mut Step::new(&comm, number, seed, &mut outstanding))?;
            }
        }
        position::enter_step(format!("rank {rank}, after step {number}"));
        outstanding.complete_some(&mut own)?;
    }
    outstanding.complete_all(&mut own)
}

fn draw<'a>(kinds: &'a [Kind], shared: &mut Rng) -> &'a Kind {
    let (point, mut sum) = (shared.u32(..kinds.iter().map(|kind| kind.0).sum::<u32>()), 0);
    let reaches_point = |kind: &&Kind| {
        sum += kind.0;
        sum > point
    };
    kinds.iter().find(reaches_point).unwrap()
}
