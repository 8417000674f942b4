//! `process_vm_readv` is denied, or cannot reach a peer.

use std::ptr::null_mut;
use std::{env, thread};

use rankwise::__private::testing::library;
use rankwise::{Comm, Settings};

use crate::harness::{Ended, Fallible, Job, applies, has, is_open_mpi, job, output_of, stall};
use crate::other_code;
use crate::workload::all_kinds;

cases![
    one_thread,
    a_thread_is_running,
    the_users_setting_stays,
    other_code_started_mpi,
    other_code_ends_mpi_over_tcp,
    a_user_namespace_for_each_rank,
    one_user_namespace_for_all,
    only_a_library_that_needs_it_is_capped
];

pub fn deny_cma() -> String {
    let helper = concat!(env!("CARGO_MANIFEST_DIR"), "/ci/helpers/compile");
    output_of(&[helper, "deny-cma"]).expect("ci/helpers/compile builds deny-cma")
}

fn denied() -> Job {
    job(3).with(|launch| launch.wrapper([deny_cma()]))
}

fn on_linux() -> bool {
    has("seccomp", || cfg!(target_os = "linux"))
}

#[allow(unsafe_code)]
fn work(world: &Comm) -> Fallible {
    #[cfg(target_os = "linux")]
    {
        // SAFETY: there are no spans to read or write.
        let copied =
            unsafe { libc::process_vm_readv(libc::getpid(), null_mut(), 0, null_mut(), 0, 0) };
        let cause = std::io::Error::last_os_error().raw_os_error();
        assert_eq!((copied, cause), (-1, Some(libc::EPERM)));
    }
    all_kinds(world, 20_000)?;
    all_kinds(&world.with_settings(Settings::new().node(false))?, 300_000)
}

fn one_thread() {
    if on_linux() {
        denied().run(work).is_silent();
    }
}

fn a_thread_is_running() {
    if on_linux() {
        let ended = denied().checked().main(|| {
            thread::spawn(stall);
            let cures = || {
                ["OMPI_MCA_btl_vader_single_copy_mechanism", "UCX_TLS", "MPIR_CVAR_CH4_CMA_ENABLE"]
                    .map(env::var_os)
            };
            let before = cures();
            rankwise::run(work);
            assert_eq!(cures(), before);
        });
        ended.is_silent();
    }
}

fn the_users_setting_stays() {
    let (name, value) = match library() {
        name if name.starts_with("Open MPI") => ("OMPI_MCA_btl_vader_single_copy_mechanism", "cma"),
        name if name.starts_with("MPICH 4") => ("UCX_TLS", "sm,self"),
        _ => ("MPIR_CVAR_CH4_CMA_ENABLE", "1"),
    };
    if on_linux() {
        let ended = denied().env(name, value).run(|world| {
            assert_eq!(env::var(name)?, value);
            work(world)
        });
        ended.is_silent();
    }
}

/// Runs `program` between other code's `MPI_Init` and `MPI_Finalize`.
fn under_other_code(job: Job, program: impl FnOnce(&Comm) -> Fallible) -> Ended {
    job.main(|| {
        other_code::start();
        program(&other_code::world()).unwrap();
        other_code::finalize();
    })
}

fn other_code_started_mpi() {
    if on_linux() {
        under_other_code(denied(), work).is_silent();
    }
}

/// With no cure set, UCX turns to TCP. MPICH 4's `MPI_Finalize` then hangs in some jobs.
fn other_code_ends_mpi_over_tcp() {
    if on_linux() && applies("MPICH 4", || library().starts_with("MPICH 4")) {
        for _ in 0..10 {
            under_other_code(denied(), |world| all_kinds(world, 20_000)).is_silent();
        }
    }
}

const USER_NAMESPACE: [&str; 3] = ["unshare", "--user", "--map-root-user"];

fn has_user_namespaces() -> bool {
    has("user namespaces", || output_of(&[&USER_NAMESPACE[..], &["true"]].concat()).is_some())
}

fn is_capped(world: &Comm) -> bool {
    !world.report().to_string().contains("not capped")
}

fn a_user_namespace_for_each_rank() {
    let work =
        |world: &Comm| all_kinds(&world.with_settings(Settings::new().node(false))?, 300_000);
    let apart = || job(2).with(|launch| launch.wrapper(USER_NAMESPACE));
    let ucx = |job: Job| if is_open_mpi() { job.envs(&THROUGH_UCX) } else { job };
    if has_user_namespaces() {
        for job in [|job| job, ucx] {
            let ended = job(apart()).run(|world| {
                assert!(!is_capped(world) && world.report().to_string().contains("node path)"));
                all_kinds(world, 20_000).and(work(world))
            });
            ended.is_silent();
        }
        let with_a_thread = || {
            thread::spawn(stall);
            assert!(!rankwise::run(|world| Ok(is_capped(world))));
        };
        job(1).with(|launch| launch.wrapper(USER_NAMESPACE)).main(with_a_thread).is_silent();
        // A site's module may have chosen the transports.
        ucx(apart()).env("UCX_TLS", "sm,self").run(work).is_silent();
    }
}

const THROUGH_UCX: [(&str, &str); 6] = [
    ("OMPI_MCA_pml", "ucx"),
    ("OMPI_MCA_pml_ucx_tls", "any"),
    ("OMPI_MCA_pml_ucx_devices", "any"),
    ("OMPI_MCA_opal_common_ucx_tls", "any"),
    ("OMPI_MCA_opal_common_ucx_devices", "any"),
    ("UCX_NET_DEVICES", "lo"),
];

fn one_user_namespace_for_all() {
    if has_user_namespaces() && has("ci/with", || env::var_os("MPIEXEC").is_some()) {
        let launcher = USER_NAMESPACE.map(Into::into).into_iter().chain(env::var_os("MPIEXEC"));
        let ended = job(2).with(|launch| launch.launcher(launcher)).run(|world| {
            assert!(!is_capped(world) && env::var_os("UCX_POSIX_USE_PROC_LINK").is_none());
            Ok(())
        });
        ended.is_silent();
    }
}

/// With a second thread, no variable can be set.
fn only_a_library_that_needs_it_is_capped() {
    if on_linux() {
        let ended = denied().main(|| {
            thread::spawn(stall);
            let needs_it = ["Open MPI 4", "MPICH 5"].iter().any(|it| library().starts_with(it));
            assert_eq!(rankwise::run(|world| work(world).map(|()| is_capped(world))), needs_it);
        });
        ended.is_silent();
    }
}
