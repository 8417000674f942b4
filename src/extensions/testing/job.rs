//! Runs a launcher under a time limit, and collects its output.

use std::io::{self, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::tree::Tree;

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
    /// The time from the launcher's start to its end.
    pub elapsed: Duration,
}

pub(super) fn run(command: &mut Command, limit: Duration) -> io::Result<Outcome> {
    let start = Instant::now();
    // The launcher stays in this process group, so that Ctrl-C reaches it.
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut launcher = command.spawn()?;
    let stdout = read(launcher.stdout.take().expect("stdout is piped"));
    let stderr = read(launcher.stderr.take().expect("stderr is piped"));
    let (status, timed_out) = loop {
        match launcher.try_wait()? {
            Some(status) => break (status, false),
            None if start.elapsed() >= limit => break (stop(&mut launcher)?, true),
            None => thread::sleep(POLL),
        }
    };
    let elapsed = start.elapsed();
    let deadline = Instant::now() + DRAIN;
    let (stdout, stderr) = (drain(stdout, deadline), drain(stderr, deadline));
    Ok(Outcome { status, stdout, stderr, timed_out, elapsed })
}

/// Asks the launcher to end its job, and then kills whatever is left of it.
fn stop(launcher: &mut Child) -> io::Result<ExitStatus> {
    let pid = Pid::from_child(launcher);
    // The ranks can be traced to the launcher only while it lives.
    let mut tree = Tree::of(pid);
    let _ = kill_process(pid, Signal::TERM);
    let deadline = Instant::now() + CLEAN_UP;
    while launcher.try_wait()?.is_none() && Instant::now() < deadline {
        thread::sleep(10 * POLL);
        tree.refresh();
    }
    tree.kill();
    launcher.kill()?;
    launcher.wait()
}

/// Reads a pipe on a detached thread, since a surviving process may never close it.
fn read(mut pipe: impl Read + Send + 'static) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut block = [0; 1 << 16];
        loop {
            match pipe.read(&mut block) {
                Ok(length @ 1..) if sender.send(block[..length].to_vec()).is_ok() => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => return,
            }
        }
    });
    receiver
}

/// All that was read until the pipe closed or the deadline came.
fn drain(blocks: Receiver<Vec<u8>>, deadline: Instant) -> String {
    let mut read: Vec<_> = blocks.try_iter().collect();
    while let Some(left) = deadline.checked_duration_since(Instant::now())
        && let Ok(block) = blocks.recv_timeout(left)
    {
        read.push(block);
    }
    String::from_utf8_lossy(&read.concat()).into_owned()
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
