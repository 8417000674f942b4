//! Turns the settings of all ranks into the values that all of them use.

use std::time::Duration;

use rankwise_derive::Datatype;

use super::{Interleaving, KEYS, Key, Link, Settings};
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

/// The settings of some ranks: for each key the first choice, and the first that differs from it.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(crate) struct Choices([[Choice; 2]; KEYS.len()]);

impl Choices {
    pub(crate) fn new(settings: &Settings, rank: usize) -> Self {
        Self(settings.values.map(|value| {
            [Choice { is_set: value.is_some(), value: value.unwrap_or(0), rank }, Choice::default()]
        }))
    }

    pub(crate) fn merge(self, later: Self) -> Self {
        Self(std::array::from_fn(|key| {
            let mut choices =
                self.0[key].into_iter().chain(later.0[key]).filter(|choice| choice.is_set);
            let first = choices.next().unwrap_or_default();
            [first, choices.find(|choice| choice.value != first.value).unwrap_or_default()]
        }))
    }

    /// `base`, with every setting replaced that some rank has.
    pub(crate) fn resolve(self, base: CommSettings) -> Result<CommSettings> {
        for ([a, b], (variable, form)) in self.0.into_iter().zip(KEYS) {
            if b.is_set {
                let (first, second) = (form.show(a.value), form.show(b.value));
                return Err(error!(
                    Setting,
                    "{variable} is {first} on rank {} but {second} on rank {}: give all ranks the \
                     same value",
                    a.rank,
                    b.rank
                ));
            }
        }
        let get = |key: Key| {
            Some(self.0[key as usize][0]).filter(|choice| choice.is_set).map(|v| v.value)
        };
        let switch = |key, base| get(key).map_or(base, |value| value != 0);
        let forms = [Interleaving::Auto, Interleaving::Packed, Interleaving::Strided];
        Ok(CommSettings {
            check: switch(Key::Check, base.check),
            timeout: get(Key::Timeout)
                .map_or(base.timeout, |micros| (micros > 0).then(|| Duration::from_micros(micros))),
            profile: base.trace || switch(Key::Profile, base.profile),

            node: switch(Key::Node, base.node),
            max_message: get(Key::MaxMessage)
                .map_or(base.max_message, |bytes| (bytes > 0).then_some(bytes as usize)),
            interleaving: get(Key::Interleaved).map_or(base.interleaving, |at| forms[at as usize]),
            link: get(Key::Link)
                .map_or(base.link, |at| [Link::Auto, Link::Fast, Link::Slow][at as usize]),
            ..base
        })
    }
}
