//! The part of `library.rs` that takes and lends C's handles.

use std::ffi::{c_int, c_void};
use std::fmt::Debug;

use mpi_sys::{MPI_Comm, MPI_Datatype};
use rankwise::{Comm, Complex, Datatype, Result};

use crate::sum;

/// The sum of all ranks' `value`, or NaN after an error.
///
/// # Safety
///
/// As for [`Comm::from_raw`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sum_from_c(comm: MPI_Comm, value: f64) -> f64 {
    // SAFETY: the caller vouches for the handle.
    sum(unsafe { Comm::from_raw(comm) }, value)
}

/// Sends one message to the next rank and receives one from the last: buffer, count and type of each.
type Shift = unsafe extern "C" fn(
    MPI_Comm,
    *const c_void,
    c_int,
    MPI_Datatype,
    *mut c_void,
    c_int,
    MPI_Datatype,
);

/// The C code that borrows our handles.
#[repr(C)]
pub struct Borrower {
    extent: unsafe extern "C" fn(MPI_Datatype) -> usize,
    size: unsafe extern "C" fn(MPI_Datatype) -> usize,
    shift: Shift,
}

macro_rules! datatypes {
    ($($item:item)*) => { $(#[derive(Clone, Copy, Debug, PartialEq, Datatype)] $item)* };
}

datatypes! {
    #[repr(C)] struct Padded(u8, f64, i16);
    #[repr(C, packed)] struct Packed(u8, f64, i16);
    #[repr(C, align(64))] struct Aligned(f32, bool);
    #[repr(u8)] enum Phase { Solid = 1, Gas = 200 }
    #[repr(C)] struct Nested(Phase, [Padded; 2], Packed, Aligned, i128);
}

impl Borrower {
    /// Checks the datatypes of `T`, which has `data` bytes that are not padding.
    fn check<T>(&self, comm: &Comm, data: usize, make: impl Fn(u8) -> T) -> Result<()>
    where
        T: Datatype + PartialEq + Debug,
    {
        let name = std::any::type_name::<T>();
        let at = |rank: usize, i: usize| make((1 + rank * 15 + i) as u8);
        let matrix: Vec<T> = (0..15).map(|i| at(comm.rank(), i)).collect();
        let last = (comm.rank() + comm.size() - 1) % comm.size();
        let (raw, one) = (comm.as_raw()?, comm.raw_datatype::<T>()?);
        assert!(comm.raw_datatype::<T>()? == one, "{name} is built once");

        // In 3 rows of 5, the two columns that start at 0 and then those that start at 2.
        let columns = comm.raw_strided_datatype::<T>(3, 2, 5)?;
        let cases = [
            (one, 1, 15, (0..15).collect()),
            (columns, 2, 2, vec![0, 1, 5, 6, 10, 11, 2, 3, 7, 8, 12, 13]),
        ];
        for (kind, wide, count, indices) in cases {
            let mut got = vec![make(0); indices.len()];
            let (from, to, len) = (matrix.as_ptr().cast(), got.as_mut_ptr().cast(), got.len());
            // SAFETY: the handles are live, and the types are checked to stay within the buffers.
            unsafe {
                assert_eq!((self.extent)(kind), wide * size_of::<T>(), "the extent for {name}");
                assert_eq!((self.size)(kind) * count, data * len, "the size for {name}");
                (self.shift)(raw, from, count as c_int, kind, to, len as c_int, one);
            }
            assert_eq!(got, indices.into_iter().map(|i| at(last, i)).collect::<Vec<_>>());
        }
        Ok(())
    }

    fn check_all(&self, comm: &Comm) -> Result<()> {
        let padded = |n: u8| Padded(n, f64::from(n) / 3.0, -i16::from(n));
        let packed = |n: u8| Packed(n, f64::from(n) / 7.0, -i16::from(n));
        let aligned = |n: u8| Aligned(f32::from(n) / 3.0, n % 2 == 1);
        let phase = |n: u8| if n % 3 == 1 { Phase::Gas } else { Phase::Solid };
        let wide = |n: u8| i128::MIN / 257 * i128::from(n);
        self.check(comm, 11, padded)?;
        self.check(comm, 11, packed)?;
        self.check(comm, 5, aligned)?;
        self.check(comm, 1, phase)?;
        self.check(comm, 16, wide)?;
        self.check(comm, 16, |n| Complex::new(f64::from(n), -0.1))?;
        self.check(comm, 55, |n| {
            Nested(phase(n), [padded(n), padded(!n)], packed(n), aligned(n), wide(n))
        })?;
        for [count, block, stride] in [[1, 3, 2], [1 << 31, 1, 1]] {
            let error = comm.raw_strided_datatype::<f64>(count, block, stride).err().unwrap();
            assert!(error.to_string().contains(&format!("{count} blocks of {block}")), "{error}");
        }
        Ok(())
    }
}

/// Lends a communicator and datatypes to `borrower`, and checks what it does with them.
///
/// # Safety
///
/// As for [`Comm::from_raw`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lend_handles(comm: MPI_Comm, borrower: &Borrower) {
    // SAFETY: the caller vouches for the handle.
    borrower.check_all(&unsafe { Comm::from_raw(comm) }.unwrap()).unwrap();
}

/// The datatype of a struct that C declares too.
///
/// # Safety
///
/// As for [`Comm::from_raw`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn padded_datatype(comm: MPI_Comm) -> MPI_Datatype {
    // SAFETY: the caller vouches for the handle.
    unsafe { Comm::from_raw(comm) }.and_then(|comm| comm.raw_datatype::<Padded>()).unwrap()
}
