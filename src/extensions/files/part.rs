//! A box within a row-major array, in bytes.

use std::ops::Range;

/// The box's bytes are numbered in the order in which they lie in the array.
pub(crate) struct Part {
    /// From the slowest on. The box lies side by side along the last, and along no other.
    axes: Vec<Axis>,
}

struct Axis {
    range: Range<usize>,
    /// The bytes from one index to the next: in the array, and among the box's.
    stride: usize,
    own_stride: usize,
}

impl Part {
    /// The `ranges` of an array of `shape`, whose elements have `size` bytes.
    pub(crate) fn new(shape: &[usize], ranges: &[Range<usize>], size: usize) -> Self {
        let (mut run, mut stride, mut outer) = (0..size, size, shape.iter().zip(ranges).rev());
        while run.len() == stride
            && let Some((len, range)) = outer.next()
        {
            (run, stride) = (range.start * stride..range.end * stride, len * stride);
        }
        let mut own_stride = run.len();
        let mut axes = vec![Axis { range: run, stride: 1, own_stride: 1 }];
        for (len, range) in outer {
            axes.insert(0, Axis { range: range.clone(), stride, own_stride });
            (stride, own_stride) = (stride * len, own_stride * range.len());
        }
        Self { axes }
    }

    pub(crate) fn len(&self) -> usize {
        self.axes[0].range.len() * self.axes[0].own_stride
    }

    /// The numbers of its bytes that lie at these `places` of the array.
    pub(crate) fn within(&self, places: Range<usize>) -> Range<usize> {
        if self.len() == 0 { 0..0 } else { self.before(places.start)..self.before(places.end) }
    }

    fn before(&self, mut place: usize) -> usize {
        let mut count = 0;
        for Axis { range, stride, own_stride } in &self.axes {
            let index = place / stride;
            count += (index.clamp(range.start, range.end) - range.start) * own_stride;
            if !range.contains(&index) {
                break;
            }
            place %= stride;
        }
        count
    }

    /// Cuts the bytes with these `numbers` into runs that lie side by side. Gives the numbers of each,
    /// and its place in the array.
    pub(crate) fn runs(
        &self,
        numbers: Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, usize)> {
        let (mut next, width) = (numbers.start, self.axes[self.axes.len() - 1].range.len());
        std::iter::from_fn(move || {
            let start = (next < numbers.end).then_some(next)?;
            next = numbers.end.min(start - start % width + width);
            let (mut rest, mut place) = (start, 0);
            for Axis { range, stride, own_stride } in &self.axes {
                (rest, place) =
                    (rest % own_stride, place + (range.start + rest / own_stride) * stride);
            }
            Some((start..next, place))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Part;

    #[test]
    fn any_box_has_the_bytes_of_the_model() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let shape = Vec::from_iter((0..rng.usize(1..=4)).map(|_| rng.usize(..=4)));
            let mut some = |len: usize| {
                let start = rng.usize(..=len) * rng.usize(..2);
                start..if rng.bool() { len } else { rng.usize(start..=len) }
            };
            let (ranges, size) =
                (Vec::from_iter(shape.iter().map(|&len| some(len))), some(3).end + 1);
            let total = size * shape.iter().product::<usize>();
            let is_inside = |place: &usize| {
                let mut rest = place / size;
                let mut axes = shape.iter().zip(&ranges).rev();
                axes.all(|(len, range)| (range.contains(&(rest % len)), rest /= len).0)
            };
            let (part, places) = (Part::new(&shape, &ranges, size), some(total));
            assert_eq!(part.len(), (0..total).filter(is_inside).count());
            let runs = part.runs(part.within(places.clone()));
            let found = runs.flat_map(|(numbers, place)| place..place + numbers.len());
            assert!(found.eq(places.filter(is_inside)), "{ranges:?} of {shape:?}");
        }
    }
}
