//! Files against real NumPy in both directions, stored ones, and damaged ones.

mod archive;
mod blocks;
mod damaged;
mod numbers;
mod shared_folders;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use ndarray::{Array3, ShapeBuilder, s};
use rankwise::{Comm, Complex, Datatype, Distribution, ErrorKind, Halo};

type Outcome = Result<(), Box<dyn std::error::Error>>;

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(i8)]
enum Cause {
    Flow = -1,
    Heat = 5,
}

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C)]
struct Tally {
    cause: Cause,
    count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C)]
struct Step {
    alive: bool,
    dt: f64,
    cell: [[i16; 3]; 2],
    wave: Complex<f32>,
    größe: [Tally; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(transparent)]
struct Kelvin(f64);

/// NumPy has the type of no field.
#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C)]
struct Unusual {
    wide: i128,
    heat: Kelvin,
    #[datatype(pod)]
    speed: glam::DVec3,
}

const UNUSUAL: Unusual = Unusual { wide: -2, heat: Kelvin(4.5), speed: glam::DVec3::Y };
const CUBE: [usize; 3] = [5, 4, 3];

fn step(at: usize) -> Step {
    Step {
        alive: at % 2 == 1,
        dt: at as f64 / 8.0,
        cell: [[0, 1, 2], [3, 4, 5]].map(|row| row.map(|it| at as i16 - it)),
        wave: Complex::new(at as f32, -1.0),
        größe: [Cause::Flow, Cause::Heat].map(|cause| Tally { cause, count: (at as u32) << 20 }),
    }
}

fn quarter(at: usize) -> f64 {
    at as f64 / 4.0
}

/// This rank's block of the `len` elements that `make` gives.
fn share<T>(world: &Comm, len: usize, make: impl Fn(usize) -> T) -> Vec<T> {
    Distribution::block(len, world.size()).unwrap().indices(world.rank()).map(make).collect()
}

/// An empty folder, which is another for each test and number of ranks.
fn folder(world: &Comm, name: &str) -> rankwise::Result<PathBuf> {
    let folder =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("npy {name} {}", world.size()));
    if world.rank() == 0 {
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
    }
    world.barrier().map(|()| folder)
}

/// Lets rank 0 do `work`, while the others wait.
fn on_root(world: &Comm, work: impl FnOnce() -> std::io::Result<()>) -> rankwise::Result<()> {
    world.barrier()?;
    world.agree(if world.rank() == 0 { work() } else { Ok(()) })
}

fn names(folder: &Path) -> Vec<String> {
    let name =
        |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().to_string_lossy().into();
    let mut all = Vec::from_iter(fs::read_dir(folder).unwrap().map(name));
    all.sort();
    all
}

/// Runs `with_numpy.py` on rank 0. Returns false, and says so, if there is no NumPy.
fn numpy(world: &Comm, action: &str, folder: &Path) -> rankwise::Result<bool> {
    let home = || env::home_dir().unwrap_or_default().join(".cache");
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty());
    let python = cache.map_or_else(home, PathBuf::from).join("rankwise/numpy/bin/python");
    if !python.exists() {
        assert!(env::var_os("RANKWISE_EXPECT_ALL").is_none(), "NumPy is missing");
        // Unlike `eprint!`, this is not captured by the test harness.
        io::stderr()
            .write_all(b"SKIPPED a test against NumPy: run `ci/install numpy` first\n")
            .unwrap();
        return Ok(false);
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/npy/with_numpy.py");
    let run = || Command::new(python).args([script, action]).arg(folder).status().unwrap();
    assert!(world.rank() > 0 || run().success());
    world.barrier().map(|()| true)
}

/// Asserts that `outcome` is an error of `kind` that names `path`, and has all of `parts`.
#[track_caller]
fn refused<T>(outcome: rankwise::Result<T>, kind: ErrorKind, path: &Path, parts: &[&str]) {
    let Err(error) = outcome else { panic!("no error, though {parts:?} was expected") };
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts.iter().chain([&path.to_str().unwrap()]) {
        assert!(error.to_string().contains(part), "{part:?} is not in: {error}");
    }
}

/// This rank's block of the cube in Fortran order, with a halo of -1.
fn block(grid: &rankwise::Grid<2>) -> Array3<f64> {
    let [rows, columns] = grid.block([CUBE[0], CUBE[1]]);
    let mut array = Array3::from_elem((rows.len() + 2, columns.len() + 2, 3).f(), -1.0);
    for ((row, column, at), cell) in
        array.slice_mut(s![1..=rows.len(), 1..=columns.len(), ..]).indexed_iter_mut()
    {
        *cell = quarter(((rows.start + row) * 4 + columns.start + column) * 3 + at);
    }
    array
}

fn write_all(world: &Comm, folder: &Path) -> Outcome {
    world.write_npy(folder.join("steps.npy"), &share(world, 7, step))?;
    world.write_npy(folder.join("unusual.npy"), &share(world, 1, |_| UNUSUAL))?;
    let rows = share(world, CUBE[0], |row| row);
    let cell =
        |(row, column, at): (usize, usize, usize)| quarter((rows[row] * 4 + column) * 3 + at);
    world
        .write_npy(folder.join("rows.npy"), &Array3::from_shape_fn((rows.len(), 4, 3).f(), cell))?;
    let grid = world.balanced_grid()?;
    Ok(grid.write_npy(folder.join("blocks.npy"), CUBE, Halo::new(1), &block(&grid))?)
}

fn is_the_cube(world: &Comm, path: &Path) -> Outcome {
    assert_eq!(world.npy_shape(path)?, CUBE);
    assert_eq!(world.read_npy::<f64>(path)?, share(world, 60, quarter), "{path:?}");
    let vector = |at: usize| [0, 1, 2].map(|axis| quarter(3 * at + axis));
    assert_eq!(world.read_npy::<[f64; 3]>(path)?, share(world, 20, vector), "{path:?}");
    let grid = world.balanced_grid()?;
    let mut read = block(&grid).map(|_| -1.0);
    grid.read_npy(path, CUBE, Halo::new(1), &mut read)?;
    assert_eq!(read, block(&grid), "{path:?}");
    Ok(())
}

#[rankwise::test(ranks = [1, 4, 6])]
fn numpy_reads_ours(world: &Comm) -> Outcome {
    let folder = &folder(world, "ours")?;
    write_all(world, folder)?;
    numpy(world, "check", folder)?;
    Ok(())
}

/// The fixtures must stay as they are: users have such files.
#[rankwise::test(ranks = [3])]
fn stored_files_open_and_are_what_is_written(world: &Comm) -> Outcome {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/npy/fixtures");
    let folder = folder(world, "stored")?;
    write_all(world, &folder)?;
    for name in ["steps.npy", "unusual.npy", "blocks.npy"] {
        assert!(fs::read(stored.join(name))? == fs::read(folder.join(name))?, "{name} differs");
    }
    assert_eq!(world.read_npy::<Step>(stored.join("steps.npy"))?, share(world, 7, step));
    assert_eq!(
        world.read_npy::<Unusual>(stored.join("unusual.npy"))?,
        share(world, 1, |_| UNUSUAL)
    );
    is_the_cube(world, &stored.join("blocks.npy"))
}

#[rankwise::test(ranks = [1, 4, 7])]
fn we_read_numpys(world: &Comm) -> Outcome {
    let folder = &folder(world, "theirs")?;
    if !numpy(world, "write", folder)? {
        return Ok(());
    }
    let mut names = Vec::from_iter(fs::read_dir(folder)?.map(|it| it.unwrap().file_name()));
    names.sort();
    let starting = |word| names.iter().filter(move |it| it.to_str().unwrap().starts_with(word));
    assert_eq!([starting("cube").count(), starting("steps").count()], [12, 14]);
    for name in starting("cube") {
        is_the_cube(world, &folder.join(name))?;
    }
    for name in starting("steps") {
        assert_eq!(world.read_npy::<Step>(folder.join(name))?, share(world, 7, step), "{name:?}");
    }
    let path = |name: &str| folder.join(format!("{name}.npy"));
    assert!(world.read_npy::<usize>(path("large"))? == share(world, 700 * 900, |at| at));
    assert_eq!(world.read_npy::<f64>(path("scalar"))?, share(world, 1, |_| 2.5));
    assert_eq!(world.read_npy::<Kelvin>(path("scalar"))?, share(world, 1, |_| Kelvin(2.5)));
    assert!(world.read_npy::<[f64; 3]>(path("none"))?.is_empty());

    macro_rules! refuses {
        ($type:ty, $path:expr, $($part:expr),+) => {
            refused(world.read_npy::<$type>($path), ErrorKind::Data, &$path, &[$($part),+])
        };
    }
    assert_eq!(world.read_npy::<f64>(path("singles"))?, share(world, 60, quarter));
    refuses!(i32, path("singles"), "element [0, 0, 1] has 0.25");
    refuses!([f32; 4], path("singles"), "shape [5, 4, 3]", "end in [4]");
    refuses!(Step, path("fewer fields"), "as npy::Step, since it has no field `größe`");
    refuses!(Cause, path("bytes"), "element [0] has 255, which is no value of the enum");
    refuses!(u64, path("objects"), "Python objects");
    refuses!(bool, path("bools"), "element [1, 0] has 2, which is no bool");
    refuses!(Step, path("causes"), "element [4] has 3 in its field `größe.cause`");
    refuses!(f64, folder.join("archive.npz"), ".npz", "zip archive");
    let (line, none) = (world.grid([world.size()])?, Halo::new(0));
    let mut bools = share(world, 2, |_| [false; 2]).concat();
    let outcome = line.read_npy(path("bools"), [2, 2], none, &mut bools);
    refused(outcome, ErrorKind::Data, &path("bools"), &["element [1, 0] has 2"]);
    let outcome = line.read_npy(path("singles"), [60], none, &mut share(world, 60, |_| 0_f32));
    refused(outcome, ErrorKind::Data, &path("singles"), &["shape [5, 4, 3], not [60]"]);
    Ok(())
}
