//! What the NAS Parallel Benchmarks share: problem sizes and random numbers.

use std::fmt;
use std::str::FromStr;

/// A problem size, smallest first.
#[derive(Clone, Copy, Debug)]
pub enum Class {
    S,
    W,
    A,
}

impl FromStr for Class {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_uppercase().as_str() {
            "S" => Ok(Self::S),
            "W" => Ok(Self::W),
            "A" => Ok(Self::A),
            _ => Err("the classes are S, W and A"),
        }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

/// The generator s ← 5¹³ · s mod 2⁴⁶.
pub struct Random(u64);

const MULTIPLIER: u64 = 5_u64.pow(13);
const MODULUS: u64 = 1 << 46;

impl Random {
    /// The state that follows `draws` draws from `seed`, found by repeated squaring.
    pub fn after(seed: u64, draws: u64) -> Self {
        let (mut state, mut power) = (seed, MULTIPLIER);
        for bit in 0..u64::BITS {
            if draws >> bit & 1 == 1 {
                state = state.wrapping_mul(power);
            }
            power = power.wrapping_mul(power);
        }
        Self(state % MODULUS)
    }

    /// The next number, between 0 and 1.
    pub fn draw(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(MULTIPLIER) % MODULUS;
        self.0 as f64 / MODULUS as f64
    }
}

/// Says that `value` is within a relative `tolerance` of NASA's, or fails.
pub fn verify(value: f64, published: f64, tolerance: f64) -> Result<String, String> {
    match ((value - published) / published).abs() <= tolerance {
        true => Ok(format!("matches the published {published} within {tolerance:e}")),
        false => Err(format!("{value} does not match the published {published}")),
    }
}
