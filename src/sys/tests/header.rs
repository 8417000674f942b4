//! Checks the table against the `mpi.h` of the MPI under test.

use std::ffi::c_int;

use super::mpicc::{compile_library, mpicc};
use crate::sys::abi::{Abi, Constants, MAX_ERROR_STRING, RawStatus};
use crate::sys::ffi;

fn abi() -> Abi {
    crate::startup::load_library().unwrap();
    ffi::abi()
}

/// The types of a function's parameters in bindgen's `declarations`, which have no spaces.
fn parameters(declarations: &str, function: &str) -> Vec<String> {
    let (_, rest) = declarations.split_once(&format!("fn{function}(")).expect(function);
    let (list, result) = rest.split_once(')').unwrap();
    assert!(result.starts_with("->c_int;"), "{function} returns another type");
    list.split_terminator(',').map(|it| it.split_once(':').unwrap().1.to_owned()).collect()
}

#[test]
fn the_functions_have_its_signatures() {
    let shown = String::from_utf8(mpicc().arg("-show").output().unwrap().stdout).unwrap();
    let flags = shown.split_whitespace().filter(|it| it.starts_with("-I") || it.starts_with("-D"));
    let bindings = bindgen::builder()
        .header_contents("all.h", "#include <mpi.h>")
        .clang_args(flags.map(|flag| flag.replace('"', "")))
        .allowlist_function("MPI_.*")
        .generate()
        .expect("bindgen reads mpi.h");
    let bare = |text: &str| text.split_whitespace().collect::<String>();
    let declarations = bare(&bindings.to_string()).replace("::std::os::raw::", "");
    for (function, ours) in ffi::SIGNATURES {
        let ours: Vec<_> = ours.iter().map(|it| bare(it)).collect();
        assert_eq!(ours, parameters(&declarations, function), "{function}");
    }
}

/// The values of C `expressions`. bindgen does not evaluate a macro that has a cast in it.
fn evaluate(expressions: &[&str]) -> Vec<isize> {
    let stores = expressions.iter().map(|it| format!("*values++ = (intptr_t)({it});"));
    let source = format!(
        "#include <mpi.h>\n#include <stddef.h>\n#include <stdint.h>\n\
         void evaluate(intptr_t *values) {{ {} }}",
        stores.collect::<String>()
    );
    let mut values = vec![0; expressions.len()];
    // SAFETY: the library has only this function, which stores one value for each expression.
    unsafe {
        let library = libloading::Library::new(compile_library(&source)).unwrap();
        library.get::<unsafe extern "C" fn(*mut isize)>(b"evaluate").unwrap()(values.as_mut_ptr());
    }
    values
}

#[test]
fn the_constants_have_its_values() {
    let abi = abi();
    let mut constants = Constants::of(abi).unwrap();
    constants.MPI_ERRORS_RETURN = crate::sys::loaded().errors_return();
    let ours = constants.list(abi);
    let names: Vec<_> = ours.iter().map(|(name, _)| *name).collect();
    let theirs: Vec<_> = names.iter().copied().zip(evaluate(&names)).collect();
    assert_eq!(ours, theirs);
}

#[test]
fn the_types_have_its_layout() {
    let abi = abi();
    let value = |expression: &str| evaluate(&[expression])[0] as usize;
    let handle = if abi == Abi::Mpich { size_of::<c_int>() } else { size_of::<usize>() };
    for kind in ["Comm", "Datatype", "Op", "Request", "Errhandler", "Info"] {
        assert_eq!(value(&format!("sizeof(MPI_{kind})")), handle, "{kind}");
    }
    assert_eq!(value("sizeof(MPI_Aint)"), size_of::<ffi::MPI_Aint>());
    assert_eq!(value("MPI_SUCCESS"), 0);
    assert!(value("MPI_MAX_ERROR_STRING") <= MAX_ERROR_STRING);
    assert!(value("sizeof(MPI_Status)") <= size_of::<RawStatus>());
    assert!(value("_Alignof(MPI_Status)") <= align_of::<RawStatus>());
    let offsets = RawStatus([0, 4, 8, 12, 16, 20, 24, 28]);
    assert_eq!(value("offsetof(MPI_Status, MPI_SOURCE)"), offsets.source(abi) as usize);
}
