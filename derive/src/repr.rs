//! Reads `#[repr(..)]`.

use syn::{Attribute, Ident, Meta, Result, Token, punctuated::Punctuated};

/// The names in all of an item's `repr` attributes, such as `C` and `align`.
pub struct Repr(Vec<Ident>);

impl Repr {
    pub fn of(attributes: &[Attribute]) -> Result<Self> {
        let mut names = Vec::new();
        for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("repr")) {
            let hints =
                attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)?;
            names.extend(hints.iter().filter_map(|hint| hint.path().get_ident().cloned()));
        }
        Ok(Self(names))
    }

    pub fn find(&self, name: &str) -> Option<&Ident> {
        self.0.iter().find(|hint| *hint == name)
    }

    /// The type of an enum's discriminant, if one is named.
    pub fn integer(&self) -> Option<&Ident> {
        self.0.iter().find(|hint| hint.to_string().starts_with(['i', 'u']))
    }

    /// Whether the compiler is free to choose the layout.
    pub fn is_rust(&self) -> bool {
        self.0.iter().all(|hint| hint == "Rust" || hint == "packed" || hint == "align")
    }
}
