//! `#[derive(Datatype)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Data, DeriveInput, Error, Fields, Ident, Result};
use syn::{ext::IdentExt, parse_quote, parse_quote_spanned, spanned::Spanned};

use crate::{enumeration, field, repr::Repr};

pub fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let repr = Repr::of(&input.attrs)?;
    let mut generics = input.generics.clone();
    let bounds = &mut generics.make_where_clause().predicates;
    let fields: Vec<_> = match &input.data {
        Data::Struct(data) => data.fields.iter().collect(),
        Data::Enum(data) => data.variants.iter().flat_map(|variant| &variant.fields).collect(),
        Data::Union(_) => Vec::new(),
    };
    let (mut errors, mut types) = (Vec::new(), Vec::new());
    for field in fields {
        match field::datatype(field) {
            Ok(ty) => {
                let span = field.ty.span();
                bounds.push(parse_quote_spanned!(span=> #ty: ::rankwise::Datatype));
                types.push(quote_spanned!(span=> <#ty as ::rankwise::Datatype>));
            }
            Err(error) => errors.push(error),
        }
    }
    if repr.is_rust() && matches!(input.data, Data::Struct(_)) {
        let name = &input.ident;
        let advice = format!(
            "add `#[repr(C)]` to `{name}`: a `Datatype` needs the same layout on every rank"
        );
        errors.push(Error::new_spanned(name, advice));
    }
    if let Some(mut all) = errors.pop() {
        all.extend(errors);
        return Err(all);
    }
    let layout = match &input.data {
        Data::Struct(data) => structure(&input.ident, &data.fields)?,
        Data::Enum(data) => enumeration::layout(&input.ident, &repr, data)?,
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

            #[inline]
            fn __fingerprint() -> ::core::primitive::u64 {
                <Self as ::rankwise::Datatype>::LAYOUT.fingerprint_with(&[#(#types::__fingerprint()),*])
            }
        }
        #[automatically_derived]
        impl #parameters ::rankwise::__private::Single for #name #arguments #bounds {}
    })
}

fn structure(name: &Ident, fields: &Fields) -> Result<TokenStream> {
    let fields =
        field::describe(fields, |member, _| quote!(::core::mem::offset_of!(Self, #member)))?;
    let label = name.unraw().to_string();
    Ok(quote! {
        &::rankwise::__private::Layout::structure(#label, ::core::mem::size_of::<Self>(), &#fields)
    })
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
            ("enum E { A(u8) }", "add `#[repr(u8)]` or `#[repr(C)]` to `E`"),
            ("#[repr(transparent)] enum E { A(u8) }", "add `#[repr(u8)]`"),
            ("#[repr(u8)] enum E { A(String) }", "`[u8; N]`"),
            ("#[repr(C)] struct S((u8, f64));", "use an array, or a `#[repr(C)]` struct"),
            ("#[repr(C)] struct S(#[datatype(plain)] u8);", "`#[datatype(pod)]`"),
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
