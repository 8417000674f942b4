//! Inputs on which an MPI library gives a wrong answer or crashes. docs/mpi-faults.md lists them.

use rankwise::op::{Max, Min, MinLoc, Sum, WithRank};
use rankwise::{Comm, ErrorKind, Settings};

use crate::common::*;

#[rankwise::test(ranks = [2])]
fn right_values(world: &Comm) -> Outcome {
    on_every_path(world, |comm| {
        let rank = comm.rank();
        assert_eq!(comm.all_reduce_value([0_u8, 255][rank], Min)?, 0);
        assert_eq!(comm.all_reduce_value([7_u32, 4_000_000_000][rank], Max)?, 4_000_000_000);
        assert_eq!(comm.all_reduce_value([7, u64::MAX][rank], Max)?, u64::MAX);
        assert_eq!(comm.all_reduce_value([16384_i16; 67], Sum)?, [-32768; 67]);
        assert_eq!(comm.all_reduce_value([200_u8; 67], Sum)?, [144; 67]);
        assert_eq!(comm.all_reduce_value([i32::MAX; 67], Sum)?, [-2; 67]);
        assert_eq!(comm.all_reduce_value([1.5; 3], Sum)?, [3.0; 3]);
        for holder in 0..2 {
            let value = if rank == holder { f64::NAN } else { 1.0 };
            assert!(comm.all_reduce_value([value; 67], Min)?.iter().all(|least| least.is_nan()));
            assert!(comm.all_reduce_value(value as f32, Max)?.is_nan());
            assert_eq!(comm.all_reduce_value(WithRank { value, rank }, MinLoc)?.rank, holder);
            let zero: f64 = if rank == holder { -0.0 } else { 0.0 };
            assert!(comm.all_reduce_value(zero, Min)?.is_sign_negative());
            assert!(comm.all_reduce_value(zero, Max)?.is_sign_positive());
        }

        let mut ones = vec![1.0; 4096];
        comm.reduce(1, &mut ones, Sum)?;
        same(&ones, &[1.0 + rank as f64; 4096]);
        let ones = comm.start_reduce(1, vec![1.0; 4096], Sum)?.wait()?;
        same(&ones, &[1.0 + rank as f64; 4096]);

        let empty = &mut Vec::<u8>::new();
        comm.all_reduce(empty, Sum)?;
        comm.all_reduce_into(&Vec::new(), empty, Sum)?;
        comm.reduce(1, empty, Sum)?;
        comm.broadcast(1, empty)?;
        comm.all_gather_interleaved(empty)?;
        assert!(comm.all_gather(empty)?.is_empty() && comm.all_to_all(empty)?.is_empty());
        assert_eq!(comm.split(rank)?.all_gather_ragged(&[7])?.values(), [7]);
        Ok(())
    })
}

#[rankwise::test(ranks = [2])]
fn mismatches_are_errors(world: &Comm) -> Outcome {
    let paths = [(true, false), (true, true), (false, true)];
    for (node, check) in paths {
        let (comm, rank) =
            (world.with_settings(Settings::new().node(node).check(check))?, world.rank());
        if !check && !comm.report().to_string().contains("(the node path)") {
            println!("SKIPPED mismatches with checks off: the node path is not available here");
            continue;
        }
        let mut values = vec![1.0; [2, 4][rank]];
        refused(comm.broadcast(0, &mut values), ErrorKind::Mismatch, &["2 × f64", "4 × f64"]);
        for lengths in [[100_000, 100_001], [0, 4]] {
            let mut values = vec![1.0; lengths[rank]];
            let texts = lengths.map(|len| format!("{len} × f64"));
            refused(
                comm.all_reduce(&mut values, Sum),
                ErrorKind::Mismatch,
                &[&texts[0], &texts[1]],
            );
            assert!(values.iter().all(|&value| value == 1.0));
        }
        let outcome = if rank == 0 {
            comm.all_reduce(&mut 1.0, Sum)
        } else {
            comm.all_reduce(&mut 1_i64, Sum)
        };
        refused(outcome, ErrorKind::Mismatch, &["rank 0", "f64", "rank 1", "i64"]);
    }
    let comm = world.with_settings(Settings::new().node(false).check(false))?;
    let long = comm.all_reduce(&mut vec![1.0; 100_000 + comm.rank()], Sum);
    refused(long, ErrorKind::Mismatch, &["100000 × f64", "100001 × f64"]);
    Ok(())
}
