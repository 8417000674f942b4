//! The table of all collectives.

use rankwise::op::{Max, Op, Sum};
use rankwise::{Distribution, ErrorKind, Grid, Ragged, Request, Result, Settings};

use crate::buffers::{Buffers, Element};
use crate::common::Outcome;

/// The ranks must agree on the element type.
pub const TYPE: u8 = 1;
/// They must agree on [`Arguments::len`].
pub const LEN: u8 = 2;
/// They must agree on [`Arguments::other_op`].
pub const OP: u8 = 4;
/// They must agree on the root.
pub const ROOT: u8 = 8;
/// [`Arguments::excess`] changes a length or shape that all ranks compare, so they report a mismatch.
pub const FIT: u8 = 16;
/// [`Arguments::excess`] is a bad argument of one rank, which all ranks report as such.
pub const SHARED: u8 = 32;

#[derive(Clone, Copy, Debug, Default)]
pub struct Arguments {
    /// The elements of one rank.
    pub len: usize,
    pub root: usize,
    /// Picks another op or, in a call without one, another distribution or shape.
    pub other_op: bool,
    /// Added to a length, a count or a rank that has one right value.
    pub excess: usize,
}

pub struct Call<T> {
    pub name: &'static str,
    flags: u8,
    /// Makes the call on the communicator of a grid that has one column.
    pub run: fn(&Grid<2>, Arguments, &mut Buffers<T>) -> Outcome,
}

impl<T> Call<T> {
    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// The name without its form. Ranks may mix the forms of one call.
    pub fn family(&self) -> &'static str {
        self.name.trim_end_matches("_into").trim_end_matches("_value")
    }
}

/// Only a bad argument is reported by the start, and only a mismatch by the wait.
fn wait<R>(started: Result<Request<R>>) -> Result<R> {
    let request = started.inspect_err(|e| assert_eq!(e.kind(), ErrorKind::Argument, "start: {e}"));
    request?.wait().inspect_err(|e| assert_eq!(e.kind(), ErrorKind::Mismatch, "wait: {e}"))
}

fn parts<T: Element>(values: &[T], len: usize) -> Ragged<T> {
    Ragged::from_counts(values.to_vec(), vec![len; values.len() / len]).unwrap()
}

/// Similar calls follow each other, since each is tried against the next.
#[rustfmt::skip]
pub fn calls<T: Element>() -> Vec<Call<T>>
where
    Sum: Op<T>,
    Max: Op<T>,
{
    /// Binds the names that the rows share, and makes each row a function.
    macro_rules! table {
        (|$grid:ident, $comm:ident, $len:ident, $all:ident, $root:ident, $op:ident, $other:ident, $excess:ident, $dealt:ident, $b:ident|
         $($(#[$cfg:meta])? $name:literal, $flags:expr, $call:expr;)*) => {
            vec![$($(#[$cfg])? Call {
                name: $name,
                flags: $flags,
                #[allow(unused_variables)]
                run: |$grid, Arguments { len: $len, root: $root, other_op: $other, excess: $excess }, $b| {
                    let ($comm, size) = ($grid.comm(), $grid.comm().size());
                    let $all = $len * size;
                    let $dealt = &if $other { Distribution::interleaved($all, size) } else { Distribution::block($all, size) }?;
                    if $other { let $op = Max; $call.map(drop) } else { let $op = Sum; $call.map(drop) }
                },
            }),*]
        };
    }
    #[cfg(feature = "ndarray")]
    use {ndarray::{ArrayView2, Axis, aview1}, rankwise::Halo};
    const SAME: u8 = TYPE | LEN;

    table! { |grid, comm, len, all, root, op, other, excess, dealt, b|
        "all_reduce", SAME | OP, comm.all_reduce(b.input.lend(len), op);
        "all_reduce_into", SAME | OP | SHARED, comm.all_reduce_into(b.input.lend(len), b.output.lend(len + excess), op);
        "all_reduce_value", TYPE | OP, comm.all_reduce_value(T::from(1), op);
        "reduce", SAME | OP | ROOT, comm.reduce(root, b.input.lend(len), op);
        "scan", SAME | OP, comm.scan(b.input.lend(len), op);
        "scan_value", TYPE | OP, comm.scan_value(T::from(1), op);
        "exclusive_scan", SAME | OP, comm.exclusive_scan(b.input.lend(len), op);
        "exclusive_scan_value", TYPE | OP, comm.exclusive_scan_value(T::from(1), op);
        "reduce_scatter", SAME | OP, comm.reduce_scatter(b.input.lend(all), op);
        "reduce_scatter_into", SAME | OP | SHARED, comm.reduce_scatter_into(b.input.lend(all), b.output.lend(len + excess), op);
        "batch all_reduce", SAME | OP, comm.batch().with(b.output.lend(2), Sum).with(b.input.lend(len), op).all_reduce();
        "batch reduce", SAME | OP | ROOT, comm.batch().with(b.output.lend(2), Sum).with(b.input.lend(len), op).reduce(root);
        "exact_all_reduce", LEN, comm.exact_all_reduce(&mut vec![0.0; len]);
        "exact_sum", 0, comm.exact_sum(&[1.0; 3]);
        "exact_dot", SHARED, comm.exact_dot(&[1.0; 3], &vec![1.0; 3 + excess]);
        "any", 0, comm.any(true);
        "all", 0, comm.all(true);
        "agree", 0, comm.agree(Ok::<_, String>(()));
        "barrier", 0, comm.barrier();
        "duplicate", 0, comm.duplicate();
        "with_settings", 0, comm.with_settings(Settings::new());
        "split", 0, comm.split(0);
        "grid", OP | FIT, comm.grid(if other { [1, comm.size()] } else { [comm.size(), 1 + excess] });
        "broadcast", SAME | ROOT, comm.broadcast(root, b.input.lend(len));
        "broadcast_ragged", TYPE | ROOT, if comm.rank() == root { comm.broadcast_ragged(root, &mut b.input.lend(len).to_vec()) } else { comm.broadcast_ragged(root, &mut b.vec) };
        "gather", SAME | ROOT, comm.gather(root, b.input.lend(len));
        "gather_into", SAME | ROOT | SHARED, comm.gather_into(root, b.input.lend(len), Some(b.output.lend(all + excess)));
        "all_gather", SAME, comm.all_gather(b.input.lend(len));
        "all_gather_into", SAME | SHARED, comm.all_gather_into(b.input.lend(len), b.output.lend(all + excess));
        "all_gather_ragged", TYPE, comm.all_gather_ragged(b.input.lend(len));
        "all_gather_ragged_into", TYPE, comm.all_gather_ragged_into(b.input.lend(len), &mut b.ragged);
        "gather_ragged", TYPE | ROOT, comm.gather_ragged(root, b.input.lend(len));
        "gather_ragged_into", TYPE | ROOT, comm.gather_ragged_into(root, b.input.lend(len), &mut b.ragged);
        "scatter", TYPE | ROOT | SHARED, comm.scatter(root, Some(b.input.lend(all + excess)));
        "scatter_into", SAME | ROOT | SHARED, comm.scatter_into(root, Some(b.input.lend(all + excess)), b.output.lend(len));
        "scatter_ragged", TYPE | ROOT | SHARED, comm.scatter_ragged(root, Some(&parts(b.input.lend(all + excess * len), len)));
        "scatter_ragged_into", TYPE | ROOT | SHARED, comm.scatter_ragged_into(root, Some(&parts(b.input.lend(all + excess * len), len)), &mut b.vec);
        "all_to_all", SAME | FIT, comm.all_to_all(b.input.lend(all + excess));
        "all_to_all_into", SAME | SHARED, comm.all_to_all_into(b.input.lend(all), b.output.lend(all + excess));
        "all_to_all_ragged", TYPE | SHARED, comm.all_to_all_ragged(&parts(b.input.lend(all + excess * len), len));
        "all_to_all_ragged_into", TYPE | SHARED, comm.all_to_all_ragged_into(&parts(b.input.lend(all + excess * len), len), &mut b.ragged);
        "sparse_exchange", TYPE | SHARED, comm.sparse_exchange([((comm.rank() + 1) % comm.size() + excess * comm.size(), &*b.input.lend(len))]);
        "all_gather_interleaved", SAME, comm.all_gather_interleaved(b.input.lend(len));
        "all_gather_distributed", SAME | OP | FIT, comm.all_gather_distributed(dealt, b.input.lend(all + excess));
        "gather_distributed", SAME | OP | ROOT | SHARED, comm.gather_distributed(root, dealt, b.input.lend(len + excess));
        "gather_distributed_into", SAME | OP | ROOT | SHARED, comm.gather_distributed_into(root, dealt, b.input.lend(len), Some(b.output.lend(all + excess)));
        "scatter_distributed", SAME | OP | ROOT | SHARED, comm.scatter_distributed(root, dealt, Some(b.input.lend(all + excess)));
        "scatter_distributed_into", SAME | OP | ROOT | SHARED, comm.scatter_distributed_into(root, dealt, Some(b.input.lend(all)), b.output.lend(len + excess));
        "redistribute", SAME | OP | SHARED, comm.redistribute(dealt, &Distribution::block_cyclic(all, comm.size(), 2)?, b.input.lend(len + excess));
        "redistribute_into", SAME | OP | SHARED, comm.redistribute_into(&Distribution::interleaved(all, comm.size())?, dealt, b.input.lend(len), b.output.lend(len + excess));
        #[cfg(feature = "ndarray")] "scatter_axis", TYPE | OP | ROOT, comm.scatter_axis(root, Axis(0), |_, _| Ok(*dealt), Some(&aview1(b.input.lend(all))));
        #[cfg(feature = "ndarray")] "gather_axis", TYPE | OP | ROOT, comm.gather_axis(root, Axis(0), |_, _| Ok(*dealt), &aview1(b.input.lend(len)));
        #[cfg(feature = "ndarray")] "all_gather_axis", TYPE | OP, comm.all_gather_axis(Axis(0), |_, _| Ok(*dealt), &aview1(b.input.lend(len)));
        #[cfg(feature = "ndarray")] "halo", SAME | OP, grid.halo(&ArrayView2::from_shape((3, len + 3), b.input.lend(3 * len + 9)).unwrap(), Halo::new(1).periodic([other; 2]));
        #[cfg(feature = "serde")] "broadcast_object", ROOT, if comm.rank() == root { comm.broadcast_object(root, &mut "x".repeat(len)) } else { comm.broadcast_object(root, &mut b.text) };
        #[cfg(feature = "serde")] "gather_objects", ROOT, comm.gather_objects(root, &"x".repeat(len));
        #[cfg(feature = "serde")] "all_gather_objects", 0, comm.all_gather_objects(&"x".repeat(len));
        #[cfg(feature = "serde")] "scatter_objects", ROOT | SHARED, comm.scatter_objects(root, Some(&vec!["x".repeat(len); comm.size() + excess]));
        #[cfg(feature = "serde")] "all_to_all_objects", SHARED, comm.all_to_all_objects(&vec!["x".repeat(len); comm.size() + excess]);
        // A request owns its buffer, so only AddressSanitizer sees a write past it.
        "plan_all_reduce", SAME | OP, comm.plan_all_reduce(b.input.lend(len).to_vec(), op);
        "start_all_reduce", SAME | OP, wait(comm.start_all_reduce(b.input.lend(len).to_vec(), op));
        "start_reduce", SAME | OP | ROOT, wait(comm.start_reduce(root, b.input.lend(len).to_vec(), op));
        "start_broadcast", SAME | ROOT, wait(comm.start_broadcast(root, b.input.lend(len).to_vec()));
        "start_barrier", 0, wait(comm.start_barrier());
    }
}
