//! The table of all call sites over all ranks.

use std::collections::BTreeMap;
use std::fmt;

use super::{Path, Summary};

const HEAD: [&str; 9] =
    ["site", "call", "path", "ranks", "calls", "bytes", "waiting s", "transfer s", "slowest"];

#[derive(Default)]
pub(crate) struct Table(BTreeMap<(String, String), Row>);

/// Sums over the ranks that made the call.
#[derive(Default)]
struct Row {
    ranks: u64,
    calls: u64,
    bytes: u64,
    paths: u64,
    waiting: f64,
    transfer: f64,
    /// The rank that most likely delayed the others, and a score that is higher the likelier.
    slowest: Option<(usize, f64)>,
}

impl Table {
    pub(crate) fn add(&mut self, rank: usize, summaries: &[Summary]) {
        for sum in summaries {
            let row = self.0.entry((sum.place.to_string(), sum.call.to_string())).or_default();
            row.ranks += 1;
            row.calls += sum.calls;
            row.bytes += sum.bytes;
            row.paths |= sum.paths;
            row.waiting += sum.waiting;
            row.transfer += sum.transfer;
            // The last rank to arrive at a collective is the one that waits least.
            let candidate = match sum.collective {
                true => (sum.waiting > 0.0).then_some((rank, -sum.waiting)),
                false => (sum.longest_wait > 0.0).then_some((sum.slowest_peer, sum.longest_wait)),
            };
            row.slowest =
                row.slowest.into_iter().chain(candidate).max_by(|a, b| a.1.total_cmp(&b.1));
        }
    }
}

/// Keeps a file name from breaking its line or sending escape sequences to a terminal.
fn escape_controls(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() })
        .collect()
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows: Vec<_> = self.0.iter().collect();
        let time = |row: &Row| (row.waiting + row.transfer) / row.ranks as f64;
        rows.sort_by(|a, b| time(b.1).total_cmp(&time(a.1)));
        let mut lines = vec![HEAD.map(String::from)];
        for ((place, call), row) in rows {
            let paths = Path::NAMES.iter().enumerate().filter(|(bit, _)| row.paths >> bit & 1 == 1);
            lines.push([
                escape_controls(place),
                call.clone(),
                paths.map(|(_, name)| *name).collect::<Vec<_>>().join("+"),
                row.ranks.to_string(),
                row.calls.div_ceil(row.ranks).to_string(),
                (row.bytes / row.ranks).to_string(),
                format!("{:.6}", row.waiting / row.ranks as f64),
                format!("{:.6}", row.transfer / row.ranks as f64),
                row.slowest.map_or("-".into(), |(rank, _)| format!("rank {rank}")),
            ]);
        }
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
        let widths: Vec<_> = (0..HEAD.len()).filter_map(width).collect();
        for line in &lines {
            for (column, (cell, &width)) in line.iter().zip(&widths).enumerate() {
                if column < 3 {
                    write!(f, "{cell:<width$}  ")?
                } else {
                    write!(f, "  {cell:>width$}")?
                }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
