//! One finding of the gate.

use std::fmt::{self, Display};

#[derive(Debug)]
pub struct Problem {
    /// A file, or a file and line.
    place: String,
    title: String,
    found: String,
    expected: String,
    fix: String,
    /// Whether it is the one problem that everyday development goes on with.
    pub is_open_window: bool,
}

impl Problem {
    pub fn new(
        place: impl Display,
        title: impl Display,
        found: impl Display,
        expected: impl Display,
        fix: impl Display,
    ) -> Self {
        Self {
            place: place.to_string(),
            title: title.to_string(),
            found: found.to_string(),
            expected: expected.to_string(),
            fix: fix.to_string(),
            is_open_window: false,
        }
    }

    /// A file that could not be parsed. The error has the line.
    pub fn unreadable(file: &str, error: &anyhow::Error) -> Self {
        let fix = format!("correct it, or `git restore {file}`");
        let found = format!("{error:#}").trim_end().replace('\n', "\n            ");
        Self::new(file, "it cannot be read", found, "a well-formed file", fix)
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { place, title, found, expected, fix, .. } = self;
        writeln!(f, "{place}: {title}")?;
        writeln!(f, "  found:    {found}\n  expected: {expected}\n  fix:      {fix}")
    }
}
