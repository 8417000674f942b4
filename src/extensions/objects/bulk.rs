//! Writes and reads the numbers of a `Vec` or a slice directly, where serde would pass each through a
//! serializer or a visitor. The bytes are the same either way.
#![allow(unsafe_code)]

use std::mem::{ManuallyDrop, transmute_copy};

use super::format::{END, RUN, SEQUENCE, numbers};

macro_rules! bulk {
    ($($marker:literal $ty:ident $serialize:ident $deserialize:ident $visit:ident,)*) => {
        /// Appends all `items` to a run if they are references to numbers. Otherwise it hands them back.
        pub(super) fn write<I: Iterator>(items: I, out: &mut Vec<u8>) -> Option<I> {
            $(if typeid::of::<I::Item>() == typeid::of::<&$ty>() {
                // SAFETY: the types differ at most in the lifetime, and the reference is read at once.
                out.extend(items.flat_map(|item| unsafe { transmute_copy::<_, &$ty>(&item) }.to_le_bytes()));
                return None;
            })*
            Some(items)
        }

        /// Takes the first number off a `run` of those with this `marker`, if `T` is their type.
        #[inline(always)]
        pub(super) fn read<T>(run: &mut &[u8], marker: u8) -> Option<T> {
            $(if typeid::of::<T>() == typeid::of::<$ty>() && marker == $marker {
                let (first, rest) = run.split_first_chunk()?;
                *run = rest;
                // SAFETY: the two are one type, which has no lifetime.
                return Some(unsafe { transmute_copy(&$ty::from_le_bytes(*first)) });
            })*
            None
        }

        /// Takes a whole value off `rest`, if `T` is a `Vec` of numbers and the value is one run of them.
        pub(super) fn read_vec<T>(rest: &mut &[u8]) -> Option<T> {
            $(if typeid::of::<T>() == typeid::of::<Vec<$ty>>() {
                let run = take_run(rest, $marker, size_of::<$ty>())?;
                let values = run.as_chunks().0.iter().map(|&bytes| $ty::from_le_bytes(bytes));
                // SAFETY: the two are one type, which has no lifetime, and only the copy is dropped.
                return Some(unsafe { transmute_copy(&ManuallyDrop::new(Vec::from_iter(values))) });
            })*
            None
        }
    };
}

numbers!(bulk);

/// The numbers of a sequence that is one run of those with this `marker` and `size`. Otherwise `rest` stays.
fn take_run<'a>(rest: &mut &'a [u8], marker: u8, size: usize) -> Option<&'a [u8]> {
    let (count, after) = rest.strip_prefix(&[SEQUENCE, RUN, marker])?.split_first_chunk()?;
    let len = usize::try_from(u64::from_le_bytes(*count)).ok()?.checked_mul(size)?;
    let (run, after) = after.split_at_checked(len)?;
    *rest = after.strip_prefix(&[END])?;
    Some(run)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::super::decode::decode;
    use super::super::encode::encode;

    /// serde's own visitor would begin with 1 MiB, and double that.
    #[test]
    fn a_vec_of_numbers_is_read_at_once() {
        let values = Vec::from_iter((0..150_000).map(f64::from));
        let is_exact = |read: &Vec<f64>| *read == values && read.capacity() == values.len();
        assert!(is_exact(&decode(0, &encode([&values]).unwrap().bytes).unwrap()));

        let nested = (7_u8, &values, BTreeMap::from([("x", &values)]), Some(&values));
        let (first, item, map, option): (u8, Vec<f64>, BTreeMap<String, _>, Option<Vec<f64>>) =
            decode(0, &encode([&nested]).unwrap().bytes).unwrap();
        assert!(
            first == 7
                && is_exact(&item)
                && is_exact(&map["x"])
                && option.as_ref() == Some(&values)
        );
    }
}
