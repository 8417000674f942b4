//! Catches a variable whose name is misspelt.

use super::{KEYS, MPI, SINGLETON, TRACE};

const PREFIX: &str = "RANKWISE_";

/// Variables of the build, which look like `RANKWISE_MPI`.
const OTHERS: [&str; 2] = ["RANKWISE_MPICC", "RANKWISE_PIN_MPI"];

/// Each of `names` that is close to a setting's but is not one, with that setting.
pub(crate) fn misspelt(names: impl Iterator<Item = String>) -> Vec<(String, &'static str)> {
    let known = || KEYS.iter().map(|&(variable, _)| variable).chain([MPI, SINGLETON, TRACE]);
    let closest = |name: String| {
        let upper = name.to_uppercase();
        let own =
            upper.strip_prefix(PREFIX).filter(|_| known().chain(OTHERS).all(|it| it != name))?;
        let likeness = |it: &str| strsim::normalized_damerau_levenshtein(own, &it[PREFIX.len()..]);
        let best = known().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
        (likeness(best) > 0.55).then_some((name, best))
    };
    names.filter_map(closest).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_near_misses_are_named() {
        let meant =
            |name: &str| super::misspelt([name.to_owned()].into_iter()).pop().map(|it| it.1);
        assert_eq!(meant("RANKWISE_TIMOUT"), Some("RANKWISE_TIMEOUT"));
        assert_eq!(meant("rankwise_check"), Some("RANKWISE_CHECK"));
        assert_eq!(meant("RANKWISE_MAX_MSG"), Some("RANKWISE_MAX_MESSAGE"));
        assert_eq!(meant("RANKWISE_INTERLEAVING"), Some("RANKWISE_INTERLEAVED"));
        for fine in ["NODE", "LAUNCHER", "TEST_RANKS", "PIN_MPI", "MPICC", "EXPECT_MPI", ""] {
            assert_eq!(meant(&format!("RANKWISE_{fine}")), None);
        }
    }
}
