//! Reads a setting as people type it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::types::{Result, error};

/// The kind of value that a setting takes.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Switch,
    /// In microseconds.
    Time,
    /// In bytes.
    Size,
    /// The index of a word.
    Word(&'static [&'static str]),
}

const OFF: [&str; 5] = ["0", "off", "false", "no", "none"];
const ON: [&str; 4] = ["1", "on", "true", "yes"];

const BYTES: [&str; 4] = ["", "b", "byte", "bytes"];

fn micros_in(unit: &str) -> Option<f64> {
    match unit {
        "ms" | "msec" | "millisecond" | "milliseconds" => Some(1e3),
        "" | "s" | "sec" | "secs" | "second" | "seconds" => Some(1e6),
        "m" | "min" | "mins" | "minute" | "minutes" => Some(60e6),
        "h" | "hr" | "hour" | "hours" => Some(3600e6),
        _ => None,
    }
}

fn bytes_in(unit: &str) -> Option<f64> {
    match unit {
        "k" | "ki" | "kib" => Some(1024.0),
        "m" | "mi" | "mib" => Some(1_048_576.0),
        "g" | "gi" | "gib" => Some(1_073_741_824.0),
        "kb" => Some(1e3),
        "mb" => Some(1e6),
        "gb" => Some(1e9),
        _ => BYTES.contains(&unit).then_some(1.0),
    }
}

impl Form {
    /// The value of `variable`. A blank one counts as unset.
    pub(super) fn read_variable(self, variable: &str) -> Result<Option<u64>> {
        self.read(variable, &std::env::var_os(variable).unwrap_or_default().to_string_lossy())
    }

    /// The value that `text` stands for, or `None` if it is blank.
    fn read(self, variable: &str, text: &str) -> Result<Option<u64>> {
        let word = bare(text).to_lowercase();
        let word = word.as_str();
        let value = match self {
            _ if word.is_empty() => return Ok(None),
            Self::Word(words) => words.iter().position(|known| *known == word).map(|at| at as u64),
            _ if OFF.contains(&word) => Some(0),
            Self::Switch => ON.contains(&word).then_some(1),
            Self::Time => quantity(word, micros_in),
            Self::Size => quantity(word, bytes_in).filter(|_| !is_part_of_a_byte(word)),
        };
        value.map(Some).ok_or_else(|| {
            let wanted = match self {
                Self::Switch => "0 or 1".to_owned(),
                Self::Time => "seconds, such as 30, 0.5, 500ms or 2min".to_owned(),
                Self::Size => "bytes, such as 4000, 64KiB or 1MB".to_owned(),
                Self::Word(words) => format!("one of {}", words.join(", ")),
            };
            error!(Setting, "{variable}={text:?} is not understood: give {wanted}")
        })
    }

    pub(super) fn show(self, value: u64) -> String {
        match self {
            Self::Switch | Self::Size => value.to_string(),
            Self::Time => format!("{} s", value as f64 / 1e6),
            Self::Word(words) => words[value as usize].to_owned(),
        }
    }
}

/// A value without the spaces and quotes round it.
pub(super) fn bare(text: &str) -> &str {
    text.trim().trim_matches(['"', '\'']).trim()
}

/// Zero means for ever.
pub(super) fn time_limit(micros: u64) -> Option<Duration> {
    (micros > 0).then(|| Duration::from_micros(micros))
}

/// The words of a switch name no file.
pub(super) fn trace_path(text: OsString) -> Option<PathBuf> {
    match Form::Switch.read("", &text.to_string_lossy()) {
        Ok(None | Some(0)) => None,
        Ok(Some(_)) => Some("rankwise-trace.json".into()),
        Err(_) => Some(text.into()),
    }
}

/// Whether a size in bytes has a fraction. In `4.000` that may be meant as thousands.
fn is_part_of_a_byte(word: &str) -> bool {
    let Some((_, rest)) = word.split_once('.') else { return false };
    let (digits, unit) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    BYTES.contains(&unit.trim()) && (digits.len() == 3 || digits.bytes().any(|it| it != b'0'))
}

/// A number that is not negative, times its unit, rounded up.
fn quantity(word: &str, scale_of: fn(&str) -> Option<f64>) -> Option<u64> {
    let number = word.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let scale = scale_of(&word[number.len()..])?;
    let value = number.trim().replace('_', "").parse::<f64>().ok()? * scale;
    (value >= 0.0 && value.is_finite()).then(|| value.ceil() as u64)
}

#[cfg(test)]
mod tests {
    use super::Form::{self, Size, Switch, Time, Word};

    fn read(form: Form, text: &str) -> Option<u64> {
        form.read("X", text).unwrap()
    }

    #[test]
    fn reads_what_people_type() {
        for text in ["1", " TRUE ", "On", "yes\r", "\"1\""] {
            assert_eq!(read(Switch, text), Some(1));
        }
        assert_eq!(read(Switch, "Off"), Some(0));
        assert_eq!(read(Switch, "  "), None);
        for text in ["90", "90s", "90 Seconds", "1.5min", "90000 ms", "9e1", "+90"] {
            assert_eq!(read(Time, text), Some(90_000_000));
        }
        for text in ["65536", "64k", "64 KiB", "65_536 bytes", "0.0625MiB", "65536.0", "6.5536e4"] {
            assert_eq!(read(Size, text), Some(65_536));
        }
        assert_eq!(read(Size, "4 kB"), Some(4000));
        assert_eq!(read(Word(&["auto", "packed"]), " Packed"), Some(1));
    }

    #[test]
    fn a_switch_is_no_path() {
        let path = |text: &str| super::trace_path(text.into());
        assert!(["off", "0", " ", "", "\"None\""].into_iter().all(|text| path(text).is_none()));
        assert_eq!(path("1"), Some("rankwise-trace.json".into()));
        assert_eq!(path(" ./off"), Some(" ./off".into()));
    }

    #[test]
    fn names_the_variable_and_the_value_that_it_refuses() {
        let bad = [(Switch, "2"), (Time, "-1"), (Time, "1,5"), (Time, "nan"), (Time, "3 weeks")];
        let sizes = ["big", "4.000", "4,000", "64.000 bytes", "0.5"].map(|text| (Size, text));
        for (form, text) in bad.into_iter().chain(sizes).chain([(Word(&["auto"]), "0")]) {
            let message = form.read("X", text).unwrap_err().to_string();
            assert!(message.starts_with(&format!("X={text:?} is not understood")), "{message}");
        }
    }
}
