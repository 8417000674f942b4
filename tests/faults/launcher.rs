//! The wrong launcher or library, and runs of one rank that only look like that.

use rankwise::__private::testing::library;
use rankwise::{Comm, op::Sum};

use crate::harness::{Fallible, has, is_open_mpi, job, output_of};

cases![the_other_launcher, the_other_library, one_rank_is_legal];

/// The other MPI's suffix on Debian, its name, and its library.
fn other() -> (&'static str, &'static str, &'static str) {
    match is_open_mpi() {
        true => ("mpich", "MPICH", "libmpich.so.12"),
        false => ("openmpi", "Open MPI", "libmpi.so.40"),
    }
}

fn has_the_other() -> bool {
    let launcher = format!("mpiexec.{}", other().0);
    has(&launcher, || output_of(&[&launcher, "--version"]).is_some())
}

fn alone(world: &Comm) -> Fallible {
    assert_eq!((world.rank(), world.all_reduce_value(1, Sum)?), (0, 1));
    Ok(())
}

fn the_other_launcher() {
    if has_the_other() {
        let (suffix, name, _) = other();
        let job = job(2).env("HYDRA_IFACE", "lo").env("OMPI_MCA_oob_tcp_if_include", "lo");
        job.with(|launch| launch.launcher([format!("mpiexec.{suffix}")])).run(|_| Ok(())).fails(&[
            &format!("built for {}", library()),
            name,
            "use the launcher of",
        ]);
    }
}

fn the_other_library() {
    if has_the_other() {
        let ((_, name, file), own) = (other(), library());
        job(2)
            .after(&format!("export LD_PRELOAD={file}"))
            .run(|_| Ok(()))
            .fails(&[&format!("built for {own} but has loaded {name}"), "LD_LIBRARY_PATH"]);
    }
}

fn one_rank_is_legal() {
    let batch_script = [
        ("SLURM_JOB_ID", "7"),
        ("SLURM_NTASKS", "8"),
        ("SLURM_NPROCS", "8"),
        ("SLURM_PROCID", "0"),
        ("SLURM_NNODES", "2"),
    ];
    job(1).without_launcher().run(alone).is_silent();
    job(1).without_launcher().envs(&batch_script).run(alone).is_silent();
    job(1).envs(&batch_script).run(alone).is_silent();
}
