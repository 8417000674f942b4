//! A write meets a full disk, a host that cannot see the folder, a kill, or another write.

use std::path::{Path, PathBuf};
use std::{env, fs};

use rankwise::{Comm, ErrorKind};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::harness::{Fallible, job};
use crate::hosts::{finishes, has_hosts, on_hosts};
use crate::shared_memory::may_mount;

cases![
    a_full_disk,
    a_host_cannot_see_the_folder,
    a_rank_is_killed,
    one_rank_cannot_write,
    two_writes_at_once
];

/// Each of three ranks gets stripes to write.
const LEN: usize = 5 << 20;

fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("files-{name}"));
    if !rankwise::__private::testing::is_rank() {
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
    }
    folder
}

fn files_in(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}

fn write_array(world: &Comm, path: &Path) -> rankwise::Result<()> {
    world.write_npy(path, &vec![2_u8; LEN])
}

/// Its first array is short.
fn write_archive(world: &Comm, path: &Path) -> rankwise::Result<()> {
    let mut archive = world.create_npz(path)?;
    archive.write("positions", &2_u8)?;
    archive.write("velocities", &vec![2_u8; LEN])?;
    archive.commit()
}

/// Checks that a long write fails with `cause` on this rank, and that nothing else is left of it.
fn fails(world: &Comm, path: &Path, cause: &[&str]) -> Fallible {
    let writes: [fn(&Comm, &Path) -> rankwise::Result<()>; 2] = [write_array, write_archive];
    for write in writes {
        let error = write(world, path).unwrap_err();
        let has = |part: &&str| error.to_string().contains(part);
        assert!(error.kind() == ErrorKind::Io && cause.iter().all(has), "{error}");
        assert!(has(&path.to_str().unwrap()) && files_in(path.parent().unwrap()) <= 1);
        world.barrier()?;
    }
    Ok(())
}

fn a_full_disk() {
    if !may_mount() {
        return;
    }
    let folder = folder("full");
    let script = "mount -t tmpfs -o size=10m,nr_inodes=5 none \"$0\" && exec \"$MPIEXEC\" \"$@\"";
    let launcher = ["unshare", "-m", "sh", "-c", script, folder.to_str().unwrap()];
    let ended = job(3).with(|launch| launch.launcher(launcher)).run(|world| {
        let path = &folder.join("state.npy");
        world.write_npy(path, &world.rank())?;
        fails(world, path, &["No space left"])?;
        assert_eq!(world.read_npy::<usize>(path)?, [world.rank()]);

        // The last inode goes to the marker.
        let other = folder.join("other");
        if world.rank() == 0 {
            fs::create_dir(&other)?;
            fs::write(other.join("file"), "")?;
        }
        fails(world, &other.join("state.npy"), &["No space left"])
    });
    ended.is_silent();
}

fn a_host_cannot_see_the_folder() {
    if !has_hosts() {
        return;
    }
    let folder = folder("unseen");
    let hide = format!("[ $rank != 2 ] || mount -t tmpfs none '{}'", folder.display());
    finishes(on_hosts("1,1,2", &[]).after(&hide), |world| {
        let (host, path) = (world.host()?, &folder.join("state.npy"));
        host.write_npy(path, &world.rank())?;
        fails(world, path, &["rank 2: ", "No such file"])?;
        assert_eq!(host.read_npy::<usize>(path)?, [world.rank()]);
        Ok(())
    });
}

fn limit_files(world: &Comm) -> Fallible {
    if world.rank() == 1 {
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
        setrlimit(
            Resource::Fsize,
            Rlimit { current: Some(LEN as u64), maximum: Some(LEN as u64) },
        )?;
    }
    Ok(())
}

/// The kernel kills rank 1 when it writes past a limit.
fn a_rank_is_killed() {
    let folder = folder("killed");
    let path = &folder.join("state.npy");
    let writes: [fn(&Comm, &Path) -> rankwise::Result<()>; 2] = [write_array, write_archive];
    for write in writes {
        let ended = job(3).within(20).run(|world| {
            world.write_npy(path, &world.rank())?;
            limit_files(world)?;
            Ok(write(world, path)?)
        });
        ended.fails(&[]);
        ended.check("a temporary file and its marker", |_| files_in(&folder) == 3);
        let ended = job(3).run(|world| {
            assert_eq!(world.read_npy::<usize>(path)?, [world.rank()]);
            Ok(world.write_npy(path, &1)?)
        });
        ended.is_silent();
        ended.check("no temporary file", |_| files_in(&folder) == 1);
    }
}

/// The write of one rank fails half way, past a limit.
fn one_rank_cannot_write() {
    let folder = folder("limited");
    let ended = job(3).after("trap '' XFSZ").run(|world| {
        let path = &folder.join("state.npy");
        world.write_npy(path, &world.rank())?;
        limit_files(world)?;
        fails(world, path, &["rank 1: ", "File too large"])?;
        assert_eq!(world.read_npy::<usize>(path)?, [world.rank()]);
        Ok(())
    });
    ended.is_silent();
}

/// The later one wins, and a reader gets one of the two whole.
fn two_writes_at_once() {
    let folder = folder("twice");
    let ended = job(2).run(|world| {
        let (alone, path) = (world.split(world.rank())?, &folder.join("state.npy"));
        world.write_npy(path, &vec![9_u8; 1 << 19])?;
        for _ in 0..20 {
            let written = alone.write_npy(path, &vec![world.rank() as u8; 1 << 20]);
            let read = alone.read_npy::<u8>(path);
            assert!(read.iter().all(|read| *read == vec![read[0]; 1 << 20]));
            assert!(read.err().is_none_or(|why| why.to_string().contains("was replaced")));
            assert!(world.any(written.is_ok())?);
        }
        Ok(())
    });
    ended.is_silent();
    ended.check("no temporary file", |_| files_in(&folder) == 1);
}
