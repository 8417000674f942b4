//! Writes and reads the numbers of a `Vec` or a slice directly, where serde would pass each through a
//! serializer or a visitor. The bytes are the same either way.
#![allow(unsafe_code)]

use std::mem::transmute_copy;

use super::format::numbers;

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
    };
}

numbers!(bulk);
