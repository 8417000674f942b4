//! Finds and loads the MPI of a program that is linked with none.
//!
//! It looks at files before it loads one, since a library cannot be taken out of a process again.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};
use std::{env, slice};

use super::environment;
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

const CHOOSE: &str =
    "Set RANKWISE_MPI to the library's file, to its folder, or to openmpi or mpich";

impl Family {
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

/// A launcher, or its daemon on this host.
struct Launcher {
    families: &'static [Family],
    /// The folder that holds its `bin`.
    prefix: PathBuf,
}

impl Launcher {
    fn of(program: &Path) -> Option<Self> {
        let name = program.file_name()?.to_str()?;
        let families = if ["orte", "prte"].iter().any(|it| name.starts_with(it))
            || name.ends_with(".openmpi")
        {
            &[Family::OpenMpi]
        } else if name.starts_with("hydra_") || name.ends_with(".hydra") {
            &[Family::Mpich]
        } else {
            return None;
        };
        Some(Self { families, prefix: program.parent()?.parent()?.into() })
    }

    /// The one that `mpiexec` stands for. A module puts its own first, and Debian links to one.
    fn in_path() -> Option<Self> {
        let mut programs = folders_in("PATH").into_iter().map(|folder| folder.join("mpiexec"));
        let program = programs.find_map(|program| program.canonicalize().ok())?;
        let prefix = program.parent()?.parent()?.into();
        Some(Self::of(&program).unwrap_or(Self { families: BOTH, prefix }))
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
    fn new(reason: &'static str, folders: Vec<PathBuf>, families: &[Family]) -> Self {
        Self { reason, folders, families: families.into() }
    }

    /// The first library of each family. Without any, the first with the standard ABI.
    fn libraries(&self) -> Vec<PathBuf> {
        let first = |names: Vec<String>| {
            let in_folder = |folder: &PathBuf| {
                names.iter().map(|name| folder.join(name)).find(|file| file.is_file())
            };
            self.folders.iter().find_map(in_folder)
        };
        let own: Vec<_> = self.families.iter().filter_map(|family| first(family.names())).collect();
        if own.is_empty() { Vec::from_iter(first(vec![library_name("mpi_abi", 1)])) } else { own }
    }

    /// `None` if it has no library.
    fn load(&self) -> Option<Result<(), String>> {
        match &self.libraries()[..] {
            [] => None,
            [file] => Some(symbols::load(file, self.reason).map_err(|cause| {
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
    match settings::chosen_mpi() {
        Some(choice) => load_chosen(&choice)?,
        None => load_unchosen()?,
    }
    sys::bind().map(drop)
}

fn load_chosen(choice: &Path) -> Result<()> {
    const REASON: &str = "RANKWISE_MPI names it";
    let word = choice.to_string_lossy().to_lowercase().replace([' ', '-', '_'], "");
    let loaded = match word.as_str() {
        "openmpi" => load_any_of(&[Family::OpenMpi]),
        "mpich" => load_any_of(&[Family::Mpich]),
        _ if choice.is_dir() => {
            let place =
                Place::new(REASON, [vec![choice.into()], folders_under(choice)].concat(), BOTH);
            // Debian's folder for Open MPI has only the name that a linker asks for.
            let mut links = place.folders.iter().map(|folder| folder.join("libmpi.so"));
            place.load().unwrap_or_else(|| match links.find(|link| link.is_file()) {
                Some(link) => symbols::load(&link, REASON),
                None => Err(nothing_in(slice::from_ref(&place), BOTH)),
            })
        }
        // The loader would not look for a bare name in the working folder.
        _ if choice.is_file() => symbols::load(&Path::new(".").join(choice), REASON),
        _ => symbols::load(choice, REASON),
    };
    loaded
        .map_err(|cause| error!(Setting, "RANKWISE_MPI={choice:?} gives no MPI: {cause}. {CHOOSE}"))
}

fn load_unchosen() -> Result<()> {
    // A container hides the launcher, but not its variables. `srun` serves both families.
    let is_set = |variable| env::var_os(variable).is_some();
    let families: &[_] = match (is_set("OMPI_COMM_WORLD_SIZE"), is_set("MPI_LOCALNRANKS")) {
        (true, false) => &[Family::OpenMpi],
        (false, true) => &[Family::Mpich],
        _ => BOTH,
    };
    load_any_of(families)
        .map_err(|cause| error!(State, "cannot choose an MPI: {cause}. {CHOOSE}, or load a module"))
}

/// Where to look for a library of these families, in order.
fn places(families: &[Family]) -> Vec<Place> {
    let beside = |launcher: Launcher, reason| {
        let fits = families.iter().copied().filter(|it| launcher.families.contains(it));
        let families: Vec<_> = fits.collect();
        (!families.is_empty())
            .then(|| Place::new(reason, folders_under(&launcher.prefix), &families))
    };
    let programs = process::ancestors().filter_map(|ancestor| ancestor.program());
    // The system's PRRTE is a package of its own, which an Open MPI anywhere may use.
    let mut programs = programs.take_while(|it| !it.to_string_lossy().starts_with("/usr/bin/prte"));
    let launcher = programs.find_map(|program| Launcher::of(&program));
    // The system's `mpiexec` does not tell which MPI another launcher serves.
    let is_launched = environment::rank().is_some();
    let in_path = Launcher::in_path().filter(|it| !is_launched || it.prefix != Path::new("/usr"));
    let system = ["/usr/local", "/usr"].map(|prefix| folders_under(prefix.as_ref())).concat();
    let places = [
        launcher.and_then(|it| beside(it, "it is the launcher's own")),
        Some(Place::new("it is in LD_LIBRARY_PATH", folders_in("LD_LIBRARY_PATH"), families)),
        in_path.and_then(|it| beside(it, "it belongs to the mpiexec in PATH")),
        Some(Place::new("it is the system's", system, families)),
    ];
    places.into_iter().flatten().collect()
}

/// Loads the library of the first place that has any, or else one that the loader finds by its name.
fn load_any_of(families: &[Family]) -> Result<(), String> {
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
        match symbols::load(name.as_ref(), "the loader finds it") {
            Ok(()) => return Ok(()),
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
