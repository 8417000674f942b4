//! Files of 256 MiB in the temporary folder, which all ranks must see.

use rankwise::Halo;

use crate::Outcome;
use crate::bench::Bench;

/// As in `baseline.c`.
const WHOLE: [usize; 2] = [4096, 8192];

pub fn files(bench: &Bench<'_>) -> Outcome {
    let (world, before) = (bench.world, std::env::current_dir()?);
    let folder = format!("rankwise-bench-{:x}", world.all_gather(&fastrand::u64(..))?[0]);
    let folder = std::env::temp_dir().join(folder);
    std::fs::create_dir_all(&folder)?;
    std::env::set_current_dir(&folder)?;

    let grid = world.grid([world.size() / 2, 2])?;
    let [rows, columns] = grid.block(WHOLE).map(|range| range.len() + 2);
    for (way, anew) in [("to a new file", 1), ("over the old file", 0)] {
        let len = WHOLE[0] * WHOLE[1] / world.size();
        bench.compare(
            &format!("rows, against C {way}"),
            ("file_rows", anew),
            [len, 0],
            |it, _| world.write_npy("ours.npy", &it.a),
        )?;
        let name = format!("blocks, against C {way}");
        bench.compare(&name, ("file_blocks", anew), [rows * columns, 0], |it, _| {
            grid.write_npy("ours.npy", WHOLE, Halo::new(1), &it.a)
        })?;
    }
    archives(bench)?;
    std::env::set_current_dir(before)?;
    world.barrier()?;
    Ok(if world.rank() == 0 { std::fs::remove_dir_all(folder) } else { Ok(()) }?)
}

/// Four arrays in one archive, against one `.npy` file of the same bytes.
fn archives(bench: &Bench<'_>) -> Outcome {
    const NAMES: [&str; 4] = ["a", "b", "c", "d"];
    let world = bench.world;
    let values = vec![1.0; WHOLE[0] * WHOLE[1] / world.size()];
    let write = |is_archive: bool| {
        if !is_archive {
            return world.write_npy("one.npy", &values);
        }
        let mut archive = world.create_npz("four.npz")?;
        for (name, part) in NAMES.iter().zip(values.chunks(values.len() / 4)) {
            archive.write(name, part)?;
        }
        archive.commit()
    };
    let read = |is_archive: bool| {
        if !is_archive {
            return world.read_npy::<f64>("one.npy").map(drop);
        }
        let archive = world.open_npz("four.npz")?;
        NAMES.iter().map(|name| archive.read::<f64>(name)).collect::<Result<Vec<_>, _>>().map(drop)
    };
    write(true).and(write(false))?;
    bench.alternate("writing an archive, against an .npy", |is_archive, turns| {
        (0..turns).try_for_each(|_| write(is_archive))
    })?;
    bench.alternate("reading an archive, against an .npy", |is_archive, turns| {
        (0..turns).try_for_each(|_| read(is_archive))
    })
}
