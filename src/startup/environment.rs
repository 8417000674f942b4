//! What the launcher's variables say of this process, before MPI is asked.

use std::env;

/// The variables with which MPI finds its launcher, and its place in the job.
const CONTACT: [&str; 12] = [
    "PMI_",
    "PMIX_",
    "MPI_LOCAL",
    "OMPI_COMM_WORLD_",
    "OMPI_APP_CTX_",
    "OMPI_UNIVERSE_SIZE",
    "OMPI_MCA_ess",
    "OMPI_MCA_orte_",
    "OMPI_MCA_pmix",
    "PRTE_LAUNCHED",
    "SLURM_STEP_",
    "SLURM_STEPID",
];

pub(super) fn number(variable: &str) -> Option<usize> {
    env::var(variable).ok()?.trim().parse().ok()
}

/// The names and values of the launcher's variables, in order.
pub(super) fn contact() -> Vec<(String, String)> {
    let all = env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut all =
        Vec::from_iter(all.filter(|(name, _)| CONTACT.iter().any(|it| name.starts_with(it))));
    all.sort();
    all
}

/// The variable that has this process's rank, as `NAME=VALUE`, if a launcher has started it.
pub(super) fn rank() -> Option<String> {
    let assignment = |name| Some(format!("{name}={}", env::var(name).ok()?));
    ["PMIX_RANK", "PMI_RANK", "PMI_ID", "OMPI_COMM_WORLD_RANK"].into_iter().find_map(assignment)
}

/// The ranks of the job, and those on this host. `None` under a launcher that does not say.
fn ranks() -> Option<[usize; 2]> {
    let pair = |all, here| Some([number(all)?, number(here)?]);
    let slurm = || {
        let here = tasks_on(number("SLURM_NODEID")?, &env::var("SLURM_STEP_TASKS_PER_NODE").ok()?)?;
        Some([number("SLURM_STEP_NUM_TASKS")?, here])
    };
    pair("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE")
        .or_else(|| pair("PMI_SIZE", "MPI_LOCALNRANKS"))
        .or_else(|| rank().map_or(Some([1, 1]), |_| slurm()))
}

pub(super) fn ranks_on_this_host() -> u64 {
    ranks().map_or(1, |[_, here]| here as u64)
}

pub(super) fn is_on_one_host() -> bool {
    ranks().is_some_and(|[all, here]| all == here)
}

/// Reads a list such as Slurm's `4(x2),3`.
fn tasks_on(mut node: usize, list: &str) -> Option<usize> {
    for item in list.split(',') {
        let (tasks, nodes) = item.trim_end_matches(')').split_once("(x").unwrap_or((item, "1"));
        match node.checked_sub(nodes.parse().ok()?) {
            Some(later) => node = later,
            None => return tasks.parse().ok(),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn slurm_repeats_counts() {
        let counts = [0, 1, 2, 3, 4].map(|node| super::tasks_on(node, "128(x2),3,1(x1)"));
        assert_eq!(counts, [Some(128), Some(128), Some(3), Some(1), None]);
    }
}
