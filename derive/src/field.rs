//! Advice for field types that plainly cannot travel.
//!
//! Soundness does not rest on this: the impl bounds every field's type by `Datatype`.

use syn::{Error, GenericArgument, Path, PathArguments, Result, Type};

pub fn check(ty: &Type) -> Result<()> {
    let advice = match ty {
        Type::Array(array) => return check(&array.elem),
        Type::Group(group) => return check(&group.elem),
        Type::Paren(paren) => return check(&paren.elem),
        Type::Ptr(_) | Type::BareFn(_) => address("a pointer", "store an index or the value"),
        Type::Reference(_) => address("a reference", "store the value itself"),
        Type::Path(path) if path.qself.is_none() => match owner(&path.path) {
            Some(advice) => advice,
            None => return Ok(()),
        },
        _ => return Ok(()),
    };
    Err(Error::new_spanned(ty, advice))
}

fn address(what: &str, cure: &str) -> String {
    format!("a `Datatype` cannot hold {what}, as an address means nothing on another rank: {cure}")
}

/// Advice for the standard library's owners of heap memory.
fn owner(path: &Path) -> Option<String> {
    let (first, last) = (&path.segments.first()?.ident, path.segments.last()?);
    let bare = path.segments.len() == 1;
    if !(bare || first == "std" || first == "alloc") {
        return None;
    }
    let takes_one_type = matches!(&last.arguments, PathArguments::AngleBracketed(list)
        if list.args.len() == 1 && matches!(list.args[0], GenericArgument::Type(_)));
    let name = last.ident.to_string();
    let cure = match name.as_str() {
        "Vec" if takes_one_type => "use an array `[T; N]`, or pass the `Vec` as its own buffer",
        "Box" if takes_one_type => "store the value itself",
        "String" => "use an array `[u8; N]`, or pass the bytes as their own buffer",
        _ => return None,
    };
    let mut advice = address(&format!("a `{name}`"), cure);
    if bare {
        advice += &format!(" (if `{name}` is a type of your own, write `self::{name}`)");
    }
    Some(advice)
}
