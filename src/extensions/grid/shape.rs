//! Picks the lengths of a grid's axes.

/// The `N` factors of `size` that lie closest together, largest first. `None` if there are none.
pub(super) fn balanced<const N: usize>(size: usize) -> Option<[usize; N]> {
    let mut shape = [1; N];
    fill(&mut shape, size, size).then_some(shape)
}

/// Fills `shape` with non-increasing factors of `size`, none above `most`, each as small as it can be.
fn fill(shape: &mut [usize], size: usize, most: usize) -> bool {
    let Some((first, rest)) = shape.split_first_mut() else { return size == 1 };
    (1..=most.min(size)).filter(|factor| size.is_multiple_of(*factor)).any(|factor| {
        *first = factor;
        fill(rest, size / factor, factor)
    })
}

#[cfg(test)]
mod tests {
    use super::balanced;

    #[test]
    fn picks_the_squarest_shape() {
        assert_eq!(balanced(12), Some([4, 3]));
        assert_eq!(balanced(7), Some([7, 1]));
        assert_eq!(balanced(72), Some([9, 8]));
        assert_eq!(balanced(360), Some([9, 8, 5]));
        assert_eq!(balanced(131_072), Some([64, 64, 32]));
        assert_eq!(balanced(1), Some([1, 1, 1]));
        assert_eq!(balanced::<0>(2), None);
    }
}
