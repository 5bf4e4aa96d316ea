//! Finds paths in the body or the arguments of a macro, which need not parse as Rust.

use proc_macro2::{Delimiter, Ident, Spacing, TokenStream, TokenTree};

use super::imports::Collector;
use super::test_code::is_test_only;

pub fn scan(collector: &mut Collector<'_>, tokens: TokenStream) {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let mut rest = &tokens[..];
    while let [first, after_first @ ..] = rest {
        rest = match rest {
            [hash, attribute, item @ ..]
                if is_punct(hash, '#') && is_test_only(&quote::quote!(#hash #attribute)) =>
            {
                after_item(item)
            }
            [
                TokenTree::Ident(keyword),
                TokenTree::Ident(name),
                TokenTree::Group(body),
                after @ ..,
            ]
            | [
                TokenTree::Ident(keyword),
                TokenTree::Punct(_), // The `$` of `mod $name`.
                TokenTree::Ident(name),
                TokenTree::Group(body),
                after @ ..,
            ] if keyword == "mod" => {
                collector.in_module(name, |collector| scan(collector, body.stream()));
                after
            }
            [TokenTree::Ident(name), bang, TokenTree::Group(_), ..] if is_punct(bang, '!') => {
                collector.note_macro_call(name);
                after_first
            }
            // A lone `crate` or `super` is a visibility.
            [TokenTree::Ident(_), after @ ..] if after_separator(after).is_some() => {
                scan_path(collector, Vec::new(), rest)
            }
            _ => {
                if let TokenTree::Group(group) = first {
                    scan(collector, group.stream());
                }
                after_first
            }
        };
    }
}

/// Notes the path or `use` tree that `tokens` start with, and returns what follows it.
fn scan_path<'t>(
    collector: &mut Collector<'_>,
    mut path: Vec<Ident>,
    mut tokens: &'t [TokenTree],
) -> &'t [TokenTree] {
    loop {
        match tokens {
            [TokenTree::Ident(segment), after @ ..] => {
                path.push(segment.clone());
                let Some(next) = after_separator(after) else {
                    collector.note_path(&path);
                    return after;
                };
                tokens = next;
            }
            [TokenTree::Group(group), after @ ..] if group.delimiter() == Delimiter::Brace => {
                let branches: Vec<_> = group.stream().into_iter().collect();
                for branch in branches.split(|token| is_punct(token, ',')) {
                    if !branch.is_empty() {
                        scan_path(collector, path.clone(), branch);
                    }
                }
                return after;
            }
            // A glob, generic arguments, or a segment that the macro's caller supplies.
            _ => {
                collector.note_path(&path);
                return tokens;
            }
        }
    }
}

/// What follows an item or a statement, which ends at a `;` or with a block.
fn after_item(tokens: &[TokenTree]) -> &[TokenTree] {
    // A `,` ends a field or an arm. Within generics it ends the skip early, which hides nothing.
    let is_end = |token| is_punct(token, ';') || is_punct(token, ',') || is_block(token);
    tokens.iter().position(is_end).map_or(&[], |end| &tokens[end + 1..])
}

/// What follows the `::` that `tokens` start with.
fn after_separator(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    match tokens {
        [TokenTree::Punct(first), second, after @ ..]
            if first.as_char() == ':'
                && first.spacing() == Spacing::Joint
                && is_punct(second, ':') =>
        {
            Some(after)
        }
        _ => None,
    }
}

fn is_punct(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

fn is_block(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}
