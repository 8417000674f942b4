//! The macros of `rankwise`. Use them through that crate, which exports both.

mod datatype;
mod enumeration;
mod field;
mod repr;
mod test_attribute;

use proc_macro::TokenStream;

/// Lets a struct or an enum travel between ranks.
///
/// The type must be `Copy`, and one of these:
///
/// - A `#[repr(C)]` or `#[repr(transparent)]` struct whose fields are all `Datatype`. It may be
///   padded, packed, over-aligned or generic.
/// - An enum without fields.
/// - An enum with `#[repr(C)]` or an integer repr such as `#[repr(u8)]`, whose fields are all
///   `Datatype`. One of those can stand in for an `Option`.
///
/// With the feature `bytemuck`, a field that is marked `#[datatype(pod)]` may be of any `Pod` type.
/// With `#[datatype(numbers = [f64; 3])]` in its place, files store the field as those numbers.
///
/// Pointers, references and owners of heap memory are refused, since an address means nothing on
/// another rank.
#[proc_macro_derive(Datatype, attributes(datatype))]
pub fn derive_datatype(input: TokenStream) -> TokenStream {
    syn::parse(input)
        .and_then(|input| datatype::expand(&input))
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Runs a test as an MPI job, under `cargo test` or nextest.
///
/// Put `#[rankwise::test(ranks = [1, 3, 4])]` on a `fn name(world: &Comm)` that returns `()` or
/// `Result<(), E>`. The test passes if the function runs to its end on every rank of every job.
/// Otherwise it fails with the rank count and the job's output.
///
/// | Argument | Meaning |
/// |---|---|
/// | `ranks = [1, 3, 4]` | One job for each of these rank counts. |
/// | `timeout = 30` | The time limit of each job, in seconds. The default is 120. |
///
/// `#[ignore]` works as usual. With `#[should_panic]` every job must fail, and the `expected` text
/// is looked for in its output. A doctest would never run it, so there it needs `no_run`.
///
/// | Environment variable | Meaning |
/// |---|---|
/// | `RANKWISE_LAUNCHER` | A command, split at spaces, to which `-n N PROGRAM ARGS` is appended. The default is the `mpiexec` of the linked MPI. |
/// | `RANKWISE_TEST_RANKS` | Run only these of a test's rank counts, such as `1,4`. A test with none of them prints `SKIPPED`. |
#[proc_macro_attribute]
pub fn test(arguments: TokenStream, item: TokenStream) -> TokenStream {
    test_attribute::expand(arguments.into(), item.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
