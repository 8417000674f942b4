//! Queues that find their first item, and remove any, in constant time.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// One queue for each key. Items are small numbers, such as places in a slab, and are in one queue at most.
pub(super) struct Queues<K> {
    ends: FxHashMap<K, Ends>,
    /// By item.
    links: Vec<Links>,
}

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
        Self { ends: FxHashMap::default(), links: Vec::new() }
    }
}

impl<K: Hash + Eq> Queues<K> {
    #[inline]
    pub(super) fn first(&self, key: &K) -> Option<usize> {
        self.ends.get(key).map(|ends| ends.first)
    }

    pub(super) fn iter(&self, key: &K) -> impl Iterator<Item = usize> {
        std::iter::successors(self.first(key), |&item| self.links[item].after)
    }

    #[inline]
    pub(super) fn push(&mut self, key: K, item: usize) {
        if item >= self.links.len() {
            self.links.resize(item + 1, Links::default());
        }
        let before = match self.ends.entry(key) {
            Entry::Occupied(ends) => Some(std::mem::replace(&mut ends.into_mut().last, item)),
            Entry::Vacant(vacant) => {
                vacant.insert(Ends { first: item, last: item });
                None
            }
        };
        self.links[item] = Links { before, after: None };
        if let Some(before) = before {
            self.links[before].after = Some(item);
        }
    }

    /// `item` must be in the queue of `key`.
    #[inline]
    pub(super) fn remove(&mut self, key: &K, item: usize) {
        const MISSING: &str = "the item is in this queue";
        let Links { before, after } = self.links[item];
        match (before, after) {
            (None, None) => _ = self.ends.remove(key),
            (None, Some(after)) => self.ends.get_mut(key).expect(MISSING).first = after,
            (Some(before), None) => self.ends.get_mut(key).expect(MISSING).last = before,
            (Some(_), Some(_)) => {}
        }
        if let Some(before) = before {
            self.links[before].after = after;
        }
        if let Some(after) = after {
            self.links[after].before = before;
        }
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
