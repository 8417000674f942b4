//! Buffers in a memory layout of one rank's choice, between guard elements.

use fastrand::Rng;
use ndarray::{Array1, ArrayRef1, Axis, Slice};

use crate::element::{Element, same};

const GUARD: usize = 8;

pub struct Guarded<T> {
    array: Array1<T>,
    stride: isize,
}

impl<T: Element> Guarded<T> {
    /// A contiguous, strided or reversed copy of `values`.
    pub fn new(values: &[T], own: &mut Rng) -> Self {
        // Long strided buffers take most of the time of a debug build.
        let odds = if values.len() > 20_000 { 16 } else { 5 };
        let stride = [2, -1].get(own.usize(..odds)).copied().unwrap_or(1);
        let memory = lay_out(values, stride);
        let inside = Slice::from(GUARD..memory.len() - GUARD).step_by(stride);
        Self { array: Array1::from(memory).slice_axis_move(Axis(0), inside), stride }
    }

    pub fn get(&self) -> &ArrayRef1<T> {
        &self.array
    }

    pub fn get_mut(&mut self) -> &mut ArrayRef1<T> {
        &mut self.array
    }

    /// Asserts the contents, and that nothing around or between them has changed.
    #[track_caller]
    pub fn holds(self, expected: &[T]) {
        let (got, (memory, _)) = (self.array.clone(), self.array.into_raw_vec_and_offset());
        if memory != lay_out(expected, self.stride) {
            same(&got.to_vec(), expected);
            panic!("memory outside a buffer of stride {} was written", self.stride);
        }
    }
}

fn lay_out<T: Element>(values: &[T], stride: isize) -> Vec<T> {
    let mut memory = [T::filler()].repeat(values.len() * stride.unsigned_abs() + 2 * GUARD);
    match stride {
        1 => memory[GUARD..][..values.len()].copy_from_slice(values),
        -1 => (1..=values.len()).for_each(|at| memory[GUARD + at - 1] = values[values.len() - at]),
        _ => (0..values.len()).for_each(|at| memory[GUARD + 2 * at] = values[at]),
    }
    memory
}
