//! Collects short changes, so that many share one lock or message.

use rustc_hash::FxHashMap;

use super::Epoch;
use super::blocks::{Owner, Span};
use super::server::Kind;
use crate::extend::{Byte, bytes};

/// Bytes that are to be put or folded into a block, from the byte `start` on.
#[derive(Clone, Copy)]
pub(super) struct Change<'a> {
    pub(super) start: usize,
    pub(super) data: &'a [Byte],
}

/// The changes in a batch. Each is a [`Span`], followed by its bytes.
pub(super) fn changes_in(mut batch: &[Byte]) -> impl Iterator<Item = Change<'_>> {
    std::iter::from_fn(move || {
        let span: Span = bytes::read(batch.split_off(..size_of::<Span>())?).expect("plain numbers");
        Some(Change { start: span.start, data: batch.split_off(..span.len).expect("its bytes") })
    })
}

/// The changes that are still to be made, by [`Owner`].
pub(super) struct Batches {
    near: Vec<Vec<Byte>>,
    far: FxHashMap<usize, Vec<Byte>>,
    /// The bytes of all.
    pub(super) collected: usize,
}

impl Batches {
    pub(super) fn new(near_blocks: usize) -> Self {
        Self { near: vec![Vec::new(); near_blocks], far: FxHashMap::default(), collected: 0 }
    }

    #[inline(always)]
    pub(super) fn append(&mut self, owner: Owner, Change { start, data }: Change<'_>) {
        let batch = match owner {
            Owner::Near(near) => &mut self.near[near],
            Owner::Far(rank) => self.far.entry(rank).or_default(),
        };
        batch.extend_from_slice(bytes::of_one(&Span { start, len: data.len() }));
        batch.extend_from_slice(data);
        self.collected += size_of::<Span>() + data.len();
    }

    /// As [`Epoch::apply`], with the batch of that block and then `last`.
    pub(super) fn change_near(
        &mut self,
        epoch: &Epoch,
        near: usize,
        last: Option<Change<'_>>,
        before: &mut [Byte],
    ) {
        let batch = &mut self.near[near];
        epoch.apply(near, changes_in(batch).chain(last), before);
        self.collected -= batch.len();
        batch.clear();
    }

    pub(super) fn send(&mut self, epoch: &Epoch, rank: usize, kind: Kind) {
        let batch = self.far.remove(&rank).expect("there are changes");
        self.collected -= batch.len();
        epoch.ask(rank, kind, &batch);
    }

    /// Makes the changes that are near, and sends the others. It waits for no answer.
    pub(super) fn pass_on(&mut self, epoch: &Epoch) {
        if self.collected == 0 {
            return;
        }
        for rank in Vec::from_iter(self.far.keys().copied()) {
            self.send(epoch, rank, Kind::Change);
        }
        // Each rank starts with another block, so that not all wait for one lock.
        let own = epoch.window.own;
        for near in (own..self.near.len()).chain(0..own) {
            if !self.near[near].is_empty() {
                self.change_near(epoch, near, None, &mut []);
            }
        }
    }
}
