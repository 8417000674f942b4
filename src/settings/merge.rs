//! Turns the settings of all ranks into the values that all of them use.

use std::time::Duration;

use rankwise_derive::Datatype;

use super::{Interleaving, KEYS, Key, Link, Settings, parse};
use crate::types::{Result, error};

/// Settings that are the same on all ranks of a communicator.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CommSettings {
    pub(crate) check: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) profile: bool,
    pub(crate) trace: bool,
    pub(crate) node: bool,
    pub(crate) max_message: Option<usize>,
    pub(crate) interleaving: Interleaving,
    pub(crate) link: Link,
    pub(crate) skip_comparison: bool,
}

impl CommSettings {
    pub(crate) const DEFAULT: Self = Self {
        check: false,
        timeout: None,
        profile: false,
        trace: false,
        node: true,
        max_message: None,
        interleaving: Interleaving::Auto,
        link: Link::Auto,
        skip_comparison: false,
    };
}

#[derive(Clone, Copy, Default, Datatype)]
#[repr(C)]
struct Choice {
    is_set: bool,
    value: u64,
    rank: usize,
}

/// What some ranks have chosen for one key.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Votes {
    first: Choice,
    /// The first that differs from that one.
    other: Choice,
}

/// The settings of some ranks, by key.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(crate) struct Choices([Votes; KEYS.len()]);

impl Choices {
    pub(crate) fn new(settings: &Settings, rank: usize) -> Self {
        Self(settings.values.map(|value| Votes {
            first: Choice { is_set: value.is_some(), value: value.unwrap_or(0), rank },
            other: Choice::default(),
        }))
    }

    pub(crate) fn merge(mut self, later: Self) -> Self {
        for (votes, later) in self.0.iter_mut().zip(later.0) {
            let all = [votes.first, votes.other, later.first, later.other];
            let mut made = all.into_iter().filter(|choice| choice.is_set);
            votes.first = made.next().unwrap_or_default();
            votes.other = made.find(|choice| choice.value != votes.first.value).unwrap_or_default();
        }
        self
    }

    /// `base`, with every setting replaced that some rank has.
    pub(crate) fn resolve(self, base: CommSettings) -> Result<CommSettings> {
        for (Votes { first, other }, (variable, form)) in self.0.into_iter().zip(KEYS) {
            if other.is_set {
                return Err(error!(
                    Setting,
                    "{variable} is {} on rank {} but {} on rank {}: give all ranks the same value",
                    form.show(first.value),
                    first.rank,
                    form.show(other.value),
                    other.rank
                ));
            }
        }
        let get = |key: Key| {
            let Choice { is_set, value, .. } = self.0[key as usize].first;
            is_set.then_some(value)
        };
        let switch = |key, base| get(key).map_or(base, |value| value != 0);
        let forms = [Interleaving::Auto, Interleaving::Packed, Interleaving::Strided];
        let links = [Link::Auto, Link::Fast, Link::Slow];
        Ok(CommSettings {
            check: switch(Key::Check, base.check),
            timeout: get(Key::Timeout).map_or(base.timeout, parse::time_limit),
            profile: base.trace || switch(Key::Profile, base.profile),
            node: switch(Key::Node, base.node),
            max_message: get(Key::MaxMessage)
                .map_or(base.max_message, |bytes| (bytes > 0).then_some(bytes as usize)),
            interleaving: get(Key::Interleaved).map_or(base.interleaving, |at| forms[at as usize]),
            link: get(Key::Link).map_or(base.link, |at| links[at as usize]),
            ..base
        })
    }
}
