//! The wrong launcher or library, and runs of one rank that only look like that.

use rankwise::__private::testing::library;
use rankwise::{Comm, op::Sum};

use crate::harness::{Fallible, applies, has, is_open_mpi, job, output_of};
use crate::workload::all_kinds;

cases![the_other_launcher, the_other_library, another_library_of_the_same_abi, one_rank_is_legal];

const IS_LINKED: bool = cfg!(feature = "link");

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

/// Without `link`, it takes `RANKWISE_MPI` to get the wrong library.
fn the_other_launcher() {
    if has("ci/with", || IS_LINKED || std::env::var_os("RANKWISE_MPI").is_some()) && has_the_other()
    {
        let (suffix, name, _) = other();
        let job = job(2).env("HYDRA_IFACE", "lo").env("OMPI_MCA_oob_tcp_if_include", "lo");
        job.with(|launch| launch.launcher([format!("mpiexec.{suffix}")])).run(|_| Ok(())).fails(&[
            &format!("{} {}", if IS_LINKED { "built for" } else { "has loaded" }, library()),
            name,
            "use the launcher of",
        ]);
    }
}

fn the_other_library() {
    if applies("the feature link", || IS_LINKED) && has_the_other() {
        // Intel's header does not have the last part of its version.
        let ((_, name, file), own) = (other(), library());
        let own = own.rsplit_once('.').unwrap().0;
        job(2).after(&format!("export LD_PRELOAD={file}")).run(|_| Ok(())).fails(&[
            &format!("built for {own}"),
            &format!("but has loaded {name}"),
            "LD_LIBRARY_PATH",
        ]);
    }
}

/// As when a cluster binds its own MPI into a container. `ci/with` has put the usual one on the path.
fn another_library_of_the_same_abi() {
    if !applies("to be linked with MPICH 5, which lies outside the system's folders", || {
        IS_LINKED && library().starts_with("MPICH 5")
    }) {
        return;
    }
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/another-library");
    let link =
        format!("mkdir -p {folder} && ln -sf /usr/lib/*/libmpich.so.12 {folder}/libmpi.so.12");
    let intel = "${XDG_CACHE_HOME:-$HOME/.cache}/rankwise/intel";
    if has("MPICH 4 and Intel MPI", || {
        output_of(&["sh", "-c", &format!("{link} && ls {intel}")]).is_some()
    }) {
        for (script, name) in [
            ("unset LD_LIBRARY_PATH LD_PRELOAD".to_owned(), "MPICH 5"),
            (format!("unset LD_PRELOAD; export LD_LIBRARY_PATH={folder}"), "MPICH 4"),
            (
                format!("unset LD_PRELOAD; export LD_LIBRARY_PATH={intel}/lib I_MPI_FABRICS=shm"),
                "Intel",
            ),
        ] {
            let job = job(2).env("RANKWISE_NODE", "0").env("RANKWISE_INTERLEAVED", "strided");
            let ended = job.after(&script).run(|world| {
                assert!(library().starts_with(name), "{} is loaded", library());
                let too_long =
                    world.send_receive_into(1 - world.rank(), 1 - world.rank(), 0, &[0; 2], &mut 0);
                assert!(too_long.is_err());
                all_kinds(world, 20_000)
            });
            ended.is_silent();
        }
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
