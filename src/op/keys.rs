//! Minima and maxima as those of signed integers, which all libraries get right and fabrics offload.

use super::{Builtin, BuiltinOp};
use crate::types::{Byte, Scalar, bytes, vectorised};

/// `Min` or `Max` over floats or unsigned integers. Each value has a key of its own size, and keys
/// have the order that the op defines.
#[derive(Clone, Copy)]
pub struct Keys(pub(super) Builtin);

impl Keys {
    /// The op to apply to the keys.
    pub(crate) fn builtin(self) -> Builtin {
        Builtin { scalar: Scalar::Signed, ..self.0 }
    }

    pub(crate) fn encode(self, data: &mut [Byte]) {
        self.convert::<true>(data);
    }

    pub(crate) fn decode(self, data: &mut [Byte]) {
        self.convert::<false>(data);
    }

    fn convert<const TO_KEYS: bool>(self, data: &mut [Byte]) {
        let Builtin { op, scalar, size } = self.0;
        macro_rules! each {
            ($int:ident, |$bits:ident| $new:expr) => {{
                let values = bytes::as_values::<$int>(data, data.len() / size);
                vectorised(|| values.iter_mut().for_each(|it| *it = (|$bits: $int| $new)(*it)))
            }};
            ($int:ident, $float:ident) => {{
                let winner = if matches!(op, BuiltinOp::Min) { $int::MIN } else { $int::MAX };
                let nan = if TO_KEYS { winner } else { $float::NAN.to_bits() as $int };
                // Negative numbers fall as their bits rise. Turning them round twice undoes it.
                each!($int, |bits| {
                    let turned = if bits < 0 { bits ^ $int::MAX } else { bits };
                    let value = $float::from_bits((if TO_KEYS { bits } else { turned }) as _);
                    if value.is_nan() { nan } else { turned }
                })
            }};
        }
        match (scalar, size) {
            (Scalar::Float, 4) => each!(i32, f32),
            (Scalar::Float, _) => each!(i64, f64),
            (_, 1) => each!(i8, |bits| bits ^ i8::MIN),
            (_, 2) => each!(i16, |bits| bits ^ i16::MIN),
            (_, 4) => each!(i32, |bits| bits ^ i32::MIN),
            _ => each!(i64, |bits| bits ^ i64::MIN),
        }
    }
}
