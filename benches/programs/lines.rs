//! Counts lines of communication code in sources that rustfmt has laid out.

/// The lines between `// communication begins` and `// communication ends`, in any number of such
/// regions, that are neither blank nor comments.
pub fn count(source: &str) -> usize {
    let regions = source.split("// communication begins").skip(1);
    let regions = regions.map(|rest| rest.split_once("// communication ends").expect("an end").0);
    let lines = regions.flat_map(str::lines).map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with("//")).count()
}
