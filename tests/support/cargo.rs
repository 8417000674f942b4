//! Finds what cargo has built, for the features and the profile of the running test.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

/// The file of the crate `name` that has this `extension`, once `target` is up to date.
pub fn artifact(target: [&str; 2], name: &str, extension: &str) -> PathBuf {
    let features = [
        ("link", cfg!(feature = "link")),
        ("ndarray", cfg!(feature = "ndarray")),
        ("serde", cfg!(feature = "serde")),
        ("bytemuck", cfg!(feature = "bytemuck")),
        ("npy", cfg!(feature = "npy")),
        ("rsmpi", cfg!(feature = "rsmpi")),
    ];
    let output = Command::new(env!("CARGO"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args([
            "build",
            "--frozen",
            "--no-default-features",
            "--message-format=json-render-diagnostics",
        ])
        .args(target)
        .args(features.iter().filter(|(_, on)| *on).flat_map(|(name, _)| ["--features", name]))
        .args((!cfg!(debug_assertions)).then_some("--release"))
        .output()
        .expect("cargo runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    messages
        .map(|message| message.expect("cargo prints JSON"))
        .filter(|message| message["target"]["name"] == name)
        .flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default())
        .filter_map(|file| file.as_str().map(PathBuf::from))
        .find(|file| file.extension().is_some_and(|own| own == extension))
        .unwrap_or_else(|| panic!("cargo built no .{extension} of {name}"))
}
