//! The types of glam, nalgebra and half, with the feature `bytemuck`.
#![forbid(unsafe_code)]

use glam::{DVec3, Quat};
use half::{bf16, f16};
use nalgebra::{Matrix2, Vector3};
use rankwise::op::{self, Plus};
use rankwise::{AsPod, Comm, Datatype, ErrorKind, Settings};

use crate::common::*;
use crate::reduce::check;

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C)]
struct Body<V> {
    alive: bool,
    #[datatype(pod)]
    position: V,
    #[datatype(pod)]
    turn: Quat,
    spin: Spin,
}

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(u8)]
enum Spin {
    Rate(#[datatype(pod)] [f16; 3], bool),
    Tensor(#[datatype(pod)] Matrix2<f64>),
}

fn body(bits: u64) -> Body<DVec3> {
    let x = whole(bits);
    let spins = [Spin::Rate([f16::from_f64(x); 3], true), Spin::Tensor(Matrix2::repeat(x))];
    let (position, turn) = (DVec3::new(x, 1.0, -x), Quat::from_xyzw(x as f32, 0.0, 1.0, 2.0));
    Body { alive: bits & 4 == 0, position, turn, spin: spins[bits as usize % 2] }
}

#[rankwise::test(ranks = [1, 2, 3, 4])]
fn they_are_fields_and_elements(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for len in [1, 1500] {
            check(comm, len, body, op::min_by_key(|body: &Body<DVec3>| body.position.x))?;
            check(comm, len, |bits| AsPod(Vector3::new(whole(bits), 1.0, 2.0)), Plus)?;
            check(comm, len, |bits| AsPod(f16::from_f64((bits % 100) as f64)), Plus)?;
        }
        let (own, mut sums) = (vec![DVec3::new(1.0, 2.0, 3.0); 9], vec![DVec3::ZERO; 9]);
        comm.all_reduce_into(AsPod::slice(&own), AsPod::slice_mut(&mut sums), Plus)?;
        same(&sums, &[own[0] * comm.size() as f64; 9]);
        Ok(())
    })
}

#[rankwise::test(ranks = [2])]
fn types_of_one_size_are_told_apart(world: &Comm) -> Outcome {
    #[derive(Clone, Copy, Datatype)]
    #[repr(C)]
    struct Field<T>(#[datatype(pod)] T);

    let comm = world.with_settings(Settings::new().check(false))?;
    let outcome = match comm.rank() {
        0 => comm.broadcast(0, &mut [[AsPod(f16::ONE); 2]]),
        _ => comm.broadcast(0, &mut [[AsPod(bf16::ONE); 2]]),
    };
    refused(outcome, ErrorKind::Mismatch, &["::f16", "::bf16"]);
    let outcome = match comm.rank() {
        0 => comm.broadcast(0, &mut Field(Vector3::<f32>::zeros())),
        _ => comm.broadcast(0, &mut Field(Vector3::<u32>::zeros())),
    };
    refused(outcome, ErrorKind::Mismatch, &["broadcast"]);
    Ok(())
}
