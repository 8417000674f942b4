//! The layouts of enums.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DataEnum, Error, Fields, Ident, Result, ext::IdentExt};

use crate::{field, repr::Repr};

pub fn layout(name: &Ident, repr: &Repr, data: &DataEnum) -> Result<TokenStream> {
    if data.variants.is_empty() {
        let advice = "an enum without variants has no value to send: add a variant";
        return Err(Error::new_spanned(name, advice));
    }
    if data.variants.iter().any(|variant| !matches!(variant.fields, Fields::Unit)) {
        return with_fields(name, repr, data);
    }
    if let Some(align) = repr.find("align") {
        let advice = "an enum with `align` cannot be a `Datatype`, as it may hold padding: put \
                      the alignment on a `#[repr(C)]` struct around it";
        return Err(Error::new_spanned(align, advice));
    }
    let variants: Vec<_> = data.variants.iter().map(|variant| &variant.ident).collect();
    let proof = repr.is_rust().then(|| stores_discriminants(name, &variants));
    let label = name.unraw().to_string();
    Ok(quote! {{
        #proof
        &::rankwise::__private::Layout::enumeration(
            #label,
            ::core::mem::size_of::<Self>(),
            &[#(Self::#variants as ::core::primitive::i128),*],
        )
    }})
}

/// `offset_of!` does not take variants, so this follows the Rust reference: with an integer repr each
/// variant is a C struct that starts with the tag, and with `C` a union of them follows the tag.
fn with_fields(name: &Ident, repr: &Repr, data: &DataEnum) -> Result<TokenStream> {
    let (is_c, names) = (repr.find("C").is_some(), data.variants.iter().map(|it| &it.ident));
    // No item is declared beside the user's types and constants, since it could hide one of them.
    let tag_size = match repr.integer() {
        Some(integer) => quote!(::core::mem::size_of::<::core::primitive::#integer>()),
        None if is_c => quote! {{
            #[repr(C)]
            #[allow(dead_code, non_camel_case_types, clippy::all)]
            enum Tag { #(#names),* }
            ::core::mem::size_of::<Tag>()
        }},
        None => {
            let advice = format!(
                "add `#[repr(u8)]` or `#[repr(C)]` to `{name}`: a `Datatype` needs the same layout \
                 on every rank"
            );
            return Err(Error::new_spanned(name, advice));
        }
    };
    let mut start = tag_size.clone();
    if is_c {
        let types = data.variants.iter().flat_map(|it| &it.fields).map(|field| &field.ty);
        start = quote! {
            ::rankwise::__private::Field::union_after(#start, &[#(::core::mem::align_of::<#types>()),*])
        };
    }
    let (mut given, mut since) = (quote!(0), 0_i128);
    let (mut discriminants, mut variants) = (Vec::new(), Vec::new());
    for variant in &data.variants {
        if let Some((_, value)) = &variant.discriminant {
            let integer = repr.integer().map_or(quote!(isize), |integer| quote!(#integer));
            let typed = quote!(::core::convert::identity::<::core::primitive::#integer>(#value));
            (given, since) = (quote!(#typed as ::core::primitive::i128), 0);
        }
        discriminants.push(quote!(::core::primitive::i128::wrapping_add(#given, #since)));
        since += 1;
        let fields =
            field::describe(&variant.fields, |_, ty| quote!(::core::mem::align_of::<#ty>()))?;
        let label = variant.ident.unraw().to_string();
        variants.push(quote! {
            ::rankwise::__private::Layout::structure(
                #label,
                ::core::mem::size_of::<Self>(),
                &const { ::rankwise::__private::Field::in_order(#start, #fields) },
            )
        });
    }
    let label = name.unraw().to_string();
    Ok(quote! {{
        &::rankwise::__private::Layout::variants(
            ::core::mem::size_of::<Self>(),
            ::core::mem::align_of::<Self>(),
            &::rankwise::__private::Layout::enumeration(
                #label, #tag_size, &[#(#discriminants),*]
            ),
            &[#(#variants),*],
        )
    }})
}

/// Proves at compile time that each variant is stored as the low bytes of its discriminant.
///
/// The language promises that only for enums with a `repr`. The `transmute` runs in the compiler,
/// which refuses to compare a byte that is not initialised.
fn stores_discriminants(name: &Ident, variants: &[&Ident]) -> TokenStream {
    let advice = format!("add an integer repr, such as `#[repr(i32)]`, to `{name}`");
    quote! {
        const _: () = {
            const __SIZE: ::core::primitive::usize = ::core::mem::size_of::<#name>();
            let __variants = [#(#name::#variants),*];
            let mut __at = 0;
            while __at < __variants.len() * __SIZE {
                let (__variant, __byte) = (__variants[__at % __variants.len()], __at / __variants.len());
                let __stored: [::core::primitive::u8; __SIZE] =
                    unsafe { ::core::mem::transmute(__variant) };
                let __wanted = (__variant as ::core::primitive::i128).to_ne_bytes();
                let __low = if ::core::cfg!(target_endian = "big") { 16 - __SIZE } else { 0 };
                ::core::assert!(__stored.as_slice()[__byte] == __wanted[__low + __byte], #advice);
                __at += 1;
            }
        };
    }
}
