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
enum Payload { Empty, Full(f64) } //~ add `#[repr(u8)]` or `#[repr(C)]` to `Payload`

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
union Either { bits: u8, flag: bool } //~ use a `#[repr(C)]` struct

type Address = *const f64;

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Hidden(Address); //~ cannot travel between ranks

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Maybe(Option<f64>); //~ derive a `#[repr(C)]` struct or enum in its place

#[derive(Datatype)] //~ #[derive(Copy)]
#[repr(C)]
struct Unique(f64); //~ #[derive(Copy)]

#[derive(Clone, Copy, Datatype)]
#[repr(u8)]
enum Foreign { Wait(std::time::Duration) } //~ `#[datatype(pod)]`

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Tuple((u8, f64)); //~ use an array, or a `#[repr(C)]` struct
