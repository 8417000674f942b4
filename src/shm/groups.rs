//! Groups the ranks of a host by the caches, NUMA nodes and sockets that they share.

/// The socket, the NUMA node and the last cache on which a rank runs.
pub(crate) type Place = [u32; 3];

/// This rank's group at one level. All numbers are places among the host's members.
pub(super) struct Group {
    pub(super) members: Vec<usize>,
    /// The first member of each group of the level below.
    pub(super) firsts: Vec<usize>,
}

/// This rank's groups, from the narrowest to the whole host. All ranks have equally many.
pub(crate) struct Groups {
    pub(super) levels: Vec<Group>,
    /// Whether the members of every group follow each other, so that the groups keep rank order.
    pub(super) consecutive: bool,
    /// The number of groups at the lowest level.
    pub(crate) count: usize,
}

impl Groups {
    /// `None` if all members share everything, or none shares anything.
    pub(crate) fn new(places: &[Place], index: usize) -> Option<Self> {
        let all = 0..places.len();
        let count = |firsts: &[usize]| all.clone().filter(|&at| firsts[at] == at).count();
        // For each level, the first member of each member's group.
        let mut partitions = vec![Vec::from_iter(all.clone())];
        for depth in (0..=size_of::<Place>() / 4).rev() {
            let first = |own: &Place| places.iter().position(|it| it[..depth] == own[..depth]);
            partitions.push(places.iter().filter_map(first).collect());
        }
        partitions.dedup();
        let group = |pair: &[Vec<usize>]| {
            let members = Vec::from_iter(all.clone().filter(|&at| pair[1][at] == pair[1][index]));
            let firsts = members.iter().copied().filter(|&at| pair[0][at] == at).collect();
            Group { members, firsts }
        };
        (partitions.len() > 2).then(|| Self {
            levels: partitions.windows(2).map(group).collect(),
            consecutive: partitions.iter().all(|firsts| firsts.is_sorted()),
            count: count(&partitions[1]),
        })
    }
}
