//! Files that NumPy would not write, paths of all kinds, and wrong arguments.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rankwise::ErrorKind::{Argument, Data, Io, Mismatch};
use rankwise::{Comm, Halo};

use crate::{Outcome, folder, names, on_root, refused};

fn header(descr: &str, shape: &str) -> Vec<u8> {
    let text = format!("{{'descr': {descr}, 'fortran_order': True, 'shape': {shape}}}\n");
    [b"\x93NUMPY\x02\x00", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat()
}

#[derive(Clone, Copy, rankwise::Datatype)]
#[repr(C)]
struct Three {
    items: [crate::Tally; 3],
}

#[rankwise::test(ranks = [2])]
fn each_is_refused_with_what_was_found(world: &Comm) -> Outcome {
    let path = &folder(world, "damaged")?.join("file.npy");
    let nested = |open: &str, depth| header(&open.repeat(depth), "()");
    let files: [(Vec<u8>, &str); 16] = [
        (Vec::new(), "it is empty"),
        (b"1.0, 2.0\n".into(), "it starts with \"1.0, 2.0\""),
        (b"\x93NUMPY\x09\x00".into(), "unknown version 9.0"),
        (b"\x93NUMPY\x01\x00\x40".into(), "ends inside its header"),
        (header("'<f8'", "(3,)")[..30].into(), "ends inside its header"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into(), "4294967295 bytes, but at most 65536"),
        (nested("[", 60_000), "nested too deeply"),
        (nested("['\\']', ", 40), "nested too deeply"),
        (header(&format!("['\\N{{'}}', {}", "[".repeat(40)), "()"), "nested too deeply"),
        (nested("{", 14), "nested too deeply"),
        (header("'<f8'", "(-3, '\x1b[2J')"), "not understood: {'descr': '<f8'"),
        (header("'<f99999999999999999999'", "()"), "dtype '<f9999"),
        (
            [header("'<f8'", "(3,)"), vec![0; 23]].concat(),
            "23 bytes of data, but the shape [3] needs 24",
        ),
        (header("'<f8'", "(1000000000000,)"), "needs 8000000000000"),
        (header("'<f8'", "(4294967296, 4294967296)"), "more than can be counted"),
        (
            header("[('', '|V9999999999999999999'), ('', '|V9999999999999999999')]", "()"),
            "dtype [(",
        ),
    ];
    for (bytes, found) in files {
        on_root(world, || fs::write(path, bytes))?;
        let outcome = world.read_npy::<f64>(path);
        assert!(outcome.as_ref().is_err_and(|it| !it.to_string().contains(char::is_control)));
        refused(outcome, Data, path, &[found]);
    }
    on_root(world, || fs::write(path, header("'<f8'", "(9999999999999, 9999999999999, 0)")))?;
    assert_eq!(world.read_npy::<f64>(path)?, []);

    on_root(world, || fs::write(path, header("'<f8'", "(3L, 0L)")))?;
    assert_eq!(world.npy_shape(path)?, [3, 0]);

    let huge = "[('items', [('cause', '|i1'), ('count', '<u4'), ('', '|V18446744073709551000')])]";
    on_root(world, || fs::write(path, header(huge, "()")))?;
    refused(world.read_npy::<Three>(path), Data, path, &["`items` has the shape [], not [3]"]);

    // No byte of a header may lead to a panic.
    let (whole, mut rng) =
        (header("[('cause', '|i1'), ('count', '>u4')]", "(2, 2)"), fastrand::Rng::with_seed(1));
    let (alone, own) = (world.split(world.rank())?, path.with_extension(world.rank().to_string()));
    for at in 0..whole.len() {
        let mut bytes = [whole.clone(), vec![5; 20]].concat();
        bytes[at] = *rng.choice(b"\0\xff'\\()[]{},:-0129.jN").unwrap();
        fs::write(&own, bytes)?;
        assert!(alone.read_npy::<crate::Tally>(&own).ok().is_none_or(|all| all.len() <= 4));
    }
    Ok(())
}

#[derive(Clone, Copy, rankwise::Datatype)]
#[repr(u8)]
enum Wall {
    Heated(#[allow(dead_code)] u32),
}

#[rankwise::test(ranks = [2])]
fn any_path_works_and_keeps_its_link_and_mode(world: &Comm) -> Outcome {
    let (folder, own) = (folder(world, "paths")?, [world.rank(); 2]);
    let (deep, long) = (folder.join(["d".repeat(200).as_str(); 9].join("/")), "n".repeat(255));
    on_root(world, || fs::create_dir_all(&deep))?;
    std::env::set_current_dir(&deep)?;
    let odd = ["a", "t12:30.dat", "ufs:x", "-", " 'a' \n\u{e9}", "./../up"].map(Path::new);
    for path in odd.into_iter().chain([Path::new(OsStr::from_bytes(b"\xff")), &deep.join(long)]) {
        world.write_npy(path, &[9_u8; 500])?;
        world.write_npy(path, &own)?;
        assert!(world.read_npy::<usize>(path)? == own && fs::metadata(path)?.len() == 128 + 32);
    }
    assert_eq!(names(&deep).len(), 7);

    on_root(world, || symlink("../up", "link").and(symlink("new", "dangling")))?;
    on_root(world, || fs::set_permissions("../up", fs::Permissions::from_mode(0o640)))?;
    for (link, target) in [("link", "../up"), ("dangling", "new")] {
        world.write_npy(link, &7_u8)?;
        assert!(fs::symlink_metadata(link)?.is_symlink() && world.read_npy::<u8>(target)? == [7]);
    }
    assert_eq!(fs::metadata("../up")?.permissions().mode() & 0o777, 0o640);
    Ok(())
}

#[rankwise::test(ranks = [3])]
fn mistakes_leave_the_old_file(world: &Comm) -> Outcome {
    let (folder, odd) = (folder(world, "mistakes")?, world.rank() == 1);
    let (path, pipe, other) =
        (&folder.join("old.npy"), &folder.join("pipe"), &folder.join("other"));
    world.write_npy(path, &world.rank())?;
    on_root(world, || std::process::Command::new("mkfifo").arg(pipe).status().map(drop))?;
    on_root(world, || fs::create_dir(other).and(symlink("loop", folder.join("loop"))))?;
    for (name, cause) in [
        ("missing/a.npy", "cannot open its folder: No such file"),
        ("old.npy/", "names no file"),
        ("other", "no regular file"),
        ("pipe", "no regular file"),
        ("loop", "symbolic links"),
        (&"n".repeat(256), "too long"),
    ] {
        refused(world.write_npy(folder.join(name), &1), Io, &folder.join(name), &[cause]);
    }
    refused(world.read_npy::<u8>(pipe), Io, pipe, &["no regular file"]);
    refused(world.read_npy::<u8>(folder.join("old")), Io, path, &["No such file", "Did you mean"]);
    refused(world.npy_shape(other.join("a")), Io, other, &["No such file"]);
    refused(world.write_npy(if odd { pipe } else { path }, &1), Mismatch, path, &["pipe"]);
    let table = ndarray::Array2::<u8>::zeros((1, 2 + usize::from(odd)));
    refused(
        world.write_npy(path, &table),
        Mismatch,
        Path::new(""),
        &["further axes [2]", "further axes [3]"],
    );

    let (grid, nowhere) = (world.grid([3])?, Path::new(""));
    let write = |whole, len| grid.write_npy(path, [whole], Halo::new(1), &vec![0; len]);
    refused(write(3 + usize::from(odd), 3), Mismatch, nowhere, &["rank 1: ", "[3]", "[4]"]);
    refused(write(3, 3 + usize::from(odd)), Argument, nowhere, &["do not tile", "[1, 2, 1]"]);
    refused(write(usize::MAX, 3), Argument, nowhere, &["too large"]);
    refused(world.write_npy(path, &[[0_u8; 0]; 2]), Argument, nowhere, &["without bytes"]);
    refused(world.write_npy(path, &Wall::Heated(1)), Argument, nowhere, &["enums with fields"]);
    refused(world.read_npy::<Wall>(path), Argument, nowhere, &["enums with fields"]);

    // One rank sees another folder, and then another file in it.
    std::env::set_current_dir(if odd { other } else { &folder })?;
    let path = Path::new("old.npy");
    refused(world.write_npy(path, &1), Io, path, &["rank 1: ", "that rank 0 has made"]);
    refused(world.read_npy::<usize>(path), Io, path, &["rank 1: ", "No such file"]);
    world.write_npy(other.join(path), &0_usize)?;
    refused(world.read_npy::<usize>(path), Data, path, &["rank 1: ", "another file"]);
    assert_eq!(world.read_npy::<usize>(folder.join(path))?, [world.rank()]);
    assert_eq!(names(&folder), ["loop", "old.npy", "other", "pipe"]);
    Ok(())
}
