//! Lists of ranks or hosts, whose memory does not grow with their length if they are regular.

/// Numbers below 2³¹, stored as runs in which each differs from the one before by the same step.
#[derive(Clone, Default)]
pub(crate) struct Runs {
    runs: Box<[Run]>,
    len: usize,
}

#[derive(Clone, Copy)]
struct Run {
    /// The index and the value of its first number.
    start: u32,
    first: i32,
    step: i32,
}

impl Run {
    #[inline]
    fn at(&self, index: usize) -> i64 {
        i64::from(self.first) + i64::from(self.step) * (index as i64 - i64::from(self.start))
    }
}

impl Runs {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn at(&self, index: usize) -> usize {
        assert!(index < self.len);
        let run = match &*self.runs {
            [only] => only,
            runs => &runs[runs.partition_point(|run| run.start as usize <= index) - 1],
        };
        run.at(index) as usize
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.len).map(|index| self.at(index))
    }
}

impl FromIterator<usize> for Runs {
    fn from_iter<I: IntoIterator<Item = usize>>(numbers: I) -> Self {
        let (mut runs, mut len) = (Vec::<Run>::new(), 0);
        for number in numbers {
            let number = i32::try_from(number).expect("MPI counts ranks in an int");
            match runs.last_mut() {
                Some(run) if run.start as usize + 1 == len => run.step = number - run.first,
                Some(run) if run.at(len) == number.into() => {}
                _ => runs.push(Run { start: len as u32, first: number, step: 0 }),
            }
            len += 1;
        }
        Self { runs: runs.into(), len }
    }
}

#[cfg(test)]
mod tests {
    use super::Runs;

    #[test]
    fn any_list_comes_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for most in [2, 5, i32::MAX as usize].repeat(100) {
            let list = Vec::from_iter((0..rng.usize(..20)).map(|_| rng.usize(..=most)));
            assert_eq!(Vec::from_iter(Runs::from_iter(list.clone()).iter()), list);
        }
    }

    #[test]
    fn regular_lists_take_one_run_for_each_host_or_round() {
        let runs =
            |number: fn(usize) -> usize| Runs::from_iter((0..128_000).map(number)).runs.len();
        assert_eq!([runs(|rank| 3 * rank + 1), runs(|rank| 128_000 - rank)], [1, 1]);
        assert_eq!([runs(|rank| rank / 128), runs(|rank| rank % 1000)], [1000, 128]);
    }
}
