//! Several reductions in one collective.

use std::cell::Cell;
use std::fmt;

use smallbox::{SmallBox, smallbox, space::S8};

use super::reduce::reduce_buffer;
use crate::buffer::{self, BufferMut};
use crate::bytes::{Byte, Inputs};
use crate::call::Call;
use crate::comm::Comm;
use crate::error::Result;
use crate::hash::{mix, name};
use crate::kernel::{Hints, Kernel, Operands};
use crate::op::{Op, Typed};
use crate::scratch::Scratch;
use crate::signature::Signature;

/// A longer array is reduced where it lies: copying it would cost more than its own turn does.
const SMALL: usize = 2 << 10;
/// The most bytes that travel together.
const RECORD: usize = 16 << 10;

/// A buffer with its op.
trait Part: Sync {
    fn kernel(&self) -> &dyn Kernel;
    fn pack(&self, out: &mut [Byte]);
    fn unpack(&mut self, result: &[Byte]) -> Result<()>;
    fn reduce(&mut self, call: &Call<'_>, root: Option<usize>) -> Result<()>;
    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result;
}

impl<B: BufferMut + ?Sized, O: Op<B::Element>> Part for (&mut B, Typed<B::Element, O>) {
    fn kernel(&self) -> &dyn Kernel {
        &self.1
    }

    fn pack(&self, out: &mut [Byte]) {
        buffer::read(self.0, 0..buffer::len(self.0), |data| out.copy_from_slice(data));
    }

    fn unpack(&mut self, result: &[Byte]) -> Result<()> {
        buffer::fill(self.0, 0..buffer::len(self.0), |data| {
            data.copy_from_slice(result);
            Ok(())
        })
    }

    fn reduce(&mut self, call: &Call<'_>, root: Option<usize>) -> Result<()> {
        reduce_buffer(call, self.0, &self.1, root)
    }

    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let element = std::any::type_name::<B::Element>();
        write!(f, "{} × {element}", buffer::len(self.0))?;
        match self.0.axis_lengths() {
            [] => write!(f, " {}", O::NAME.text),
            shape => write!(f, " {shape:?} {}", O::NAME.text),
        }
    }
}

struct Entry<'a> {
    bytes: usize,
    part: SmallBox<dyn Part + 'a, S8>,
}

thread_local! {
    /// The last batch's list, empty, so that the next one allocates nothing.
    static SPARE: Cell<Vec<Entry<'static>>> = const { Cell::new(Vec::new()) };
}

/// Reductions that are made in one collective. Make one with [`Comm::batch`].
///
/// Small arrays travel together, and large ones are not copied.
#[must_use = "a batch does nothing until `all_reduce` or `reduce` is called"]
pub struct Batch<'a> {
    comm: &'a Comm,
    entries: Vec<Entry<'a>>,
    fingerprint: u64,
    shapes: u64,
}

impl Comm {
    /// Starts a list of reductions whose types, lengths and ops may differ. Not collective.
    ///
    /// ```no_run
    /// # use rankwise::op::{Max, Sum};
    /// # rankwise::run(|world| { let (mut rho, mut vx, mut hits) = ([0.0; 10], [0.0; 10], 0_u32);
    /// world.batch().with(&mut rho, Sum).with(&mut vx, Sum).with(&mut hits, Max).reduce(0)?;
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn batch(&self) -> Batch<'_> {
        Batch {
            comm: self,
            entries: SPARE.try_with(Cell::take).unwrap_or_default(),
            fingerprint: 0,
            shapes: 0,
        }
    }
}

impl<'a> Batch<'a> {
    /// Adds a buffer that is to be reduced in place with `op`. Not collective.
    #[inline]
    pub fn with<B: BufferMut + ?Sized>(
        mut self,
        buf: &'a mut B,
        op: impl Op<B::Element> + 'a,
    ) -> Self {
        let Signature { fingerprint, bytes, shape, .. } =
            Signature::new(name!("")).buffer(buf).op(&op);
        self.fingerprint = mix(self.fingerprint, fingerprint);
        if shape.fingerprint != 0 {
            self.shapes = mix(self.shapes, shape.fingerprint) | 1;
        }
        self.entries.push(Entry { bytes, part: smallbox!((buf, Typed::new(op))) });
        self
    }

    /// Reduces every buffer on all ranks.
    ///
    /// Collective: the order of the buffers must match, and each one's element type, length and op.
    #[track_caller]
    pub fn all_reduce(self) -> Result<()> {
        self.run(Signature::new(name!("batch all_reduce")), Ok(()), None)
    }

    /// Reduces every buffer into the root's. The other ranks' buffers stay as they are.
    ///
    /// Collective: as for [`all_reduce`](Self::all_reduce), and the root must match.
    #[track_caller]
    pub fn reduce(self, root: usize) -> Result<()> {
        let valid = self.comm.has("root", root);
        self.run(Signature::new(name!("batch reduce")).root(root), valid, Some(root))
    }

    fn run(
        mut self,
        signature: Signature<'_>,
        valid: Result<()>,
        root: Option<usize>,
    ) -> Result<()> {
        let channel = &self.comm.channel;
        let limit = RECORD.min(channel.cap).min(channel.hosts.largest_element);
        let bytes = self.entries.iter().map(|entry| entry.bytes).sum();
        // The list is shown only while no part of it is being reduced.
        let entries = Listing(std::cell::RefCell::new(&mut self.entries[..]));
        let mut signature = signature.detail(self.fingerprint, &entries).equal_bytes(bytes);
        signature.shape.fingerprint = self.shapes;
        let outcome =
            self.comm.collective(signature, valid, |call| entries.reduce(call, limit, root));
        self.entries.clear();
        // Collecting in place keeps the allocation, and ends the borrows.
        let spare = self.entries.into_iter().map(|_| unreachable!()).collect();
        let _ = SPARE.try_with(|place| place.set(spare));
        outcome
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("buffers", &self.entries.len()).finish_non_exhaustive()
    }
}

struct Listing<'l, 'a>(std::cell::RefCell<&'l mut [Entry<'a>]>);

impl Listing<'_, '_> {
    /// Reduces the small parts, in records of at most `limit` bytes, and then each large one.
    fn reduce(&self, call: &Call<'_>, limit: usize, root: Option<usize>) -> Result<()> {
        let (small, count) = (SMALL.min(limit), self.0.borrow().len());
        let receives = root.is_none_or(|root| root == call.channel.raw.rank);
        let mut start = 0;
        // The first record goes even if it is empty, since the calls are compared with it.
        loop {
            let entries = self.0.borrow();
            let record = Record::new(&entries[start..], small, limit);
            let (end, mut packed) = (start + record.entries.len(), Scratch::new(record.size));
            record.parts().for_each(|(part, range)| part.pack(&mut packed[range]));
            match packed.len() {
                0 => call.agree()?,
                _ if receives => call.reduce(Operands::InPlace(&mut packed), &record, root)?,
                _ => call.reduce(Operands::Give(&packed), &record, root)?,
            }
            drop(entries);
            let mut rest = &packed[..];
            for entry in &mut self.0.borrow_mut()[start..end] {
                if receives && entry.bytes <= small {
                    entry
                        .part
                        .unpack(rest.split_off(..entry.bytes).expect("its bytes were packed"))?;
                }
            }
            start = end;
            if start == count {
                break;
            }
        }
        let mut entries = self.0.borrow_mut();
        entries
            .iter_mut()
            .filter(|entry| entry.bytes > small)
            .try_for_each(|entry| entry.part.reduce(call, root))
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
