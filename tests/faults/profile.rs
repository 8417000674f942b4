//! The table and the trace.

use std::path::Path;
use std::time::Duration;
use std::{fs, process, thread};

use rankwise::{Comm, op::Sum};
use serde_json::Value;

use crate::harness::{Fallible, job, succeeded};
use crate::other_code;

cases![
    the_table,
    three_calls_on_one_line,
    regions,
    the_trace,
    an_unwritable_trace,
    a_trace_that_fills_the_disk,
    the_trace_of_all_ranks_is_bounded,
    a_long_lane_beside_other_code,
];

/// Rank 1 is late for a sum and for a message.
fn program(world: &Comm) -> Fallible {
    let dawdle = || thread::sleep(Duration::from_millis(if world.rank() == 1 { 100 } else { 0 }));
    for _ in 0..3 {
        dawdle();
        world.all_reduce(&mut vec![1.0; 100], Sum)?;
    }
    dawdle();
    match world.rank() {
        0 => drop(world.receive::<u8>(1, 0)?),
        1 => world.send(0, 0, &vec![0_u8; 77])?,
        _ => {}
    }
    Ok(())
}

/// A call's row from the path on, without the times.
fn row(table: &str, call: &str) -> Option<String> {
    let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let row = rows.find(|row| row.get(1) == Some(&call))?;
    row[0]
        .starts_with("tests/faults/profile.rs:")
        .then(|| [&row[2..6], &row[8..]].concat().join(" "))
}

fn the_table() {
    for (node, path) in [("1", "node"), ("0", "mpi")] {
        let ended = job(3).env("RANKWISE_PROFILE", "1").env("RANKWISE_NODE", node).run(program);
        let rows = [
            ("all_reduce", format!("{path} 3 3 2400 rank 1")),
            ("receive", format!("{path} 1 1 77 rank 1")),
            ("send", format!("{path} 1 1 77 -")),
        ];
        ended.check(&format!("one table with {rows:?}"), |job| {
            succeeded(job)
                && job.stderr.matches("rankwise profile").count() == 1
                && rows.iter().all(|(call, cells)| row(&job.stderr, call).as_ref() == Some(cells))
        });
    }
}

fn three_calls_on_one_line() {
    let ended = job(2)
        .env("RANKWISE_PROFILE", "1")
        .run(|it| Ok(it.barrier().and(it.barrier()).and(it.barrier())?));
    ended.check("3 calls on 2 ranks", |job| {
        row(&job.stderr, "barrier").is_some_and(|row| row.starts_with("node 2 3 0"))
    });
}

fn regions() {
    const NAME: &str = "solve \"é\"\n\u{1b}[2J";
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}.json", process::id()));
    let ended = job(3).env("RANKWISE_TRACE", &file).run(|world| {
        let _outer = world.region("all");
        for _ in 0..2 {
            let _inner = world.region(NAME);
            thread::sleep(Duration::from_millis(100 * world.rank() as u64));
        }
        Ok(())
    });
    ended.check("the least, the mean and the most", |job| {
        let row = job.stderr.lines().find(|line| line.contains("solve")).unwrap();
        let cells = Vec::from_iter(row.split_whitespace().filter_map(|it| it.parse::<f64>().ok()));
        let [3.0, 2.0, least, mean, most, ..] = cells[..] else { return false };
        least < mean && mean < most && mean >= 0.2 && most >= 0.4 && !job.stderr.contains('\u{1b}')
    });
    ended.check("each in the trace", |_| {
        let trace: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        fs::remove_file(&file).unwrap();
        let events = trace["traceEvents"].as_array().unwrap();
        ["all", NAME].map(|name| events.iter().filter(|it| it["name"] == name).count()) == [3, 6]
    });
}

fn the_trace() {
    let name = format!("{} \"é\"\u{1b}[2J.json", process::id());
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let ended = job(3).env("RANKWISE_TRACE", &file).run(program);
    ended.reports(&["the trace is in", "\\\"é\\\"\\u{1b}[2J.json"]);
    ended.check("a lane for each rank", |_| {
        let trace: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        fs::remove_file(&file).unwrap();
        let events = trace["traceEvents"].as_array().unwrap();
        let named = |name: &'static str| events.iter().filter(move |event| event["name"] == name);
        let lanes: Vec<_> = named("thread_name").collect();
        lanes.len() == 3
            && lanes.iter().enumerate().all(|(rank, lane)| {
                let sums = named("all_reduce").filter(|event| event["tid"] == lane["tid"]);
                lane["args"]["name"] == format!("rank {rank}")
                    && sums.filter(|event| event["args"]["bytes"] == 800).count() == 3
            })
    });
}

fn an_unwritable_trace() {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("no such directory/trace.json");
    job(2)
        .env("RANKWISE_TRACE", file)
        .run(|_| panic!("the program must not start"))
        .fails(&["RANKWISE_TRACE=", "trace.json\" cannot be written: No such file"]);
}

fn a_trace_that_fills_the_disk() {
    let ended = job(2).env("RANKWISE_TRACE", "/dev/full").main(|| {
        if rankwise::run(|world| Ok(world.barrier().map(|()| world.rank())?)) == 0 {
            eprintln!("the program goes on");
        }
    });
    ended.fails(&["could not be written: No space left", "the program goes on"]);
}

fn the_trace_of_all_ranks_is_bounded() {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}.json", process::id()));
    let ended = job(11).env("RANKWISE_TRACE", &file).run(|world| {
        (0..if world.rank() == 7 { 100_000 } else { 1 }).for_each(|_| drop(world.region("")));
        Ok(())
    });
    ended.check("an eleventh of a million events", |_| {
        let trace = fs::read_to_string(&file).unwrap();
        fs::remove_file(&file).unwrap();
        trace.contains("rank 7 (first 90909 calls)") && trace.matches("\"X\"").count() == 90_919
    });
}

/// Rank 1's sends to rank 0 may end early, and the one of its lane must not.
fn a_long_lane_beside_other_code() {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}.long", process::id()));
    let ended = job(2).within(30).env("RANKWISE_TRACE", &file).run(|world| {
        other_code::show_itself();
        if world.rank() == 0 {
            let request = world.start_receive(1, 0, vec![0])?;
            world.barrier().and(request.wait())?;
            std::thread::sleep(std::time::Duration::from_millis(100));
        } else {
            world.barrier().and(world.send(0, 0, &0))?;
            (0..50_000).for_each(|_| drop(world.region("step")));
        }
        Ok(())
    });
    ended.reports(&["the trace is in"]);
    ended.check("a whole trace", |_| {
        let trace = fs::read_to_string(&file).unwrap();
        fs::remove_file(&file).unwrap();
        trace.matches("\"step\"").count() == 50_000
    });
}
