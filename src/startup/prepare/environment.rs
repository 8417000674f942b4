//! What the launcher's variables say of this process, before MPI is asked.

use std::env;

use crate::sys::process;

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

pub(super) fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some()
}

pub(super) fn number(variable: &str) -> Option<usize> {
    env::var(variable).ok()?.trim().parse().ok()
}

pub(crate) fn names() -> impl Iterator<Item = String> {
    env::vars_os().filter_map(|(name, _)| name.into_string().ok())
}

/// The names of the launcher's variables.
pub(super) fn contact() -> Vec<String> {
    names().filter(|name| CONTACT.iter().any(|it| name.starts_with(it))).collect()
}

/// The variable that has this process's rank, as `NAME=VALUE`, if a launcher has started it.
pub(crate) fn rank() -> Option<String> {
    let assignment = |name| Some(format!("{name}={}", env::var(name).ok()?));
    ["PMIX_RANK", "PMI_RANK", "PMI_ID", "OMPI_COMM_WORLD_RANK"].into_iter().find_map(assignment)
}

/// The tasks that `srun` has started, unless this program was typed into a shell that is one of them.
pub(super) fn slurm_tasks() -> Option<usize> {
    let is_the_task = || process::ancestors().next().is_none_or(|it| it.is_named("slurmstepd"));
    let is_typed = is_set("SLURM_PTY_PORT") && !is_the_task();
    // Only a step has this. Slurm's other variables are set in a batch script too.
    number("SLURM_STEP_NUM_TASKS").map(|tasks| if is_typed { 1 } else { tasks })
}

/// `None` under a launcher that does not say.
pub(super) fn ranks_on_this_host() -> Option<usize> {
    let slurm = || tasks_on(number("SLURM_NODEID")?, &env::var("SLURM_STEP_TASKS_PER_NODE").ok()?);
    let own = ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"].into_iter().find_map(number);
    own.or_else(|| rank().map_or(Some(1), |_| slurm()))
}

pub(super) fn is_on_one_host() -> bool {
    let all =
        ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"].into_iter().find_map(number);
    rank().is_none() || (all.is_some() && all == ranks_on_this_host())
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
