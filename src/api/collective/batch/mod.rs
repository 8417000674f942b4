//! Several reductions in one collective.

mod part;
mod record;

use std::cell::Cell;
use std::fmt;

use smallbox::smallbox;

use crate::api::Comm;
use crate::exchange::Signature;
use crate::op::{Op, Typed};
use crate::types::{BufferMut, Result, buffer, mix, name};
use part::Entry;
use record::Listing;

/// The most bytes that travel together.
const RECORD: usize = 16 << 10;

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
    shapes: u32,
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
    pub fn batch(&self) -> Batch<'_> {
        let entries = SPARE.try_with(Cell::take).unwrap_or_default();
        Batch { comm: self, entries, fingerprint: 0, shapes: 0 }
    }
}

impl<'a> Batch<'a> {
    /// Adds a buffer that is to be reduced in place with `op`. Not collective.
    #[inline(always)]
    pub fn with<B: BufferMut + ?Sized>(
        mut self,
        buf: &'a mut B,
        op: impl Op<B::Element> + 'a,
    ) -> Self {
        let Signature { fingerprint, bytes, shape, .. } =
            Signature::new(name!("")).buffer(buf).op(&op);
        self.fingerprint = mix(mix(self.fingerprint, fingerprint), buffer::len(buf) as u64);
        if shape.fingerprint != 0 {
            self.shapes =
                mix(mix(self.shapes.into(), self.fingerprint), shape.fingerprint.into()) as u32 | 1;
        }
        let kind = Signature::new(name!("")).ragged::<B::Element>(0).op(&op).fingerprint;
        let kind = (op.hints().builtin.is_some() || op.hints().keys.is_some()).then_some(kind);
        self.entries.push(Entry { bytes, kind, part: smallbox!((buf, Typed::new(op))) });
        self
    }

    /// Reduces every buffer on all ranks.
    ///
    /// Collective: the order of the buffers must match, and each one's element type, length and op.
    ///
    /// In C: `MPI_Allreduce`.
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn all_reduce(self) -> Result<()> {
        self.run(Signature::new(name!("batch all_reduce")), Ok(()), None)
    }

    /// Reduces every buffer into the root's. The other ranks' buffers stay as they are.
    ///
    /// Collective: as for [`all_reduce`](Self::all_reduce), and the root must match.
    ///
    /// In C: `MPI_Reduce`.
    #[doc(alias = "MPI_Reduce")]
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
        let state = &self.comm.state;
        let limit = RECORD.min(state.cap).min(state.hosts.largest_element);
        let bytes = self.entries.iter().map(|entry| entry.bytes).sum();
        // The list is shown only while no part of it is being reduced.
        let entries = Listing(std::cell::RefCell::new(&mut self.entries[..]));
        let mut signature = signature.detail(self.fingerprint, &entries);
        (signature.bytes, signature.len, signature.shape.fingerprint) =
            (bytes, Some(bytes), self.shapes);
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
