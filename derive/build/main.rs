//! Only the feature `link` has anything to check.

#[cfg(feature = "link")]
mod preflight;

fn main() {
    println!("cargo::rerun-if-changed=build");
    #[cfg(feature = "link")]
    preflight::check();
}
