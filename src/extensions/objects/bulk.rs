//! Copies the numbers of a `Vec` or a slice all at once, where serde would hand them over one by one.
//! The bytes are the same either way.
#![allow(unsafe_code)]

use std::any::type_name;
use std::mem::{ManuallyDrop, transmute_copy};

use serde::de::Visitor;

use super::format::numbers;

/// `value` as a `B`, if that is its type.
///
/// # Safety
///
/// Lifetimes are not compared, so the result must not be used beyond those of `A` and `B`.
#[inline(always)]
unsafe fn cast<A, B>(value: A) -> B {
    assert!(typeid::of::<A>() == typeid::of::<B>());
    // SAFETY: the two are one type, and the value is not dropped here.
    unsafe { transmute_copy(&ManuallyDrop::new(value)) }
}

macro_rules! bulk {
    ($($marker:literal $ty:ident $serialize:ident $deserialize:ident $visit:ident,)*) => {
        /// Appends all `items` to a run if they are references to numbers. Otherwise it hands them back.
        #[inline(always)]
        pub(super) fn write<I: Iterator>(items: I, out: &mut Vec<u8>) -> Option<I> {
            $(if typeid::of::<I::Item>() == typeid::of::<&$ty>() {
                // SAFETY: the reference is read at once.
                out.extend(items.flat_map(|item| unsafe { cast::<_, &$ty>(item) }.to_le_bytes()));
                return None;
            })*
            Some(items)
        }

        /// What `V` makes of a `run` of numbers with this `marker`, if it is serde's own visitor for a
        /// `Vec` of them. Another could check or change the numbers.
        #[inline(always)]
        pub(super) fn read<'de, V: Visitor<'de>>(marker: u8, run: &[u8]) -> Option<V::Value> {
            $(if typeid::of::<V::Value>() == typeid::of::<Vec<$ty>>() && marker == $marker {
                let name = type_name::<V>();
                let own = concat!("::deserialize::VecVisitor<", stringify!($ty), ">");
                name.strip_suffix(own).filter(|path| path.contains("::de::impls::"))?;
                let values = run.as_chunks().0.iter().map(|&bytes| $ty::from_le_bytes(bytes));
                // SAFETY: a `Vec` of numbers has no lifetimes.
                return Some(unsafe { cast(Vec::from_iter(values)) });
            })*
            None
        }
    };
}

numbers!(bulk);

#[cfg(test)]
mod tests {
    use crate::extensions::objects::{decode::decode, encode::encode};

    /// serde's visitor would begin with 1 MiB, and double that.
    #[test]
    fn the_visitor_of_this_serde_is_known() {
        let values = vec![0.5_f64; 150_000];
        let decoded: Vec<f64> = decode(0, encode([&values]).unwrap().values()).unwrap();
        assert!(decoded == values && decoded.capacity() == values.len());
    }
}
