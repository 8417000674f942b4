//! The communicators of the `ThreadComm`s that have not been run.

use std::mem;
use std::sync::{Arc, Mutex, Weak};

use crate::sys::{Detached, life, lock};

pub(super) type Unrun = Mutex<Option<Detached>>;

static ALL: Mutex<Vec<Weak<Unrun>>> = Mutex::new(Vec::new());

pub(super) fn remember(raw: Detached) -> Arc<Unrun> {
    let unrun = Arc::new(Mutex::new(Some(raw)));
    let mut all = lock(&ALL);
    all.retain(|earlier| earlier.strong_count() > 0);
    all.push(Arc::downgrade(&unrun));
    unrun
}

/// For a rank whose program is over. Unless it has threads that could still run its `ThreadComm`s, this
/// drops them, which tells the ranks that wait for them.
pub(super) fn drop_all() {
    if life::has_one_thread() {
        for unrun in mem::take(&mut *lock(&ALL)).iter().filter_map(Weak::upgrade) {
            *lock(&unrun) = None;
        }
    }
}
