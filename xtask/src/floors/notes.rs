//! cuda-core's release notes: a `##` section a release, newest first.

use std::ops::Range;

use anyhow::Result;
use pulldown_cmark::{Event, HeadingLevel, Parser, Tag};
use semver::Version;

use crate::workspace::{Workspace, sys_name};

pub const FILE: &str = "CHANGELOG.md";
pub const BREAKING: &str = "Breaking Changes";

#[derive(Debug)]
pub struct Notes {
    text: String,
    sections: Vec<Section>,
}

#[derive(Debug)]
struct Section {
    /// `None` for "Unreleased".
    version: Option<Version>,
    heading: Range<usize>,
    breaking_heading: Option<Range<usize>>,
    /// The list items under that heading.
    breaking: Vec<Range<usize>>,
}

/// Splits prose so that neither `13.5.1` nor `cuda-sys-13` is found inside a longer word.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !(c.is_alphanumeric() || "._-".contains(c)));
    words.map(|word| {
        // Underscores around a word are Markdown's emphasis.
        let word = word.trim_end_matches('.').trim_matches('_');
        let version = word.strip_prefix(['v', 'V']);
        version.filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit())).unwrap_or(word)
    })
}

impl Notes {
    pub fn read(workspace: &Workspace) -> Result<Self> {
        Ok(Self::parse(workspace.read_if_present(FILE)?.unwrap_or("# Changelog\n".into())))
    }

    fn parse(text: String) -> Self {
        let (mut sections, mut listing) = (Vec::<Section>::new(), None);
        for (event, range) in Parser::new(&text).into_offset_iter() {
            let source = &text[range.clone()];
            match (event, sections.last_mut()) {
                (Event::Start(Tag::Heading { level: HeadingLevel::H2, .. }), _) => {
                    listing = None;
                    sections.push(Section {
                        version: words(source).find_map(|word| word.parse().ok()),
                        heading: range,
                        breaking_heading: None,
                        breaking: Vec::new(),
                    });
                }
                (Event::Start(Tag::Heading { level, .. }), Some(section)) => {
                    let title: Vec<_> = words(source).filter(|word| !word.is_empty()).collect();
                    if title.join(" ").eq_ignore_ascii_case(BREAKING) {
                        (listing, section.breaking_heading) = (Some(level), Some(range));
                    } else {
                        listing = listing.filter(|outer| *outer < level);
                    }
                }
                (Event::Start(Tag::Item), Some(section)) if listing.is_some() => {
                    section.breaking.push(range);
                }
                _ => {}
            }
        }
        Self { text, sections }
    }

    /// The version in the first heading.
    pub fn newest(&self) -> Option<&Version> {
        self.sections.first()?.version.as_ref()
    }

    /// The newest version below the first section, which must have been released.
    pub fn previous(&self) -> Option<&Version> {
        self.sections.iter().skip(1).find_map(|section| section.version.as_ref())
    }

    fn since(&self, release: &Version) -> impl Iterator<Item = &Section> {
        let is_later = |section: &&Section| section.version.as_ref().is_none_or(|v| v > release);
        self.sections.iter().take_while(is_later)
    }

    fn breaking_since(&self, release: &Version) -> impl Iterator<Item = &str> {
        let items = self.since(release).flat_map(|section| &section.breaking);
        items.map(|range| &self.text[range.clone()])
    }

    /// Whether one breaking change since a release has all these words.
    pub fn lists(&self, release: &Version, wanted: &[&str]) -> bool {
        self.breaking_since(release)
            .any(|item| wanted.iter().all(|wanted| words(item).any(|word| word == *wanted)))
    }

    /// The text with `floor`, or with nothing, in place of the item that an earlier move wrote.
    pub fn with_floor(self, release: &Version, major: u64, floor: Option<&str>) -> String {
        let start = format!("- The floor of `{}` is now ", sys_name(major));
        let item = floor.map(|floor| format!("{start}{floor}")).unwrap_or_default();
        let mut text = self.text.clone();
        let mut items = self.since(release).flat_map(|section| &section.breaking);
        if let Some(old) = items.find(|range| text[range.start..].starts_with(&start)) {
            let end = old.start + text[old.clone()].trim_end().len();
            let line_end = usize::from(item.is_empty() && end < text.len());
            text.replace_range(old.start..end + line_end, &item);
        } else if floor.is_some() {
            let after = |range: &Range<usize>| text[..range.end].trim_end().len();
            let (at, added) = match self.since(release).next() {
                Some(Section { breaking, .. }) if !breaking.is_empty() => {
                    (breaking[0].start, format!("{item}\n"))
                }
                Some(Section { breaking_heading: Some(heading), .. }) => {
                    (after(heading), format!("\n\n{item}"))
                }
                Some(section) => (after(&section.heading), format!("\n\n### {BREAKING}\n\n{item}")),
                None => {
                    let end = self.sections.first().map_or(text.len(), |top| top.heading.start);
                    let section = format!("## Unreleased\n\n### {BREAKING}\n\n{item}");
                    match after(&(0..end)) {
                        0 => (0, format!("{section}\n\n")),
                        at => (at, format!("\n\n{section}")),
                    }
                }
            };
            text.insert_str(at, &added);
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::{Notes, Version};

    const RELEASE: Version = Version::new(0, 1, 0);

    #[test]
    fn only_an_item_under_the_heading_and_after_the_release_counts() {
        for (text, listed) in [
            ("## Unreleased\n### Breaking Changes\n- `cuda-sys-13` 13.5.1.\n", true),
            (
                "## [0.2.0] - 2027-01-02\n### breaking  changes:\n* cuda-sys-13\n  >=13.5.1, <14",
                true,
            ),
            ("## Unreleased\n### Breaking Changes\n#### Floors\n- cuda-sys-13 v13.5.1\n", true),
            ("## Unreleased\n### Breaking Changes\n- cuda-sys-13 13.5.10\n", false),
            ("## Unreleased\n### Breaking Changes\n- cuda-sys-13\n- 13.5.1\n", false),
            ("## Unreleased\n### Breaking Changes\n<!--\n- cuda-sys-13 13.5.1\n-->\n", false),
            ("## Unreleased\n### Breaking Changes\n### Added\n- cuda-sys-13 13.5.1\n", false),
            ("## 0.1.0\n### Breaking Changes\n- cuda-sys-13 13.5.1\n", false),
        ] {
            let notes = Notes::parse(text.into());
            assert_eq!(notes.lists(&RELEASE, &["cuda-sys-13", "13.5.1"]), listed, "{text}");
        }
    }

    #[test]
    fn a_floor_is_listed_once_whatever_headings_are_there() {
        let item = "- The floor of `cuda-sys-13` is now 13.5.2.\n";
        let top = "# Log\n\n## Unreleased\n\n### Breaking Changes\n\n";
        let old = "\n## 0.1.0\n";
        for (before, after) in [
            (format!("# Log\n{old}"), format!("{top}{item}{old}")),
            (format!("# Log\n\n## Unreleased\n{old}"), format!("{top}{item}{old}")),
            (format!("{top}## 0.1.0\n"), format!("{top}{item}{old}")),
            (format!("{top}- Other.\n{old}"), format!("{top}{item}- Other.\n{old}")),
            (format!("{top}{}{old}", item.replace(".2", ".1")), format!("{top}{item}{old}")),
        ] {
            assert_eq!(Notes::parse(before).with_floor(&RELEASE, 13, Some("13.5.2.")), after);
        }
        let undone = Notes::parse(format!("{top}{item}- Other.\n")).with_floor(&RELEASE, 13, None);
        assert_eq!(undone, format!("{top}- Other.\n"));
    }
}
