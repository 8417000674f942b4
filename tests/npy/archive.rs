//! Archives: against NumPy in both directions, stored, damaged and misused.

use std::fs;
use std::path::Path;

use rankwise::ErrorKind::{Argument, Data, Io, Mismatch, State};
use rankwise::{Comm, Halo};

use crate::{
    CUBE, Outcome, Step, block, folder, names, numpy, on_root, quarter, refused, share, step,
};

fn write_state(world: &Comm, path: &Path) -> rankwise::Result<()> {
    let grid = world.balanced_grid()?;
    let mut state = world.create_npz(path)?;
    state.write("steps", &share(world, 7, step))?;
    state.write_blocks("fields/größe", &grid, CUBE, Halo::new(1), &block(&grid))?;
    state.write("none", &[0_u8; 0])?;
    state.write_value("step", &42_u64)?;
    state.write_value("last", &step(6))?;
    state.write_value("sides", &[1.5, 2.5])?;
    state.commit()
}

/// Wrong values panic, and errors are returned.
fn read_state(world: &Comm, path: &Path) -> rankwise::Result<()> {
    let (state, grid) = (world.open_npz(path)?, world.balanced_grid()?);
    assert_eq!(state.read::<Step>("steps")?, share(world, 7, step));
    assert_eq!(state.read::<f64>("fields/größe")?, share(world, 60, quarter));
    let mut cells = block(&grid).map(|_| -1.0);
    state.read_blocks("fields/größe", &grid, CUBE, Halo::new(1), &mut cells)?;
    assert_eq!(cells, block(&grid));
    assert_eq!(state.read::<u8>("none")?, []);
    assert_eq!(state.read_value::<usize>("step")?, 42);
    assert_eq!(state.read_value::<Step>("last")?, step(6));
    assert_eq!(state.read_value::<[f64; 2]>("sides")?, [1.5, 2.5]);
    Ok(())
}

/// The fixtures must stay as they are: users have such files.
#[rankwise::test(ranks = [1, 4, 6])]
fn stored_archives_open_and_numpy_reads_ours(world: &Comm) -> Outcome {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/npy/fixtures");
    let folder = &folder(world, "our archive")?;
    write_state(world, &folder.join("state.npz"))?;
    numpy(world, "check-archive", folder)?;
    on_root(world, || {
        assert!(fs::read(stored.join("state.npz"))? == fs::read(folder.join("state.npz"))?);
        Ok(())
    })?;
    read_state(world, &stored.join("state.npz"))?;

    let listed = world.list_arrays(stored.join("state.npz"))?;
    let listed =
        Vec::from_iter(listed.iter().map(|it| (&it.name[..], &it.shape[..], &it.dtype[..])));
    assert_eq!(
        listed[1..4],
        [("fields/größe", &CUBE[..], "<f8"), ("none", &[0], "|u1"), ("step", &[], "<u8")]
    );
    assert!(listed.len() == 6 && listed[0].2.starts_with("[('alive', '|b1'), "), "{listed:?}");
    let listed = world.list_arrays(stored.join("blocks.npy"))?;
    assert!(listed.len() == 1 && listed[0].shape == CUBE && listed[0].dtype == "<f8");
    Ok(())
}

#[rankwise::test(ranks = [1, 4, 7])]
fn we_read_numpys_archives(world: &Comm) -> Outcome {
    let folder = &folder(world, "their archives")?;
    if !numpy(world, "write-archives", folder)? {
        return Ok(());
    }
    for name in ["savez.npz", "savez_compressed.npz"] {
        read_state(world, &folder.join(name))?;
        // In Fortran order a rank's share is several boxes, with gaps between their runs.
        let large = world.open_npz(folder.join(name))?.read::<u32>("large")?;
        assert!(large == share(world, 300 * 90 * 5, |at| at as u32));
    }
    let path = &folder.join("odd.npz");
    let archive = world.open_npz(path)?;
    refused(archive.read::<u8>("bzip2"), Data, path, &["\"bzip2\"", "np.savez_compressed"]);
    refused(archive.read::<u8>("notes"), Data, path, &["no array \"notes\", only [\"bzip2\", "]);
    refused(archive.read_value::<u8>("pair"), Data, path, &["shape [2], and is not one value"]);
    let claim = || refused(archive.read::<u8>("claim"), Data, path, &["\"claim\"", "fewer bytes"]);
    assert!(allocation_counter::measure(claim).bytes_max < 1 << 20);
    Ok(())
}

#[rankwise::test(ranks = [2], timeout = 400)]
fn no_damaged_byte_gives_a_wrong_value(world: &Comm) -> Outcome {
    let folder = folder(world, "damaged archive")?;
    let (path, own) = (&folder.join("state.npz"), &folder.join(world.rank().to_string()));
    let mut state = world.create_npz(path)?;
    state.write("x", &[0.5; 3])?;
    state.write_value("step", &42_u64)?;
    state.commit()?;
    let mut whole = if world.rank() == 0 { fs::read(path)? } else { Vec::new() };
    world.broadcast_ragged(0, &mut whole)?;

    let alone = world.split(world.rank())?;
    let read = || {
        let state = alone.open_npz(own)?;
        assert_eq!((state.read::<f64>("x")?, state.read_value::<u64>("step")?), (vec![0.5; 6], 42));
        rankwise::Result::Ok(())
    };
    // The first member follows a record of 35 bytes, and has a header of 128.
    let member = 35..35 + 128 + 48;
    for at in world.interleaved(whole.len()) {
        let mut bytes = whole.clone();
        bytes[at] ^= 1 << (at % 8);
        fs::write(own, bytes)?;
        let outcome = read();
        if member.contains(&at) {
            refused(outcome, Data, own, &["array \"x\""]);
        }
        if at % 16 < 2 {
            fs::write(own, &whole[..at])?;
            refused(read(), Data, own, &["cut short"]);
        }
    }

    // Only the last rank reads this byte.
    whole[member.end - 1] ^= 1;
    on_root(world, || fs::write(path, &whole))?;
    let (state, cause) = (world.open_npz(path)?, ["array \"x\"", "its checksum is wrong"]);
    refused(state.read::<f64>("x"), Data, path, &cause);
    let line = world.grid([2])?;
    refused(state.read_blocks("x", &line, [6], Halo::new(0), &mut [0.0; 3]), Data, path, &cause);
    assert_eq!(state.read_value::<u64>("step")?, 42);
    Ok(())
}

#[rankwise::test(ranks = [3])]
fn nothing_is_replaced_without_a_commit_or_after_a_mistake(world: &Comm) -> Outcome {
    let (folder, odd, nowhere) = (folder(world, "misuse")?, world.rank() == 1, Path::new(""));
    let path = &folder.join("state.npz");
    write_state(world, path)?;
    let old = world.open_npz(path)?;
    world.create_npz(path)?.write_value("step", &43)?;

    let alone = world.split(world.rank())?.grid([1])?;
    type Mistake<'a> = &'a dyn Fn(&mut rankwise::NpzWriter) -> rankwise::Result<()>;
    let mistakes: [(Mistake<'_>, _, &str); 5] = [
        (&|it| it.write("step", &1), Argument, "has an array \"step\" already"),
        (&|it| it.write(if odd { "x" } else { "y" }, &1), Mismatch, "rank 1 has the array \"x\""),
        (&|it| it.write_value("time", &odd), Mismatch, "\"time\" differs from that of rank 0"),
        (&|it| if odd { it.write("x", &1.0) } else { it.write("x", &1) }, Mismatch, "f64"),
        (&|it| it.write_blocks("x", &alone, [1], Halo::new(0), &1), Argument, "other ranks"),
    ];
    for (mistake, kind, cause) in mistakes {
        let mut state = world.create_npz(path)?;
        state.write_value("step", &43)?;
        refused(mistake(&mut state), kind, nowhere, &[cause]);
        refused(state.write("z", &1), State, path, &["an earlier error"]);
        refused(state.commit(), State, path, &["an earlier error"]);
    }
    for name in ["", "../x", "/x", "a\\b", "a\0b", "x.npy", &"n".repeat(256)] {
        refused(
            world.create_npz(path)?.write(name, &1),
            Argument,
            nowhere,
            &["cannot be the name"],
        );
    }
    let [first, second] = [world.create_npz(path)?, world.create_npz(folder.join("b"))?];
    refused(if odd { first.commit() } else { second.commit() }, Mismatch, path, &["the archive"]);
    read_state(world, path)?;

    refused(old.read::<u8>(if odd { "none" } else { "step" }), Mismatch, path, &["\"none\""]);
    refused(world.open_npz(folder.join("state")), Io, path, &["No such file", "Did you mean"]);
    refused(world.read_npy::<u8>(path), Data, path, &["use open_npz"]);
    world.create_npz(path)?.commit()?;
    assert_eq!(world.list_arrays(path)?, []);
    world.write_npy(path, &1)?;
    refused(world.open_npz(path), Data, path, &["use read_npy"]);
    Ok(())
}

#[rankwise::test(ranks = [2])]
fn a_dropped_archive_leaves_no_file_and_an_open_one_stays_whole(world: &Comm) -> Outcome {
    let folder = folder(world, "dropped")?;
    let path = &folder.join("state.npz");
    write_state(world, path)?;
    world.create_npz(path)?.write_value("step", &43)?;
    on_root(world, || {
        assert_eq!(names(&folder), ["state.npz"]);
        fs::hard_link(path, folder.join("kept"))
    })?;
    let old = world.open_npz(path)?;
    world.create_npz(path)?.commit()?;
    assert_eq!(old.read_value::<u64>("step")?, 42);
    refused(world.open_npz(path)?.read::<u8>("step"), Data, path, &["no array"]);
    Ok(())
}
