//! Minima and maxima as those of signed integers, which all libraries get right and fabrics offload.

use super::{Builtin, BuiltinOp};
use crate::types::{Byte, Datatype, Scalar, bytes, vectorised};

/// `Min` or `Max` over floats or unsigned integers. Each value has a key of its own size, and keys
/// have the order that the op defines.
#[derive(Clone, Copy)]
pub struct Keys(pub(super) Builtin);

enum Target {
    Keys,
    Values,
}

impl Keys {
    /// The op to apply to the keys.
    pub(crate) fn builtin(self) -> Builtin {
        Builtin { scalar: Scalar::Signed, ..self.0 }
    }

    pub(crate) fn encode(self, data: &mut [Byte]) {
        self.convert(data, Target::Keys);
    }

    pub(crate) fn decode(self, data: &mut [Byte]) {
        self.convert(data, Target::Values);
    }

    fn convert(self, data: &mut [Byte], target: Target) {
        let Builtin { op, scalar, size } = self.0;
        macro_rules! floats {
            ($int:ident, $float:ident) => {{
                // Negative numbers fall as their bits rise. Turning them round twice undoes it.
                let turn = |bits: $int| if bits < 0 { bits ^ $int::MAX } else { bits };
                let winner = if matches!(op, BuiltinOp::Min) { $int::MIN } else { $int::MAX };
                match target {
                    Target::Keys => map(data, |bits| {
                        if $float::from_bits(bits as _).is_nan() { winner } else { turn(bits) }
                    }),
                    Target::Values => map(data, |key| {
                        if key == winner { $float::NAN.to_bits() as _ } else { turn(key) }
                    }),
                }
            }};
        }
        match (scalar, size) {
            (Scalar::Float, 4) => floats!(i32, f32),
            (Scalar::Float, _) => floats!(i64, f64),
            (_, 1) => map(data, |bits: i8| bits ^ i8::MIN),
            (_, 2) => map(data, |bits: i16| bits ^ i16::MIN),
            (_, 4) => map(data, |bits: i32| bits ^ i32::MIN),
            _ => map(data, |bits: i64| bits ^ i64::MIN),
        }
    }
}

fn map<T: Datatype>(data: &mut [Byte], change: impl Fn(T) -> T) {
    let values = bytes::as_values(data, data.len() / size_of::<T>());
    vectorised(|| values.iter_mut().for_each(|value| *value = change(*value)));
}
