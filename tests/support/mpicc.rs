//! Compiles C for the MPI under test.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::{env, fs};

pub fn mpicc() -> Command {
    let built_with = option_env!("RANKWISE_MPICC").map(Into::into);
    Command::new(built_with.or(env::var_os("MPICC")).unwrap_or("mpicc".into()))
}

/// The file that `source` compiles to. It is kept for later calls, in other processes too.
pub fn compile(source: &str, flags: &[&OsStr]) -> PathBuf {
    let (mut command, mut hasher) = (mpicc(), DefaultHasher::new());
    (command.get_program(), source, flags).hash(&mut hasher);
    let built = env::current_exe().unwrap().with_file_name(format!("c-{:x}", hasher.finish()));
    if !built.exists() {
        let part = built.with_extension(process::id().to_string());
        let file = built.with_extension(format!("{}.c", process::id()));
        fs::write(&file, source).unwrap();
        let output =
            command.arg(&file).args(flags).arg("-o").arg(&part).stdin(Stdio::null()).output();
        let output = output.expect("the MPI's C compiler runs");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        fs::remove_file(file).and(fs::rename(part, &built)).unwrap();
    }
    built
}

/// As [`compile`], to a shared library.
pub fn compile_library(source: &str) -> PathBuf {
    compile(source, &["-shared".as_ref(), "-fPIC".as_ref()])
}
