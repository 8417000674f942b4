//! The tables of all call sites and of all regions, over all ranks.

use std::fmt;

use rustc_hash::FxHashMap;

use super::Path;
use super::summary::{Key, Summary};

const HEAD: [&str; 9] =
    ["site", "call", "path", "ranks", "calls", "bytes", "waiting s", "transfer s", "slowest"];

const REGIONS_HEAD: [&str; 7] = ["region", "ranks", "calls", "min s", "mean s", "max s", "slowest"];

#[derive(Default)]
pub(crate) struct Table(FxHashMap<Key, Row>);

/// A call site or a region, over the ranks that have come to it.
struct Row {
    ranks: u64,
    total: Summary,
    /// For a region: the shortest time of any rank.
    least: f64,
    slowest: Option<Suspect>,
}

/// A rank that may have delayed the others.
#[derive(Clone, Copy)]
struct Suspect {
    rank: usize,
    /// The higher, the likelier. For a region it is that rank's time.
    score: f64,
}

impl Table {
    /// No two of `summaries` may have the same key.
    pub(crate) fn add(&mut self, rank: usize, summaries: &[Summary]) {
        for sum in summaries {
            let empty = Summary::new("", "");
            let row = Row { ranks: 0, total: empty, least: f64::INFINITY, slowest: None };
            let row = self.0.entry(sum.key()).or_insert(row);
            row.ranks += 1;
            row.total.add(sum);
            row.least = row.least.min(sum.transfer);
            let suspect = if sum.is_of_a_region() {
                Suspect { rank, score: sum.transfer }
            } else if sum.collective && sum.waiting > 0.0 {
                // The last rank to arrive at a collective is the one that waits least.
                Suspect { rank, score: -sum.waiting }
            } else if !sum.collective && sum.longest_wait > 0.0 {
                Suspect { rank: sum.slowest_peer, score: sum.longest_wait }
            } else {
                continue;
            };
            if row.slowest.is_none_or(|known| suspect.score >= known.score) {
                row.slowest = Some(suspect);
            }
        }
    }
}

impl Row {
    /// What the rows are sorted by: the mean time of a call, and the longest of a region.
    fn time(&self) -> f64 {
        match self.slowest {
            Some(slowest) if self.total.is_of_a_region() => slowest.score,
            _ => (self.total.waiting + self.total.transfer) / self.ranks as f64,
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
        let mut rows = Vec::from_iter(&self.0);
        rows.sort_unstable_by(|(a_key, a), (b_key, b)| {
            b.time().total_cmp(&a.time()).then(a_key.cmp(b_key))
        });
        let mut call_lines = vec![HEAD.map(String::from)];
        let mut region_lines = vec![REGIONS_HEAD.map(String::from)];
        for ((place, call), row) in rows {
            let seconds = |time: f64| format!("{time:.6}");
            let mean = |total: f64| seconds(total / row.ranks as f64);
            let place = escape_controls(place);
            let ranks = row.ranks.to_string();
            let calls = row.total.calls.div_ceil(row.ranks).to_string();
            let transfer = mean(row.total.transfer);
            let slowest = row.slowest.map_or("-".into(), |it| format!("rank {}", it.rank));
            if row.total.is_of_a_region() {
                let (least, most) = (seconds(row.least), seconds(row.time()));
                region_lines.push([place, ranks, calls, least, transfer, most, slowest]);
            } else {
                let paths = Path::list(row.total.paths);
                let bytes = (row.total.bytes / row.ranks).to_string();
                let waiting = mean(row.total.waiting);
                call_lines.push([
                    place,
                    call.clone(),
                    paths,
                    ranks,
                    calls,
                    bytes,
                    waiting,
                    transfer,
                    slowest,
                ]);
            }
        }
        columns(f, &call_lines, 3)?;
        if region_lines.len() > 1 {
            columns(f, &region_lines, 1)?;
        }
        Ok(())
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
