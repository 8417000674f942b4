//! A nonblocking collective that MPI finishes by itself, for ranks that may block in other code.
//!
//! The call is cut into frames, and each is one `MPI_Iallreduce`. All frames on a communicator have
//! the same size whatever the call, so no mismatch can overrun one. Each carries the call's header,
//! and the op combines only frames that are alike.
#![allow(unsafe_code)]

use smallbox::smallbox;

use crate::base::{Result, error};
use crate::check::{CallComparison, Header};
use crate::data::{Byte, Inputs, bytes, nth};
use crate::op::{Hints, Kernel};
use crate::runtime::CommState;
use crate::sys::{Action, BoxedKernel, Pending, life};

/// The bytes in a frame, unless messages are capped below that.
const FRAME: usize = 4000;
/// A call with more frames would be too slow, and goes to MPI as it is.
const MOST: usize = 1100;

/// What starts each frame.
#[derive(Clone, Copy, PartialEq, rankwise_derive::Datatype)]
#[repr(C)]
struct Label {
    header: Header,
    /// The call's number, or 0 in a frame that has met one unlike it.
    number: u64,
    index: usize,
    /// The bytes of data that follow. In a broadcast only the root starts with any.
    len: usize,
}

const LABEL: usize = size_of::<Label>();

fn label(frame: &[Byte]) -> Label {
    bytes::read(&frame[..LABEL]).expect("plain numbers")
}

struct FrameOp {
    size: usize,
    own: Label,
    kernel: Option<BoxedKernel>,
}

impl Kernel for FrameOp {
    fn size(&self) -> usize {
        self.size
    }

    fn hints(&self) -> Hints {
        Hints::ORDERED
    }

    fn combine(&self, out: &mut [Byte], inputs: Inputs<'_>) {
        let Inputs::Left(left) = inputs else { unreachable!("MPI passes the left operand") };
        let (a, b) = (label(left), label(out));
        let is_ours = |it: Label| it == Label { index: a.index, len: it.len, ..self.own };
        let data = LABEL..LABEL + a.len;
        match &self.kernel {
            _ if !is_ours(a) || !is_ours(b) => out[..LABEL].fill(Byte::ZERO),
            Some(kernel) => kernel.combine(&mut out[data.clone()], Inputs::Left(&left[data])),
            None if a.len > 0 => out.copy_from_slice(left),
            None => {}
        }
    }
}

#[derive(Default)]
pub(super) struct Frames {
    own: Pending,
    /// After a mismatch, frames that make up the number that another rank has posted.
    padding: Pending,
    pub(super) count: usize,
    number: u64,
    /// The bytes of data in a frame, or 0 if the data does not travel in frames.
    piece: usize,
}

fn frame_size(comm: &CommState) -> usize {
    comm.cap.clamp(4 * LABEL, FRAME)
}

fn post_all(comm: &CommState, frames: &mut Pending, op: FrameOp) {
    let size = op.size;
    frames.swap_kernel(Some(smallbox!(op)));
    for index in 0..frames.len() / size {
        // SAFETY: it meets other frames, which all have this size, and padding keeps their numbers
        // equal. The exception is a mismatch at or before a call whose data is not in frames.
        unsafe {
            frames.post(&comm.raw, Action::Reduce { root: None }, nth(index, size, usize::MAX))
        };
    }
}

impl Frames {
    /// Posts the frames of a call on `body`, and takes its kernel if they hold its data.
    pub(super) fn post(
        comm: &CommState,
        header: Header,
        number: u64,
        action: Action,
        body: &mut Pending,
    ) -> Box<Self> {
        let (size, element) = (frame_size(comm), body.kernel().map_or(1, |it| it.size().max(1)));
        let piece = (size - LABEL) / element * element;
        let piece = if body.len() <= MOST * piece { piece.max(1) } else { 0 };
        let count = if piece > 0 { body.len().div_ceil(piece).max(1) } else { 1 };
        let sends = !matches!(action, Action::Broadcast { root } if root != comm.raw.rank);
        let (own, mut frames) =
            (Label { header, number, index: 0, len: 0 }, Pending::zeroed(count * size));
        let data = &body.lend().0[..];
        for (index, frame) in frames.lend().0.chunks_mut(size).enumerate() {
            let part = if sends { &data[nth(index, piece, data.len())] } else { &[] };
            frame[..LABEL].copy_from_slice(bytes::of_one(&Label { index, len: part.len(), ..own }));
            frame[LABEL..][..part.len()].copy_from_slice(part);
        }
        let kernel = if piece > 0 { body.swap_kernel(None) } else { None };
        post_all(comm, &mut frames, FrameOp { size, own, kernel });
        Box::new(Self { own: frames, count, number, piece, ..Self::default() })
    }

    pub(super) fn hold_the_data(&self) -> bool {
        self.piece > 0
    }

    /// After a mismatch, posts as many frames as the rank with the most.
    pub(super) fn pad(this: &mut Option<Box<Self>>, comm: &CommState, all: &CallComparison) {
        if all.frames == usize::MAX {
            // MPI cannot call a collective back.
            life::fail(all.report());
        }
        if all.frames > 0 {
            let (this, size) = (this.get_or_insert_default(), frame_size(comm));
            this.padding = Pending::zeroed((all.frames - this.count) * size);
            post_all(comm, &mut this.padding, FrameOp { size, own: bytes::blank(), kernel: None });
        }
    }

    pub(super) fn test(&mut self) -> bool {
        self.own.test() && self.padding.test()
    }

    /// Copies the result to `body`, if all frames met their like. That is so on all ranks or none.
    pub(super) fn unpack(
        &mut self,
        comm: &CommState,
        action: Action,
        body: &mut Pending,
    ) -> Result<()> {
        let frames = self.own.lend().0.chunks(frame_size(comm));
        if self.count == 0 || frames.clone().any(|frame| label(frame).number != self.number) {
            return Err(error!(Mismatch, "the call was started behind one that does not match"));
        }
        if !matches!(action, Action::Reduce { root: Some(root) } if root != comm.raw.rank) {
            for (part, frame) in
                body.lend().0.chunks_mut(self.piece.max(1)).zip(frames).filter(|_| self.piece > 0)
            {
                part.copy_from_slice(&frame[LABEL..][..part.len()]);
            }
        }
        Ok(())
    }
}
