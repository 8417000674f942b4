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
