//! Reduces a batch: its small parts together in records, and each large one where it lies.

use std::fmt;

use super::part::{Entry, Part};
use crate::op::{Hints, Kernel, Operands};
use crate::runtime::Call;
use crate::types::{Byte, Inputs, Result, Scratch};

/// A longer array is reduced where it lies: copying it would cost more than its own turn does.
const SMALL: usize = 2 << 10;

pub(super) struct Listing<'l, 'a>(pub(super) std::cell::RefCell<&'l mut [Entry<'a>]>);

impl Listing<'_, '_> {
    /// Reduces the small parts, in records of at most `limit` bytes, and then each large one.
    pub(super) fn reduce(&self, call: &Call<'_>, limit: usize, root: Option<usize>) -> Result<()> {
        let (small, count) = (SMALL.min(limit), self.0.borrow().len());
        let receives = root.is_none_or(|root| root == call.comm.raw.rank);
        let mut start = 0;
        // The first record goes even if it is empty, since the calls are compared with it.
        loop {
            let entries = self.0.borrow();
            let record = Record::new(&entries[start..], small, limit);
            let (end, mut packed) = (start + record.entries.len(), Scratch::new(record.size));
            record.parts().for_each(|(part, range)| part.pack(&mut packed[range]));
            let operands = Operands::in_place_if(receives, &mut packed);
            match record.size {
                0 => call.barrier()?,
                _ => call.reduce(operands, &record.kernel(), root)?,
            }
            drop(entries);
            let mut rest = &packed[..];
            for entry in &mut self.0.borrow_mut()[start..end] {
                if receives && entry.bytes <= small {
                    let result = rest.split_off(..entry.bytes).expect("its bytes were packed");
                    entry.part.unpack(result)?;
                }
            }
            start = end;
            if start == count {
                break;
            }
        }
        let mut entries = self.0.borrow_mut();
        let mut large = entries.iter_mut().filter(|entry| entry.bytes > small);
        large.try_for_each(|entry| entry.part.reduce(call, root))
    }
}

impl fmt::Display for Listing<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok(entries) = self.0.try_borrow() else { return f.write_str("several buffers") };
        write!(f, "{} buffers", entries.len())?;
        entries.iter().try_for_each(|entry| f.write_str(", ").and_then(|()| entry.part.describe(f)))
    }
}

/// The small parts among some entries, side by side, as one element with one op.
struct Record<'r, 'a> {
    entries: &'r [Entry<'a>],
    small: usize,
    size: usize,
}

impl<'r, 'a> Record<'r, 'a> {
    /// Takes as many entries as have small parts of `limit` bytes in all.
    fn new(entries: &'r [Entry<'a>], small: usize, limit: usize) -> Self {
        let (mut count, mut size) = (0, 0);
        for entry in entries {
            let bytes = if entry.bytes <= small { entry.bytes } else { 0 };
            if size + bytes > limit {
                break;
            }
            (count, size) = (count + 1, size + bytes);
        }
        Self { entries: &entries[..count], small, size }
    }

    /// Parts that are all alike make one plain array.
    fn kernel(&self) -> &dyn Kernel {
        let first = &self.entries[0];
        let alike =
            first.kind.is_some() && self.entries.iter().all(|entry| entry.kind == first.kind);
        if alike { first.part.kernel() } else { self }
    }

    fn parts(&self) -> impl Iterator<Item = (&(dyn Part + 'a), std::ops::Range<usize>)> {
        self.entries.iter().filter(|entry| entry.bytes <= self.small).scan(0, |end, entry| {
            *end += entry.bytes;
            Some((&*entry.part, *end - entry.bytes..*end))
        })
    }
}

impl Kernel for Record<'_, '_> {
    fn size(&self) -> usize {
        self.size
    }

    fn hints(&self) -> Hints {
        Hints {
            commutes: self.parts().all(|(part, _)| part.kernel().hints().commutes),
            ..Hints::ORDERED
        }
    }

    fn combine(&self, out: &mut [Byte], inputs: Inputs<'_>) {
        if out.is_empty() {
            return;
        }
        for (part, range) in self.parts() {
            part.kernel().combine(&mut out[range.clone()], inputs.part(range));
        }
    }
}
