//! Finds and loads the MPI of a program that is linked with none.
//!
//! It looks at files before it loads one, since a library cannot be taken out of a process again.

use std::env::{self, consts::ARCH};
use std::path::{Path, PathBuf};
use std::slice;

use super::environment::{self, is_set};
use crate::settings;
use crate::sys::{self, process, symbols};
use crate::types::{Result, error};

/// Libraries that work with the same launchers.
#[derive(Clone, Copy, PartialEq)]
enum Family {
    OpenMpi,
    Mpich,
}

const BOTH: &[Family] = &[Family::OpenMpi, Family::Mpich];

const CHOSEN: &str = "RANKWISE_MPI names it";
const CHOOSE: &str =
    "Set RANKWISE_MPI to the library's file, to its folder, or to openmpi or mpich";

/// Why the library that has been loaded is the right one, or why none has been.
type Loaded = Result<&'static str, String>;

impl Family {
    /// That of a launcher, or of its daemon on this host.
    fn of_launcher(program: &Path) -> Option<Self> {
        let name = program.file_name()?.to_str()?;
        if name.starts_with("orte") || name.starts_with("prte") || name.ends_with(".openmpi") {
            Some(Self::OpenMpi)
        } else if name.starts_with("hydra_") || name.ends_with(".hydra") {
            Some(Self::Mpich)
        } else {
            None
        }
    }

    /// The names of its libraries, the usual one first.
    fn names(self) -> Vec<String> {
        match self {
            Self::OpenMpi => vec![library_name("mpi", 40)],
            Self::Mpich => ["mpi", "mpich", "mpi_cray"].map(|it| library_name(it, 12)).into(),
        }
    }
}

fn library_name(stem: &str, version: u32) -> String {
    if cfg!(target_os = "macos") {
        format!("lib{stem}.{version}.dylib")
    } else {
        format!("lib{stem}.so.{version}")
    }
}

fn folders_in(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list).filter(|folder| !folder.as_os_str().is_empty()).collect()
}

/// Where an installation keeps its libraries.
fn folders_under(prefix: &Path) -> Vec<PathBuf> {
    let arch = if ARCH == "powerpc64" { "powerpc64le" } else { ARCH };
    let below = ["lib64", &format!("lib/{arch}-linux-gnu"), "lib", "lib/release"];
    below.map(|folder| prefix.join(folder)).into()
}

/// Folders that may hold the MPI to load.
struct Place {
    /// Why a library in it is the right one.
    reason: &'static str,
    folders: Vec<PathBuf>,
    families: Vec<Family>,
}

impl Place {
    /// The installation whose `bin` holds `launcher`, unless that serves none of these families.
    fn beside(launcher: &Path, families: &[Family], reason: &'static str) -> Option<Self> {
        let families = match Family::of_launcher(launcher) {
            Some(own) if families.contains(&own) => vec![own],
            Some(_) => return None,
            None => families.into(),
        };
        Some(Self { reason, folders: folders_under(launcher.parent()?.parent()?), families })
    }

    /// The first file that has one of these names.
    fn find(&self, names: &[String]) -> Option<PathBuf> {
        let mut files =
            self.folders.iter().flat_map(|folder| names.iter().map(|it| folder.join(it)));
        files.find(|file| file.is_file())
    }

    /// `None` if it has no library. One with the standard ABI counts only if there is no other.
    fn load(&self) -> Option<Loaded> {
        let mut files: Vec<_> =
            self.families.iter().filter_map(|it| self.find(&it.names())).collect();
        if files.is_empty() {
            files.extend(self.find(&[library_name("mpi_abi", 1)]));
        }
        match &files[..] {
            [] => None,
            [file] => Some(symbols::load(file).map(|()| self.reason).map_err(|cause| {
                format!("{file:?} does not load, though {}: {cause}", self.reason)
            })),
            several => Some(Err(format!("nothing tells which of {several:?} is meant"))),
        }
    }
}

/// Loads MPI, unless the process has one.
pub(crate) fn load() -> Result<()> {
    if sys::bind()? {
        return Ok(());
    }
    let reason = match settings::chosen_mpi() {
        Some(choice) => load_chosen(&choice).map(|()| CHOSEN).map_err(|cause| {
            error!(Setting, "RANKWISE_MPI={choice:?} gives no MPI: {cause}. {CHOOSE}")
        }),
        None => load_any_of(launchers_families()).map_err(|cause| {
            error!(State, "cannot choose an MPI: {cause}. {CHOOSE}, or load a module")
        }),
    }?;
    symbols::REASON.get_or_init(|| reason);
    sys::bind().map(drop)
}

fn load_chosen(choice: &Path) -> Result<(), String> {
    let word = choice.to_string_lossy().to_lowercase().replace([' ', '-', '_'], "");
    match word.as_str() {
        "openmpi" => load_any_of(&[Family::OpenMpi]).map(drop),
        "mpich" => load_any_of(&[Family::Mpich]).map(drop),
        _ if choice.is_dir() => load_from_folder(choice),
        // The loader would not look for a bare name in the working folder.
        _ if choice.is_file() => symbols::load(&Path::new(".").join(choice)),
        _ => symbols::load(choice),
    }
}

fn load_from_folder(folder: &Path) -> Result<(), String> {
    let folders = [vec![folder.into()], folders_under(folder)].concat();
    let place = Place { reason: CHOSEN, folders, families: BOTH.into() };
    if let Some(outcome) = place.load() {
        return outcome.map(drop);
    }
    // Debian's folder for Open MPI has only the name that a linker asks for.
    let link = place.find(&["libmpi.so".into()]);
    symbols::load(&link.ok_or_else(|| nothing_in(slice::from_ref(&place), BOTH))?)
}

/// A container hides the launcher, but not its variables. `srun` serves both families.
fn launchers_families() -> &'static [Family] {
    match (is_set("OMPI_COMM_WORLD_SIZE"), is_set("MPI_LOCALNRANKS")) {
        (true, false) => &[Family::OpenMpi],
        (false, true) => &[Family::Mpich],
        _ => BOTH,
    }
}

/// Where to look for a library of these families, in order.
fn places(families: &[Family]) -> Vec<Place> {
    let launcher = process::ancestors()
        .filter_map(|ancestor| ancestor.program())
        // The system's PRRTE is a package of its own, which an Open MPI anywhere may use.
        .take_while(|program| !program.to_string_lossy().starts_with("/usr/bin/prte"))
        .find(|program| Family::of_launcher(program).is_some());
    // A module puts its own `mpiexec` first, and Debian links to one.
    let in_path = folders_in("PATH")
        .iter()
        .find_map(|folder| folder.join("mpiexec").canonicalize().ok())
        // The system's does not tell which MPI another launcher serves.
        .filter(|program| environment::rank().is_none() || !program.starts_with("/usr/bin"));
    let system = ["/usr/local", "/usr"].map(|prefix| folders_under(prefix.as_ref())).concat();
    let place = |reason, folders| Some(Place { reason, folders, families: families.into() });
    let places = [
        launcher.and_then(|it| Place::beside(&it, families, "it is the launcher's own")),
        place("it is in LD_LIBRARY_PATH", folders_in("LD_LIBRARY_PATH")),
        in_path.and_then(|it| Place::beside(&it, families, "it belongs to the mpiexec in PATH")),
        place("it is the system's", system),
    ];
    places.into_iter().flatten().collect()
}

/// Loads the library of the first place that has any, or else one that the loader finds by its name.
fn load_any_of(families: &[Family]) -> Loaded {
    let places = places(families);
    if let Some(outcome) = places.iter().find_map(Place::load) {
        return outcome;
    }
    let known_name = |family: &Family| family.names().into_iter().find(|it| symbols::exists(it));
    let known: Vec<_> = families.iter().filter_map(known_name).collect();
    if known.len() > 1 {
        return Err(format!("nothing tells which of {known:?} is meant"));
    }
    let mut causes = vec![nothing_in(&places, families)];
    for name in families.iter().flat_map(|family| family.names()) {
        match symbols::load(name.as_ref()) {
            Ok(()) => return Ok("the loader finds it"),
            Err(cause) => causes.push(cause),
        }
    }
    Err(causes.join("; "))
}

fn nothing_in(places: &[Place], families: &[Family]) -> String {
    let names: Vec<_> = families.iter().flat_map(|family| family.names()).collect();
    let folders: Vec<_> = places.iter().flat_map(|place| &place.folders).collect();
    format!("there is none of {names:?} in {folders:?}")
}
