//! Reads the examples' flags.

use std::error::Error;
use std::fmt::Display;
use std::str::FromStr;

/// The values of the given flags, which come with their defaults. Any other flag is an error.
pub fn read<T, const N: usize>(flags: [(&'static str, T); N]) -> Result<[T; N], Box<dyn Error>>
where
    T: FromStr<Err: Display> + Display,
{
    let usage = flags.each_ref().map(|(flag, default)| format!("[{flag} {default}]")).join(" ");
    let (mut arguments, mut flags) = (pico_args::Arguments::from_env(), flags);
    for (flag, value) in &mut flags {
        let given = arguments.opt_value_from_fn(*flag, |text| text.trim().replace('_', "").parse());
        if let Some(given) = given.map_err(|cause| format!("{flag}: {cause}; usage: {usage}"))? {
            *value = given;
        }
    }
    match arguments.finish().first() {
        Some(unknown) => Err(format!("{unknown:?} is not understood; usage: {usage}").into()),
        None => Ok(flags.map(|(_, value)| value)),
    }
}
