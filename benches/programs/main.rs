//! Whole programs under rankwise, beside the same numerics under rsmpi. Launch it with `mpirun`.
//!
//! The two take turns within one launch, and every run's result is checked. Rank 0 prints
//! `case<TAB>rankwise seconds<TAB>baseline seconds`, and other figures on lines that start with `#`.
//! A time is the median over the rounds of the slowest rank's time, with set-up and without the
//! start of MPI. `--rounds N` sets the rounds, and `--only TEXT` picks the cases by name.

#[path = "../../examples/nas/mod.rs"]
mod nas;

mod cg;
mod clock;
mod contest;
mod heat;
mod lines;
mod molecular_dynamics;

use contest::Contest;

fn main() {
    rankwise::run(|world| {
        let mut flags = pico_args::Arguments::from_env();
        // `cargo bench` adds this one.
        flags.contains("--bench");
        let rounds = flags.opt_value_from_str("--rounds")?.unwrap_or(7.try_into()?);
        let only = flags.opt_value_from_str::<_, String>("--only")?.unwrap_or_default();
        if let Some(unknown) = flags.finish().first() {
            return Err(format!("{unknown:?} is not understood: give --rounds or --only").into());
        }
        let contest = Contest::new(world, rounds, &only)?;

        cg::compare(&contest)?;
        heat::compare(&contest)?;
        molecular_dynamics::compare(&contest)?;

        contest.finish()
    });
}
