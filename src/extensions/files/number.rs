//! NumPy's dtypes without fields, and exact conversions between those that are numbers.

use std::fmt;

use half::f16;

use crate::extend::bytes::low_bytes;

const NATIVE: char = if cfg!(target_endian = "big") { '>' } else { '<' };

/// The spellings without a size, as NumPy reads them on 64-bit Linux.
const ALIASES: [(&str, &str); 15] = [
    ("? bool", "b1"),
    ("b byte", "i1"),
    ("B ubyte", "u1"),
    ("h short", "i2"),
    ("H ushort", "u2"),
    ("i intc", "i4"),
    ("I uintc", "u4"),
    ("l q p n int long longlong intp", "i8"),
    ("L Q P N uint ulong ulonglong uintp", "u8"),
    ("e half", "f2"),
    ("f single", "f4"),
    ("d float double", "f8"),
    ("g longdouble", "f16"),
    ("F csingle", "c8"),
    ("D complex cdouble", "c16"),
];

/// A dtype without fields.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Plain {
    /// NumPy's kind, such as `f` for floats and `V` for plain bytes.
    pub(super) letter: char,
    pub(super) size: usize,
    is_swapped: bool,
}

/// It holds every value of every dtype that is a number.
#[derive(Clone, Copy)]
pub(super) enum Number {
    Integer(i128),
    Float(f64),
    Complex(f64, f64),
}

impl Plain {
    pub(super) fn new(letter: char, size: usize) -> Self {
        Self { letter, size, is_swapped: false }
    }

    /// Reads `<f8`, `f8`, `<d`, `float64` and the like. Python objects have no size, and give `None`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let is_swapped = text.starts_with(['<', '>']) && !text.starts_with(NATIVE);
        // The brackets hold the unit of a time.
        let code = text.trim_start_matches(['<', '>', '=', '|']).split('[').next()?;
        let alias = ALIASES.iter().find(|(names, _)| names.split(' ').any(|name| name == code));
        let code = alias.map_or(code, |(_, code)| code);
        let (word, digits) = code.split_at(code.find(|it: char| it.is_ascii_digit())?);
        let number: usize = digits.parse().ok()?;
        let size = match word {
            "int" | "uint" | "float" | "complex" if number.is_multiple_of(8) => number / 8,
            "U" => number.checked_mul(4)?,
            "b" | "i" | "u" | "f" | "c" | "m" | "M" | "S" | "V" => number,
            _ => return None,
        };
        let letter = word.chars().next()?;
        Some(Self { letter, size, is_swapped: is_swapped && size > 1 && letter != 'V' })
    }

    /// Whether [`Self::load`] can read it.
    pub(super) fn is_a_number(self) -> bool {
        matches!(
            (self.letter, self.size),
            ('b', 1) | ('i' | 'u', 1 | 2 | 4 | 8) | ('f', 2 | 4 | 8) | ('c', 8 | 16)
        )
    }

    /// Whether it differs from the `other` at most in its byte order.
    pub(super) fn is_like(self, other: Self) -> bool {
        self.letter == other.letter && self.size == other.size
    }

    /// Puts the `values` in this machine's byte order.
    pub(super) fn make_native(self, values: &mut [u8]) {
        if self.is_swapped {
            let size = if self.letter == 'c' { self.size / 2 } else { self.size };
            values.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
    }

    /// The `value` must be in this machine's byte order.
    pub(super) fn load(self, value: &[u8]) -> Number {
        match self.letter {
            'f' => Number::Float(load_float(value)),
            'c' => {
                let (re, im) = value.split_at(self.size / 2);
                Number::Complex(load_float(re), load_float(im))
            }
            _ => {
                let mut wide = [0; 16];
                wide[low_bytes(self.size)].copy_from_slice(value);
                Number::Integer(self.wrap(i128::from_ne_bytes(wide)))
            }
        }
    }

    /// Sets `value` to the `number`, or gives `None` if that does not fit exactly.
    pub(super) fn store(self, number: Number, value: &mut [u8]) -> Option<()> {
        match self.letter {
            'f' => store_float(number.real()?, value),
            'c' => {
                let (re, im) = number.parts()?;
                let (first, second) = value.split_at_mut(self.size / 2);
                store_float(re, first).and(store_float(im, second))
            }
            _ => {
                let integer = number.integer()?;
                value.copy_from_slice(&integer.to_ne_bytes()[low_bytes(self.size)]);
                (self.wrap(integer) == integer && (integer >= 0 || self.letter == 'i'))
                    .then_some(())
            }
        }
    }

    /// What is left of an `integer` in this type.
    fn wrap(self, integer: i128) -> i128 {
        let unused = 128 - 8 * self.size;
        match self.letter {
            'i' => integer << unused >> unused,
            _ => ((integer as u128) << unused >> unused) as i128,
        }
    }
}

fn load_float(value: &[u8]) -> f64 {
    match *value {
        [a, b] => f16::from_ne_bytes([a, b]).into(),
        [a, b, c, d] => f32::from_ne_bytes([a, b, c, d]).into(),
        _ => f64::from_ne_bytes(value.try_into().expect("a float has 2, 4 or 8 bytes")),
    }
}

fn store_float(float: f64, value: &mut [u8]) -> Option<()> {
    match value.len() {
        2 => value.copy_from_slice(&f16::from_f64(float).to_ne_bytes()),
        4 => value.copy_from_slice(&(float as f32).to_ne_bytes()),
        _ => value.copy_from_slice(&float.to_ne_bytes()),
    }
    (load_float(value) == float || float.is_nan()).then_some(())
}

impl Number {
    fn parts(self) -> Option<(f64, f64)> {
        match self {
            Self::Integer(integer) => {
                let float = integer as f64;
                (float as i128 == integer).then_some((float, 0.0))
            }
            Self::Float(re) => Some((re, 0.0)),
            Self::Complex(re, im) => Some((re, im)),
        }
    }

    fn real(self) -> Option<f64> {
        self.parts().filter(|&(_, im)| im == 0.0).map(|(re, _)| re)
    }

    fn integer(self) -> Option<i128> {
        if let Self::Integer(integer) = self {
            return Some(integer);
        }
        let float = self.real()?;
        (float.fract() == 0.0 && float.abs() < i128::MAX as f64).then_some(float as i128)
    }
}

impl fmt::Display for Plain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = if self.size == 1 || self.letter == 'V' { '|' } else { NATIVE };
        write!(f, "{order}{}{}", self.letter, self.size)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(integer) => write!(f, "{integer}"),
            Self::Float(float) => write!(f, "{float:?}"),
            Self::Complex(re, im) => write!(f, "{re:?}{im:+?}j"),
        }
    }
}
