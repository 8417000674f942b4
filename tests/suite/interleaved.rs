use std::fmt::Debug;

use rankwise::{Comm, Datatype, Distribution, ErrorKind, Interleaving, Settings};

use crate::common::*;

fn check<T: Datatype + PartialEq + Debug>(
    comm: &Comm,
    len: usize,
    make: impl Fn(u64) -> T,
) -> Outcome {
    let (all, junk) = (input(1, 0, len, &make), input(2, comm.rank(), len, &make));
    let mut values = junk.clone();
    comm.interleaved(len).for_each(|i| values[i] = all[i]);
    comm.all_gather_interleaved(&mut values)?;
    same(&values, &all);

    let cyclic =
        [3, 5000, usize::MAX].map(|block| Distribution::block_cyclic(len, comm.size(), block));
    for distribution in cyclic.into_iter().chain([Distribution::block(len, comm.size())]) {
        let (distribution, mut values) = (distribution?, junk.clone());
        distribution.indices(comm.rank()).for_each(|i| values[i] = all[i]);
        comm.all_gather_distributed(&distribution, &mut values)?;
        same(&values, &all);
    }
    Ok(())
}

#[rankwise::test(ranks = [1, 2, 3, 4, 5])]
fn both_forms_at_any_length(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        for form in [Interleaving::Auto, Interleaving::Packed, Interleaving::Strided] {
            let comm = comm.with_settings(Settings::new().interleaving(form))?;
            for len in [0, 1, 3, 60, 1001, 35_003] {
                check(&comm, len, whole)?;
            }
            check(&comm, 9001, |bits| [bits as u8; 3])?;
            check(&comm, 7, |bits| [bits; 5000])?;
            check(&comm, 7, |_| [0_u8; 0])?;
        }
        let (other, short) = (Distribution::block(4, 9)?, Distribution::block(5, comm.size())?);
        refused(
            comm.all_gather_distributed(&other, &mut [0; 4]),
            ErrorKind::Argument,
            &["9 ranks"],
        );
        refused(
            comm.all_gather_distributed(&short, &mut [0; 4]),
            ErrorKind::Argument,
            &["has 4", "is 5"],
        );
        Ok(())
    })
}
