//! Minima, maxima, `any` and `all` go to MPI with its own ops, which a fabric can offload.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mpi_sys::{MPI_Op, MPI_User_function};
use rankwise::op::{self, Max, Min, Op};
use rankwise::{Comm, Datatype, Result, Settings};

static USER_OPS: AtomicUsize = AtomicUsize::new(0);

/// Takes the place of MPI's function, through its profiling interface.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Op_create(
    apply: MPI_User_function,
    commutes: c_int,
    op: *mut MPI_Op,
) -> c_int {
    USER_OPS.fetch_add(1, Relaxed);
    // SAFETY: the arguments are the caller's.
    unsafe { mpi_sys::PMPI_Op_create(apply, commutes, op) }
}

/// Each rank's element is each of `values` in turn. `bits` must tell all values apart.
fn check<T: Datatype>(
    comm: &Comm,
    values: &[T],
    op: impl Op<T> + Copy + Send + 'static,
    bits: fn(T) -> u64,
) -> Result<()> {
    let (rank, count) = (comm.rank(), values.len());
    for len in [count.pow(3), 70_000] {
        let of = |rank: usize, at: usize| values[at / count.pow(rank as u32) % count];
        let fold = |at| (0..comm.size()).map(|rank| of(rank, at)).reduce(|a, b| op.combine(a, b));
        let (own, all) = (
            Vec::from_iter((0..len).map(|at| of(rank, at))),
            Vec::from_iter((0..len).flat_map(fold)),
        );
        let same = |a: &[T], b: &[T]| a.iter().zip(b).all(|(&a, &b)| bits(a) == bits(b));
        let mut data = own.clone();
        comm.reduce(1, &mut data, op)?;
        assert!(same(&data, if rank == 1 { &all } else { &own }));
        comm.all_reduce_into(&own, &mut data, op)?;
        assert!(same(&data, &all) && same(&comm.start_all_reduce(own, op)?.wait()?, &all));
    }
    Ok(())
}

#[rankwise::test(ranks = [2, 3])]
fn they_need_no_user_op_and_give_the_defined_results(world: &Comm) -> Result<()> {
    let flat = || Settings::new().check(false).node(false);
    // SAFETY: all ranks make the same calls.
    for settings in [flat(), unsafe { flat().skip_comparison() }] {
        let comm = &world.with_settings(settings)?;
        macro_rules! both {
            ($values:expr, $bits:expr) => {
                check(comm, &$values, Min, $bits).and(check(comm, &$values, Max, $bits))?
            };
        }
        both!(
            [-0.0, 0.0, 5e-324, -1.5, 2.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN],
            f64::to_bits
        );
        both!([-0.0, 0.0, -1.5, f32::MAX, f32::from_bits(!0)], |it: f32| it.to_bits().into());
        both!([0, 1, u64::MAX, 1 << 63], u64::from);
        both!([0, u32::MAX, 1 << 31], u64::from);
        both!([0, u16::MAX, 1 << 15], u64::from);
        both!([0_u8, 127, 128], u64::from);
        both!([-128, 0, 127], |it: i8| it as u64);
        both!([false, true], u64::from);
        assert!(comm.any(comm.rank() == 1)? && !comm.all(comm.rank() == 1)?);
    }
    assert_eq!(USER_OPS.load(Relaxed), 0);
    world.with_settings(flat())?.all_reduce(&mut vec![0; 70_000], op::from_fn(|a, _| a))?;
    assert!(USER_OPS.load(Relaxed) > 0, "the count sees nothing");
    Ok(())
}
