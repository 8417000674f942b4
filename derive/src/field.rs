//! The fields of a struct or a variant, and advice for types that plainly cannot travel.
//!
//! Soundness does not rest on the advice: the impl bounds every field's type by `Datatype`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Error, Field, Fields, GenericArgument, Member, Path, PathArguments, Result, Type};
use syn::{ext::IdentExt, spanned::Spanned};

/// The `Datatype` that the field travels as.
pub fn datatype(field: &Field) -> Result<TokenStream> {
    let ty = &field.ty;
    let (mut is_pod, mut numbers) = (false, None::<Type>);
    for attribute in field.attrs.iter().filter(|it| it.path().is_ident("datatype")) {
        attribute.parse_nested_meta(|meta| {
            if meta.path.is_ident("pod") {
                is_pod = true;
            } else if meta.path.is_ident("numbers") {
                numbers = Some(meta.value()?.parse()?);
            } else {
                return Err(meta.error(
                    "write `#[datatype(pod)]`, or as in `#[datatype(numbers = [f64; 3])]`",
                ));
            }
            Ok(())
        })?;
    }
    check(ty)?;
    Ok(match numbers {
        Some(numbers) => quote_spanned!(ty.span()=> ::rankwise::AsNumbers<#ty, #numbers>),
        None if is_pod => quote_spanned!(ty.span()=> ::rankwise::AsPod<#ty>),
        None => ty.to_token_stream(),
    })
}

/// An array with a description of each field, whose number is what `number` makes of it.
pub fn describe(
    fields: &Fields,
    number: impl Fn(&Member, &Type) -> TokenStream,
) -> Result<TokenStream> {
    let mut all = Vec::new();
    for (field, member) in fields.iter().zip(fields.members()) {
        let label = match &member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(index) => index.index.to_string(),
        };
        let (ty, number) = (datatype(field)?, number(&member, &field.ty));
        let layout = quote_spanned!(field.ty.span()=> <#ty as ::rankwise::Datatype>::LAYOUT);
        all.push(quote!(::rankwise::__private::Field::new(#label, #number, #layout)));
    }
    Ok(quote!([#(#all),*]))
}

fn check(ty: &Type) -> Result<()> {
    let advice = match ty {
        Type::Array(array) => return check(&array.elem),
        Type::Group(group) => return check(&group.elem),
        Type::Paren(paren) => return check(&paren.elem),
        Type::Ptr(_) | Type::BareFn(_) => address("a pointer", "store an index or the value"),
        Type::Tuple(_) => "a tuple has no fixed layout: use an array, or a `#[repr(C)]` struct \
                           that derives `Datatype`"
            .into(),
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
