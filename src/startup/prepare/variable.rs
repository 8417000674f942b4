//! Sets MPI's own parameters through the environment, unless the user has set them.

use std::env;
use std::path::PathBuf;

use crate::sys::process;

/// The value, in lower case, of the first of a parameter's names that is set.
pub(super) fn current(names: &[&str]) -> Option<String> {
    let value = names.iter().find_map(env::var_os)?;
    Some(value.to_string_lossy().trim().to_lowercase())
}

/// Sets the first of a parameter's names, unless the parameter has a value or that is not safe.
/// Returns whether it has a value now.
pub(super) fn set_default(names: &[&str], value: &str) -> bool {
    current(names).is_some()
        || names.iter().any(|name| is_in_a_file(name))
        || process::set_variable(names[0], Some(value))
}

/// Open MPI also reads its parameters from the user's files, which a variable would override.
fn is_in_a_file(name: &str) -> bool {
    let Some(parameter) = name.strip_prefix("OMPI_MCA_") else { return false };
    let named = env::var("OMPI_MCA_mca_base_param_files").unwrap_or_default();
    let home = env::home_dir().map(|home| home.join(".openmpi/mca-params.conf"));
    let files = named.split([',', ':']).map(PathBuf::from).chain(home);
    let mut texts = files.filter_map(|file| std::fs::read_to_string(file).ok());
    texts.any(|text| text.lines().any(|line| line.trim_start().starts_with(parameter)))
}
