//! Copies the numbers of a `Vec` or a slice all at once, where serde would hand them over one by one.
//! The bytes are the same either way.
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
    };
}

numbers!(bulk);
