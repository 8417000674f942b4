//! The time of a step, from what was measured between two ranks. Nothing here communicates.
//!
//! A step is compute that divides evenly among the hosts, and then one all-reduce. Every host has a
//! link of its own to a switch that is never full.

use rankwise::Datatype;

/// rankwise reduces a long buffer in pieces of this many bytes.
const PIECE: usize = 2 << 20;
/// On a slow link a piece goes round the ring if each host's segment is at least this long.
const SHORTEST_SEGMENT: usize = 16 << 10;

/// The way from one rank to another.
#[derive(Clone, Copy, Default, Datatype)]
#[repr(C)]
pub struct Wire {
    /// Seconds, one way.
    pub latency: f64,
    /// Bytes a second, in the long run.
    pub rate: f64,
    /// The bytes that pass at once after a pause. Links whose rate is set in software allow some.
    pub burst: f64,
}

impl Wire {
    /// The least time of all-reduces that follow each other, among `peers` with one such wire each.
    pub fn floor(&self, peers: usize, bytes: usize) -> f64 {
        least_sent(peers, bytes) / self.rate + doublings(peers) * self.latency
    }
}

fn least_sent(peers: usize, bytes: usize) -> f64 {
    2.0 * (peers - 1) as f64 / peers as f64 * bytes as f64
}

fn doublings(peers: usize) -> f64 {
    f64::from(peers.next_power_of_two().ilog2())
}

pub struct Model {
    pub between_hosts: Wire,
    /// The number of ranks on a host and the wire between them, if there are several.
    pub on_host: Option<(usize, Wire)>,
    /// Whether rankwise takes the link for slow.
    pub ring: bool,
    /// Bytes a second that one rank adds up.
    pub adding: f64,
    pub bytes: usize,
    /// Seconds on one host.
    pub compute: f64,
}

impl Model {
    /// The seconds of a step on this many hosts.
    pub fn step(&self, hosts: usize) -> f64 {
        let Wire { latency, rate, burst } = self.between_hosts;
        let (whole, rest) = (self.piece(hosts, PIECE), self.bytes % PIECE);
        let last = if rest > 0 || self.bytes == 0 { self.piece(hosts, rest) } else { [0.0; 2] };
        let [rounds, sent] = [0, 1].map(|i| (self.bytes / PIECE) as f64 * whole[i] + last[i]);
        let on_host = self.on_host.map_or(0.0, |(ranks, wire)| wire.floor(ranks, self.bytes));
        // A host adds half of what it receives, and the link is idle meanwhile.
        let adding = least_sent(hosts, self.bytes) / 2.0 / self.adding;
        let pause = self.compute / hosts as f64 + on_host + adding + rounds * latency;
        // The link earns its burst back while it pauses, and no faster than its rate.
        pause + (sent - burst.min(pause * rate)).max(0.0) / rate
    }

    /// The rounds of messages that one piece takes, and the bytes that a host sends in them.
    fn piece(&self, hosts: usize, bytes: usize) -> [f64; 2] {
        if self.ring && bytes / hosts >= SHORTEST_SEGMENT {
            return [2.0 * (hosts - 1) as f64, least_sent(hosts, bytes)];
        }
        // MPI swaps whole buffers or ever smaller halves, and is taken to choose well.
        let whole = [doublings(hosts), doublings(hosts) * bytes as f64];
        let halves = [2.0 * doublings(hosts), least_sent(hosts, bytes)];
        let Wire { latency, rate, .. } = self.between_hosts;
        let time = |[rounds, sent]: [f64; 2]| rounds * latency + sent / rate;
        if time(whole) <= time(halves) { whole } else { halves }
    }

    /// The fewest hosts, as a power of two below `most`, whose doubling gains under 10%.
    pub fn enough(&self, most: usize) -> Option<usize> {
        let mut counts = (0..most.ilog2()).map(|power| 1 << power);
        counts.find(|&hosts| self.step(hosts) < 1.1 * self.step(2 * hosts))
    }
}
