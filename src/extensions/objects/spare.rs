//! The memory of the last encoded value, for the next. Fresh pages cost more than encoding numbers does.

use std::cell::Cell;

/// More bytes go back to the system.
const KEPT: usize = 32 << 20;

thread_local!(static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

/// No bytes, but perhaps room for some.
pub(super) fn take() -> Vec<u8> {
    SPARE.try_with(Cell::take).unwrap_or_default()
}

pub(super) fn keep(mut bytes: Vec<u8>) {
    if bytes.capacity() <= KEPT {
        bytes.clear();
        // This fails only while the thread ends.
        let _ = SPARE.try_with(|spare| spare.set(bytes));
    }
}
