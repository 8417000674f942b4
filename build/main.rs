//! Only the feature `link` has anything to build.

#[cfg(feature = "link")]
mod link;

fn main() {
    println!("cargo::rerun-if-changed=build");
    #[cfg(feature = "link")]
    if let Err(error) = link::build() {
        println!("cargo::error={}", error.to_string().replace('\n', " "));
    }
}
