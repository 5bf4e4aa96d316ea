//! Reading which headers a text may include.
//!
//! Conditions are not evaluated, so this finds too many and never too few.

/// Whether a text mentions one of the macros that give the time of the compile.
pub(super) fn reads_the_clock(text: &str) -> bool {
    ["__TIME__", "__DATE__", "__TIMESTAMP__"].iter().any(|name| text.contains(name))
}

/// The names that a text includes or asks about.
pub(super) fn includes(text: &str) -> Result<Vec<String>, &'static str> {
    const COMPUTED: &str = "includes a header that a macro names";
    let mut text = text.to_owned();
    // Line ends, trigraphs, digraphs and continued lines, in the order that C++ reads them.
    for (from, to) in
        [("\r\n", "\n"), ("\r", "\n"), ("??=", "#"), ("??/", "\\"), ("\\\n", ""), ("%:", "#")]
    {
        if text.contains(from) {
            text = text.replace(from, to);
        }
    }
    if reads_the_clock(&text) {
        return Err("uses the date or the time");
    }
    let mut names = Vec::new();
    for (at, _) in text.match_indices('#') {
        // Anything else before it on the line makes it an operator, or part of a comment or string.
        let before = text[..at]
            .trim_end_matches(|c: char| c != '\n' && c.is_whitespace() || c == '\u{feff}');
        if !(before.is_empty() || before.ends_with('\n') || before.ends_with("*/")) {
            continue;
        }
        let (directive, rest) = word(&text[at + 1..]);
        match directive {
            "include" | "include_next" | "import" | "embed" => {
                names.push(literal(rest).ok_or(COMPUTED)?)
            }
            // libcu++ wraps `__has_include` in a macro, whose uses are then read like its own.
            "define" if is_query(word(rest).0) => {}
            "if" | "elif" | "define" => {
                let mut rest = blank(rest);
                while let Some(next) = rest.chars().next().filter(|next| *next != '\n') {
                    let (name, after) = word(rest);
                    rest = blank(if name.is_empty() { &rest[next.len_utf8()..] } else { after });
                    match rest.strip_prefix('(') {
                        _ if !is_query(name) => {}
                        Some(operand) => names.push(literal(operand).ok_or(COMPUTED)?),
                        None if directive == "define" => return Err(COMPUTED),
                        None => {}
                    }
                }
            }
            _ => {}
        }
    }
    Ok(names)
}

fn is_query(name: &str) -> bool {
    ["has_include", "HAS_INCLUDE", "has_embed"].iter().any(|query| name.contains(query))
}

/// Skips spaces and block comments, but not the end of the line.
fn blank(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches([' ', '\t', '\x0b', '\x0c']);
        match text.strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
            Some((_, rest)) => text = rest,
            None => return text,
        }
    }
}

fn word(text: &str) -> (&str, &str) {
    let text = blank(text);
    text.split_at(text.bytes().take_while(|c| c.is_ascii_alphanumeric() || *c == b'_').count())
}

/// The name in `"name"` or `<name>`.
fn literal(text: &str) -> Option<String> {
    let (open, rest) = blank(text).split_at_checked(1)?;
    let close = match open {
        "\"" => '"',
        "<" => '>',
        _ => return None,
    };
    Some(rest.split_once(close)?.0.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_include_is_found() {
        for text in [
            "#include \"a b.h\"",
            "\u{feff}#include<a b.h>\r\n",
            "int x;\r \t# /* é\n */ include /**/ <a b.h> // #include <no.h>",
            "/* x */ #inc\\\r\nlude \"a b.h\"",
            "%:include_next <a b.h>",
            "??=include <a b.h>",
            "#if defined(__has_include) && 1 /*\n*/ && __has_include ( <a b.h> )\n#endif",
            "#define MY_HAS_INCLUDE(x) __has_include(x)\n#if MY_HAS_INCLUDE(\"a b.h\")",
        ] {
            assert_eq!(includes(text).unwrap(), ["a b.h"], "{text}");
        }
    }

    #[test]
    fn what_cannot_be_foreseen_is_refused() {
        for text in [
            "#include NAME",
            "#if __has_include(NAME)",
            "#define ASK __has_include",
            "#define ASK(x) __has_include(x)",
        ] {
            assert_eq!(includes(text), Err("includes a header that a macro names"), "{text}");
        }
        assert_eq!(includes("auto t = __TI\\\nME__;"), Err("uses the date or the time"));
    }
}
