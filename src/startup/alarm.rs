//! Speaks up while this thread is stuck in a call that cannot be interrupted.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// Runs `work`, and `alarm` on another thread if that takes longer than `limit`.
pub(super) fn with_alarm<R>(limit: Option<Duration>, alarm: fn(), work: impl FnOnce() -> R) -> R {
    let (working, end) = mpsc::channel::<()>();
    let watch = move |limit| {
        if end.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
            alarm();
        }
    };
    let watcher = limit.and_then(|limit| thread::Builder::new().spawn(move || watch(limit)).ok());
    let value = work();
    drop(working);
    if let Some(watcher) = watcher {
        let _ = watcher.join();
    }
    value
}
