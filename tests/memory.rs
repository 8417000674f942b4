//! Allocations, extra memory, leaks, and lengths past 2³¹.

use rankwise::op::{self, BitXor, Max, Sum};
use rankwise::{Comm, Halo, Ragged, Settings};

type Outcome = rankwise::Result<()>;

/// A figure of this process from `/proc/self/status`, in KiB.
fn status(key: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

fn unchecked(world: &Comm, node: bool) -> rankwise::Result<Comm> {
    world.with_settings(Settings::new().check(false).node(node))
}

#[rankwise::test(ranks = [1, 2, 3])]
fn a_repeated_call_allocates_nothing(world: &Comm) -> Outcome {
    for (node, len) in [(true, 12), (true, 60_000), (false, 12), (false, 60_000)] {
        let (comm, rank, size) = (unchecked(world, node)?, world.rank(), world.size());
        let (next, before) = ((rank + 1) % size, (rank + size - 1) % size);
        let (mut a, mut b, mut all) = (vec![0.0; len], vec![0.0; len], vec![0.0; len * size]);
        let (mut owned, mut parts, mut swapped) = (Some(a.clone()), Ragged::new(), Ragged::new());
        let mut plan = comm.plan_all_reduce(a.clone(), Sum)?;
        let needed = Vec::from_iter((0..len).map(|at| at * 7 % (len * size)));
        let (mut ghosts, mut particles) = (comm.ghosts(len, &needed)?, vec![0_u8; len]);
        let (mut neighbors, mut exact) =
            (comm.neighbors([(next, 1), (rank, len - 2), (next, 1)])?, Vec::new());
        let line = comm.grid([size])?;
        let mut transpose = line.transpose([len / 2, 2 * size], [0, 1], [1, 0])?;
        let mut halo = line.halo_fields(&[4, len / 4], 2, Halo::new(1).periodic([true]))?;
        let (shares, mut learnt) = (vec![len / size; size], Vec::new());
        let mut round = || -> Outcome {
            comm.all_reduce(&mut a, Sum)?;
            comm.all_reduce_into(&a, &mut b, Max)?;
            comm.all_reduce_value([1.0, 2.0], op::min_by_key(|pair: &[f64; 2]| pair[0]))?;
            comm.reduce(size - 1, &mut a, Sum)?;
            comm.batch()
                .with(&mut a, Sum)
                .with(&mut b, op::from_fn(move |a: f64, b| a + b * len as f64))
                .with(&mut 1, Max)
                .all_reduce()?;
            comm.all_gather_interleaved(&mut a)?;
            comm.broadcast(0, &mut a)?;
            comm.scan(&mut a, Sum)?;
            comm.reduce_scatter_into(&all, &mut a, Sum)?;
            comm.all_gather_into(&a, &mut all)?;
            comm.gather_into(0, &a, Some(&mut all))?;
            comm.scatter_into(0, Some(&all), &mut a)?;
            comm.all_to_all_into(&a, &mut b)?;
            comm.all_gather_ragged_into(&a[rank..], &mut parts)?;
            comm.all_to_all_ragged_into(&parts, &mut swapped)?;
            transpose.forward(&a, &mut b)?;
            halo.exchange(&mut [&mut a, &mut b])?;
            halo.accumulate(&mut [&mut a, &mut b], Max)?;
            ghosts.forward(&a, &mut b)?;
            ghosts.reverse(&b, &mut a, Max)?;
            neighbors.forward(&a, &mut b)?;
            neighbors.start_reverse(&b)?;
            neighbors.finish_reverse(&mut a)?;
            exact.clear();
            comm.all_to_all_counted(&a, &shares, &mut exact, &mut learnt)?;
            comm.migrate(&mut particles, |_| next)?;
            comm.all_to_all_counted(&a, &shares, &mut b, &shares)?;
            comm.all_gather_counted(&a[rank..], &mut all, &mut learnt)?;
            comm.send_receive_into(next, before, 0, &a, &mut b)?;
            let request = comm.start_send(next, 0, owned.take().unwrap())?;
            comm.receive_ragged_into(before, 0, &mut b)?;
            owned = Some(comm.start_all_reduce(request.wait()?, Max)?.wait()?);
            plan.start()?;
            plan.wait().map(drop)
        };
        (0..3).try_for_each(|_| round())?;
        // A rank that is kept waiting for 0.2 s allocates a question, so take the best round.
        let counts = [(); 3].map(|()| allocation_counter::measure(|| round().unwrap()).count_total);
        assert_eq!(counts.iter().min(), Some(&0), "node {node}, {len} elements: {counts:?}");
    }
    Ok(())
}

#[rankwise::test(ranks = [2])]
fn a_scope_copies_nothing(world: &Comm) -> Outcome {
    let (comm, peer) = (unchecked(world, true)?, 1 - world.rank());
    let (a, mut b) = (vec![1.0; 1 << 20], vec![0.0; 1 << 20]);
    let swap = || comm.scope(|s| s.send(peer, 0, &a).and(s.receive_into(peer, 0, &mut b))).unwrap();
    let bytes = allocation_counter::measure(swap).bytes_max;
    assert!(bytes < 16 << 10 && a == b, "{bytes} bytes");
    Ok(())
}

#[cfg(feature = "serde")]
#[rankwise::test(ranks = [2])]
fn a_broadcast_of_an_object_makes_one_copy(world: &Comm) -> Outcome {
    const BYTES: usize = 16 << 20;
    let whole = || (vec![0.5; BYTES / 8], String::from("after the numbers"));
    let mut value = if world.rank() == 0 { whole() } else { Default::default() };
    let before = status("VmRSS");
    world.broadcast_object(0, &mut value)?;
    // A receiver's own value is no copy.
    let copies = ((status("VmHWM") - before) << 10) as f64 / BYTES as f64 - world.rank() as f64;
    assert!(copies < 1.25 && value == whole(), "{copies} copies");
    Ok(())
}

#[rankwise::test(ranks = [2, 3])]
fn extra_memory_stays_under_16_mib(world: &Comm) -> Outcome {
    // 48 MiB each, in large elements, so that a debug build is quick.
    let len = 6 * 1024;
    let (mut a, mut b) = (vec![[1_u64; 1024]; len], vec![[2_u64; 1024]; len]);
    // Intel MPI's own buffers in shared memory become resident as it goes round them.
    let is_intel = rankwise::__private::testing::library().starts_with("Intel");
    let peak = || status("VmHWM") - if is_intel { status("RssShmem") } else { 0 };
    let before = peak();
    for node in [true, false] {
        let (comm, part) = (unchecked(world, node)?, len / world.size());
        comm.all_reduce(&mut a, Sum)?;
        comm.reduce(1, &mut a, BitXor)?;
        comm.batch().with(&mut a, Sum).with(&mut 1, Max).reduce(0)?;
        comm.all_gather_interleaved(&mut a)?;
        comm.broadcast(1, &mut a)?;
        comm.scan(&mut a, Sum)?;
        comm.reduce_scatter_into(&a, &mut b[..part], Sum)?;
        comm.gather_into(1, &a[..part], Some(&mut b))?;
        comm.scatter_into(1, Some(&a), &mut b[..part])?;
        comm.all_gather_into(&a[..part], &mut b)?;
        comm.all_to_all_into(&a, &mut b)?;
        comm.grid([comm.size()])?
            .transpose([64 * comm.size(), len / 64], [0, 1], [1, 0])?
            .forward(&a, &mut b)?;
        a = comm.start_all_reduce(a, Sum)?.wait()?;
    }
    let strided = Settings::new().interleaving(rankwise::Interleaving::Strided);
    world.with_settings(strided)?.all_gather_interleaved(&mut a)?;
    // Its results take the place of `b`.
    drop(b);
    let halves = a.chunks(len / 2).map(|half| ((world.rank() + 1) % world.size(), half));
    assert_eq!(world.sparse_exchange(halves)?.len(), 2);
    let extra = peak().saturating_sub(before);
    assert!(extra < 16 << 10, "{extra} KiB");
    Ok(())
}

/// MPI's scan keeps several copies of its input, and a rank that runs ahead adds more.
#[rankwise::test(ranks = [2, 3])]
fn a_scan_takes_at_most_half_of_that(world: &Comm) -> Outcome {
    let mut a = vec![[1_u64; 1024]; 2 * 1024];
    let before = status("VmHWM");
    world.scan(&mut a, Sum)?;
    assert!(a.iter().all(|element| element[1023] == world.rank() as u64 + 1));
    world.exclusive_scan(&mut a, Sum)?;
    let extra = status("VmHWM") - before;
    assert!(extra < 8 << 10, "{extra} KiB");
    Ok(())
}

#[rankwise::test(ranks = [2])]
fn thousands_of_communicators_leak_nothing(world: &Comm) -> Outcome {
    // More than MPICH's 2,048 ids in each batch.
    let batch = || {
        for turn in 0..2100 {
            let comm = world.split(world.rank() * (turn % 2))?;
            assert_eq!(comm.all_reduce_value(1_u8, Sum)?, 2 - (turn % 2) as u8);
            comm.start_barrier()?.wait()?;
        }
        Outcome::Ok(())
    };
    batch()?;
    let before = status("VmRSS");
    let heap = allocation_counter::measure(|| batch().unwrap()).bytes_current;
    let grown = status("VmRSS").saturating_sub(before);
    assert!(heap < 8 << 10 && grown < 1 << 10, "{heap} bytes on the heap, {grown} KiB in all");
    Ok(())
}

#[rankwise::test(ranks = [2])]
fn the_memory_of_one_large_migration_returns(world: &Comm) -> Outcome {
    let other = 1 - world.rank();
    // The buffers of the first size are kept for a while, and those of the second are not.
    for mib in [20, 80] {
        let steps = || {
            world.migrate(&mut vec![[0_u64; 128]; mib << 10], |_| other).unwrap();
            for _ in 0..100 {
                world.migrate(&mut vec![[0_u64; 128]; 3], |_| other).unwrap();
            }
        };
        let kept = allocation_counter::measure(steps).bytes_current;
        assert!(kept < 4 << 20, "{kept} bytes are left of {mib} MiB");
    }
    Ok(())
}

#[rankwise::test(ranks = [2], timeout = 400)]
fn lengths_past_two_gibibytes(world: &Comm) -> Outcome {
    const LEN: usize = (1 << 31) + 8;
    let free = std::fs::read_to_string("/proc/meminfo").unwrap();
    let free = free.lines().find_map(|line| line.strip_prefix("MemAvailable:")).unwrap();
    if world.any(free.split_whitespace().next().unwrap().parse::<usize>().unwrap() < 8 << 20)? {
        let line = b"SKIPPED lengths_past_two_gibibytes: it needs 8 GiB of free memory\n";
        std::io::Write::write_all(&mut std::io::stderr(), line).unwrap();
        return Ok(());
    }
    let (comm, rank) = (unchecked(world, true)?, world.rank());
    let marks = [0, 1 << 30, (1 << 31) - 1, 1 << 31, LEN - 1];
    let mut data = vec![0_u8; LEN];
    let mark =
        |data: &mut [u8], base: u8| (base..).zip(marks).for_each(|(value, at)| data[at] = value);
    let marked = |data: &[u8]| (data.len(), marks.map(|at| data[at]));

    for comm in [&comm, &unchecked(world, false)?] {
        mark(&mut data, 10 * rank as u8);
        comm.broadcast(1, &mut data)?;
        assert_eq!(marked(&data), (LEN, [10, 11, 12, 13, 14]));
    }
    // In words, which MPI adds itself: a debug build of our kernel would take a minute.
    let mut words = vec![0_u64; LEN / 8];
    marks.iter().for_each(|at| words[at / 8] = 5);
    unchecked(world, false)?.reduce(1, &mut words, Sum)?;
    assert_eq!(marks.map(|at| words[at / 8]), [5 + 5 * rank as u64; 5]);
    drop(words);

    mark(&mut data, 20);
    if rank == 0 {
        comm.send(1, 0, &data)?;
        comm.gather_ragged(1, &data)?;
    } else {
        mark(&mut data, 0);
        assert_eq!(comm.probe::<u8>(0, 0)?.len, LEN);
        comm.receive_into(0, 0, &mut data)?;
        assert_eq!(marked(&data), (LEN, [20, 21, 22, 23, 24]));
        drop(data);
        let all = comm.gather_ragged(1, &[7_u8, 8])?.unwrap();
        assert_eq!((marked(all.part(0)), all.part(1)), ((LEN, [20, 21, 22, 23, 24]), &[7, 8][..]));
    }
    Ok(())
}

/// The cells are never touched, and so take no memory.
#[cfg(feature = "npy")]
#[rankwise::test(ranks = [2], timeout = 400)]
fn a_file_past_four_gibibytes_takes_little_memory(world: &Comm) -> Outcome {
    const WHOLE: [usize; 2] = [(1 << 12) + 2, 1 << 17];
    let name = format!(
        "{}/large-{}.npy",
        env!("CARGO_TARGET_TMPDIR"),
        world.all_gather(&std::process::id())?[0]
    );
    let (grid, rank) = (world.grid([1, 2])?, world.rank());
    let mut cells = vec![0_u64; WHOLE[0] * WHOLE[1] / 2];
    *cells.last_mut().unwrap() = 1 + rank as u64;
    let before = status("VmHWM");
    grid.write_npy(&name, WHOLE, Halo::new(0), &cells)?;
    assert!(status("VmHWM") - before < 32 << 10, "{} KiB more", status("VmHWM") - before);
    let check = |read: &dyn Fn() -> rankwise::Result<Vec<u64>>| {
        let before = status("VmRSS");
        let read = read()?;
        assert!(status("VmHWM") - before < (read.len() >> 7) + (32 << 10));
        let marks = [read[read.len() - WHOLE[1] / 2 - 1], read[read.len() - 1]];
        assert_eq!(marks, [[0, 0], [1, 2]][rank]);
        world.agree(if rank == 0 { std::fs::remove_file(&name) } else { Ok(()) })
    };
    check(&|| world.read_npy(&name))?;

    // The value lies past 4 GiB, and the array is longer than that.
    let write = || {
        let mut archive = world.create_npz(&name)?;
        archive.write_blocks("cells", &grid, WHOLE, Halo::new(0), &cells)?;
        archive.write_value("step", &7)?;
        archive.commit()
    };
    assert!(allocation_counter::measure(|| write().unwrap()).bytes_max < 32 << 20);
    assert_eq!(world.open_npz(&name)?.read_value::<u8>("step")?, 7);
    check(&|| world.open_npz(&name)?.read("cells"))
}
