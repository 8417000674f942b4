//! Rank 0 deals out tasks of very different lengths, and each worker asks for more when it is done.
//!
//! `mpirun -n 4 task_farm --tasks 40`. Task t counts the primes from t³ to (t + 1)³. The program owns
//! its `main`, and any rank's error ends the job with all its causes.

use anyhow::{Context, Result, bail, ensure};
use rankwise::{AnyTag, Comm, Datatype};

const TASK: usize = 0;
const DONE: usize = 1;
const STOP: usize = 2;

#[derive(Clone, Copy, Datatype)]
#[repr(u8)]
enum Report {
    Ready,
    Counted { task: u64, primes: u64 },
}

fn count(task: u64) -> u64 {
    let is_prime = |n: &u64| *n > 1 && (2..=n.isqrt()).all(|by| !n.is_multiple_of(by));
    (task.pow(3)..(task + 1).pow(3)).filter(is_prime).count() as u64
}

struct Farm {
    comm: Comm,
}

impl Farm {
    fn new() -> Result<Self> {
        Ok(Self { comm: rankwise::init().context("starting MPI")? })
    }

    /// Returns each task's count. Without workers it does the tasks itself.
    fn deal(&self, tasks: u64) -> Result<Vec<u64>> {
        let (mut left, mut counts) = ((0..tasks).rev(), vec![0; tasks as usize]);
        let mut workers = self.comm.size() - 1;
        while workers > 0 {
            let (report, worker) = self.comm.receive_any::<Report>(DONE)?;
            if let [Report::Counted { task, primes }] = report[..] {
                counts[task as usize] = primes;
            }
            let next = left.next();
            self.comm.send(worker, next.map_or(STOP, |_| TASK), next.as_slice())?;
            workers -= usize::from(next.is_none());
        }
        left.for_each(|task| counts[task as usize] = count(task));
        Ok(counts)
    }

    fn work(&self) -> Result<()> {
        let mut report = Report::Ready;
        loop {
            self.comm.send(0, DONE, &report)?;
            let (values, envelope) = self.comm.receive_with_envelope::<u64>(0, AnyTag)?;
            let _region = self.comm.region("count");
            report = match (envelope.tag, &values[..]) {
                (TASK, &[task]) => Report::Counted { task, primes: count(task) },
                (STOP, _) => return Ok(()),
                (tag, _) => bail!("a message has the unknown tag {tag}"),
            };
        }
    }
}

fn main() -> Result<()> {
    let farm = Farm::new()?;
    let mut flags = pico_args::Arguments::from_env();
    let tasks = flags.opt_value_from_str("--tasks").context("reading --tasks")?.unwrap_or(40);
    ensure!(flags.finish().is_empty(), "a flag is not understood; usage: [--tasks 40]");
    ensure!(tasks <= 1000, "--tasks is {tasks}, but at most 1000 are taken");

    if farm.comm.rank() > 0 {
        return farm.work().context("working on tasks");
    }
    let primes: u64 = farm.deal(tasks).context("dealing out tasks")?.iter().sum();
    println!("{primes} primes below {} in {tasks} tasks", tasks.pow(3));
    Ok(())
}
