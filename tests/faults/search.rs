//! How a build without `link` finds its MPI.

use std::path::{Path, PathBuf};
use std::{env, fs};

use rankwise::__private::testing::library;
use rankwise::{Comm, op::Sum};

use crate::harness::{Ended, Job, applies, has, job, output_of, succeeded};
use crate::{mpicc, other_code};

cases![
    the_launchers_own,
    the_one_in_the_process,
    a_preloaded_profiler_sees_the_calls,
    the_variable_in_all_its_spellings,
    a_variable_that_gives_no_mpi,
    a_module,
    the_systems,
    those_that_only_the_loader_knows,
    a_module_under_the_systems_prrte,
    a_hidden_launcher,
    another_version_than_the_launchers,
];

/// Takes away what `ci/with` has set to help.
pub const UNAIDED: &str = "unset RANKWISE_MPI LD_LIBRARY_PATH LD_PRELOAD; PATH=/usr/bin:/bin";

/// The library that `ci/with` has chosen.
pub fn chosen() -> PathBuf {
    env::var_os("RANKWISE_MPI").unwrap_or_default().into()
}

fn is_set_up() -> bool {
    has("ci/with", || chosen().is_file())
}

fn has_both_of_debian() -> bool {
    let has_launcher = |name| output_of(&[name, "--version"]).is_some();
    is_set_up()
        && has("both MPIs", || has_launcher("mpiexec.openmpi") && has_launcher("mpiexec.mpich"))
}

/// Each rank checks the size of its world, and prints its report and the MPIs that it has loaded.
pub fn report(job: Job, ranks: usize) -> Ended {
    job.run(|world: &Comm| {
        assert_eq!(world.all_reduce_value(1, Sum)?, ranks);
        let maps = fs::read_to_string("/proc/self/maps")?;
        let mut files: Vec<_> =
            maps.lines().filter_map(|it| it.rsplit_once("/libmpi")).map(|it| it.1).collect();
        files.dedup();
        assert_eq!(files.len(), 1, "{files:?}");
        println!("{}", world.report());
        Ok(())
    })
}

#[track_caller]
pub fn shows(ended: &Ended, name: &str, reason: &str) {
    ended.check(&format!("{name}, as {reason}"), |job| {
        succeeded(job)
            && job.stdout.contains(&format!("library:   {name}"))
            && job.stdout.contains(reason)
    });
}

/// The name of the MPI under test. A rank must not ask, as that would load it.
pub fn own() -> String {
    if rankwise::__private::testing::is_rank() { String::new() } else { library() }
}

fn the_launchers_own() {
    if !has_both_of_debian() {
        return;
    }
    shows(&report(job(3).after(UNAIDED), 3), &own(), "it is the launcher's own");
    for (suffix, name) in [("openmpi", "Open MPI 4"), ("mpich", "MPICH 4")] {
        // The module of the MPI under test stays loaded, but not its libraries' dependencies.
        let launcher =
            ["env", "-u", "LD_PRELOAD", "-u", "LD_LIBRARY_PATH", &format!("mpiexec.{suffix}")];
        let job = job(2).with(|launch| launch.launcher(launcher)).env("RANKWISE_MPI", " ");
        let job = job.env("HYDRA_IFACE", "lo").env("OMPI_MCA_oob_tcp_if_include", "lo");
        let job = job.env("UCX_NET_DEVICES", "lo").env("OMPI_MCA_btl", "self,vader");
        shows(&report(job, 2), name, "it is the launcher's own");
    }
}

fn the_one_in_the_process() {
    if !is_set_up() {
        return;
    }
    let reason = "it was in the process already";
    let preloaded =
        job(2).after("export LD_PRELOAD=\"$LD_PRELOAD $RANKWISE_MPI\" RANKWISE_MPI=/no/such");
    shows(&report(preloaded, 2), &own(), reason);
    let hidden = job(2).env("RANKWISE_MPI", "/no/such").main(|| {
        other_code::load();
        println!("{}", rankwise::init().unwrap().report());
    });
    shows(&hidden, &own(), reason);
}

fn a_preloaded_profiler_sees_the_calls() {
    const PROFILER: &str = "
        #include <stdio.h>
        int PMPI_Finalize(void);
        int MPI_Finalize(void) { puts(\"the profiler was called\"); return PMPI_Finalize(); }";
    if is_set_up() {
        let job = job(2).with(|launch| launch.env("PROFILER", mpicc::compile_library(PROFILER)));
        let ended = report(job.after("export LD_PRELOAD=\"$LD_PRELOAD $PROFILER\""), 2);
        ended.check("two calls", |job| {
            succeeded(job) && job.stdout.matches("profiler was called").count() == 2
        });
    }
}

fn alone() -> Job {
    job(1).without_launcher()
}

fn the_variable_in_all_its_spellings() {
    if !has_both_of_debian() {
        return;
    }
    let (file, reason) = (chosen(), "RANKWISE_MPI names it");
    let (folder, name) =
        (file.parent().unwrap_or(&file), file.file_name().unwrap_or_default().display());
    for value in [format!(" '{}'\r", file.display()), name.to_string(), format!("~/{name}")] {
        // Open MPI looks for files of its own in the home folder, and does without them.
        shows(&report(alone().env("HOME", folder).env("RANKWISE_MPI", value), 1), &own(), reason);
    }
    let module = module("spellings");
    for value in [module.clone(), module.join("lib")] {
        shows(&report(alone().env("RANKWISE_MPI", value), 1), &own(), reason);
    }
    let in_its_folder = format!("cd '{}/lib'; export RANKWISE_MPI={name}", module.display());
    shows(&report(alone().after(&in_its_folder), 1), &own(), &format!("\"./{name}\""));
    for (word, name) in [
        ("'Open MPI'", "Open MPI 4"),
        ("mpich", "MPICH 4"),
        ("/usr/lib/$(uname -m)-linux-gnu/openmpi", "Open MPI 4"),
    ] {
        let job = on_loopback(alone()).after(&format!("{UNAIDED}; export RANKWISE_MPI={word}"));
        shows(&report(job, 1), name, reason);
    }
}

fn on_loopback(job: Job) -> Job {
    job.envs(&[
        ("UCX_NET_DEVICES", "lo"),
        ("OMPI_MCA_oob_tcp_if_include", "lo"),
        ("OMPI_MCA_btl", "self,vader"),
    ])
}

fn a_variable_that_gives_no_mpi() {
    let with = |value: &str| job(2).within(20).env("RANKWISE_MPI", value).run(|_| Ok(()));
    let cure = "Set RANKWISE_MPI to the library's file";
    with("/no/libmpi.so").fails(&["RANKWISE_MPI=\"/no/libmpi.so\"", "No such file", cure]);
    with("libm.so.6").fails(&["it is no MPI library", cure]);
    with("/etc").fails(&["there is none of [\"libmpi.so.40\"", "in [\"/etc\", ", cure]);
    with("/etc/passwd").fails(&["RANKWISE_MPI=\"/etc/passwd\" gives no MPI", cure]);
    // The other rank must not wait for this one.
    let one = job(2).within(20).after("[ $rank = 0 ] || export RANKWISE_MPI=/no/libmpi.so");
    one.run(|_| Ok(())).fails(&["RANKWISE_MPI=\"/no/libmpi.so\""]);
}

/// A prefix that holds a link to the library under test, and an `mpiexec`.
pub fn module(name: &str) -> PathBuf {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("module {name}"));
    if !rankwise::__private::testing::is_rank() {
        let _ = fs::remove_dir_all(&prefix);
        ["bin", "lib"].into_iter().for_each(|it| fs::create_dir_all(prefix.join(it)).unwrap());
        fs::write(prefix.join("bin/mpiexec"), "").unwrap();
        let link = prefix.join("lib").join(chosen().file_name().unwrap());
        std::os::unix::fs::symlink(chosen(), link).unwrap();
    }
    prefix
}

fn a_module() {
    if !is_set_up() {
        return;
    }
    // The others would not find what they depend on beside a link.
    if applies("Debian's MPI", || chosen().starts_with("/usr") || chosen().starts_with("/lib")) {
        let with = |script: &str| {
            alone().env("MODULE", module("own")).after(&format!("{UNAIDED}; {script}"))
        };
        shows(
            &report(with("export LD_LIBRARY_PATH=/etc::$MODULE/lib"), 1),
            &own(),
            "in LD_LIBRARY_PATH",
        );
        shows(&report(with("PATH=$MODULE/bin:$PATH"), 1), &own(), "the mpiexec in PATH");
    } else {
        shows(&report(alone().after("unset RANKWISE_MPI"), 1), &own(), "in LD_LIBRARY_PATH");
    }
}

fn the_systems() {
    if !has_both_of_debian() {
        return;
    }
    let unaided = |script: &str| on_loopback(alone()).after(&format!("{UNAIDED}; {script}"));
    shows(&report(unaided(":"), 1), "", "it belongs to the mpiexec in PATH");
    let ambiguous =
        ["nothing tells which of", "libmpi.so.40", "libmpich.so.12", "Set RANKWISE_MPI"];
    unaided("PATH=/no/such").run(|_| Ok(())).fails(&ambiguous);
}

/// A job of one rank, in which `script` may mount. Its last words are to run the rank.
fn with_mounts(script: &str) -> Job {
    on_loopback(alone())
        .after(&format!("{UNAIDED}; exec unshare --mount sh -ec '{script} \"$@\"' sh \"$@\""))
}

fn may_mount() -> bool {
    has("the right to mount", || output_of(&["unshare", "--mount", "true"]).is_some())
}

/// The system's libraries move to a folder that at most `ld.so.conf` names.
fn those_that_only_the_loader_knows() {
    if !has_both_of_debian() || !may_mount() {
        return;
    }
    let knowing = |names: &str| {
        with_mounts(&format!(
            "mount -t tmpfs none /mnt; for name in {names}; do cp /usr/lib/*/$name /mnt; done
             for file in /usr/lib/*/libmpi.so.40 /usr/lib/*/libmpich.so.12; do mount --bind /dev/null $file; done
             /sbin/ldconfig -X -i -C /mnt/cache /mnt 2>/dev/null; mount --bind /mnt/cache /etc/ld.so.cache; exec"
        ))
    };
    shows(&report(knowing("libmpich.so.12"), 1), "MPICH 4", "the loader finds it");
    knowing("libmpich.so.12 libmpi.so.40").run(|_| Ok(())).fails(&["nothing tells which of"]);
    let parts = ["there is none of", "\"/usr/lib\"", "libmpi.so.12: cannot open", "load a module"];
    knowing("").run(|_| Ok(())).fails(&parts);
}

/// A shell stands in for the daemon.
fn a_module_under_the_systems_prrte() {
    if has_both_of_debian()
        && may_mount()
        && applies("Open MPI 4", || own().starts_with("Open MPI 4"))
    {
        let script = "mount -t tmpfs none /mnt; cp /bin/dash /mnt/prted; mount -t overlay -o lowerdir=/mnt:/usr/bin none /usr/bin
             export LD_LIBRARY_PATH=\"$MODULE/lib\"; exec /usr/bin/prted -c \"\\\"\\$@\\\"; exit\" prted";
        shows(
            &report(with_mounts(script).env("MODULE", module("prrte")), 1),
            &own(),
            "in LD_LIBRARY_PATH",
        );
    }
}

/// In a namespace of processes, as in a container, only the launcher's variables show.
fn a_hidden_launcher() {
    let unshare = ["unshare", "--pid", "--fork", "--mount-proc", "true"];
    if has_both_of_debian()
        && applies("Debian's MPI", || {
            own().starts_with("MPICH 4") || own().starts_with("Open MPI 4")
        })
        && has("the right to make namespaces", || output_of(&unshare).is_some())
    {
        let script = format!("{UNAIDED}; exec {} \"$@\"", unshare[..4].join(" "));
        shows(&report(job(1).after(&script), 1), &own(), "it is the system's");
    }
}

fn another_version_than_the_launchers() {
    if has_both_of_debian() && applies("Open MPI 5", || own().starts_with("Open MPI 5")) {
        job(2)
            .after(&format!(
                "{UNAIDED}; export RANKWISE_MPI=/usr/lib/$(uname -m)-linux-gnu/libmpi.so.40"
            ))
            .run(|_| Ok(()))
            .fails(&["has loaded Open MPI 4", "one of 2 ranks", "set RANKWISE_MPI"]);
    }
}
