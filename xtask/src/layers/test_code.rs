//! Tells code that only tests compile from code that a dependant compiles.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Attribute, Meta, Token};

/// Whether the attributes that `node` starts with leave it to tests.
pub fn is_test_only(node: &impl ToTokens) -> bool {
    let leading_attributes = |input: ParseStream<'_>| {
        let attributes = Attribute::parse_outer(input)?;
        input.parse::<TokenStream>()?;
        Ok(attributes)
    };
    leading_attributes.parse2(node.to_token_stream()).is_ok_and(|found| marks_test(&found))
}

/// Whether one of these is `#[test]`, or a `cfg` that is false outside tests.
pub fn marks_test(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        attribute.path().is_ident("test")
            || attribute.path().is_ident("cfg")
                && attribute.parse_args().is_ok_and(|condition| needs_test(&condition))
    })
}

/// Whether a `cfg` condition can hold only in a test or a doctest.
fn needs_test(condition: &Meta) -> bool {
    let Meta::List(list) = condition else {
        return condition.path().is_ident("test") || condition.path().is_ident("doctest");
    };
    list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated).is_ok_and(|operands| {
        list.path.is_ident("all") && operands.iter().any(needs_test)
            || list.path.is_ident("any") && operands.iter().all(needs_test)
    })
}
