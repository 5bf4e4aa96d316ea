//! What a mangled C++ name says about a function.

use std::fmt;

/// A function's name and its parameters' types, spelt as in `float const*`.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Declaration {
    pub(super) name: String,
    pub(crate) parameters: Vec<String>,
}

impl Declaration {
    /// From a kernel's own symbol.
    pub(super) fn of_symbol(symbol: &str) -> Option<Self> {
        Self::parse(&demangle(symbol)?)
    }

    /// From the symbol of `probe<decltype(kernel)>`.
    pub(super) fn of_probe(symbol: &str) -> Option<Self> {
        Self::parse(demangle(symbol)?.strip_suffix(">()")?.trim_end())
    }

    /// Reads the list that the text ends in, from its end.
    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_suffix(')')?;
        let (mut depth, mut end, mut parameters) = (0, text.len(), Vec::new());
        for (at, c) in text.char_indices().rev() {
            match c {
                ',' | '(' if depth == 0 => {
                    parameters.insert(0, text[at + 1..end].trim().to_owned());
                    end = at;
                    if c == '(' {
                        parameters.retain(|parameter| !matches!(&**parameter, "" | "void"));
                        let name = text[..at].strip_prefix("void ").unwrap_or(&text[..at]);
                        return Some(Self { name: name.to_owned(), parameters });
                    }
                }
                ')' | '>' | ']' => depth += 1,
                '(' | '<' | '[' => depth -= 1,
                _ => {}
            }
        }
        None
    }
}

fn demangle(symbol: &str) -> Option<String> {
    // Otherwise a kernel named `f` would be read as the type `float`.
    let symbol = Some(symbol).filter(|symbol| symbol.starts_with("_Z"))?;
    let (symbol, mut text) = (cpp_demangle::Symbol::new(symbol).ok()?, Bounded(String::new()));
    symbol.structured_demangle(&mut text, &Default::default()).ok()?;
    Some(text.0)
}

/// A name refers back to its own parts, so what it spells can double with every few bytes.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        const LONGEST: usize = 1 << 20;
        self.0.push_str(more);
        if self.0.len() > LONGEST { Err(fmt::Error) } else { Ok(()) }
    }
}

/// C++ without its spaces, in which people and compilers differ.
pub(crate) fn squeeze(text: &str) -> String {
    text.split_whitespace().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_and_back_references_are_spelt_out() {
        let found = Declaration::of_symbol("_ZN1n1rIfLi256EEEvPKT_PS1_4PairIifEPFviiE").unwrap();
        assert_eq!(found.name, "n::r<float, 256>");
        assert_eq!(
            found.parameters,
            ["float const*", "float*", "Pair<int, float>", "void (*)(int, int)"]
        );
        assert_eq!(
            Declaration::of_probe("_Z1pIFvPKfPiEEvv").unwrap().parameters,
            ["float const*", "int*"]
        );
        assert_eq!(Declaration::of_probe("_Z1pIFvvEEvv").unwrap().parameters, [""; 0]);
        assert_eq!(["f", "_Z", "_ZN1n2dvE"].map(Declaration::of_symbol), [None, None, None]);
    }
}
