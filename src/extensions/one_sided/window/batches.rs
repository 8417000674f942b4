//! Collects short changes, so that many share one lock or message.

use std::collections::BTreeMap;

use super::blocks::{Owner, Span};
use super::server::{Kind, Server};
use crate::types::{Byte, bytes};

/// The changes that are still to be made, by [`Owner`].
#[derive(Default)]
pub(super) struct Batches {
    near: Vec<Vec<Byte>>,
    far: BTreeMap<usize, Vec<Byte>>,
    /// The bytes of all.
    pub(super) collected: usize,
}

impl Batches {
    #[inline(always)]
    pub(super) fn append(&mut self, server: &Server, owner: Owner, start: usize, data: &[Byte]) {
        let batch = match owner {
            Owner::Near(near) => {
                if self.near.is_empty() {
                    self.near.resize(server.window.near.len(), Vec::new());
                }
                &mut self.near[near]
            }
            Owner::Far(rank) => self.far.entry(rank).or_default(),
        };
        let span: Span = [start, data.len()];
        batch.extend_from_slice(bytes::of(&span));
        batch.extend_from_slice(data);
        self.collected += size_of::<Span>() + data.len();
    }

    /// As [`Server::change`], with the batch of that block.
    #[inline(always)]
    pub(super) fn change_near(
        &mut self,
        server: &Server,
        near: usize,
        last: Option<(usize, &[Byte])>,
        before: &mut [Byte],
    ) {
        let batch = self.near.get(near).map_or(&[][..], |batch| batch);
        server.change(near, batch, last, before);
        self.collected -= batch.len();
        self.near.get_mut(near).into_iter().for_each(Vec::clear);
    }

    pub(super) fn send(&mut self, server: &Server, rank: usize, kind: Kind) {
        let batch = self.far.remove(&rank).expect("there are changes");
        self.collected -= batch.len();
        server.send(rank, kind, &batch);
    }

    /// Makes the changes that are near, and sends the others. It waits for no answer.
    #[inline]
    pub(super) fn pass_on(&mut self, server: &Server) {
        if self.collected == 0 {
            return;
        }
        while let Some((&rank, _)) = self.far.first_key_value() {
            self.send(server, rank, Kind::Change);
        }
        // Each rank starts with another block, so that not all wait for one lock.
        let (count, own) = (self.near.len(), server.window.own);
        for near in (0..count).map(|step| (own + step) % count) {
            if !self.near[near].is_empty() {
                self.change_near(server, near, None, &mut []);
            }
        }
    }
}
