//! The processes that descend from a launcher.
//!
//! Launchers put ranks in process groups or sessions of their own, so a signal to a group misses
//! them. Where there is no `/proc` the tree is empty, and ending the ranks is left to the launcher.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

/// A process, with its start time to distinguish it from a later one that reuses the id.
#[derive(Clone, Copy, PartialEq)]
struct Process {
    id: i32,
    started: u64,
}

pub(super) struct Tree(Vec<Process>);

impl Tree {
    pub(super) fn of(root: Pid) -> Self {
        let root = inspect(root.as_raw_nonzero().get());
        let mut tree = Self(root.map(|(process, _)| process).into_iter().collect());
        tree.refresh();
        tree
    }

    /// Forgets the members that have ended, and adds the descendants of the others.
    pub(super) fn refresh(&mut self) {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all: Vec<_> = entries
            .filter_map(|entry| inspect(entry.file_name().to_str()?.parse().ok()?))
            .collect();
        self.0.retain(|member| all.iter().any(|(process, _)| process == member));
        let mut next = 0;
        while let Some(&member) = self.0.get(next) {
            for &(process, parent) in &all {
                if parent == member.id && !self.0.contains(&process) {
                    self.0.push(process);
                }
            }
            next += 1;
        }
    }

    pub(super) fn kill(mut self) {
        self.refresh();
        for pid in self.0.iter().filter_map(|member| Pid::from_raw(member.id)) {
            // This fails only if the process has just ended, or is not ours to end.
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

/// A process and its parent's id.
fn inspect(id: i32) -> Option<(Process, i32)> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // Field 2 is a name in parentheses, which may hold anything. Fields 4 and 22 are wanted.
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    let parent = fields.nth(1)?.parse().ok()?;
    let started = fields.nth(17)?.parse().ok()?;
    Some((Process { id, started }, parent))
}
