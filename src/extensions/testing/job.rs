//! Runs a launcher under a time limit, and collects its output.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};

use crate::sys::{lock, process};

/// Marks a rank, and holds its job's size. Open MPI passes only `OMPI_*` on to other hosts.
const RANKS: &str = "OMPI_RANKWISE_TEST_SIZE";

/// Holds a random number that marks all processes of one job. Launchers put ranks in process groups or
/// sessions of their own, so a signal to a group would miss them.
const JOB: &str = "OMPI_RANKWISE_TEST_JOB";

/// These let Open MPI 4 (`OMPI_`) and 5 (`PRTE_`) run as root and with more ranks than cores. Ranks
/// are never bound, as jobs that run side by side would all take the same cores. Other launchers
/// ignore them.
const DEFAULTS: [(&str, &str); 7] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
];

const POLL: Duration = Duration::from_millis(5);
/// How long a launcher gets to end its ranks and remove their files.
const CLEAN_UP: Duration = Duration::from_secs(3);
/// How long to wait for a pipe that a surviving process may hold open.
const DRAIN: Duration = Duration::from_secs(2);

/// How a job ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The launcher's exit status. Some launchers report success when they are told to stop.
    pub status: ExitStatus,
    /// The standard output of the launcher and all ranks.
    pub stdout: String,
    /// The standard error of the launcher and all ranks.
    pub stderr: String,
    /// Whether the job was ended at its time limit.
    pub timed_out: bool,
}

/// The size that was asked for, if this process is a rank of a launched job.
pub fn requested_ranks() -> Option<usize> {
    env::var(RANKS).ok()?.parse().ok()
}

/// Runs the command `words`, a job of so many `ranks`, with further `variables`, until it ends or its
/// time is up. Jobs of one process run one at a time.
pub fn run_job(
    words: &[OsString],
    variables: &[(OsString, OsString)],
    ranks: usize,
    limit: Duration,
) -> Result<Outcome, String> {
    static ONE_JOB: Mutex<()> = Mutex::new(());
    let _guard = lock(&ONE_JOB);

    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env(RANKS, ranks.to_string());
    command.envs(DEFAULTS.into_iter().filter(|(name, _)| env::var_os(name).is_none()));
    // Jobs of Open MPI 4 that run side by side race to make and remove one session directory.
    let session = env::temp_dir().join(format!("rankwise-test-{}", std::process::id()));
    let variable = "OMPI_MCA_orte_tmpdir_base";
    let has_session = env::var_os(variable).is_none() && fs::create_dir(&session).is_ok();
    if has_session {
        command.env(variable, &session);
    }
    let outcome = run(command.envs(variables.iter().cloned()), limit);
    if has_session {
        let _ = fs::remove_dir_all(&session);
    }
    outcome.map_err(|error| format!("cannot run {:?}: {error}", words[0]))
}

fn run(command: &mut Command, limit: Duration) -> io::Result<Outcome> {
    let id = RandomState::new().hash_one(0).to_string();
    // The launcher stays in this process group, so that Ctrl-C reaches it.
    command.env(JOB, &id).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut launcher = command.spawn()?;
    let stdout = read(launcher.stdout.take().expect("stdout is piped"));
    let stderr = read(launcher.stderr.take().expect("stderr is piped"));
    let timed_out = !ends_within(&mut launcher, limit)?;
    if timed_out {
        stop(&mut launcher, &id)?;
    }
    let status = launcher.wait()?;
    let deadline = Instant::now() + DRAIN;
    Ok(Outcome {
        status,
        stdout: drain(stdout, deadline),
        stderr: drain(stderr, deadline),
        timed_out,
    })
}

fn ends_within(launcher: &mut Child, limit: Duration) -> io::Result<bool> {
    let start = Instant::now();
    while launcher.try_wait()?.is_none() {
        if start.elapsed() >= limit {
            return Ok(false);
        }
        thread::sleep(POLL);
    }
    Ok(true)
}

/// Asks the launcher to end the job `id`, and then kills whatever is left of it. Where there is no
/// `/proc`, ending the ranks is left to the launcher.
fn stop(launcher: &mut Child, id: &str) -> io::Result<()> {
    // A signal fails only if the process has just ended, or is not ours to end.
    let _ = kill_process(Pid::from_child(launcher), Signal::TERM);
    ends_within(launcher, CLEAN_UP)?;
    for pid in process::all_with_variable(&format!("{JOB}={id}")).filter_map(Pid::from_raw) {
        let _ = kill_process(pid, Signal::KILL);
    }
    launcher.kill()
}

/// Reads the lines of a pipe on a detached thread, since a surviving process may never close it.
fn read(pipe: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    let mut lines = BufReader::new(pipe).split(b'\n').map_while(Result::ok);
    thread::spawn(move || {
        lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into()))
    });
    receiver
}

/// All that was read until the pipe closed, or ran dry after the deadline.
fn drain(lines: Receiver<String>, deadline: Instant) -> String {
    let mut text = String::new();
    while let Ok(line) = lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
        text += &line;
        text.push('\n');
    }
    text
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::{fs, process::Command, time::Duration};

    #[test]
    fn the_time_limit_ends_ranks_in_other_sessions() {
        let script = "setsid sh -c 'trap \"\" TERM; echo $$; exec sleep 600' & wait";
        let outcome = super::run(Command::new("sh").args(["-c", script]), Duration::from_secs(2));
        let outcome = outcome.unwrap();
        assert!(outcome.timed_out);
        let rank: u32 = outcome.stdout.trim().parse().unwrap();
        let command_line = fs::read(format!("/proc/{rank}/cmdline")).unwrap_or_default();
        assert!(command_line.is_empty(), "process {rank} is alive");
    }
}
