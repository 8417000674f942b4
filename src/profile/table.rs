//! The tables of all call sites and of all regions, over all ranks.

use std::collections::BTreeMap;
use std::fmt;

use super::{Path, Summary};

const HEAD: [&str; 9] =
    ["site", "call", "path", "ranks", "calls", "bytes", "waiting s", "transfer s", "slowest"];

const REGIONS_HEAD: [&str; 7] = ["region", "ranks", "calls", "min s", "mean s", "max s", "slowest"];

#[derive(Default)]
pub(crate) struct Table {
    calls: BTreeMap<(String, String), Row>,
    regions: BTreeMap<String, RegionRow>,
}

/// Over the ranks that entered the region.
struct RegionRow {
    ranks: u64,
    calls: u64,
    least: f64,
    total: f64,
    /// The longest time, and its rank.
    most: (f64, usize),
}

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
    /// No two of `summaries` may have the same key.
    pub(crate) fn add(&mut self, rank: usize, summaries: &[Summary]) {
        for sum in summaries {
            let (key, time) = (sum.key(), sum.transfer);
            if key.1.is_empty() {
                let first =
                    RegionRow { ranks: 0, calls: 0, least: time, total: 0.0, most: (time, rank) };
                let row = self.regions.entry(key.0).or_insert(first);
                (row.ranks, row.calls) = (row.ranks + 1, row.calls + sum.calls);
                (row.least, row.total) = (row.least.min(time), row.total + time);
                row.most = if time > row.most.0 { (time, rank) } else { row.most };
                continue;
            }
            let row = self.calls.entry(key).or_default();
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

/// Keeps a name from breaking its line or sending escape sequences to a terminal.
fn escape_controls(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() })
        .collect()
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows: Vec<_> = self.calls.iter().collect();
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
        columns(f, &lines, 3)?;
        let mut rows: Vec<_> = self.regions.iter().collect();
        rows.sort_by(|a, b| b.1.most.0.total_cmp(&a.1.most.0));
        let mut lines = vec![REGIONS_HEAD.map(String::from)];
        for (name, row) in rows {
            let [least, mean, most] =
                [row.least, row.total / row.ranks as f64, row.most.0].map(|it| format!("{it:.6}"));
            let [ranks, calls] =
                [row.ranks, row.calls.div_ceil(row.ranks)].map(|it| it.to_string());
            let slowest = format!("rank {}", row.most.1);
            lines.push([escape_controls(name), ranks, calls, least, mean, most, slowest]);
        }
        if self.regions.is_empty() { Ok(()) } else { columns(f, &lines, 1) }
    }
}

/// Writes `lines` with the first `left` columns aligned to the left, and the rest to the right.
fn columns<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    lines: &[[String; N]],
    left: usize,
) -> fmt::Result {
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<_> = (0..N).filter_map(width).collect();
    for line in lines {
        for (column, (cell, &width)) in line.iter().zip(&widths).enumerate() {
            if column < left {
                write!(f, "{cell:<width$}  ")?
            } else {
                write!(f, "  {cell:>width$}")?
            }
        }
        writeln!(f)?;
    }
    Ok(())
}
