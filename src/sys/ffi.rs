//! The table of MPI's functions, which is the only way into MPI, and its return codes as errors.
#![allow(non_camel_case_types, non_snake_case, clippy::too_many_arguments)]
#![cfg_attr(not(feature = "link"), allow(dead_code, reason = "some serve only the raw handles"))]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::sync::OnceLock;

use super::abi::{Abi, Constants, Handle, MAX_ERROR_STRING, RawStatus};
use super::symbols::{self, function};
use crate::types::{Error, Result, error};

pub(super) type MPI_Comm = Handle;
pub(super) type MPI_Datatype = Handle;
pub(super) type MPI_Op = Handle;
pub(super) type MPI_Request = Handle;
type MPI_Errhandler = Handle;
type MPI_Info = Handle;
type MPI_Status = RawStatus;
pub(super) type MPI_Aint = isize;
type MPI_User_function = *const c_void;
type MPI_Comm_copy_attr_function = *const c_void;
type MPI_Comm_delete_attr_function = *const c_void;

struct Table {
    abi: Abi,
    constants: Constants,
    functions: Functions,
}

static TABLE: OnceLock<Table> = OnceLock::new();

/// Fills the table from the MPI that is in this process, and returns whether there is one.
pub(crate) fn bind() -> Result<bool> {
    if TABLE.get().is_none() {
        let Some(abi) = symbols::abi()? else { return Ok(false) };
        let lacks = |name| {
            error!(State, "{:?} lacks {name}: rankwise needs MPI 3 or later", symbols::file())
        };
        let constants = Constants::of(abi).map_err(lacks)?;
        let functions = Functions::find().map_err(lacks)?;
        TABLE.get_or_init(|| Table { abi, constants, functions });
    }
    Ok(true)
}

#[inline]
fn table() -> &'static Table {
    TABLE.get().expect("MPI is bound before it is used")
}

#[inline]
pub(super) fn abi() -> Abi {
    table().abi
}

#[inline]
pub(super) fn constants() -> &'static Constants {
    &table().constants
}

/// An argument as MPICH's ABI takes it.
trait Argument {
    type ForMpich;
    fn for_mpich(self) -> Self::ForMpich;
}

impl Argument for Handle {
    type ForMpich = c_int;
    #[inline]
    fn for_mpich(self) -> c_int {
        self.to_int()
    }
}

/// An argument that is the same in all ABIs.
trait Plain {}
impl Plain for c_int {}
impl Plain for MPI_Aint {}
impl<T> Plain for *const T {}
impl<T> Plain for *mut T {}

impl<T: Plain> Argument for T {
    type ForMpich = T;
    fn for_mpich(self) -> T {
        self
    }
}

macro_rules! functions {
    // A collective ends in its communicator, and its nonblocking form in a request after that.
    (
        others { $($other:tt)* }
        collectives { $($blocking:ident | $nonblocking:ident($($argument:ident: $type:ty),*);)* }
    ) => {
        functions! {
            $($other)*
            $($blocking($($argument: $type,)* comm: MPI_Comm);)*
            $($nonblocking($($argument: $type,)* comm: MPI_Comm, request: *mut MPI_Request);)*
        }
    };
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        struct Functions {
            $($name: unsafe extern "C" fn($($type),*) -> c_int,)*
        }

        impl Functions {
            /// The error is the name of a function that the library lacks.
            #[allow(clippy::missing_transmute_annotations)]
            fn find() -> Result<Self, &'static str> {
                // SAFETY: each address is that of a function, and so is not null.
                unsafe { Ok(Self { $($name: transmute::<*const c_void, _>(function!($name)),)* }) }
            }
        }

        $(
            #[inline]
            #[allow(clippy::useless_transmute, clippy::missing_transmute_annotations)]
            pub(super) unsafe fn $name($($argument: $type),*) -> c_int {
                type ForMpich = unsafe extern "C" fn($(<$type as Argument>::ForMpich),*) -> c_int;
                let table = table();
                let function = table.functions.$name;
                // SAFETY: each arm has its ABI's signature, and the caller keeps MPI's rules.
                unsafe {
                    match table.abi {
                        Abi::Mpich => transmute::<_, ForMpich>(function)($($argument.for_mpich()),*),
                        Abi::OpenMpi | Abi::Standard => function($($argument),*),
                    }
                }
            }
        )*

        /// Each name, with the types of its parameters.
        #[cfg(test)]
        pub(super) const SIGNATURES: &[(&str, &[&str])] =
            &[$((stringify!($name), &[$(stringify!($type)),*])),*];
    };
}

functions! {
    others {
        MPI_Init_thread(argc: *mut c_int, argv: *mut *mut *mut c_char, level: c_int,
            got: *mut c_int);
        MPI_Initialized(flag: *mut c_int);
        MPI_Finalize();
        MPI_Finalized(flag: *mut c_int);
        MPI_Abort(comm: MPI_Comm, status: c_int);
        MPI_Is_thread_main(flag: *mut c_int);
        MPI_Query_thread(level: *mut c_int);
        MPI_Get_library_version(text: *mut c_char, len: *mut c_int);
        MPI_Error_string(code: c_int, text: *mut c_char, len: *mut c_int);

        MPI_Comm_rank(comm: MPI_Comm, rank: *mut c_int);
        MPI_Comm_size(comm: MPI_Comm, size: *mut c_int);
        MPI_Comm_test_inter(comm: MPI_Comm, flag: *mut c_int);
        MPI_Comm_dup(comm: MPI_Comm, new: *mut MPI_Comm);
        MPI_Comm_split(comm: MPI_Comm, color: c_int, key: c_int, new: *mut MPI_Comm);
        MPI_Comm_split_type(comm: MPI_Comm, kind: c_int, key: c_int, info: MPI_Info,
            new: *mut MPI_Comm);
        MPI_Comm_free(comm: *mut MPI_Comm);
        MPI_Comm_set_errhandler(comm: MPI_Comm, handler: MPI_Errhandler);
        MPI_Comm_create_keyval(copy: MPI_Comm_copy_attr_function,
            delete: MPI_Comm_delete_attr_function, key: *mut c_int, state: *mut c_void);
        MPI_Comm_free_keyval(key: *mut c_int);
        MPI_Comm_set_attr(comm: MPI_Comm, key: c_int, value: *mut c_void);
        MPI_Comm_get_attr(comm: MPI_Comm, key: c_int, value: *mut c_void, found: *mut c_int);

        MPI_Type_contiguous(count: c_int, item: MPI_Datatype, new: *mut MPI_Datatype);
        MPI_Type_vector(count: c_int, block: c_int, stride: c_int, item: MPI_Datatype,
            new: *mut MPI_Datatype);
        MPI_Type_create_struct(count: c_int, blocks: *const c_int, offsets: *const MPI_Aint,
            items: *const MPI_Datatype, new: *mut MPI_Datatype);
        MPI_Type_create_resized(item: MPI_Datatype, start: MPI_Aint, extent: MPI_Aint,
            new: *mut MPI_Datatype);
        MPI_Type_commit(ty: *mut MPI_Datatype);
        MPI_Type_free(ty: *mut MPI_Datatype);
        MPI_Op_create(apply: MPI_User_function, commutes: c_int, new: *mut MPI_Op);
        MPI_Op_free(op: *mut MPI_Op);

        MPI_Isend(from: *const c_void, count: c_int, ty: MPI_Datatype, dest: c_int, tag: c_int,
            comm: MPI_Comm, request: *mut MPI_Request);
        MPI_Issend(from: *const c_void, count: c_int, ty: MPI_Datatype, dest: c_int, tag: c_int,
            comm: MPI_Comm, request: *mut MPI_Request);
        MPI_Irecv(to: *mut c_void, count: c_int, ty: MPI_Datatype, source: c_int, tag: c_int,
            comm: MPI_Comm, request: *mut MPI_Request);
        MPI_Iprobe(source: c_int, tag: c_int, comm: MPI_Comm, found: *mut c_int,
            status: *mut MPI_Status);
        MPI_Test(request: *mut MPI_Request, done: *mut c_int, status: *mut MPI_Status);
        MPI_Cancel(request: *mut MPI_Request);
        MPI_Request_free(request: *mut MPI_Request);
        MPI_Get_count(status: *const MPI_Status, ty: MPI_Datatype, count: *mut c_int);
    }
    collectives {
        MPI_Barrier | MPI_Ibarrier();
        MPI_Bcast | MPI_Ibcast(data: *mut c_void, count: c_int, ty: MPI_Datatype, root: c_int);
        MPI_Allreduce | MPI_Iallreduce(from: *const c_void, to: *mut c_void, count: c_int,
            ty: MPI_Datatype, op: MPI_Op);
        MPI_Reduce | MPI_Ireduce(from: *const c_void, to: *mut c_void, count: c_int,
            ty: MPI_Datatype, op: MPI_Op, root: c_int);
        MPI_Scan | MPI_Iscan(from: *const c_void, to: *mut c_void, count: c_int, ty: MPI_Datatype,
            op: MPI_Op);
        MPI_Exscan | MPI_Iexscan(from: *const c_void, to: *mut c_void, count: c_int,
            ty: MPI_Datatype, op: MPI_Op);
        MPI_Reduce_scatter_block | MPI_Ireduce_scatter_block(from: *const c_void, to: *mut c_void,
            count: c_int, ty: MPI_Datatype, op: MPI_Op);
        MPI_Allgather | MPI_Iallgather(from: *const c_void, sent: c_int, sent_ty: MPI_Datatype,
            to: *mut c_void, received: c_int, received_ty: MPI_Datatype);
        MPI_Gather | MPI_Igather(from: *const c_void, sent: c_int, sent_ty: MPI_Datatype,
            to: *mut c_void, received: c_int, received_ty: MPI_Datatype, root: c_int);
        MPI_Scatter | MPI_Iscatter(from: *const c_void, sent: c_int, sent_ty: MPI_Datatype,
            to: *mut c_void, received: c_int, received_ty: MPI_Datatype, root: c_int);
        MPI_Alltoall | MPI_Ialltoall(from: *const c_void, sent: c_int, sent_ty: MPI_Datatype,
            to: *mut c_void, received: c_int, received_ty: MPI_Datatype);
        MPI_Allgatherv | MPI_Iallgatherv(from: *const c_void, sent: c_int, sent_ty: MPI_Datatype,
            to: *mut c_void, counts: *const c_int, offsets: *const c_int,
            received_ty: MPI_Datatype);
    }
}

/// Calls an MPI function, and turns its return code into a `Result`.
macro_rules! mpi {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::sys::ffi::check(stringify!($function), $crate::sys::ffi::$function($($argument),*))
    };
}

pub(super) use mpi;

#[inline]
pub(super) fn check(function: &'static str, code: c_int) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(explain(function, code)) }
}

#[cold]
fn explain(function: &str, code: c_int) -> Error {
    let (mut text, mut len) = ([0_u8; MAX_ERROR_STRING + 1], 0);
    // SAFETY: the buffer has the size that MPI asks for.
    unsafe { MPI_Error_string(code, text.as_mut_ptr().cast(), &mut len) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    error!(Mpi, "{function} failed: {text}")
}

/// A count, rank or tag as MPI takes it. Callers keep them in range.
#[inline]
pub(super) fn int(value: usize) -> c_int {
    value.try_into().expect("a count that fits a C int")
}
