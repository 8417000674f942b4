//! Counts each rank's peers, messages and bytes, with Open MPI's own monitor. That also sees the
//! messages inside MPI's collectives. The node path is off, so that each rank is as a host.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, process, thread};

use rankwise::__private::testing::library;
use rankwise::op::{self, Sum};
use rankwise::{Comm, Distribution, Settings};

use crate::harness::{Fallible, Job, applies, job, succeeded};

cases![set_up_waits_and_short_calls, long_and_capped_calls, short_messages_stay_out_of_mpi];

/// What one rank has sent and received.
#[derive(Clone, Default)]
struct Traffic {
    peers: BTreeSet<usize>,
    messages: usize,
    bytes: usize,
}

fn read_traffic(folder: &Path, ranks: usize) -> Vec<Traffic> {
    let mut all = vec![Traffic::default(); ranks];
    for rank in 0..ranks {
        let text = fs::read_to_string(folder.join(format!("traffic.{rank}.prof"))).unwrap();
        for line in text.lines().filter(|line| line.starts_with(['E', 'I'])) {
            let numbers = Vec::from_iter(line.split_whitespace().flat_map(str::parse::<usize>));
            let [from, to, bytes, messages, ..] = numbers[..] else { panic!("{line}") };
            for (own, peer) in [(from, to), (to, from)].into_iter().filter(|_| from != to) {
                all[own].peers.insert(peer);
                all[own].messages += messages;
                all[own].bytes += bytes;
            }
        }
    }
    all
}

/// A job whose traffic is written to `folder`.
fn monitored(ranks: usize, folder: &Path) -> Job {
    let job = job(ranks).within(200).with(|launch| {
        fs::create_dir_all(folder).unwrap();
        launch
    });
    job.env("OMPI_MCA_pml", "ob1,monitoring")
        .env("OMPI_MCA_pml_monitoring_enable", "2")
        .env("OMPI_MCA_pml_monitoring_enable_output", "3")
        .env("OMPI_MCA_pml_monitoring_filename", folder.join("traffic"))
}

fn has_a_monitor() -> bool {
    applies("the monitor of Open MPI 4", || library().starts_with("Open MPI 4"))
}

fn new_folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("growth-{}", process::id()))
}

/// With the node path on, MPI sees only the set-up. Without it, it sees each message.
fn short_messages_stay_out_of_mpi() {
    if !has_a_monitor() {
        return;
    }
    for (node, expected) in [("1", 0..1000), ("0", 4000..usize::MAX)] {
        let folder = new_folder();
        let ended = monitored(2, &folder).env("RANKWISE_NODE", node).run(|world| {
            let peer = 1 - world.rank();
            // This must not take the one ring, which is for the peer.
            let own = world.start_receive(world.rank(), 0, vec![0])?;
            world.send_synchronous(world.rank(), 0, &0).and(own.wait()).and(world.barrier())?;
            for len in [1, 100, 4096, 65_536].repeat(500) {
                assert_eq!(world.send_receive(peer, peer, 0, &vec![7_u8; len])?.len(), len);
            }
            Ok(())
        });
        ended.check("success", succeeded);
        ended.check(&format!("{expected:?} MPI messages"), |_| {
            let messages = read_traffic(&folder, 2)[0].messages;
            fs::remove_dir_all(&folder).unwrap();
            expected.contains(&messages)
        });
    }
}

/// Checks the most peers, messages and bytes of any rank against `limits` of p and log₂ p.
fn count(program: fn(&Comm) -> Fallible, limits: fn(usize, usize) -> [usize; 3]) {
    if !has_a_monitor() {
        return;
    }
    for ranks in [8, 32, 64] {
        let folder = new_folder();
        let ended = monitored(ranks, &folder)
            .envs(&[("RANKWISE_NODE", "0"), ("RANKWISE_TIMEOUT", "150")])
            .env("RANKWISE_TRACE", folder.join("trace.json"))
            .run(program);
        ended.check("success", succeeded);
        let limits = limits(ranks, ranks.ilog2() as usize);
        ended.check(&format!("at most {limits:?} peers, messages and bytes"), |_| {
            let all = read_traffic(&folder, ranks);
            fs::remove_dir_all(&folder).unwrap();
            let most = |count: fn(&Traffic) -> usize| all.iter().map(count).max().unwrap();
            let most = [most(|it| it.peers.len()), most(|it| it.messages), most(|it| it.bytes)];
            println!("{ranks} ranks: at most {most:?} peers, messages and bytes");
            most.into_iter().zip(limits).all(|(most, limit)| 0 < most && most <= limit)
        });
    }
}

#[allow(unsafe_code)]
fn set_up_waits_and_short_calls() {
    let program = |world: &Comm| {
        if world.rank() == 1 {
            thread::sleep(Duration::from_secs(2));
        }
        world.all_reduce_value(1, Sum)?;
        world.all_gather(&1)?;
        world.gather_ragged(3, &[1, 2][world.rank() % 2..])?;
        let next = (world.rank() + 1) % world.size();
        world.ghosts(1, &[next])?.forward(&1, &mut 0)?;
        world.neighbors([(next, 1)])?.forward(&1, &mut 0)?;
        world.migrate(&mut vec![next], |&dest| dest)?;
        let mut tasks = world.tasks(4 * world.size())?;
        while world.rank().is_multiple_of(2) && tasks.claim()?.is_some() {}
        world.distributed_array(world.size())?.write(|epoch| epoch.put(next, &1))?;
        world.start_all_reduce(vec![1; 9], Sum)?.wait()?;
        #[cfg(feature = "ndarray")]
        {
            let mut array = ndarray::Array2::<f64>::zeros((4, 4));
            world.balanced_grid()?.halo(&array, rankwise::Halo::new(1))?.exchange(&mut array)?;
        }
        world.split_by(Some(0), 0)?;
        Ok(crate::other_code::world().barrier()?)
    };
    count(program, |ranks, log| [3 * log, 400 * log + 10 * ranks, 20_000 * log + 12_000 * ranks]);
}

fn long_and_capped_calls() {
    const TOTAL: usize = 6 << 20;
    let program = |world: &Comm| {
        let (rank, size) = (world.rank(), world.size());
        let part = vec![rank as u8; TOTAL / size];
        let are_right = |all: &[u8]| {
            (0..).zip(all.chunks(all.len() / size)).all(|(at, it)| it == vec![at; it.len()])
        };
        let all = world.gather(3, &part)?;
        assert!(
            all.as_ref().is_none_or(|all| are_right(all))
                && world.scatter(3, all.as_ref())? == part
        );
        let all = world.gather_ragged(3, &part)?;
        assert!(world.scatter_ragged(3, all.as_ref())? == part);
        let (dealt, short) =
            (Distribution::interleaved(TOTAL / 16, size)?, &part[..part.len() / 16]);
        let all = world.gather_distributed(3, &dealt, short)?;
        assert!(world.scatter_distributed(3, &dealt, all.as_ref())? == short);
        let capped = world.with_settings(Settings::new().max_message(4000))?;
        assert!(are_right(&capped.all_gather(&short[..1000])?));
        let last = capped.all_reduce_value([rank; 600], op::from_fn(|_, last| last))?;
        assert!(last == [size - 1; 600]);
        Ok(())
    };
    count(program, |ranks, log| [3 * log, 400 * log + 10 * ranks, 8 * TOTAL]);
}
