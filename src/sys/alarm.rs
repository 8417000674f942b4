//! A time limit for calls in which MPI blocks, and which have no form that could be polled.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::life;
use super::os::LONGEST_GAP;

/// A thread that ends the job unless the alarm is set again, or dropped, in time.
pub(crate) struct Alarm(mpsc::Sender<String>);

impl Alarm {
    pub(crate) fn new(limit: Duration) -> Self {
        let (sender, causes) = mpsc::channel();
        // If there is no thread to be had, the calls go on without a limit.
        let _ = thread::Builder::new().spawn(move || {
            let Ok(mut cause) = causes.recv() else { return };
            let mut waited = Duration::ZERO;
            while waited < limit {
                match causes.recv_timeout(LONGEST_GAP) {
                    Ok(next) => (cause, waited) = (next, Duration::ZERO),
                    Err(RecvTimeoutError::Disconnected) => return,
                    Err(RecvTimeoutError::Timeout) => waited += LONGEST_GAP,
                }
            }
            life::fail(cause)
        });
        Self(sender)
    }

    /// Starts the time anew. If it runs out, the job fails with this `cause`.
    pub(crate) fn set(&self, cause: String) {
        let _ = self.0.send(cause);
    }
}
