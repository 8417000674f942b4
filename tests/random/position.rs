//! Where this rank is in its program, for the report of a failure or a hang.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{LazyLock, Mutex};
use std::{env, thread, time::Duration};

use rankwise::Comm;

use crate::Outcome;

static STEP: Mutex<String> = Mutex::new(String::new());
static CALL: Mutex<String> = Mutex::new(String::new());
static VERBOSE: LazyLock<bool> = LazyLock::new(|| env::var_os("RANKWISE_TEST_VERBOSE").is_some());

/// Short enough that a stalled call is printed before the hang detector can end the job.
const POLL: Duration = Duration::from_millis(90);

pub fn enter_step(step: String) {
    *STEP.lock().unwrap() = step;
    CALL.lock().unwrap().clear();
}

pub fn enter_call(call: String) {
    *CALL.lock().unwrap() = call;
    if *VERBOSE {
        print_line(current());
    }
}

pub fn current() -> String {
    format!("{}: {}", STEP.lock().unwrap(), CALL.lock().unwrap())
}

/// Runs `program`, and prints the position if it fails. A job that hangs or is aborted does not
/// unwind, so a second thread prints each position at which this rank stalls.
pub fn report_failures(world: &Comm, seed: u64, program: impl FnOnce() -> Outcome) -> Outcome {
    let job = format!("RANKWISE_TEST_SEED={seed} RANKWISE_TEST_RANKS={}", world.size());
    if world.rank() == 0 {
        print_line(job.clone());
    }
    let (running, ended) = mpsc::channel::<()>();
    thread::spawn(move || {
        let (mut last, mut polls) = (String::new(), 0);
        while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
            let now = current();
            polls = if now == last { polls + 1 } else { 0 };
            if polls == 1 {
                print_line(format!("slow: {now}"));
            }
            last = now;
        }
    });
    let outcome = catch_unwind(AssertUnwindSafe(program));
    drop(running);
    if !matches!(outcome, Ok(Ok(()))) {
        print_line(format!("FAILED with {job}: {}", current()));
    }
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Prints with one write, so that the lines of different ranks do not mix.
fn print_line(mut line: String) {
    line.push('\n');
    eprint!("{line}");
}
