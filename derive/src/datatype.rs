//! `#[derive(Datatype)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Data, DataEnum, DeriveInput, Error, Fields, Ident, Member, Result};
use syn::{ext::IdentExt, parse_quote, parse_quote_spanned, spanned::Spanned};

use crate::{field, repr::Repr};

pub fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let repr = Repr::of(&input.attrs)?;
    let mut generics = input.generics.clone();
    let bounds = &mut generics.make_where_clause().predicates;
    let layout = match &input.data {
        Data::Struct(data) => {
            for ty in data.fields.iter().map(|field| &field.ty) {
                bounds.push(parse_quote_spanned!(ty.span()=> #ty: ::rankwise::Datatype));
            }
            structure(&input.ident, &repr, &data.fields)?
        }
        Data::Enum(data) => enumeration(&input.ident, &repr, data)?,
        Data::Union(data) => {
            let advice = "a union cannot be a `Datatype`, as nothing says which field is valid: \
                          use a `#[repr(C)]` struct";
            return Err(Error::new_spanned(data.union_token, advice));
        }
    };
    if !input.generics.params.is_empty() {
        bounds.push(parse_quote! {
            Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static
        });
    }
    let name = &input.ident;
    let (parameters, arguments, bounds) = generics.split_for_impl();
    // `unsafe` keeps the macro's own span, which exempts it from the user's `unsafe_code` lint.
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::rankwise::Datatype for #name #arguments #bounds {
            const LAYOUT: &'static ::rankwise::__private::Layout = #layout;
        }
        #[automatically_derived]
        impl #parameters ::rankwise::__private::Single for #name #arguments #bounds {}
    })
}

fn structure(name: &Ident, repr: &Repr, fields: &Fields) -> Result<TokenStream> {
    let mut errors: Vec<_> = fields.iter().filter_map(|f| field::check(&f.ty).err()).collect();
    if repr.is_rust() {
        let advice = format!(
            "add `#[repr(C)]` to `{name}`: a `Datatype` needs the same layout on every rank"
        );
        errors.push(Error::new_spanned(name, advice));
    }
    if let Some(mut all) = errors.pop() {
        all.extend(errors);
        return Err(all);
    }
    let fields = fields.iter().zip(fields.members()).map(|(field, member)| {
        let label = match &member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(index) => index.index.to_string(),
        };
        let ty = &field.ty;
        let layout = quote_spanned!(ty.span()=> <#ty as ::rankwise::Datatype>::LAYOUT);
        quote! {
            ::rankwise::__private::Field::new(#label, ::core::mem::offset_of!(Self, #member), #layout)
        }
    });
    let label = name.unraw().to_string();
    Ok(quote! {
        &::rankwise::__private::Layout::structure(
            #label, ::core::mem::size_of::<Self>(), &[#(#fields),*]
        )
    })
}

fn enumeration(name: &Ident, repr: &Repr, data: &DataEnum) -> Result<TokenStream> {
    if data.variants.is_empty() {
        let advice = "an enum without variants has no value to send: add a variant";
        return Err(Error::new_spanned(name, advice));
    }
    if let Some(variant) = data.variants.iter().find(|v| !matches!(v.fields, Fields::Unit)) {
        let advice = "an enum with fields cannot be a `Datatype`: use a `#[repr(C)]` struct that \
                      holds an enum without fields beside the data";
        return Err(Error::new_spanned(&variant.fields, advice));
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

#[cfg(test)]
mod tests {
    fn errors(source: &str) -> String {
        let errors = super::expand(&syn::parse_str(source).unwrap()).err().into_iter().flatten();
        errors.map(|error| error.to_string()).collect()
    }

    #[test]
    fn refusals_say_what_to_do() {
        for (source, advice) in [
            ("struct S(f64);", "add `#[repr(C)]` to `S`"),
            ("#[repr(packed, align(8))] struct S(f64);", "add `#[repr(C)]`"),
            ("#[repr(C)] struct S([*const u8; 2]);", "store an index"),
            ("#[repr(C)] struct S(&'static u8);", "store the value"),
            ("#[repr(C)] struct S(Vec<u8>);", "`[T; N]`"),
            ("#[repr(C)] struct S(std::string::String);", "`[u8; N]`"),
            ("#[repr(C)] struct S(Box<u8>);", "write `self::Box`"),
            ("#[repr(C)] union U { a: u8 }", "use a `#[repr(C)]` struct"),
            ("enum E {}", "add a variant"),
            ("#[repr(u8)] enum E { A(u8) }", "beside the data"),
            ("#[repr(u8, align(4))] enum E { A }", "struct around it"),
        ] {
            assert!(errors(source).contains(advice), "{source}: {}", errors(source));
        }
    }

    #[test]
    fn own_types_may_share_a_name_with_heap_types() {
        assert_eq!(errors("#[repr(C)] struct S(Box, Vec<3>, Vec<f64, 3>, self::Box<f64>);"), "");
    }
}
