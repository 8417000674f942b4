//! Calls through MPI on both sides of the lengths at which the comparison of calls changes its way.

use rankwise::Comm;
use rankwise::op::Sum;

use crate::Outcome;
use crate::bench::{Bench, Buffers};

pub fn sizes(bench: &Bench<'_>, comm: &Comm) -> Outcome {
    let size = comm.size();
    for n in [1, 40, 500, 1024, 4096, 8000, 8192, 16_384, 65_536, 131_072, 524_288] {
        bench.compare(
            &format!("all_reduce, {} B", 8 * n),
            ("all_reduce", n),
            [n, 0],
            |it, _| comm.all_reduce(&mut it.a, Sum),
        )?;
    }
    for n in [1, 512, 8192, 131_072] {
        let compare = |name: &str, ours: &dyn Fn(&mut Buffers, usize) -> rankwise::Result<()>| {
            let case = format!("{name}, {} B", 8 * n);
            bench.compare(&case, (name, n), [n, n * size], |it, turn| ours(it, turn % size))
        };
        compare("broadcast", &|it, root| comm.broadcast(root, &mut it.a))?;
        compare("reduce", &|it, root| comm.reduce(root, &mut it.a, Sum))?;
        compare("gather", &|it, root| comm.gather_into(root, &it.a, Some(&mut it.b)))?;
        compare("scatter", &|it, root| comm.scatter_into(root, Some(&it.b), &mut it.a))?;
    }
    Ok(())
}
