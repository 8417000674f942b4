//! Traits that other crates cannot implement, or not without `unsafe`.

use rankwise::{Buffer, Datatype, Tag, op::Op};

#[derive(Clone, Copy)]
struct Own;

impl Op<f64> for Own { //~ `op::from_fn`
    fn combine(&self, left: f64, _: f64) -> f64 { left }
}

impl Buffer for Own { //~ lend a slice
    type Element = f64;
}

impl Tag for Own {} //~ a tag is an integer

impl rankwise::Counts for Own {} //~ cannot be made a list of counts

#[derive(Clone, Copy)]
struct Address(&'static u8);

impl Datatype for Address { //~ requires an `unsafe impl`
    const LAYOUT: &'static rankwise::__private::Layout = u64::LAYOUT;
}
