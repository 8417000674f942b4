//! One buffer of a batch, with its type erased.

use std::fmt;

use smallbox::SmallBox;
use smallbox::space::S8;

use crate::api::reduce_buffer;
use crate::op::{Kernel, Op, Typed};
use crate::runtime::Call;
use crate::types::{BufferMut, Byte, Result, buffer};

/// A buffer with its op.
pub(super) trait Part: Sync {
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

pub(super) struct Entry<'a> {
    pub(super) bytes: usize,
    /// Equal for parts of one element type and one op that has no state.
    pub(super) kind: Option<u64>,
    pub(super) part: SmallBox<dyn Part + 'a, S8>,
}
