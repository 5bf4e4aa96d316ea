//! What differs between two versions of a sys crate, and whether a dependant would still compile.

mod listing;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Result, ensure};

use self::listing::Listing;
use crate::changes::{self, Files};
use crate::workspace::{Workspace, sys_dir, sys_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Added,
    Changed,
    Removed,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Change {
    kind: Kind,
    text: String,
    breaks: bool,
}

#[derive(Debug)]
pub struct ApiChanges {
    major: u64,
    changes: BTreeSet<Change>,
}

/// The text files of a checkout's sys crate.
pub fn files_in(workspace: &Workspace, major: u64) -> Result<Files> {
    let files = changes::contents(&workspace.path(sys_dir(major)))?.into_iter();
    Ok(files.map(|(path, bytes)| (path, String::from_utf8_lossy(&bytes).into_owned())).collect())
}

impl ApiChanges {
    pub fn between(old: &Workspace, new: &Workspace, major: u64) -> Result<Self> {
        Self::new(&files_in(old, major)?, &files_in(new, major)?, major)
    }

    pub fn new(old: &Files, new: &Files, major: u64) -> Result<Self> {
        let (old, new) = (listing::of_crate(old), listing::of_crate(new));
        let mut all = Self { major, changes: BTreeSet::new() };
        for (module, listing) in &old {
            match new.get(module) {
                Some(new) => all.compare(module, listing, new)?,
                None => all.note(Kind::Removed, module.clone(), true),
            }
        }
        for module in new.keys().filter(|module| !old.contains_key(*module)) {
            all.note(Kind::Added, module.clone(), false);
        }
        Ok(all)
    }

    fn note(&mut self, kind: Kind, text: String, breaks: bool) {
        self.changes.insert(Change { kind, text, breaks });
    }

    fn compare(&mut self, module: &str, old: &Listing, new: &Listing) -> Result<()> {
        let (as_it_was, as_it_is) = (old.resolver()?, new.resolver()?);
        let mut matched = BTreeSet::new();
        for (name, was) in &old.items {
            // A member is still reached through its type's old name if that is now an alias.
            let moved = match name.find(['.', ':']).map(|at| name.split_at(at)) {
                Some((owner, member)) => as_it_is(owner) + member,
                None => name.clone(),
            };
            let Some(is) = new.items.get(&moved) else {
                self.note(Kind::Removed, format!("{module}::{name}"), true);
                continue;
            };
            matched.insert(moved);
            let breaks = as_it_is(&as_it_was(&was.ty)) != as_it_is(&is.ty);
            let (was, is) = if was.ty == is.ty && was.value != is.value {
                (was.value.clone(), is.value.clone())
            } else if was.ty != is.ty {
                (was.ty.clone(), is.ty.clone())
            } else if breaks {
                (as_it_was(&was.ty), as_it_is(&is.ty))
            } else {
                continue;
            };
            self.note(Kind::Changed, format!("{module}::{name}: `{was}` is now `{is}`"), breaks);
        }
        for name in new.items.keys().filter(|name| !matched.contains(*name)) {
            // The members of a new type go without saying.
            let owner = name.split_once(['.', ':']).map(|(owner, _)| owner);
            if owner.is_none_or(|owner| old.items.contains_key(owner)) {
                self.note(Kind::Added, format!("{module}::{name}"), false);
            }
        }
        Ok(())
    }

    pub fn require_compatible(&self) -> Result<()> {
        let breaking = self.changes.iter().filter(|change| change.breaks);
        let breaking: Vec<_> = breaking.map(Change::to_string).collect();
        ensure!(
            breaking.is_empty(),
            "these changes would break a dependant of {}; keep what was there with a row in \
             xtask/src/bindings/special_cases/table.rs\n{}",
            sys_name(self.major),
            breaking.join("\n")
        );
        Ok(())
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "  {:<8} {}", format!("{:?}", self.kind).to_lowercase(), self.text)
    }
}

impl fmt::Display for ApiChanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.changes.is_empty() {
            writeln!(f, "The API of {}:", sys_name(self.major))?;
        }
        self.changes.iter().try_for_each(|change| writeln!(f, "{change}"))
    }
}
