//! Queues that find their first item, and remove any, in constant time.

use std::hash::Hash;
use std::iter::successors;

use rustc_hash::FxHashMap;

/// One queue for each key. Items are small numbers, such as places in a slab, and are in one queue at most.
pub(super) struct Queues<K> {
    /// One queue has a place of its own, since it is often the only one, and hashing takes time.
    nearest: Option<(K, usize)>,
    /// The first item of each other queue.
    firsts: FxHashMap<K, usize>,
    /// By item. Each queue is a circle, so its last item comes before its first.
    links: Vec<Links>,
}

#[derive(Clone, Copy, Default)]
struct Links {
    before: usize,
    after: usize,
}

impl<K> Default for Queues<K> {
    fn default() -> Self {
        Self { nearest: None, firsts: FxHashMap::default(), links: Vec::new() }
    }
}

impl<K: Hash + Eq> Queues<K> {
    #[inline]
    pub(super) fn first(&self, key: &K) -> Option<usize> {
        match &self.nearest {
            Some((nearest, first)) if nearest == key => Some(*first),
            _ => self.firsts.get(key).copied(),
        }
    }

    pub(super) fn iter(&self, key: &K) -> impl Iterator<Item = usize> {
        let first = self.first(key);
        successors(first, move |&item| Some(self.links[item].after).filter(|&it| Some(it) != first))
    }

    #[inline]
    pub(super) fn push(&mut self, key: K, item: usize) {
        if item >= self.links.len() {
            self.links.resize(item + 1, Links::default());
        }
        self.links[item] = Links { before: item, after: item };
        if let Some(first) = self.first(&key) {
            self.link(self.links[first].before, item);
            self.link(item, first);
        } else if self.nearest.is_none() {
            self.nearest = Some((key, item));
        } else {
            self.firsts.insert(key, item);
        }
    }

    /// `item` must be in the queue of `key`.
    #[inline]
    pub(super) fn remove(&mut self, key: &K, item: usize) {
        let Links { before, after } = self.links[item];
        if after == item {
            if self.nearest.take_if(|(nearest, _)| nearest == key).is_none() {
                self.firsts.remove(key);
            }
            return;
        }
        self.link(before, after);
        let first = match &mut self.nearest {
            Some((nearest, first)) if nearest == key => first,
            _ => self.firsts.get_mut(key).expect("the item is in this queue"),
        };
        if *first == item {
            *first = after;
        }
    }

    fn link(&mut self, before: usize, after: usize) {
        self.links[before].after = after;
        self.links[after].before = before;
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
