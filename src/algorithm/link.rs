//! Finds out whether the link between hosts is slow.

use std::time::Instant;

use crate::op::Sum;
use crate::runtime::{Call, CommState};
use crate::settings::Link;
use crate::types::{Byte, Result};

/// Bytes a second. The usual links, 1 and 10 Gbit/s, both lie far from it.
const SLOW_BELOW: f64 = 300e6;
const PROBE: usize = 512 << 10;

pub(crate) fn is_slow(state: &CommState) -> bool {
    match state.settings.link {
        Link::Auto => state.job.link_rate.get().is_some_and(|rate| rate < SLOW_BELOW),
        link => link == Link::Slow,
    }
}

impl Call<'_> {
    /// Bytes a second from a host to the next, as the geometric mean over all hosts. Each takes the
    /// best of three tries, since noise only ever slows a try down.
    pub(crate) fn measure_link(&self) -> Result<f64> {
        let leaders = &self.comm.hosts.first_ranks;
        let host = leaders.iter().position(|first| first == self.rank());
        let (outgoing, mut incoming) = (vec![Byte::ZERO; PROBE], vec![Byte::ZERO; PROBE]);
        let mut best = f64::INFINITY;
        for _ in 0..3 {
            let agreed = self.agree(0)?;
            let Some(host) = host else { continue };
            let neighbour = |by: usize| leaders.at((host + by) % leaders.len());
            let (next, before) = (neighbour(1), neighbour(leaders.len() - 1));
            let start = Instant::now();
            agreed.transfer([(next, &outgoing[..])], [(before, &mut incoming[..])]);
            best = best.min(start.elapsed().as_secs_f64());
        }
        let own = host.map_or(0.0, |_| (PROBE as f64 / best).ln());
        Ok((self.all_reduce_few(own, Sum)? / leaders.len() as f64).exp())
    }
}
