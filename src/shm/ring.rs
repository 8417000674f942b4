//! A queue of records from one rank to another. README.md argues why it is safe.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::geometry::{LINE, PAIR};
use super::{Memory, Node};
use crate::types::Byte;

/// The places of a ring's two words: who writes to it, and how many bytes its reader is done with.
const WRITER: usize = 0;
const FREED: usize = 8;
/// The records start a pair of lines later, so that fetching them leaves those words alone.
const RECORDS: usize = PAIR;
/// A record starts with a flag. That is zero until it holds the length of the rest, or `WRAP`.
const FLAG: usize = 8;
/// Says that the next record did not fit before the ring's end, and lies at its start.
const WRAP: u64 = u64::MAX;

/// How far one end has come.
struct Cursor {
    ring: Range<usize>,
    /// Where the next record's flag is.
    at: usize,
    /// The bytes that it has passed in all laps.
    passed: u64,
}

impl Cursor {
    fn new(ring: Range<usize>) -> Self {
        Self { at: ring.start + RECORDS, passed: 0, ring }
    }

    #[inline]
    fn pass(&mut self, bytes: usize) {
        self.passed += bytes as u64;
        self.at += bytes;
        if self.at == self.ring.end {
            self.at = self.ring.start + RECORDS;
        }
    }
}

/// The bytes of a ring that a record of `len` bytes takes.
#[inline]
fn footprint(len: usize) -> usize {
    (FLAG + len).next_multiple_of(LINE)
}

pub(crate) struct RingWriter {
    cursor: Cursor,
    /// What the word `FREED` was when it was last loaded.
    freed: u64,
}

pub(crate) struct RingReader(Cursor);

impl<M: Memory> Node<M> {
    /// Takes one of the rings of `reader`, if any is left. The reader learns the `name` with it.
    pub(crate) fn claim_ring(&self, reader: usize, name: usize) -> Option<RingWriter> {
        assert!(reader < self.geometry.ranks);
        let mut rings = (0..self.geometry.rings).map(|index| self.geometry.ring(reader, index));
        // SAFETY: that word is only used atomically.
        let ring =
            rings.find(|it| unsafe { self.memory.claim(it.start + WRITER, name as u64 + 1) });
        Some(RingWriter { cursor: Cursor::new(ring?), freed: 0 })
    }

    /// The next of this rank's rings, with the name of its writer, once a writer has claimed it.
    #[inline]
    pub(crate) fn open_ring(&self) -> Option<(RingReader, usize)> {
        let index = self.open_rings.get();
        let ring = (index < self.geometry.rings).then(|| self.geometry.ring(self.rank, index))?;
        // SAFETY: that word is only used atomically.
        let [writer] = unsafe { self.memory.load(ring.start + WRITER, Acquire) };
        let name = writer.checked_sub(1)?;
        self.open_rings.set(index + 1);
        Some((RingReader(Cursor::new(ring)), name as usize))
    }

    /// Appends the record of `len` bytes that `fill` writes and returns true, if there is room for it.
    #[inline]
    pub(crate) fn write_record(
        &self,
        RingWriter { cursor, freed }: &mut RingWriter,
        len: usize,
        fill: impl FnOnce(&mut [Byte]),
    ) -> bool {
        assert!(len > 0);
        let (awaited, before_the_end) = (cursor.at, cursor.ring.end - cursor.at);
        let skipped = if footprint(len) > before_the_end { before_the_end } else { 0 };
        // The line after the record must be free too, since its flag is cleared.
        let end = cursor.passed + (skipped + footprint(len) + LINE) as u64;
        let capacity = (cursor.ring.end - cursor.ring.start - RECORDS) as u64;
        if end - *freed > capacity {
            // SAFETY: that word is only used atomically.
            [*freed] = unsafe { self.memory.load(cursor.ring.start + FREED, Acquire) };
            if end - *freed > capacity {
                return false;
            }
        }
        cursor.pass(skipped);
        let start = cursor.at;
        cursor.pass(footprint(len));
        // SAFETY: the reader has freed these lines. It looks at no flag but the `awaited` one until
        // that is set, which is the last store here.
        unsafe {
            self.memory.store(cursor.at, [0], Relaxed);
            self.memory.write(start + FLAG, len, fill);
            self.memory.store(start, [len as u64], Release);
            if start != awaited {
                self.memory.store(awaited, [WRAP], Release);
            }
        }
        // The next record is likely to be as long. Its first line is left to the reader, who watches it.
        let ahead = (cursor.at + LINE).min(cursor.ring.end);
        self.memory.prefetch(ahead, footprint(len).min(cursor.ring.end - ahead));
        true
    }

    /// Lends the next record to `take`, if it has come. It stays the next unless `take` returns true.
    #[inline]
    pub(crate) fn read_record(
        &self,
        RingReader(cursor): &mut RingReader,
        take: impl FnOnce(&[Byte]) -> bool,
    ) -> bool {
        // SAFETY: the writer has cleared or set this flag, and changes neither a flag that is set nor
        // its record until `FREED` has passed them. Nor does it read them.
        unsafe {
            let [mut flag] = self.memory.load(cursor.at, Acquire);
            if flag == WRAP {
                cursor.pass(cursor.ring.end - cursor.at);
                [flag] = self.memory.load(cursor.at, Acquire);
            }
            if flag == 0 {
                return false;
            }
            let len = flag as usize;
            // The lines after the first are handed back changed, for the reason that `drain` gives.
            let (rest, rest_len) = (cursor.at + LINE, footprint(len) - LINE);
            let is_long = rest_len > LINE;
            if is_long {
                self.memory.prefetch(rest, rest_len);
            }
            let mut is_taken = false;
            self.memory.read(cursor.at + FLAG, len, |record| is_taken = take(record));
            if !is_taken {
                return false;
            }
            if is_long {
                self.memory.write(rest, rest_len, |lines| {
                    lines.chunks_mut(LINE).for_each(|line| line[0] = Byte::ZERO);
                });
            }
            cursor.pass(footprint(len));
            self.memory.store(cursor.ring.start + FREED, [cursor.passed], Release);
        }
        true
    }
}
