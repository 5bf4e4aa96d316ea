//! The pins of the toolkits, of NCCL and of cuDNN, in `versions.yml`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use semver::Version;
use yaml_rust2::parser::{Event, MarkedEventReceiver, Parser};
use yaml_rust2::scanner::Marker;

use crate::workspace::Workspace;

pub const FILE: &str = "versions.yml";
/// The current major's key, then the previous one's.
pub const KEYS: [&str; 2] = ["build", "prev_build"];

/// One pinned release.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pin {
    pub key: &'static str,
    pub version: Version,
    pub line: usize,
    /// Where its value starts on that line, in characters from 0.
    pub column: usize,
}

pub fn read(workspace: &Workspace) -> Result<Vec<Pin>> {
    parse(&workspace.read(FILE)?)
}

pub fn of_major(pins: &[Pin], major: u64) -> Result<&Pin> {
    pins.iter().find(|pin| pin.version.major == major).with_context(|| {
        let pinned: Vec<_> = pins.iter().map(|pin| pin.version.to_string()).collect();
        format!("{FILE} pins no CUDA {major} toolkit, only {}", pinned.join(" and "))
    })
}

/// The toolkits' pins, in the order of [`KEYS`].
pub fn parse(text: &str) -> Result<Vec<Pin>> {
    let mut pins: Vec<Pin> = Vec::new();
    for (path, value, at) in &values(text)? {
        let line = at.line();
        let Some(rest) = path.strip_prefix("cuda.") else { continue };
        let name = rest.split('.').next().unwrap_or(rest);
        let Some(key) = KEYS.into_iter().find(|key| *key == name) else {
            bail!("{FILE}:{line}: unknown key `{name}`; expected `build` or `prev_build`");
        };
        ensure!(
            rest == format!("{key}.version"),
            "{FILE}:{line}: found {value:?} at `{path}`; expected a value at `cuda.{key}.version`"
        );
        if let Some(first) = pins.iter().find(|pin| pin.key == key) {
            bail!("{FILE}:{line}: `{path}` is already set on line {}", first.line);
        }
        let version = parse_version(value).map_err(|error| anyhow!("{FILE}:{line}: {error}"))?;
        pins.push(Pin { key, version, line, column: at.col() });
    }
    pins.sort_by_key(|pin| KEYS.iter().position(|key| *key == pin.key));
    ensure!(
        pins.first().is_some_and(|pin| pin.key == KEYS[0]),
        "{FILE}:1: there is no `cuda.build.version` (keys are in lower case)"
    );
    Ok(pins)
}

/// A library that is versioned apart from the toolkit. Its one pin serves every major.
#[derive(Debug)]
pub struct Standalone {
    /// Its key in [`FILE`], and its component in a lock.
    pub key: &'static str,
    pub title: &'static str,
    /// What a file with no such key stands for, if format 1 of the file began without the key.
    default: Option<Version>,
}

pub static NCCL: Standalone = Standalone { key: "nccl", title: "NCCL", default: None };
pub static CUDNN: Standalone =
    Standalone { key: "cudnn", title: "cuDNN", default: Some(Version::new(9, 29, 0)) };
pub static STANDALONE: [&Standalone; 2] = [&NCCL, &CUDNN];

/// The release of each standalone library, by its key.
pub type StandaloneVersions = BTreeMap<&'static str, Version>;

pub fn standalone_versions(text: &str) -> Result<StandaloneVersions> {
    STANDALONE.iter().map(|library| Ok((library.key, library.version(text)?))).collect()
}

pub fn is_standalone(component: &str) -> bool {
    STANDALONE.iter().any(|library| library.key == component)
}

impl Standalone {
    /// The library's pin, if the file has one.
    pub fn pin(&self, text: &str) -> Result<Option<Pin>> {
        let expected = format!("{}.version", self.key);
        let mut pin: Option<Pin> = None;
        for (path, value, at) in values(text)? {
            let key = path.split('.').next().unwrap_or_default();
            if !key.eq_ignore_ascii_case(self.key) {
                continue;
            }
            let line = at.line();
            ensure!(key == self.key, "{FILE}:{line}: write `{key}` in lower case");
            ensure!(
                path == expected,
                "{FILE}:{line}: found {value:?} at `{path}`; expected a value at `{expected}`"
            );
            if let Some(first) = &pin {
                bail!("{FILE}:{line}: `{path}` is already set on line {}", first.line);
            }
            let version =
                parse_version(&value).map_err(|error| anyhow!("{FILE}:{line}: {error}"))?;
            pin = Some(Pin { key: self.key, version, line, column: at.col() });
        }
        Ok(pin)
    }

    /// The release that the file asks for.
    pub fn version(&self, text: &str) -> Result<Version> {
        let version = self.pin(text)?.map(|pin| pin.version).or_else(|| self.default.clone());
        version.with_context(|| format!("{FILE}:1: there is no `{}.version`", self.key))
    }
}

/// Events rather than a loaded document: they have lines, and `13.10` never becomes a number.
fn values(text: &str) -> Result<Vec<(String, String, Marker)>> {
    let mut reader = Reader::default();
    Parser::new_from_str(text.trim_start_matches('\u{feff}'))
        .load(&mut reader, true)
        .map_err(|error| anyhow!("{FILE}:{}: {}", error.marker().line(), error.info()))?;
    Ok(reader.values)
}

/// A release, as `major.minor.patch`.
pub fn parse_version(text: &str) -> Result<Version> {
    let version = Version::parse(text.trim()).ok();
    version.filter(|version| version.pre.is_empty() && version.build.is_empty()).with_context(
        || format!("\"{text}\" is not a full version; write all three numbers, major.minor.patch"),
    )
}

/// Collects every scalar value with the dotted path of its keys.
#[derive(Default)]
struct Reader {
    open: Vec<Node>,
    values: Vec<(String, String, Marker)>,
}

enum Node {
    /// A mapping, and the key whose value comes next.
    Mapping(Option<String>),
    Sequence,
}

impl Reader {
    fn path(&self) -> String {
        let parts = self.open.iter().map(|node| match node {
            Node::Mapping(key) => key.as_deref().unwrap_or("?"),
            Node::Sequence => "-",
        });
        parts.collect::<Vec<_>>().join(".")
    }

    fn scalar(&mut self, text: String, at: Marker) {
        if let Some(Node::Mapping(key @ None)) = self.open.last_mut() {
            *key = Some(text);
        } else {
            self.values.push((self.path(), text, at));
            self.end_value();
        }
    }

    fn end_value(&mut self) {
        if let Some(Node::Mapping(key)) = self.open.last_mut() {
            *key = None;
        }
    }
}

impl MarkedEventReceiver for Reader {
    fn on_event(&mut self, event: Event, at: Marker) {
        match event {
            Event::Scalar(text, ..) => self.scalar(text, at),
            Event::Alias(_) => self.scalar("*alias".to_owned(), at),
            Event::MappingStart(..) => self.open.push(Node::Mapping(None)),
            Event::SequenceStart(..) => self.open.push(Node::Sequence),
            Event::MappingEnd | Event::SequenceEnd => {
                self.open.pop();
                self.end_value();
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    fn versions(text: &str) -> Vec<String> {
        parse(text).unwrap().iter().map(|pin| format!("{} {}", pin.key, pin.version)).collect()
    }

    #[test]
    fn the_way_the_file_is_written_changes_nothing() {
        for text in [
            "cuda:\n  build:\n    version: \"13.10.1\"\n  prev_build:\n    version: \"12.9.1\"\n",
            "\u{feff}cuda:\r\n  build:\r\n    version: '13.10.1' # é\r\n  prev_build:\r\n    version: 12.9.1",
            "---\n{cuda: {prev_build: {version: 12.9.1}, \"build\": {version: 13.10.1}}}",
            "python: [3.12]\ncuda:\n    prev_build:\n        version:   12.9.1  \n\n    build: {version: \"13.10.1\"}\n",
        ] {
            assert_eq!(versions(text), ["build 13.10.1", "prev_build 12.9.1"], "{text}");
        }
    }

    #[test]
    fn nccl_has_one_full_version() {
        let read =
            |text| super::NCCL.version(text).map_or_else(|e| e.to_string(), |it| it.to_string());
        assert_eq!(
            [
                "nccl: {version: 2.30.7}",
                "nccl: 2.30.7",
                "nccl:\n  version: 2.30",
                "NCCL: {version: 2.30.7}",
                "nccl:\n  version: 2.1.0\n  version: 2.2.0"
            ]
            .map(read),
            [
                "2.30.7",
                "versions.yml:1: found \"2.30.7\" at `nccl`; expected a value at `nccl.version`",
                "versions.yml:2: \"2.30\" is not a full version; write all three numbers, major.minor.patch",
                "versions.yml:1: write `NCCL` in lower case",
                "versions.yml:3: `nccl.version` is already set on line 2",
            ]
        );
    }

    #[test]
    fn a_mistake_is_reported_with_its_line() {
        for (text, message) in [
            (
                "cuda:\n  build:\n    version: 13.10\n",
                "versions.yml:3: \"13.10\" is not a full version; write all three numbers, major.minor.patch",
            ),
            (
                "cuda:\n  build:\n    version: 13.5.1\n  build:\n    version: 13.4.1\n",
                "versions.yml:5: `cuda.build.version` is already set on line 3",
            ),
            (
                "cuda:\n  build:\n    version: 13.5.1\n  Prev_Build:\n    version: 12.9.1\n",
                "versions.yml:5: unknown key `Prev_Build`; expected `build` or `prev_build`",
            ),
            (
                "cuda:\n  build: 13.5.1\n",
                "versions.yml:2: found \"13.5.1\" at `cuda.build`; expected a value at `cuda.build.version`",
            ),
            (
                "cuda:\n  build:\n    version:\u{a0}13.5.1\n",
                "versions.yml:3: found \"version:\\u{a0}13.5.1\" at `cuda.build`; expected a value at `cuda.build.version`",
            ),
            ("", "versions.yml:1: there is no `cuda.build.version` (keys are in lower case)"),
            (
                "cuda:\n  build:\n    version: a: b\n",
                "versions.yml:3: mapping values are not allowed in this context",
            ),
        ] {
            assert_eq!(parse(text).unwrap_err().to_string(), message);
        }
    }
}
