//! Runs each call of the table with one odd rank, for each kind of mismatch.

use rankwise::ErrorKind::{self, Argument, Mismatch};
use rankwise::op::{Max, Op, Sum};
use rankwise::{Comm, Grid};

use crate::buffers::{Buffers, Element};
use crate::calls::*;
use crate::common::{Outcome, on_every_path, same};

/// More than 512 KiB of 8-byte elements.
const LONG: usize = 66_000;
/// The lengths on the odd rank and on the others.
pub const EQUAL: [[usize; 2]; 3] = [[3, 3], [10_000, 10_000], [LONG, LONG]];
pub const UNEQUAL: [[usize; 2]; 7] =
    [[4, 3], [0, 4], [2, LONG], [LONG, 2], [LONG + 1, LONG], [20_000, 10_000], [10_000, 20_000]];
/// For the cases in which unequal lengths are no second mismatch that could hide the first.
const MIXED: [[usize; 2]; 5] = [EQUAL[0], EQUAL[2], [2, LONG], [LONG, 2], [20_000, 10_000]];

/// The first rank, one in the middle, and the last.
pub fn odd_ranks(comm: &Comm) -> [usize; 3] {
    [0, comm.size() / 2, comm.size() - 1]
}

/// A sum that differs from case to case, so that a message left from another one would show.
#[track_caller]
pub fn still_works(comm: &Comm, case: usize) -> Outcome {
    let size = comm.size();
    assert_eq!(
        comm.all_reduce_value(case + comm.rank(), Sum)?,
        case * size + size * (size - 1) / 2
    );
    Ok(())
}

/// Long cases cost most of the time, so the launches on 2 to 5 ranks share them out. A launch that
/// was picked with `RANKWISE_TEST_RANKS` takes them all.
fn takes_long_case(comm: &Comm, case: usize) -> bool {
    (case + comm.size()).is_multiple_of(4) || std::env::var_os("RANKWISE_TEST_RANKS").is_some()
}

/// The calls and the buffers for one element type.
struct Table<T> {
    calls: Vec<Call<T>>,
    buffers: Buffers<T>,
}

impl<T: Element> Table<T>
where
    Sum: Op<T>,
    Max: Op<T>,
{
    fn new(comm: &Comm) -> Self {
        Self { calls: calls(), buffers: Buffers::new(comm.rank()) }
    }

    /// Makes a call, and says whether the buffers are untouched.
    fn run(&mut self, grid: &Grid<2>, row: usize, arguments: Arguments) -> (Outcome, bool) {
        let outcome = (self.calls[row].run)(grid, arguments, &mut self.buffers);
        (outcome, self.buffers.is_untouched())
    }
}

#[derive(Clone, Copy, Debug)]
enum Type {
    I64,
    F64,
    U8,
}

/// What one rank does in a case, and the error that it must get.
#[derive(Clone, Copy, Debug)]
struct Role {
    call: &'static str,
    element: Type,
    arguments: Arguments,
    error: ErrorKind,
}

struct Matrix {
    grid: Grid<2>,
    tables: (Table<i64>, Table<f64>, Table<u8>),
    /// The cases so far. The odd rank and the root move on with it.
    count: usize,
}

impl Matrix {
    /// Runs a case for each pair of lengths. `differ` gets the odd rank, its role and the others'.
    fn cases(
        &mut self,
        call: &Call<i64>,
        lengths: &[[usize; 2]],
        differ: impl Fn(usize, &mut Role, &mut Role),
    ) -> Outcome {
        let comm = self.grid.comm();
        for lengths in lengths {
            self.count += 1;
            if lengths.iter().any(|&len| len > 1000) && !takes_long_case(comm, self.count) {
                continue;
            }
            let (odd, root) = (odd_ranks(comm)[self.count % 3], self.count / 3 % comm.size());
            let mut roles = lengths.map(|len| Role {
                call: call.name,
                element: Type::I64,
                arguments: Arguments { len, root, ..Arguments::default() },
                error: Mismatch,
            });
            let [of_odd, of_others] = &mut roles;
            differ(odd, of_odd, of_others);

            let Role { call, element, arguments, error } = roles[usize::from(comm.rank() != odd)];
            let row = self.tables.0.calls.iter().position(|row| row.name == call).unwrap();
            let (outcome, untouched) = match element {
                Type::I64 => self.tables.0.run(&self.grid, row, arguments),
                Type::F64 => self.tables.1.run(&self.grid, row, arguments),
                Type::U8 => self.tables.2.run(&self.grid, row, arguments),
            };
            assert!(
                untouched && outcome.as_ref().is_err_and(|got| got.kind() == error),
                "{outcome:?}, untouched: {untouched}\nrank {odd}: {:?}\nthe others: {:?}",
                roles[0],
                roles[1]
            );
            still_works(comm, self.count)?;
        }
        Ok(())
    }
}

/// Runs `test` on every path for each call that has one of `flags`, or with none given, for all.
fn for_calls(
    world: &Comm,
    flags: u8,
    test: impl Fn(&mut Matrix, &Call<i64>) -> Outcome,
) -> Outcome {
    let mut count = 0;
    on_every_path(world, |comm| {
        // Each path starts with another odd rank.
        count += 1;
        let tables = (Table::new(comm), Table::new(comm), Table::new(comm));
        let mut matrix = Matrix { grid: comm.grid([comm.size(), 1])?, tables, count };
        for call in calls().iter().filter(|call| flags == 0 || call.has(flags)) {
            test(&mut matrix, call)?;
            // The call passes once the ranks agree, so the difference alone made it fail.
            let arguments = Arguments { len: 3, ..Arguments::default() };
            (call.run)(&matrix.grid, arguments, &mut Buffers::new(comm.rank()))?;
        }
        let mut long = [1].repeat(LONG);
        comm.all_reduce(&mut long, Sum)?;
        same(&long, &[comm.size()].repeat(LONG));
        Ok(())
    })
}

fn lengths_for(call: &Call<i64>) -> &'static [[usize; 2]] {
    if call.has(LEN) { &EQUAL } else { &MIXED }
}

#[rankwise::test(ranks = [2, 3, 4, 5])]
fn another_call(world: &Comm) -> Outcome {
    let all = calls::<i64>();
    for_calls(world, 0, |matrix, call| {
        let mut later = all.iter().cycle().skip_while(|other| other.name != call.name);
        let next = later.find(|other| other.family() != call.family()).unwrap();
        matrix.cases(call, &MIXED, |_, odd, _| odd.call = next.name)?;

        // Blocking against nonblocking, of the same call if it has both forms.
        let started = |other: &&Call<_>| other.name.strip_prefix("start_") == Some(call.family());
        let twin = all.iter().find(started).map_or("start_all_reduce", |twin| twin.name);
        let twin = call.name.strip_prefix("start_").unwrap_or(twin);
        matrix.cases(call, &MIXED, |_, odd, _| odd.call = twin)
    })
}

#[rankwise::test(ranks = [2, 3, 4, 5])]
fn another_type(world: &Comm) -> Outcome {
    for_calls(world, TYPE, |matrix, call| {
        matrix.cases(call, lengths_for(call), |_, odd, _| odd.element = Type::F64)?;
        matrix.cases(call, lengths_for(call), |_, odd, others| {
            (odd.element, others.element) = (Type::F64, Type::U8);
        })?;
        // Equally many bytes.
        matrix.cases(call, &[[24, 3], [80_000, 10_000]], |_, odd, others| {
            (odd.element, others.element) = (Type::U8, Type::F64);
        })
    })
}

#[rankwise::test(ranks = [2, 3, 4, 5])]
fn another_length_op_or_root(world: &Comm) -> Outcome {
    for_calls(world, LEN | OP | ROOT, |matrix, call| {
        if call.has(LEN) {
            matrix.cases(call, &UNEQUAL, |_, _, _| {})?;
        }
        if call.has(OP) {
            matrix.cases(call, &EQUAL, |_, odd, _| odd.arguments.other_op = true)?;
        }
        if call.has(ROOT) {
            matrix.cases(call, lengths_for(call), |_, odd, others| {
                odd.arguments.root = (others.arguments.root + 1) % world.size();
            })?;
        }
        Ok(())
    })
}

#[rankwise::test(ranks = [2, 3, 4, 5])]
fn a_bad_argument_on_one_rank(world: &Comm) -> Outcome {
    for_calls(world, ROOT | FIT | SHARED, |matrix, call| {
        if call.has(ROOT) {
            matrix.cases(call, lengths_for(call), |_, odd, _| {
                odd.arguments.root = world.size();
                if call.name.starts_with("start_") {
                    odd.error = Argument;
                }
            })?;
        }
        if call.has(FIT | SHARED) {
            matrix.cases(call, lengths_for(call), |rank, odd, others| {
                // Some arguments count only on the root.
                (odd.arguments.root, others.arguments.root) = (rank, rank);
                odd.arguments.excess = 1;
                if call.has(SHARED) {
                    (odd.error, others.error) = (Argument, Argument);
                }
            })?;
        }
        Ok(())
    })
}
