//! Programs that must not compile, and what the compiler says of each.
//!
//! In the files of `cases`, a line that ends in `//~ TEXT` must get an error whose message has that
//! text, and no other line may get one. `RUST_TEST_NOCAPTURE=1` shows the messages.

#[path = "../support/cargo.rs"]
mod cargo;

use std::path::{Path, PathBuf};
use std::{env, fs, process::Command, sync::LazyLock};

use serde_json::Value;

/// The line and the whole text of each error in `file`.
fn errors(file: &Path) -> Vec<(usize, String)> {
    static LIBRARY: LazyLock<PathBuf> =
        LazyLock::new(|| cargo::artifact(["--test", "compile"], "rankwise", "rlib"));
    let output = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--edition=2024", "--crate-type=lib", "--emit=metadata", "--error-format=json"])
        .args(["-Awarnings", "--out-dir", env!("CARGO_TARGET_TMPDIR")])
        .arg(format!("--extern=rankwise={}", LIBRARY.display()))
        .arg(format!("-Ldependency={}", LIBRARY.parent().unwrap().display()))
        .arg(file)
        .output()
        .expect("rustc runs");
    let text = String::from_utf8_lossy(&output.stderr);
    let errors: Vec<_> = text
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("{text}")))
        .filter(|message| message["level"] == "error")
        .filter_map(|error| {
            let place =
                error["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
            Some((place["line_start"].as_u64()? as usize, error["rendered"].as_str()?.to_owned()))
        })
        .collect();
    assert_eq!(output.status.success(), errors.is_empty(), "{text}");
    errors
}

/// Returns the number of lines that fail as they should.
fn check(name: &str) -> usize {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/compile/cases/{name}.rs"));
    let (source, errors) = (fs::read_to_string(&file).unwrap(), errors(&file));
    errors.iter().for_each(|(_, error)| println!("{error}"));
    let marks: Vec<_> = (1..)
        .zip(source.lines())
        .filter_map(|(number, line)| Some((number, line.split_once("//~ ")?.1)))
        .collect();
    for &(number, text) in &marks {
        // A message quotes the source, and so the mark itself.
        let says = |error: &str| error.replace(&format!("//~ {text}"), "").contains(text);
        let found = errors.iter().any(|(line, error)| *line == number && says(error));
        assert!(found, "{name}.rs:{number} has no error with {text:?}");
    }
    for (line, _) in errors {
        assert!(marks.iter().any(|mark| mark.0 == line), "{name}.rs:{line} should compile");
    }
    marks.len()
}

#[test]
fn the_nearest_right_programs_compile() {
    assert_eq!(check("control"), 0);
}

macro_rules! refused {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            assert!(check(stringify!($name)) > 0);
        }
    )*};
}

refused!(borrows, datatypes, derives, ops, scopes, sealed, threads);
#[cfg(feature = "bytemuck")]
refused!(pod);
