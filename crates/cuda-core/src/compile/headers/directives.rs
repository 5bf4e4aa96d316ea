//! Reading which headers a text may include, and which macros it may define.
//!
//! Conditions are not evaluated, and a line in a comment counts if it looks like a directive. So
//! this finds too many and never too few.

use std::collections::BTreeSet;

use super::as_nvcc_reads;

/// How many times over a text may be read. A directive can hold a comment of many lines, and each
/// of those lines may look like a directive too.
const MOST_PASSES: usize = 8;

const QUERY_IN_MACRO: &str = "has a macro that asks whether a header exists";

/// What the preprocessor may take from one text.
#[derive(Debug, Default, PartialEq, Eq)]
pub(in crate::compile) struct Directives {
    /// The names that it includes or asks about.
    pub(in crate::compile) names: Vec<String>,
    /// Those of `names` that it gives other than in an `#include "…"`, so that a file beside the
    /// text may not end the search.
    pub(super) searched: BTreeSet<String>,
    /// The operands of such directives that are macros, and not yet names.
    pub(super) computed: Vec<String>,
    /// Each macro's name, and all that follows the name, with a space for each comment.
    pub(super) definitions: Vec<(String, String)>,
}

/// Whether a text mentions one of the macros that give the time of the compile.
pub(in crate::compile) fn reads_the_clock(text: &str) -> bool {
    ["__TIME__", "__DATE__", "__TIMESTAMP__"].iter().any(|name| text.contains(name))
}

impl Directives {
    /// The error says why the text's meaning cannot be foreseen.
    pub(in crate::compile) fn of(bytes: &[u8]) -> Result<Self, &'static str> {
        let mut text = String::from_utf8_lossy(&as_nvcc_reads(bytes)).into_owned();
        // Line ends, trigraphs, continued lines and digraphs, in the order that C++ reads them.
        for (from, to) in [("\r\n", "\n"), ("??=", "#"), ("??/", "\\"), ("\\\n", ""), ("%:", "#")] {
            if text.contains(from) {
                text = text.replace(from, to);
            }
        }
        if reads_the_clock(&text) {
            return Err("uses the date or the time");
        }
        let mut found = Self::default();
        let mut budget = MOST_PASSES * text.len();
        for (at, _) in text.match_indices('#') {
            // Anything else before it on the line makes it an operator, or part of a comment or string.
            let before = text[..at].trim_end_matches(is_blank);
            if before.is_empty() || before.ends_with(['\n', '\r']) || before.ends_with("*/") {
                let mut line = Tokens(&text[at + 1..]);
                found.read(&mut line)?;
                let len = text.len() - at - line.0.len();
                budget =
                    budget.checked_sub(len).ok_or("has too many directives inside comments")?;
            }
        }
        Ok(found)
    }

    fn read(&mut self, line: &mut Tokens<'_>) -> Result<(), &'static str> {
        match line.next_word() {
            Some(word @ ("include" | "include_next" | "import" | "embed")) => {
                line.skip_blanks();
                let starts_beside = word == "include" && line.0.starts_with('"');
                match line.header_name() {
                    Some(name) if starts_beside => self.names.push(name.to_owned()),
                    Some(name) => self.add_searched(name),
                    None => self.add_computed(line.collect()),
                }
            }
            Some("if" | "elif") => {
                while let Some(word) = line.next_word() {
                    if is_query(word) && line.skip_past('(') {
                        match line.header_name() {
                            Some(name) => self.add_searched(name),
                            None => self.add_computed(line.until_closed()),
                        }
                    }
                }
            }
            Some("define") => {
                // libcu++ wraps `__has_include` in a macro, whose uses are then read like its own.
                let Some(name) = line.next_word().filter(|name| !is_query(name)) else {
                    return Ok(());
                };
                let mut definition = String::new();
                while let Some(token) = line.next() {
                    definition += token;
                    if is_query(token) {
                        let name = line.skip_past('(').then(|| line.header_name()).flatten();
                        self.add_searched(name.ok_or(QUERY_IN_MACRO)?);
                    }
                }
                self.definitions.push((name.to_owned(), definition));
            }
            _ => {}
        }
        Ok(())
    }

    fn add_searched(&mut self, name: &str) {
        self.names.push(name.to_owned());
        self.searched.insert(name.to_owned());
    }

    /// An operand that starts with no macro, as in a comment's `#include's`, can name no header.
    fn add_computed(&mut self, operand: String) {
        if is_identifier(&operand) {
            self.computed.push(operand);
        }
    }
}

fn is_query(token: &str) -> bool {
    is_identifier(token)
        && ["has_include", "HAS_INCLUDE", "has_embed"].iter().any(|query| token.contains(query))
}

pub(super) fn is_identifier(token: &str) -> bool {
    token.starts_with(|c: char| is_word(c) && !c.is_ascii_digit())
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$'
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\x0b' | '\x0c')
}

/// The preprocessor's tokens up to the end of a line. A run of spaces and comments is one `" "`.
pub(super) struct Tokens<'a>(pub(super) &'a str);

impl<'a> Tokens<'a> {
    /// Skips spaces and comments, but not the end of the line. Tells whether there were any.
    fn skip_blanks(&mut self) -> bool {
        let len = self.0.len();
        loop {
            self.0 = self.0.trim_start_matches(|c| is_blank(c) || c == '\r');
            if let Some(comment) = self.0.strip_prefix("/*") {
                self.0 = comment.split_once("*/").map_or("", |(_, rest)| rest);
            } else if self.0.starts_with("//") {
                self.0 = &self.0[self.0.find('\n').unwrap_or(self.0.len())..];
            } else {
                return self.0.len() < len;
            }
        }
    }

    fn next_word(&mut self) -> Option<&'a str> {
        self.skip_blanks();
        self.next()
    }

    fn skip_past(&mut self, mark: char) -> bool {
        self.skip_blanks();
        self.0.strip_prefix(mark).inspect(|rest| self.0 = rest).is_some()
    }

    /// The name in `"name"` or `<name>`, in which nothing is an escape or a comment.
    fn header_name(&mut self) -> Option<&'a str> {
        self.skip_blanks();
        let close = match self.0.chars().next()? {
            '"' => '"',
            '<' => '>',
            _ => return None,
        };
        let (name, rest) = self.0[1..].split_at(self.0[1..].find([close, '\n'])?);
        self.0 = rest.strip_prefix(close)?;
        Some(name)
    }

    /// The text up to the parenthesis that closes one that was just read.
    fn until_closed(&mut self) -> String {
        let mut depth = 1;
        let inside = self.take_while(|token| {
            depth += i32::from(*token == "(") - i32::from(*token == ")");
            depth > 0
        });
        inside.collect()
    }

    /// The length of the string or character that starts here, or of the line if that ends first.
    fn quoted_len(&self, quote: u8) -> usize {
        let (bytes, mut len) = (self.0.as_bytes(), 1);
        loop {
            match bytes.get(len) {
                None | Some(b'\n') => return len,
                Some(byte) if *byte == quote => return len + 1,
                Some(b'\\') if bytes.get(len + 1).is_some_and(|next| *next != b'\n') => len += 2,
                Some(_) => len += 1,
            }
        }
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        if self.skip_blanks() {
            return Some(" ");
        }
        let len = match self.0.chars().next()? {
            '\n' => return None,
            '"' => self.quoted_len(b'"'),
            '\'' => self.quoted_len(b'\''),
            '#' if self.0.starts_with("##") => 2,
            // A number may hold apostrophes, as 1'000 does.
            '0'..='9' => self.0.find(|c| !is_word(c) && c != '\'').unwrap_or(self.0.len()),
            c if is_word(c) => self.0.find(|c| !is_word(c)).unwrap_or(self.0.len()),
            c => c.len_utf8(),
        };
        let (token, rest) = self.0.split_at(len);
        self.0 = rest;
        Some(token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Directives, &'static str> {
        Directives::of(text.as_bytes())
    }

    #[test]
    fn every_spelling_of_an_include_is_found() {
        for text in [
            "#include \"a b.h\"",
            "\u{feff}#include<a b.h>\r\n",
            "int x;\r#include <a b.h>\r",
            "int x;\r \t# /* é\n */ include /**/ <a b.h> // #include <no.h>",
            "/* x */ #inc\\\r\nlude \"a b.h\"",
            "%:include_next <a b.h>",
            "??=include <a b.h>",
            "#if defined(__has_include) && 1 /*\n*/ && __has_include ( <a b.h> )\n#endif",
            "#if 1'000 > '\"' && __has_include(\"a b.h\")",
            "#define MY_HAS_INCLUDE(x) __has_include(x)\n#if MY_HAS_INCLUDE(\"a b.h\")",
        ] {
            assert_eq!(read(text).unwrap().names, ["a b.h"], "{text}");
        }
    }

    #[test]
    fn macros_and_their_uses_are_kept_and_prose_is_not() {
        let text = "#define F(x) /* c */ \"/*\" x // d\n#include F(a)\n#if __has_include(G(b)) && 1\n\
                    /* Do not put\n   #include's here. */";
        let expected = Directives {
            names: Vec::new(),
            searched: BTreeSet::new(),
            computed: vec!["F(a)".to_owned(), "G(b)".to_owned()],
            definitions: vec![("F".to_owned(), "(x) \"/*\" x ".to_owned())],
        };
        assert_eq!(read(text), Ok(expected));
    }

    #[test]
    fn what_cannot_be_foreseen_is_refused() {
        for text in ["#define ASK __has_include", "#define ASK(x) __has_include(x)"] {
            assert_eq!(read(text), Err(QUERY_IN_MACRO), "{text}");
        }
        assert_eq!(read("auto t = __TI\\\nME__;"), Err("uses the date or the time"));
    }

    /// The limit on passes is what keeps the time linear, so a text within it is read in linear time.
    #[test]
    fn a_pattern_in_a_string_starts_no_comment_and_no_text_is_read_over_and_over() {
        let lines = |value: &str| format!("#define P {value}\n").repeat(30_000) + "/**/";
        assert_eq!(read(&lines("\"dir/*.h\" // dir/*.h")).unwrap().definitions.len(), 30_000);
        assert_eq!(read(&lines("dir/*.h")), Err("has too many directives inside comments"));
    }
}
