//! Launches by a real Slurm.

use rankwise::__private::testing::library;
use rankwise::{Comm, Settings, op::Sum};

use crate::harness::{Fallible, Job, applies, has, is_open_mpi, job, output_of, succeeded};
use crate::workload::all_kinds;

cases![
    with_the_right_plugin,
    with_the_wrong_plugin,
    #[cfg(not(feature = "link"))]
    with_a_module,
    a_task_farm,
    in_a_batch_script,
    in_an_interactive_shell,
    with_little_shared_memory
];

const SLURM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/ci/slurm");

fn has_slurm() -> bool {
    // The others would need Slurm's own PMI library, or a PMIx of their own.
    let is_debians = || ["Open MPI 4", "MPICH 4"].iter().any(|it| library().starts_with(it));
    applies("an MPI that was built for Debian's Slurm", is_debians)
        && has("root for ci/slurm", || output_of(&[SLURM, "true"]).is_some())
}

/// The plugin that this MPI speaks, and the one that it does not.
fn plugins() -> [&'static str; 2] {
    if is_open_mpi() { ["--mpi=pmix", "--mpi=pmi2"] } else { ["--mpi=pmi2", "--mpi=pmix"] }
}

fn srun(ranks: usize, plugin: &str) -> Job {
    job(ranks).with(|launch| launch.launcher([SLURM, "srun", "--overcommit", plugin]))
}

fn has_ranks(world: &Comm, ranks: usize) -> Fallible {
    assert_eq!(world.all_reduce_value(1, Sum)?, ranks);
    Ok(())
}

fn with_the_right_plugin() {
    if has_slurm() {
        let [plugin, _] = plugins();
        srun(2, plugin).run(|world| has_ranks(world, 2).and(all_kinds(world, 20_000))).is_silent();
        srun(2, plugin).run(crate::child::starts_a_program).is_silent();
        srun(2, plugin)
            .run(
                |world| {
                    if world.rank() == 1 { Err("no mesh".into()) } else { Ok(world.barrier()?) }
                },
            )
            .fails(&["rank 1 failed: no mesh"]);
    }
}

#[cfg(not(feature = "link"))]
fn with_a_module() {
    use crate::launch::Launch;
    use crate::search::{UNAIDED, module, own, report, shows};
    if has_slurm() {
        // A rank must not load MPI to learn the plugin.
        let job = |script: &str| {
            let words =
                |launch: Launch| launch.launcher([SLURM, "srun", "--overcommit", plugins()[0]]);
            job(2).with(words).env("MODULE", module("slurm")).after(&format!("{UNAIDED}; {script}"))
        };
        shows(&report(job("export LD_LIBRARY_PATH=$MODULE/lib"), 2), &own(), "LD_LIBRARY_PATH");
        shows(&report(job("PATH=$MODULE/bin:$PATH"), 2), &own(), "the mpiexec in PATH");
        job(":").run(|_| Ok(())).fails(&["nothing tells which of", "load a module"]);
    }
}

fn with_the_wrong_plugin() {
    if has_slurm() {
        let [right, wrong] = plugins();
        for plugin in ["--mpi=none", wrong] {
            srun(2, plugin).run(|_| Ok(())).fails(&["srun started it as one of 2 ranks", right]);
        }
    }
}

fn a_task_farm() {
    if has_slurm() {
        srun(1, "--mpi=none").run(|world| has_ranks(world, 1)).is_silent();
        let farm = || srun(2, "--mpi=none");
        for job in [farm as fn() -> Job, || srun(2, plugins()[1])] {
            job().env("RANKWISE_SINGLETON", "1").run(|world| has_ranks(world, 1)).is_silent();
        }
        farm()
            .main(|| Settings::new().singleton(true).run(|world| has_ranks(world, 1)))
            .is_silent();
    }
}

fn in_a_batch_script() {
    if has_slurm() {
        for (before, ranks) in [("", 1), ("$MPIEXEC -n 1", 1), ("$MPIEXEC -n 2", 2)] {
            let script = format!(
                "sbatch --quiet --wait -o /run/output $1 $2 --wrap \"{before} '$3' $4 $5\"; status=$?; \
                 cat /run/output >&2; exit $status"
            );
            let job = job(2).with(|launch| launch.launcher([SLURM, "sh", "-c", &script, "sh"]));
            job.run(|world| has_ranks(world, ranks)).is_silent();
        }
    }
}

/// `--pty` needs a terminal, so this only sets its variable.
fn in_an_interactive_shell() {
    if has_slurm() {
        let step = || srun(2, "--mpi=none").env("SLURM_PTY_PORT", "1");
        step().after("\"$@\"; exit").run(|world| has_ranks(world, 1)).is_silent();
        step().run(|_| Ok(())).fails(&["srun started it as one of 2 ranks"]);
    }
}

fn with_little_shared_memory() {
    if has_slurm() {
        let script = "mount -t tmpfs -o size=26m none /dev/shm && exec srun --overcommit \"$@\"";
        let job =
            job(8).with(|launch| launch.launcher([SLURM, "sh", "-c", script, "sh", plugins()[0]]));
        job.run(|world| has_ranks(world, 8).and(all_kinds(world, 20_000)))
            .check("success", succeeded);
    }
}
