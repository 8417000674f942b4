//! Queues that find their first item, and remove any, in constant time.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// One queue for each key. Items are small numbers, such as places in a slab, and are in one queue at most.
pub(super) struct Queues<K> {
    /// One queue has a place of its own, since it is often the only one, and hashing takes time.
    nearest: Option<(K, Ends)>,
    ends: FxHashMap<K, Ends>,
    /// By item.
    links: Vec<Links>,
}

#[derive(Clone, Copy)]
struct Ends {
    first: usize,
    last: usize,
}

#[derive(Clone, Copy, Default)]
struct Links {
    before: Option<usize>,
    after: Option<usize>,
}

impl<K> Default for Queues<K> {
    fn default() -> Self {
        Self { nearest: None, ends: FxHashMap::default(), links: Vec::new() }
    }
}

impl<K: Hash + Eq> Queues<K> {
    #[inline]
    pub(super) fn first(&self, key: &K) -> Option<usize> {
        match &self.nearest {
            Some((nearest, ends)) if nearest == key => Some(ends.first),
            _ => self.ends.get(key).map(|ends| ends.first),
        }
    }

    #[inline]
    fn ends_mut(&mut self, key: &K) -> Option<&mut Ends> {
        match &mut self.nearest {
            Some((nearest, ends)) if nearest == key => Some(ends),
            _ => self.ends.get_mut(key),
        }
    }

    pub(super) fn iter(&self, key: &K) -> impl Iterator<Item = usize> {
        std::iter::successors(self.first(key), |&item| self.links[item].after)
    }

    #[inline]
    pub(super) fn push(&mut self, key: K, item: usize) {
        if item >= self.links.len() {
            self.links.resize(item + 1, Links::default());
        }
        let before = self.ends_mut(&key).map(|ends| std::mem::replace(&mut ends.last, item));
        self.links[item] = Links { before, after: None };
        let ends = Ends { first: item, last: item };
        match before {
            Some(before) => self.links[before].after = Some(item),
            None if self.nearest.is_none() => self.nearest = Some((key, ends)),
            None => _ = self.ends.insert(key, ends),
        }
    }

    /// `item` must be in the queue of `key`.
    #[inline]
    pub(super) fn remove(&mut self, key: &K, item: usize) {
        let Links { before, after } = self.links[item];
        if (before, after) == (None, None) {
            if self.nearest.take_if(|(nearest, _)| nearest == key).is_none() {
                self.ends.remove(key);
            }
            return;
        }
        let ends = self.ends_mut(key).expect("the item is in this queue");
        match (before, after) {
            (None, Some(after)) => ends.first = after,
            (Some(before), None) => ends.last = before,
            _ => {}
        }
        before.inspect(|&before| self.links[before].after = after);
        after.inspect(|&after| self.links[after].before = before);
    }
}

#[cfg(test)]
mod tests {
    use super::Queues;

    #[test]
    fn they_behave_as_one_list_for_each_key() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut queues, mut model) = (Queues::default(), Vec::<(u8, usize)>::new());
        for _ in 0..5000 {
            let (key, item) = (rng.u8(..3), rng.usize(..12));
            match model.iter().position(|it| it.1 == item) {
                Some(at) => queues.remove(&model.remove(at).0, item),
                None => {
                    queues.push(key, item);
                    model.push((key, item));
                }
            }
            assert!(queues.iter(&key).eq(model.iter().filter(|it| it.0 == key).map(|it| it.1)));
        }
    }
}
