#![forbid(unsafe_code)]

use rankwise::{Comm, Complex, Datatype, op};

use crate::common::*;
use crate::reduce::check;

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C)]
pub struct Padded {
    pub dt: f64,
    pub flag: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C, packed)]
pub struct Packed(pub u8, pub f64, pub u16);

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C, align(256))]
pub struct Aligned(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(i16)]
pub enum Cause {
    Flow = -3,
    Heat = 700,
}

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(transparent)]
pub struct Metres(f32);

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C)]
pub struct Nested<T, const N: usize> {
    alive: bool,
    items: [T; N],
    cause: Cause,
    wide: i128,
    wave: Complex<f32>,
    length: Metres,
}

pub fn padded(bits: u64) -> Padded {
    Padded { dt: (bits % 7) as f64, flag: (bits >> 32) as i32 }
}

pub fn packed(bits: u64) -> Packed {
    Packed(bits as u8, whole(bits), (bits >> 8) as u16)
}

pub fn nested(bits: u64) -> Nested<Padded, 2> {
    Nested {
        alive: bits & 1 == 0,
        items: [padded(bits), padded(!bits)],
        cause: if bits & 2 == 0 { Cause::Flow } else { Cause::Heat },
        wide: i128::from(bits) << 40,
        wave: Complex::new(bits as f32, 1.0),
        length: Metres(bits as f32),
    }
}

#[rankwise::test(ranks = [1, 2, 3, 4])]
fn every_kind_of_struct_reduces_intact(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for len in [1, 3, 1500] {
            check(comm, len, padded, op::min_by_key(|step: &Padded| step.dt))?;
            check(comm, len, packed, op::max_by_key(|value: &Packed| value.1))?;
            check(
                comm,
                len,
                |bits| Aligned(bits as u32),
                op::from_fn(|a: Aligned, b| Aligned(a.0 ^ b.0)),
            )?;
            check(
                comm,
                len,
                nested,
                op::min_by_key(|value: &Nested<_, 2>| (value.alive, value.wide)),
            )?;
        }
        Ok(())
    })
}

/// Each variant's fields follow the tag.
#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(u8)]
pub enum Wall {
    Open = 3,
    Rough(u8, bool),
    Heated { lit: bool, kelvin: f64, cause: Cause } = 1 << 7,
}

/// All variants' fields start at one place.
#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C)]
enum Maybe<T> {
    Flag(bool),
    Some(T),
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C, i16, align(32))]
enum Both {
    Short(u8, bool) = -2,
    Long(u128, [Maybe<Wall>; 2]),
}

pub fn wall(bits: u64) -> Wall {
    match bits % 3 {
        0 => Wall::Open,
        1 => Wall::Rough(!0, bits & 8 == 0),
        _ => Wall::Heated { lit: bits & 8 == 0, kelvin: bits as f64, cause: Cause::Heat },
    }
}

fn maybe(bits: u64) -> Maybe<Wall> {
    [Maybe::Flag(true), Maybe::Some(wall(bits >> 8)), Maybe::None][bits as usize % 3]
}

fn both(bits: u64) -> Both {
    [Both::Short(!0, true), Both::Long(!0, [maybe(bits >> 4), maybe(bits >> 9)])][bits as usize % 2]
}

#[rankwise::test(ranks = [1, 2, 3, 4])]
fn enums_with_fields_reduce_intact(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for len in [1, 3, 1500] {
            check(comm, len, wall, op::min_by_key(|it: &Wall| *it == Wall::Open))?;
            check(comm, len, maybe, op::min_by_key(|it: &Maybe<_>| *it == Maybe::None))?;
            check(comm, len, both, op::min_by_key(|it: &Both| matches!(it, Both::Long(..))))?;
        }
        Ok(())
    })
}

/// The derive must not declare a name of its own beside those of a user.
#[rankwise::test(ranks = [1])]
fn a_field_keeps_its_type_whatever_its_name(world: &Comm) -> Outcome {
    macro_rules! with_a_field_named {
        ($name:ident, $repr:ident) => {{
            #[derive(Clone, Copy, Debug, PartialEq, Datatype)]
            #[repr(C)]
            struct $name(bool, f64);
            #[derive(Clone, Copy, Debug, PartialEq, Datatype)]
            #[repr($repr)]
            enum Holder {
                Full($name),
                Empty,
            }
            let values = [Holder::Full($name(true, 0.5)), Holder::Empty];
            assert_eq!(world.send_receive(0, 0, 0, &values)?, values);
            let layout = format!("{:?}", Holder::LAYOUT);
            assert!(layout.contains("Bool") && layout.contains("Float"), "{layout}");
        }};
    }
    with_a_field_named!(__Tag, u8);
    with_a_field_named!(__Tag, C);
    with_a_field_named!(Tag, C);
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C)]
struct Count(u64);

impl std::ops::Add for Count {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

#[rankwise::test(ranks = [1, 2, 3, 4])]
fn plus_sums_a_newtype(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        assert_eq!(comm.all_reduce_value(Count(2), op::Plus)?, Count(2 * comm.size() as u64));
        [1, 9000]
            .into_iter()
            .try_for_each(|len| check(comm, len, |bits| Count(bits >> 8), op::Plus))
    })
}
