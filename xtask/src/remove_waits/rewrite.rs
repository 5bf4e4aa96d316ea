//! The two rewrites of a source file: one has the compiler list the calls of marked functions, and
//! the other puts each call behind a switch. Neither moves a line.

use std::collections::BTreeSet;
use std::ops::Range;

use quote::{format_ident, quote};
use syn::{FnArg, Pat, parse_quote};

use super::markers::{Findings, Marked};

/// What the compiler's warning about each call has, before the function's number.
pub const NOTE_START: &str = "removable function ";

/// Deprecates each marked function, with a number from `first` on.
pub fn deprecate(source: &str, findings: &Findings, first: usize) -> String {
    let edits = findings.marked.iter().zip(first..).map(|(marked, number)| {
        (marked.marker.clone(), format!("#[deprecated = \"{NOTE_START}{number}\"]"))
    });
    apply(source, edits.collect())
}

/// Puts the driver's waits, and the calls whose function's name ends at these lines and columns,
/// behind switches. It gives the text, and the first byte of each site, whose numbers start at
/// `first`.
pub fn add_switches(
    source: &str,
    findings: &Findings,
    calls: &BTreeSet<(usize, usize)>,
    first: usize,
) -> (String, Vec<usize>) {
    let byte_at = |&(line, column): &(usize, usize)| {
        let start: usize = source.split_inclusive('\n').take(line - 1).map(str::len).sum();
        let end =
            start + source[start..].chars().take(column - 1).map(char::len_utf8).sum::<usize>();
        end..end
    };
    let mut sites: Vec<_> =
        calls.iter().map(byte_at).chain(findings.driver_waits.clone()).collect();
    sites.sort_by_key(|site| site.start);
    let switches = sites.iter().zip(first..).map(|(site, number)| match &source[site.clone()] {
        "" => (site.clone(), format!("_unless_removed::<{number}>")),
        call => (
            site.clone(),
            format!("(if crate::switch::is_removed({number}) {{ Ok(()) }} else {{ {call} }})"),
        ),
    });
    let twins =
        findings.marked.iter().map(|it| (it.function.bytes.end..it.function.bytes.end, twin(it)));
    (apply(source, switches.chain(twins).collect()), sites.iter().map(|site| site.start).collect())
}

/// A function that calls a marked one, unless the site that it is called from is removed.
fn twin(Marked { function, or_else, .. }: &Marked) -> String {
    let (mut signature, visibility) = (function.signature.clone(), &function.visibility);
    let name = std::mem::replace(
        &mut signature.ident,
        format_ident!("{}_unless_removed", function.signature.ident),
    );
    signature.generics.params.push(parse_quote!(const SITE: usize));
    let mut arguments = Vec::new();
    for (index, input) in signature.inputs.iter_mut().enumerate() {
        let FnArg::Typed(input) = input else { continue };
        let argument = match &*input.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("argument_{index}"),
        };
        *input.pat = parse_quote!(#argument);
        arguments.push(argument);
    }
    let or_else = or_else.as_deref().unwrap_or("crate::switch::Success::SUCCESS");
    let call = quote!(self.#name(#(#arguments),*));
    let head = quote!(#visibility #signature);
    format!(
        " {head} {{ if crate::switch::is_removed(SITE) {{ {or_else} }} else {{ unsafe {{ {call} }} }} }}"
    )
}

fn apply(source: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    let mut text = source.to_owned();
    edits.into_iter().rev().for_each(|(range, new)| text.replace_range(range, &new));
    text
}

#[cfg(test)]
mod tests {
    use super::super::markers;
    use super::*;

    #[test]
    fn each_call_and_each_wait_of_the_driver_gets_its_own_number() {
        let source = "impl A {\n// remove-waits: wait\nfn f(&self, x: u8) { call!(cuEventSynchronize(e)) }\n\
                      fn g(&self) { /* é */ self.f(1) }\n}";
        let findings = markers::find(source).unwrap();
        assert_eq!(
            deprecate(source, &findings, 3).lines().nth(1),
            Some("#[deprecated = \"removable function 3\"]")
        );
        let (text, sites) = add_switches(source, &findings, &[(4, 29)].into(), 7);
        assert_eq!(
            text.lines().skip(2).collect::<Vec<_>>(),
            [
                "fn f(&self, x: u8) { (if crate::switch::is_removed(7) { Ok(()) } else { call!(cuEventSynchronize(e)) }) } \
                 fn f_unless_removed < const SITE : usize > (& self , x : u8) { if crate::switch::is_removed(SITE) \
                 { crate::switch::Success::SUCCESS } else { unsafe { self . f (x) } } }",
                "fn g(&self) { /* é */ self.f_unless_removed::<8>(1) }",
                "}"
            ]
        );
        assert_eq!(
            sites.iter().map(|site| markers::line_of(source, *site)).collect::<Vec<_>>(),
            [3, 4]
        );
    }
}
