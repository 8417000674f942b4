#![forbid(unsafe_code)]

use rankwise::{Comm, Complex, Datatype, ErrorKind, Settings, op};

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

#[rankwise::test(ranks = [1])]
fn only_the_variant_that_is_there_must_be_valid(world: &Comm) -> Outcome {
    /// Receives zeros with these `changes` into `out`.
    fn read<T: Datatype>(comm: &Comm, changes: &[(usize, u8)], out: &mut [T; 1]) -> Outcome {
        let mut bytes = vec![0; size_of::<T>()];
        changes.iter().for_each(|&(at, byte)| bytes[at] = byte);
        comm.send(0, 0, &bytes).and_then(|()| comm.receive_into(0, 0, out))
    }
    let (comm, bad) = (&world.with_settings(Settings::new().check(false))?, ErrorKind::Data);
    let out = &mut [wall(2)];
    read(comm, &[(0, 3), (1, 9), (2, 9)], out)?;
    assert_eq!(out, &[Wall::Open]);
    read(comm, &[(0, 4), (1, 9), (2, 1)], out)?;
    assert_eq!(out, &[Wall::Rough(9, true)]);
    refused(read(comm, &[(0, 4), (1, 9), (2, 2)], out), bad, &["Wall"]);
    assert_eq!(out, &[Wall::Rough(9, false)]);
    refused(read(comm, &[(0, 128)], out), bad, &["Wall"]);
    assert_eq!(out, &[Wall::Heated { lit: false, kelvin: 0.0, cause: Cause::Flow }]);
    refused(read(comm, &[(0, 5)], out), bad, &["Wall"]);
    assert_eq!(out, &[Wall::Open]);

    let out = &mut [Maybe::Some(1.0_f64)];
    read(comm, &[(4, 9), (8, 1)], out)?;
    assert_eq!(out, &[Maybe::Flag(true)]);
    refused(read(comm, &[(8, 2)], out), bad, &["Maybe"]);
    let out = &mut [both(1)];
    read(comm, &[(0, 0xfe), (1, 0xff), (16, 7), (17, 1)], out)?;
    assert_eq!(out, &[Both::Short(7, true)]);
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
