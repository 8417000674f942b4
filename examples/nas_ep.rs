//! The kernel EP of the NAS Parallel Benchmarks: draws Gaussian pairs, then sums and counts them.
//!
//! `mpirun -n 4 nas_ep --class S`. The classes are S, W and A.

use rankwise::op::Sum;

mod flags;
mod nas;

use nas::{Class, Random};

fn main() {
    rankwise::run(|world| {
        let [class] = flags::read([("--class", Class::S)])?;
        let (pairs, published): (u64, _) = match class {
            Class::S => (1 << 24, [-3247.83465203474, -6958.407078382297]),
            Class::W => (1 << 25, [-2863.319731645753, -6320.053679109499]),
            Class::A => (1 << 28, [-4295.875165629892, -15807.32573678431]),
        };
        let first = |rank: usize| pairs * rank as u64 / world.size() as u64;
        let own = first(world.rank())..first(world.rank() + 1);

        let mut random = Random::after(271_828_183, 2 * own.start);
        let (mut sums, mut bins) = ([0.0; 2], [0_u64; 10]);
        for _ in own {
            let (x, y) = (2.0 * random.draw() - 1.0, 2.0 * random.draw() - 1.0);
            let t = x * x + y * y;
            if t <= 1.0 {
                let scale = (-2.0 * t.ln() / t).sqrt();
                sums = [sums[0] + x * scale, sums[1] + y * scale];
                bins[(x.abs().max(y.abs()) * scale) as usize] += 1;
            }
        }

        world.batch().with(&mut sums, Sum).with(&mut bins, Sum).reduce(0)?;

        if world.rank() == 0 {
            println!("EP class {class} on {} ranks", world.size());
            println!("bins = {bins:?}");
            println!("sums = {} {}", sums[0], sums[1]);
            for (sum, published) in sums.into_iter().zip(published) {
                println!("{}", nas::verify(sum, published, 1e-8)?);
            }
        }
        Ok(())
    });
}
