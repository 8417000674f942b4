//! Rank r computes elements r, r + size, and so on. Then every rank gets them all.
//!
//! `mpirun -n 4 interleaved_gather --len 131072`

mod flags;

fn probability(i: usize) -> f64 {
    1.0 / ((i + 1) as f64 * (i + 2) as f64)
}

fn main() {
    rankwise::run(|world| {
        let [len] = flags::read([("--len", 131_072)])?;
        let mut v = vec![0.0; len];

        for i in world.interleaved(v.len()) {
            v[i] = probability(i);
        }
        world.all_gather_interleaved(&mut v)?;

        assert!((0..len).all(|i| v[i] == probability(i)));
        world.barrier()?;
        if world.rank() == 0 {
            let total: f64 = v.iter().sum();
            println!(
                "gathered {len} elements on {} ranks: total {total:.6}, all right",
                world.size()
            );
        }
        Ok(())
    });
}
