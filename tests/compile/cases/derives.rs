//! Types that the derive turns down.

use rankwise::Datatype;

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Pointer(*const f64); //~ store an index or the value

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Reference(&'static f64); //~ store the value itself

#[derive(Clone, Datatype)]
#[repr(C)]
struct Heap(Vec<f64>); //~ use an array `[T; N]`

#[derive(Clone, Copy, Datatype)]
struct Loose(f64, u8); //~ add `#[repr(C)]` to `Loose`

#[derive(Clone, Copy, Datatype)]
#[repr(u8)]
enum Payload { Empty, Full(f64) } //~ an enum without fields beside the data

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
union Either { bits: u8, flag: bool } //~ use a `#[repr(C)]` struct

type Address = *const f64;

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Hidden(Address); //~ cannot travel between ranks

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Maybe(Option<f64>); //~ cannot travel between ranks

#[derive(Datatype)]
#[repr(C)]
struct Unique(f64); //~ #[derive(Copy)]
