//! Fingerprints that can be computed at compile time and are the same in every binary.

/// Folds `value` into `hash`. For a fixed `hash`, different values give different results.
#[inline]
pub(crate) const fn mix(hash: u64, value: u64) -> u64 {
    let product = (hash.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 32)
}

/// A name together with its fingerprint. Make one with [`name!`], which hashes at compile time.
#[derive(Clone, Copy, Debug)]
pub struct Name {
    pub(crate) text: &'static str,
    pub(crate) id: u64,
}

impl Name {
    pub(crate) const fn new(text: &'static str) -> Self {
        let (mut id, mut at) = (1, 0);
        while at < text.len() {
            id = mix(id, text.as_bytes()[at] as u64);
            at += 1;
        }
        Self { text, id }
    }
}

macro_rules! name {
    ($text:expr) => {
        const { &$crate::types::Name::new($text) }
    };
}

pub(crate) use name;
