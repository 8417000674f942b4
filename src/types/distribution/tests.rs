use super::Distribution;

/// Compares every answer with `parts`, the indices of each rank.
fn check(distribution: Distribution, parts: &[Vec<usize>]) {
    let len = parts.iter().map(Vec::len).sum();
    assert_eq!((distribution.global_len(), distribution.ranks()), (len, parts.len()));
    assert_eq!((distribution.locate(len), distribution.local_len(parts.len())), (None, 0));
    for (rank, part) in parts.iter().enumerate() {
        assert_eq!(&distribution.indices(rank).collect::<Vec<_>>(), part, "{distribution}");
        assert_eq!(distribution.global(rank, part.len()), None);
        for (local, &index) in part.iter().enumerate() {
            assert_eq!(distribution.locate(index), Some((rank, local)), "{distribution}");
            assert_eq!(distribution.owner(index), Some(rank));
            assert_eq!(distribution.global(rank, local), Some(index));
        }
        let gapless = part.windows(2).all(|pair| pair[0] + 1 == pair[1]);
        assert_eq!(distribution.range(rank).map(Vec::from_iter).as_ref(), gapless.then_some(part));
    }
}

#[test]
fn agrees_with_explicit_index_lists() {
    for (len, ranks) in (0..30).flat_map(|len| (1..8).map(move |ranks| (len, ranks))) {
        let mut indices = 0..len;
        let count = |rank| (0..len).filter(|index| index % ranks == rank).count();
        let runs = (0..ranks).map(|rank| indices.by_ref().take(count(rank)).collect());
        check(Distribution::block(len, ranks).unwrap(), &runs.collect::<Vec<_>>());

        for block in [1, 2, 3, 7, 40, usize::MAX] {
            let mut parts = vec![Vec::new(); ranks];
            for (turn, indices) in Vec::from_iter(0..len).chunks(block).enumerate() {
                parts[turn % ranks].extend(indices);
            }
            check(Distribution::block_cyclic(len, ranks, block).unwrap(), &parts);
        }
    }
}

#[test]
fn the_longest_length_does_not_overflow() {
    let len = usize::MAX;
    for distribution in [Distribution::block(len, 7), Distribution::block_cyclic(len, 7, 1000)] {
        let distribution = distribution.unwrap();
        assert_eq!((0..7).map(|rank| distribution.local_len(rank)).sum::<usize>(), len);
        let (rank, local) = distribution.locate(len - 1).unwrap();
        assert_eq!(distribution.global(rank, local), Some(len - 1));
    }
}

#[test]
fn no_ranks_and_empty_blocks_are_errors() {
    assert!(Distribution::block(5, 0).unwrap_err().to_string().contains("0 ranks"));
    assert!(Distribution::block_cyclic(5, 2, 0).unwrap_err().to_string().contains("blocks of 0"));
}
