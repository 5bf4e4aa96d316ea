//! The record of why each floor moved.

use anyhow::{Context, Result};
use semver::Version;
use serde::Deserialize;
use toml_edit::{ArrayOfTables, Item, Table, value};

use super::rules;
use crate::workspace::Workspace;

pub const FILE: &str = "crates/cuda-core/floor-reasons.toml";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    /// cuda-core uses an API that the release added
    Api,
    /// cuda-core relies on a fix in the release
    Fix,
    /// The toolkit pin moved to a new minor
    Pin,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Api => "api",
            Self::Fix => "fix",
            Self::Pin => "pin",
        }
    }

    /// A pin never accounts for a higher patch of the same minor.
    pub fn explains(self, from: &Version, to: &Version) -> bool {
        self != Self::Pin || rules::compare_minors(from, to).is_ne() || to <= from
    }

    /// The command that moves a floor for this reason.
    pub fn command(self, to: &Version) -> String {
        let note = match self {
            Self::Api => " --note \"<the API>\"",
            Self::Fix => " --note \"<the fix>\"",
            Self::Pin => "",
        };
        format!("cargo xtask move-floor {to} --reason {}{note}", self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Move {
    pub to: Version,
    pub reason: Reason,
    pub note: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    #[serde(default, rename = "move")]
    moves: Vec<Move>,
}

fn text(workspace: &Workspace) -> Result<String> {
    Ok(workspace.read_if_present(FILE)?.unwrap_or_default())
}

pub fn read(workspace: &Workspace) -> Result<Vec<Move>> {
    let record: Record = toml_edit::de::from_str(&text(workspace)?)
        .with_context(|| format!("{FILE} is not a list of moves"))?;
    Ok(record.moves)
}

/// The file with one more move. Moves above it in its major no longer hold, and go.
pub fn with(workspace: &Workspace, new: &Move) -> Result<String> {
    let old = read(workspace)?;
    let mut document: toml_edit::DocumentMut = text(workspace)?.parse()?;
    // With no move yet, the file's opening comment counts as trailing and would end up last.
    let opening = old.is_empty().then(|| document.trailing().as_str().map(str::to_owned)).flatten();
    let moves = document.entry("move").or_insert(Item::ArrayOfTables(ArrayOfTables::new()));
    let moves = moves
        .as_array_of_tables_mut()
        .with_context(|| format!("write each move in {FILE} as a [[move]] table"))?;
    let opening = opening
        .map(|text| if text.is_empty() { text } else { text + "\n" })
        .or_else(|| Some(moves.get(0)?.decor().prefix()?.as_str()?.to_owned()));
    let mut holds = old.iter().map(|old| old.to.major != new.to.major || old.to <= new.to);
    moves.retain(|_| holds.next().unwrap_or(true));
    if !old.contains(new) {
        let mut table = Table::new();
        table["to"] = value(new.to.to_string());
        table["reason"] = value(new.reason.name());
        if let Some(note) = &new.note {
            table["note"] = value(note);
        }
        moves.push(table);
    }
    if let (Some(opening), Some(first)) = (opening, moves.get_mut(0)) {
        first.decor_mut().set_prefix(opening);
    }
    if old.is_empty() {
        document.set_trailing("");
    }
    Ok(document.to_string())
}
