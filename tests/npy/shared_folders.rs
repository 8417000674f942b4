//! Folders that other hosts, other users and many files share. `ci/helpers/nfs` runs these on two NFS clients.

use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use rankwise::Comm;
use rustix::fs::{Gid, Uid, XattrFlags, getxattr, setxattr};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use crate::{Outcome, folder, names, on_root};

#[rankwise::test(ranks = [4])]
fn what_was_just_written_is_read(world: &Comm) -> Outcome {
    let folder = folder(world, "fresh")?;
    let backwards = world.split_by(Some(0), world.size() - world.rank())?.expect("it has a colour");
    let (path, latest) = (&folder.join("state"), &folder.join("latest"));
    // Every host now remembers that the names are missing.
    assert!(!path.exists() && !latest.exists());
    world.barrier()?;
    for turn in 0..6 {
        let [writers, readers] = [turn % 2, turn / 2 % 2].map(|at| [world, &backwards][at]);
        writers.write_npy(path, &[turn; 3])?;
        assert_eq!(readers.read_npy::<usize>(path)?, [turn; 3]);
        assert_eq!(readers.npy_shape(path)?, [12]);

        // With another link the old file stays valid, so that a host can go on using it.
        on_root(world, || {
            fs::read_dir(&folder)?;
            fs::hard_link(path, folder.join(turn.to_string()))?;
            symlink(turn.to_string(), folder.join("next"))?;
            fs::rename(folder.join("next"), latest)
        })?;
        assert_eq!(readers.read_npy::<usize>(latest)?, [turn; 3]);
    }
    Ok(())
}

#[rankwise::test(ranks = [4])]
fn so_is_what_lies_in_a_new_folder(world: &Comm) -> Outcome {
    let folder = folder(world, "new folders")?;
    for turn in 0..2 {
        let (inner, latest) = (folder.join(turn.to_string()), folder.join("latest"));
        assert!(!inner.exists());
        on_root(world, || {
            // A client of NFS 3 notices a new name only by its folder's time, so the server's clock must tick.
            thread::sleep(Duration::from_millis(30));
            fs::create_dir(&inner)?;
            symlink(&inner, folder.join("next"))?;
            fs::rename(folder.join("next"), &latest)
        })?;
        world.write_npy(inner.join("state"), &turn)?;
        assert_eq!(world.read_npy::<i32>(latest.join("state"))?, [turn]);
    }
    Ok(())
}

/// The arrays end inside pages, in stripes of different ranks.
#[rankwise::test(ranks = [4])]
fn hosts_do_not_spoil_the_pages_between_arrays(world: &Comm) -> Outcome {
    let path = &folder(world, "pages")?.join("state.npz");
    let own = |name: usize| vec![[(name + world.rank()) as u8 + 1; 1001]; [1500, 3, 0, 1100][name]];
    let mut state = world.create_npz(path)?;
    (0..4).try_for_each(|name| state.write(&name.to_string(), &own(name)))?;
    state.commit()?;
    let state = world.open_npz(path)?;
    for name in 0..4 {
        assert!(state.read::<[u8; 1001]>(&name.to_string())? == own(name));
    }
    Ok(())
}

#[rankwise::test(ranks = [2])]
fn only_rank_0_reads_a_header(world: &Comm) -> Outcome {
    let folder = folder(world, "header")?;
    world.write_npy(folder.join("a.npy"), &1)?;
    std::env::set_current_dir(if world.rank() == 0 { &folder } else { Path::new("/") })?;
    assert_eq!(world.npy_shape("a.npy")?, [2]);
    assert_eq!(world.list_arrays("a.npy")?[0].shape, [2]);
    Ok(())
}

#[rankwise::test(ranks = [1])]
fn the_folder_is_listed_only_after_a_write_that_did_not_end(world: &Comm) -> Outcome {
    let folder = folder(world, "listing")?;
    let path = &folder.join("a");
    std::mem::forget(world.create_npz(path)?);
    let [marker, leftover] = <[String; 2]>::try_from(names(&folder)).expect("two files");
    fs::remove_file(folder.join(&marker))?;
    world.write_npy(path, &1)?;
    assert_eq!(names(&folder), [&leftover, "a"]);
    fs::write(folder.join(marker), "")?;
    world.write_npy(path, &1)?;
    assert!(!names(&folder).contains(&leftover));
    Ok(())
}

const NOBODY: u32 = 65534;
const ACCESS: &str = "system.posix_acl_access";

/// `user::rw-, user:nobody:rw-, group::---, mask::rw-, other::---`, as Linux stores it.
fn list_for_nobody() -> Vec<u8> {
    let entries: [(u16, u16, u32); 5] =
        [(1, 6, !0), (2, 6, NOBODY), (4, 0, !0), (16, 6, !0), (32, 0, !0)];
    let mut list = 2_u32.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        list.extend([&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    list
}

/// The owner, the group, the mode, and the access list in either form.
fn rights(path: &str) -> (u32, u32, u32, Vec<Vec<u8>>) {
    let list = |name| {
        let mut room = [0; 4096];
        getxattr(path, name, &mut room).ok().map(|len| room[..len].to_vec())
    };
    let it = fs::metadata(path).unwrap();
    (
        it.uid(),
        it.gid(),
        it.mode() & 0o777,
        [ACCESS, "system.nfs4_acl"].into_iter().filter_map(list).collect(),
    )
}

#[rankwise::test(ranks = [1])]
fn an_overwrite_gives_nobody_more_access(world: &Comm) -> Outcome {
    if !rustix::process::geteuid().is_root() {
        assert!(std::env::var_os("RANKWISE_EXPECT_ALL").is_none(), "this test needs root");
        return Ok(
            std::io::stderr().write_all(b"SKIPPED a test of access rights: it needs root\n")?
        );
    }
    std::env::set_current_dir(folder(world, "access")?)?;
    let set_mode = |path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode));
    let set_list = |path, name| setxattr(path, name, &list_for_nobody(), XattrFlags::empty());
    for (name, mode) in
        [("listed", 0o600), ("plain", 0o640), ("theirs", 0o600), ("group", 0o646), ("blind", 0o622)]
    {
        fs::write(name, "")?;
        set_mode(name, mode)?;
    }
    chown("theirs", Some(NOBODY), Some(NOBODY))?;
    // NFS 4 has lists of its own form, which every file has.
    let has_lists =
        set_list("listed", ACCESS).and(set_list(".", "system.posix_acl_default")).is_ok();
    assert!(has_lists || !rights("listed").3.is_empty());
    for name in ["listed", "plain", "theirs"] {
        let before = rights(name);
        world.write_npy(name, &1)?;
        assert_eq!(rights(name), before, "{name}");
        world.create_npz(name)?.commit()?;
        assert_eq!(rights(name), before, "{name}");
    }

    // This file is made while the archive is open.
    let late = world.create_npz("late")?;
    fs::write("late", "")?;
    set_mode("late", 0o600)?;
    late.commit()?;
    assert_eq!(rights("late").2, 0o600);

    // This user may write the files, but cannot give new ones their group.
    set_mode(".", 0o777)?;
    let names = if has_lists { &["group", "blind", "listed"][..] } else { &["group"] };
    set_thread_groups(&[])?;
    set_thread_res_gid(Gid::from_raw(NOBODY), Gid::from_raw(NOBODY), Gid::ROOT)?;
    set_thread_res_uid(Uid::from_raw(NOBODY), Uid::from_raw(NOBODY), Uid::ROOT)?;
    let written = names.iter().try_for_each(|name| world.write_npy(name, &1));
    set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT)?;
    written?;
    assert_eq!(
        (rights("group").1, rights("group").2),
        (NOBODY, if has_lists { 0o644 } else { 0o600 })
    );
    assert_eq!((rights("listed").2, rights("blind").2), (0o600, 0o622));
    Ok(())
}
