//! Every kind of call, with results that each rank can check alone.

use rankwise::Comm;
use rankwise::op::{self, Max, Sum};

use crate::harness::Fallible;

pub const KINDS: usize = 14;

/// Makes one call of `kind` with about `len` elements from each rank. `seed` varies the values.
pub fn call(comm: &Comm, kind: usize, len: usize, seed: usize) -> Fallible {
    let (rank, size, root) = (comm.rank(), comm.size(), seed % comm.size());
    let of = |rank: usize| (seed + rank..seed + rank + len).collect::<Vec<_>>();
    let sum_below = |end: usize| {
        (seed..seed + len).map(|value| end * value + end * (end - 1) / 2).collect::<Vec<_>>()
    };
    let all = || (0..size).map(of).collect::<Vec<_>>().concat();
    let (mut buf, left) = (of(rank), (rank + size - 1) % size);
    let right = match kind {
        0 => comm.all_reduce(&mut buf, Sum).map(|()| buf == sum_below(size))?,
        1 => {
            comm.reduce(root, &mut buf, Sum)?;
            buf == if rank == root { sum_below(size) } else { of(rank) }
        }
        2 => comm.all_reduce(&mut buf, op::from_fn(|_, b| b)).map(|()| buf == of(size - 1))?,
        3 => {
            let mut top = rank;
            comm.batch().with(&mut buf, Sum).with(&mut top, Max).all_reduce()?;
            buf == sum_below(size) && top == size - 1
        }
        4 => comm.broadcast(root, &mut buf).map(|()| buf == of(root))?,
        5 => comm.all_gather(&buf)? == all(),
        6 => comm.gather(root, &buf)? == (rank == root).then(all),
        7 => {
            comm.all_gather_ragged(&buf[..len / (rank + 1)])?.part(root)
                == &of(root)[..len / (root + 1)]
        }
        8 => {
            buf.fill(0);
            comm.interleaved(len).for_each(|at| buf[at] = seed + at);
            comm.all_gather_interleaved(&mut buf).map(|()| buf == of(0))?
        }
        9 => comm.scan(&mut buf, Sum).map(|()| buf == sum_below(rank + 1))?,
        10 => comm.all_to_all(&buf.repeat(size))? == all(),
        11 => comm.scatter(root, (rank == root).then(all).as_ref())? == buf,
        12 => comm.start_all_reduce(buf, Sum)?.wait()? == sum_below(size),
        _ => {
            let request = comm.start_send((rank + 1) % size, 0, buf)?;
            let got = comm.receive::<usize>(left, 0)?;
            request.wait()?;
            comm.barrier().map(|()| got == of(left))?
        }
    };
    assert!(right, "kind {kind} with {len} elements on {size} ranks is wrong (seed {seed})");
    Ok(())
}

/// All kinds on both sides of the eager limits, and at `longest` elements.
pub fn all_kinds(comm: &Comm, longest: usize) -> Fallible {
    for len in [0, 1, 506, 1025, 8200, longest] {
        (0..KINDS).try_for_each(|kind| call(comm, kind, len, len + kind))?;
    }
    Ok(())
}
