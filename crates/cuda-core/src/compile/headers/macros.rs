//! Which headers an `#include` may name through macros, as Thrust's do.
//!
//! Conditions are not evaluated, so a macro may have any of the definitions that were seen, or none.
//! An operand is expanded once for each way of choosing among those.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::rc::Rc;

use super::directives::{Tokens, is_identifier};

/// How many tokens all the expansions of one operand may make.
const MOST_TOKENS: usize = 1 << 16;
/// How deeply macros' arguments may nest.
const MOST_DEPTH: usize = 32;

/// Each macro's definitions, as the text that follows its name.
pub(super) type Definitions = HashMap<String, BTreeSet<String>>;

/// Every name that `operand` may expand to, or `None` if that cannot be known.
///
/// Each identifier that was looked up is added to `consulted`.
pub(super) fn header_names(
    operand: &str,
    definitions: &Definitions,
    consulted: &mut BTreeSet<String>,
) -> Option<BTreeSet<String>> {
    let mut expansion =
        Expansion { definitions, consulted, choices: Vec::new(), budget: MOST_TOKENS };
    let mut names = BTreeSet::new();
    loop {
        let tokens = expansion.expand(Tokens(operand).map(Token::new).collect(), 0)?;
        let text = spell(&tokens);
        let quoted = |open, close| Some(text.trim().strip_prefix(open)?.split_once(close)?.0);
        if let Some(name) = quoted('"', '"').or(quoted('<', '>')) {
            // Compilers differ in which spaces between tokens they keep.
            names.extend([name, name.trim(), &name.replace(' ', "")].map(str::to_owned));
        }
        if !expansion.next_choice() {
            return Some(names);
        }
    }
}

#[derive(Clone)]
struct Token {
    text: Rc<str>,
    /// The macros whose expansion made it, which it does not expand again.
    made_by: Rc<[Rc<str>]>,
}

impl Token {
    fn new(text: &str) -> Self {
        Self { text: text.into(), made_by: Rc::new([]) }
    }

    fn is(&self, text: &str) -> bool {
        *self.text == *text
    }
}

fn spell(tokens: &[Token]) -> String {
    tokens.iter().map(|token| &*token.text).collect()
}

struct Expansion<'a> {
    definitions: &'a Definitions,
    consulted: &'a mut BTreeSet<String>,
    /// For each macro met so far, the index of the definition in use. One past the last is none.
    choices: Vec<(Rc<str>, usize)>,
    budget: usize,
}

impl<'a> Expansion<'a> {
    /// Counts on like an odometer, and is false once every choice was tried.
    fn next_choice(&mut self) -> bool {
        while let Some((name, index)) = self.choices.pop() {
            if index < self.definitions[&*name].len() {
                self.choices.push((name, index + 1));
                return true;
            }
        }
        false
    }

    fn chosen_definition(&mut self, name: &Rc<str>) -> Option<&'a str> {
        self.consulted.insert(name.to_string());
        let definitions = self.definitions.get(&**name)?;
        let chosen = self.choices.iter().find(|(other, _)| other == name).map(|(_, index)| *index);
        self.choices.extend(chosen.is_none().then(|| (Rc::clone(name), 0)));
        definitions.iter().nth(chosen.unwrap_or(0)).map(String::as_str)
    }

    fn expand(&mut self, mut input: VecDeque<Token>, depth: usize) -> Option<Vec<Token>> {
        let mut output = Vec::new();
        while let Some(token) = input.pop_front() {
            self.budget = self.budget.checked_sub(1 + token.made_by.len())?;
            if depth > MOST_DEPTH || is_the_compilers(&token.text) {
                return None;
            }
            let may_expand = is_identifier(&token.text) && !token.made_by.contains(&token.text);
            let definition = may_expand.then(|| self.chosen_definition(&token.text)).flatten();
            let signature = definition.and_then(|text| text.strip_prefix('(')?.split_once(')'));
            let replacement = match (definition, signature) {
                (Some(body), None) => self.substitute(body, &[], depth)?,
                (_, Some((parameters, body))) if starts_with_call(&input) => {
                    if parameters.contains("...") {
                        return None;
                    }
                    let names = parameters.split(',').map(str::trim);
                    let arguments: Vec<_> = names.zip(take_arguments(&mut input)?).collect();
                    self.substitute(body, &arguments, depth)?
                }
                _ => {
                    output.push(token);
                    continue;
                }
            };
            for mut new in replacement.into_iter().rev() {
                let makers = token.made_by.iter().chain(&*new.made_by).chain([&token.text]);
                new.made_by = makers.cloned().collect::<BTreeSet<_>>().into_iter().collect();
                input.push_front(new);
            }
        }
        Some(output)
    }

    /// A macro's body, with its arguments put in, and its `#` and `##` carried out.
    fn substitute(
        &mut self,
        body: &str,
        arguments: &[(&str, Vec<Token>)],
        depth: usize,
    ) -> Option<Vec<Token>> {
        let mut words: Vec<_> = Tokens(body.trim()).collect();
        // A space before `##`, or after it or `#`, goes.
        words.dedup_by(|next, last| *next == " " && matches!(*last, "#" | "##"));
        words.reverse();
        words.dedup_by(|earlier, last| *earlier == " " && *last == "##");
        words.reverse();

        let mut output: Vec<Token> = Vec::new();
        for (at, word) in words.iter().enumerate() {
            let before = at.checked_sub(1).map(|at| words[at]);
            let is_pasted = before == Some("##") || words.get(at + 1) == Some(&"##");
            let argument =
                arguments.iter().find(|(name, _)| name == word).map(|(_, tokens)| tokens);
            let mut tokens = match argument {
                _ if matches!(*word, "#" | "##") => continue,
                Some(tokens) if before == Some("#") => {
                    vec![Token::new(&format!("\"{}\"", spell(tokens)))]
                }
                Some(tokens) if is_pasted && tokens.is_empty() => vec![Token::new("")],
                Some(tokens) if is_pasted => tokens.clone(),
                Some(tokens) => self.expand(tokens.iter().cloned().collect(), depth + 1)?,
                None => vec![Token::new(word)],
            };
            if before == Some("##") {
                tokens[0] = Token::new(&format!("{}{}", output.pop()?.text, tokens.first()?.text));
            }
            self.budget =
                self.budget.checked_sub(tokens.iter().map(|token| token.text.len()).sum())?;
            output.extend(tokens);
        }
        output.retain(|token| !token.is(""));
        Some(output)
    }
}

/// Whether the compiler may define this name itself, as it does `__CUDA_ARCH__` and `__FILE__`.
fn is_the_compilers(name: &str) -> bool {
    name.starts_with("__") && name.ends_with("__")
        || ["__CUDA", "__NV", "__cp", "_WIN", "CUDART_"].iter().any(|start| name.starts_with(start))
}

fn starts_with_call(input: &VecDeque<Token>) -> bool {
    input.iter().find(|token| !token.is(" ")).is_some_and(|token| token.is("("))
}

/// Takes a call's parentheses, and gives each argument without the spaces around it.
fn take_arguments(input: &mut VecDeque<Token>) -> Option<Vec<Vec<Token>>> {
    while !input.pop_front()?.is("(") {}
    let (mut arguments, mut current, mut depth) = (Vec::new(), Vec::<Token>::new(), 0);
    loop {
        let token = input.pop_front()?;
        if depth == 0 && (token.is(",") || token.is(")")) {
            while current.pop_if(|last| last.is(" ")).is_some() {}
            arguments.push(std::mem::take(&mut current));
            if token.is(")") {
                return Some(arguments);
            }
        } else if !(token.is(" ") && current.is_empty()) {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            current.push(token);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::directives::Directives;
    use super::*;

    fn names(macros: &[&str], operand: &str) -> Option<Vec<String>> {
        let text: String = macros.iter().map(|line| format!("#define {line}\n")).collect();
        let mut definitions = Definitions::new();
        for (name, definition) in Directives::of(text.as_bytes()).unwrap().definitions {
            definitions.entry(name).or_default().insert(definition);
        }
        Some(header_names(operand, &definitions, &mut BTreeSet::new())?.into_iter().collect())
    }

    #[test]
    fn each_definition_of_each_macro_is_tried_and_so_is_none() {
        let macros = ["SYS cuda", "SYS omp", "ROOT lib/SYS", "H(file) <ROOT/file>"];
        assert_eq!(
            names(&macros, "H( a.h )").unwrap(),
            ["ROOT/a.h", "lib/SYS/a.h", "lib/cuda/a.h", "lib/omp/a.h"]
        );
    }

    #[test]
    fn arguments_are_expanded_unless_they_are_quoted_or_pasted() {
        let macros =
            ["N 4", "Q(x) # x", "XQ(x) Q(x)", "J(a, b) a ## b", "XJ(a, b) J(a, b)", "k4 \"k\""];
        assert_eq!(names(&macros, "Q(N.h)").unwrap(), ["N.h"]);
        assert_eq!(names(&macros, "XQ(N.h)").unwrap(), ["4.h", "N.h"]);
        assert_eq!(names(&macros, "J(k, N)").unwrap(), [""; 0]);
        assert_eq!(names(&macros, "XJ(k, N)").unwrap(), ["k"]);
        assert_eq!(names(&macros, "J(, k4)").unwrap(), ["k"]);
    }

    #[test]
    fn a_macro_does_not_expand_within_itself() {
        assert_eq!(names(&["A <B.h>", "B A/B"], "A").unwrap(), ["A/B.h", "B.h"]);
    }

    #[test]
    fn what_the_compiler_defines_or_grows_without_bound_is_unknown() {
        assert_eq!(names(&["H <sm/__CUDA_ARCH__.h>"], "H"), None);
        assert_eq!(names(&["H(...) <__VA_ARGS__>"], "H(a)"), None);
        let doubling: Vec<_> = (0..40).map(|n| format!("M{n} M{0} M{0}", n + 1)).collect();
        assert_eq!(names(&doubling.iter().map(String::as_str).collect::<Vec<_>>(), "M0"), None);
        assert_eq!(names(&["F(x) x"], &format!("{}a{}", "F(".repeat(999), ")".repeat(999))), None);
    }
}
