//! Several reductions in one collective.

use std::fmt;
use std::ops::Range;

use smallbox::space::S2;
use smallbox::{SmallBox, smallbox};

use crate::api::Comm;
use crate::exchange::{Signature, signature};
use crate::op::{Hints, Kernel, Op, Operands, Typed};
use crate::runtime::Call;
use crate::types::{BufferMut, Byte, Element, ElementsMut, Inputs, Result, Scratch, Spare, mix};

/// The most bytes that travel together.
const RECORD: usize = 16 << 10;

/// A longer array is reduced where it lies: copying it would cost more than its own turn does.
const SMALL: usize = 2 << 10;

/// Reductions that are made in one collective. Make one with [`Comm::batch`].
///
/// Small arrays travel together, and large ones are not copied.
#[must_use = "a batch does nothing until `all_reduce` or `reduce` is called"]
pub struct Batch<'a> {
    comm: &'a Comm,
    buffers: Spare<ElementsMut<'a>>,
    parts: Spare<Part<'a>>,
    /// Of all parts so far, and of the shapes of those that have several axes.
    fingerprint: u64,
    shapes: u32,
}

/// What there is to know of one buffer, apart from its elements.
struct Part<'a> {
    kernel: SmallBox<dyn Kernel + 'a, S2>,
    op: &'static str,
    element: Element,
    len: usize,
    shape: &'a [usize],
    /// The fingerprint of the element type and the op.
    kind: u64,
}

impl Part<'_> {
    fn bytes(&self) -> usize {
        self.len * self.element.size()
    }
}

/// # Batches
///
/// Several reductions for the price of one.
impl Comm {
    /// Starts a list of reductions whose types, lengths and ops may differ. Not collective.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::{Max, Sum};
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (mut mass, mut last) = ([1.0; 10], rank);
    /// world.batch().with(&mut mass, Sum).with(&mut last, Max).all_reduce()?;
    /// assert_eq!((mass[0], last), (size as f64, size - 1));
    /// # Ok(()) });
    /// ```
    pub fn batch(&self) -> Batch<'_> {
        Batch {
            comm: self,
            buffers: Spare::default(),
            parts: Spare::default(),
            fingerprint: 0,
            shapes: 0,
        }
    }
}

impl<'a> Batch<'a> {
    /// Adds a buffer that is to be reduced in place with `op`. Not collective.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let mut fields = [[1.0_f64; 10]; 3];
    /// let batch = fields.iter_mut().fold(world.batch(), |batch, field| batch.with(field, Sum));
    /// batch.all_reduce()?;
    /// assert_eq!(fields, [[world.size() as f64; 10]; 3]);
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn with<B: BufferMut + ?Sized>(
        mut self,
        buf: &'a mut B,
        op: impl Op<B::Element> + 'a,
    ) -> Self {
        let buf = buf.lend_mut();
        self.add(signature!("").buffer(&buf).op(&op), buf, smallbox!(Typed::new(op)));
        self
    }

    #[inline(always)]
    fn add(
        &mut self,
        own: Signature<'_>,
        buf: ElementsMut<'a>,
        kernel: SmallBox<dyn Kernel + 'a, S2>,
    ) {
        self.fingerprint = mix(mix(self.fingerprint, own.fingerprint), buf.len() as u64);
        if own.shape.fingerprint != 0 {
            self.shapes =
                mix(mix(self.shapes.into(), self.fingerprint), own.shape.fingerprint.into()) as u32
                    | 1;
        }
        let op = own.op.expect("it has an op").0.text;
        self.parts.push(Part {
            kernel,
            op,
            element: buf.element(),
            len: buf.len(),
            shape: buf.shape(),
            kind: own.fingerprint,
        });
        self.buffers.push(buf);
    }

    /// Reduces every buffer on all ranks.
    ///
    /// Collective: the order of the buffers must match, and each one's element type, length and op.
    ///
    /// In C: `MPI_Allreduce`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::{Max, Sum};
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (mut mass, mut last) = ([1.0; 10], rank);
    /// world.batch().with(&mut mass, Sum).with(&mut last, Max).all_reduce()?;
    /// assert_eq!((mass[0], last), (size as f64, size - 1));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allreduce")]
    #[track_caller]
    pub fn all_reduce(self) -> Result<()> {
        self.run(signature!("batch all_reduce"))
    }

    /// Reduces every buffer into the root's. The other ranks' buffers stay as they are.
    ///
    /// Collective: as for [`all_reduce`](Self::all_reduce), and the root must match.
    ///
    /// In C: `MPI_Reduce`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::{Max, Sum};
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (mut mass, mut last) = ([1.0; 10], rank);
    /// world.batch().with(&mut mass, Sum).with(&mut last, Max).reduce(0)?;
    /// if rank == 0 {
    ///     assert_eq!((mass[0], last), (size as f64, size - 1));
    /// }
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Reduce")]
    #[track_caller]
    pub fn reduce(self, root: usize) -> Result<()> {
        self.run(signature!("batch reduce").root(root))
    }

    /// Reduces the small parts together in records, and then each large one where it lies.
    fn run(mut self, signature: Signature<'_>) -> Result<()> {
        let state = &self.comm.state;
        let limit = RECORD.min(state.cap).min(state.hosts.largest_element);
        let small = SMALL.min(limit);
        let listing = Listing(&self.parts);
        let mut signature = signature.detail(self.fingerprint, &listing);
        signature.bytes = self.parts.iter().map(Part::bytes).sum();
        signature.len = Some(signature.bytes);
        signature.shape.fingerprint = self.shapes;
        self.comm.collective(signature, |call| {
            let mut start = 0;
            // The first record goes even if it is empty, since the calls are compared with it.
            loop {
                let record = Record::new(&self.parts[start..], small, limit);
                record.reduce(call, &mut self.buffers[start..])?;
                start += record.parts.len();
                if start == self.parts.len() {
                    break;
                }
            }
            let mut large = self
                .parts
                .iter()
                .zip(self.buffers.iter_mut())
                .filter(|(part, _)| part.bytes() > small);
            large.try_for_each(|(part, buf)| call.reduce_in_place(buf, &*part.kernel))
        })
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("buffers", &self.parts.len()).finish_non_exhaustive()
    }
}

struct Listing<'a>(&'a [Part<'a>]);

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} buffers", self.0.len())?;
        for Part { op, element, len, shape, .. } in self.0 {
            write!(f, ", {len} × {}", (element.name)())?;
            if !shape.is_empty() {
                write!(f, " {shape:?}")?;
            }
            write!(f, " {op}")?;
        }
        Ok(())
    }
}

/// The `small` ones among some parts, side by side, as one element with one op.
struct Record<'a> {
    parts: &'a [Part<'a>],
    small: usize,
    size: usize,
}

impl<'a> Record<'a> {
    /// Takes as many parts as have small ones of `limit` bytes in all.
    fn new(parts: &'a [Part<'a>], small: usize, limit: usize) -> Self {
        let mut this = Self { parts, small, size: 0 };
        if let Some((count, _)) = this.places().find(|(_, place)| place.end > limit) {
            this.parts = &parts[..count];
        }
        this.size = this.places().last().map_or(0, |(_, place)| place.end);
        this
    }

    /// The index of each small part, and its bytes in the record.
    fn places(&self) -> impl Iterator<Item = (usize, Range<usize>)> + use<'a> {
        let small = self.small;
        let sizes =
            self.parts.iter().map(Part::bytes).enumerate().filter(move |&(_, size)| size <= small);
        sizes.scan(0, |end, (at, size)| {
            *end += size;
            Some((at, *end - size..*end))
        })
    }

    fn reduce(&self, call: &Call<'_>, buffers: &mut [ElementsMut<'_>]) -> Result<()> {
        if self.size == 0 {
            return call.barrier();
        }
        let mut packed = Scratch::new(self.size);
        self.places().for_each(|(at, place)| buffers[at].pack(None, 0, &mut packed[place]));
        // Parts of one type and one op that has no state make one plain array.
        let Part { kernel, kind, .. } = &self.parts[0];
        let hints = kernel.hints();
        let are_alike = (hints.builtin.is_some() || hints.keys.is_some())
            && self.parts.iter().all(|part| part.kind == *kind);
        let operands = Operands::in_place_if(call.gets_the_result(), &mut packed);
        call.reduce(operands, if are_alike { &**kernel } else { self }, call.signature.root)?;
        if !call.gets_the_result() {
            return Ok(());
        }
        self.places().try_for_each(|(at, place)| buffers[at].unpack(None, 0, &mut packed[place]))
    }
}

impl Kernel for Record<'_> {
    fn size(&self) -> usize {
        self.size
    }

    fn hints(&self) -> Hints {
        Hints {
            commutes: self.places().all(|(at, _)| self.parts[at].kernel.hints().commutes),
            ..Hints::ORDERED
        }
    }

    fn combine(&self, out: &mut [Byte], inputs: Inputs<'_>) {
        if out.is_empty() {
            return;
        }
        for (at, place) in self.places() {
            self.parts[at].kernel.combine(&mut out[place.clone()], inputs.part(place));
        }
    }
}
