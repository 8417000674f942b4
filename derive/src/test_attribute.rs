//! `#[rankwise::test]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{AttrStyle, Attribute, Error, Expr, FnArg, ItemFn, LitInt, Meta, MetaNameValue, Result};
use syn::{Signature, Token, Type, parse::Parser, spanned::Spanned};

const DEFAULT_TIMEOUT: u64 = 120;

pub fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let (ranks, timeout) = parse_arguments(arguments)?;
    let mut body: ItemFn = syn::parse2(item)?;
    check_signature(&body.sig)?;
    let attributes: Vec<_> = body
        .attrs
        .extract_if(.., |attribute| matches!(attribute.style, AttrStyle::Outer))
        .collect();
    let should_panic = match expected_panic(&attributes) {
        Some(text) => quote!(::core::option::Option::Some(#text)),
        None => quote!(::core::option::Option::None),
    };
    let name = &body.sig.ident;
    let label = name.to_string();
    let run = quote_spanned!(body.sig.output.span()=> run);
    // rustdoc runs a doctest's `main`, and drops its `#[test]` functions without a word.
    // One that is marked `no_run` is compiled to metadata only.
    let has = |text| std::env::args().any(|word| word.contains(text));
    let refusal = (has("rustdoctest") && !has("--emit=metadata")).then(|| {
        let advice = "a doctest does not run `#[rankwise::test]`: move it to `tests/`";
        quote!(#[cfg(not(test))] ::core::compile_error!(#advice);)
    });
    // The full path keeps `test` from naming this macro again after `use rankwise::*`.
    Ok(quote! {
        #refusal
        #[::core::prelude::v1::test]
        #(#attributes)*
        fn #name() {
            #body
            ::rankwise::__private::testing::Case {
                path: ::core::concat!(::core::module_path!(), "::", #label),
                ranks: &[#(#ranks),*],
                timeout: ::core::time::Duration::from_secs(#timeout),
                should_panic: #should_panic,
            }
            .#run(#name)
        }
    })
}

fn parse_arguments(arguments: TokenStream) -> Result<(Vec<usize>, u64)> {
    let (mut ranks, mut timeout) = (None, None);
    let parser = syn::meta::parser(|meta| {
        let repeated = if meta.path.is_ident("ranks") {
            ranks.replace(rank_counts(meta.value()?)?).is_some()
        } else if meta.path.is_ident("timeout") {
            let advice = "`timeout` is a whole number of seconds above 0, such as `timeout = 30`";
            timeout.replace(positive(meta.value()?, advice)? as u64).is_some()
        } else {
            return Err(meta.error("unknown argument: use `ranks = [..]` or `timeout = SECONDS`"));
        };
        if repeated { Err(meta.error("this argument is given twice")) } else { Ok(()) }
    });
    parser.parse2(arguments)?;
    let advice = "say how many ranks to run on: `#[rankwise::test(ranks = [1, 3, 4])]`";
    let ranks = ranks.ok_or_else(|| Error::new(Span::call_site(), advice))?;
    Ok((ranks, timeout.unwrap_or(DEFAULT_TIMEOUT)))
}

fn rank_counts(input: syn::parse::ParseStream) -> Result<Vec<usize>> {
    let advice = "`ranks` is a list of one or more rank counts, such as `ranks = [1, 3, 4]`";
    if !input.peek(syn::token::Bracket) {
        return Err(input.error(advice));
    }
    let list;
    let brackets = syn::bracketed!(list in input);
    let count =
        |input: syn::parse::ParseStream| positive(input, "a rank count is a whole number above 0");
    let counts = list.parse_terminated(count, Token![,])?;
    if counts.is_empty() {
        return Err(Error::new(brackets.span.join(), advice));
    }
    Ok(counts.into_iter().collect())
}

fn positive(input: syn::parse::ParseStream, advice: &str) -> Result<usize> {
    let literal: LitInt = input.parse().map_err(|error| Error::new(error.span(), advice))?;
    // A suffix such as `ms` must not be dropped in silence.
    match literal.base10_parse() {
        Ok(value) if value > 0 && literal.suffix().is_empty() => Ok(value),
        _ => Err(Error::new(literal.span(), advice)),
    }
}

fn check_signature(signature: &Signature) -> Result<()> {
    fn is_shared_reference(ty: &Type) -> bool {
        match ty {
            Type::Group(group) => is_shared_reference(&group.elem),
            Type::Reference(reference) => reference.mutability.is_none(),
            _ => false,
        }
    }
    let takes_world = signature.inputs.len() == 1
        && matches!(&signature.inputs[0], FnArg::Typed(world) if is_shared_reference(&world.ty));
    let plain = signature.asyncness.is_none()
        && signature.unsafety.is_none()
        && signature.generics.params.is_empty();
    if takes_world && plain {
        return Ok(());
    }
    let advice = format!("write this test as a plain `fn {}(world: &Comm)`", signature.ident);
    Err(Error::new_spanned(signature, advice))
}

/// The text that `#[should_panic]` expects, which is empty if it names none.
fn expected_panic(attributes: &[Attribute]) -> Option<Expr> {
    let attribute =
        attributes.iter().find(|attribute| attribute.path().is_ident("should_panic"))?;
    let pair = match &attribute.meta {
        Meta::NameValue(pair) => Some(pair.clone()),
        Meta::List(list) => list.parse_args::<MetaNameValue>().ok(),
        Meta::Path(_) => None,
    };
    Some(pair.map_or_else(|| syn::parse_quote!(""), |pair| pair.value))
}

#[cfg(test)]
mod tests {
    #[test]
    fn refusals_say_what_to_do() {
        let good = "fn t(world: &Comm) {}";
        for (arguments, item, advice) in [
            ("", good, "say how many ranks"),
            ("ranks = []", good, "one or more"),
            ("ranks = 2", good, "is a list"),
            ("ranks = [2, 0]", good, "above 0"),
            ("ranks = [-1]", good, "above 0"),
            ("ranks = [1], ranks = [2]", good, "twice"),
            ("ranks = [1], timeout = 500ms", good, "seconds"),
            ("rank = [1]", good, "unknown argument"),
            ("ranks = [1]", "fn t() {}", "`fn t(world: &Comm)`"),
            ("ranks = [1]", "fn t(world: Comm) {}", "`fn t(world: &Comm)`"),
            ("ranks = [1]", "async fn t(world: &Comm) {}", "`fn t(world: &Comm)`"),
        ] {
            let error = super::expand(arguments.parse().unwrap(), item.parse().unwrap());
            let error = error.unwrap_err().to_string();
            assert!(error.contains(advice), "{arguments} on {item}: {error}");
        }
    }
}
