//! The floors against those of cuda-core's last release.

use anyhow::Result;

use super::readable;
use crate::floors::manifest::Manifest;
use crate::floors::notes::{self, BREAKING, Notes};
use crate::floors::problem::Problem;
use crate::floors::reasons::{self, Reason};
use crate::floors::{last_release, lowest_for_pin};
use crate::releases::record;
use crate::workspace::{CORE, Workspace, sys_name};

pub fn check(
    workspace: &Workspace,
    manifest: &Manifest,
    problems: &mut Vec<Problem>,
) -> Result<()> {
    let moves = readable(reasons::FILE, reasons::read(workspace), problems);
    let notes = readable(notes::FILE, Notes::read(workspace), problems);
    let last = last_release(workspace)?;

    // Otherwise the floors would be compared with an older release, or with none.
    if let Some(previous) = notes.as_ref().and_then(Notes::previous)
        && last.as_ref().is_none_or(|(release, _)| release < previous)
    {
        problems.push(Problem::new(
            record::FILE,
            format!("the release {previous} in {} is not on record", notes::FILE),
            "no such release",
            format!("a release of {CORE} {previous}"),
            "add it, with the commit that was released (see RELEASE.md)",
        ));
        return Ok(());
    }

    let Some((release, released)) = last else { return Ok(()) };
    let floors = manifest.floors();
    for (major, old) in released.floors() {
        let name = sys_name(major);
        let unlisted = |words: &[&str]| notes.as_ref().is_some_and(|n| !n.lists(&release, words));
        let no_item = |what: &str, words: &str, fix: &str| {
            let title = format!("{what} since {release}, and the release notes do not say so");
            let expected = format!("an item under \"{BREAKING}\" that names {words}");
            Problem::new(notes::FILE, title, "no such item", expected, fix)
        };
        if !manifest.requirements().contains_key(&major) && unlisted(&[&name]) {
            problems.push(no_item(&format!("{name} was retired"), &name, "add that item"));
        }
        let Some(floor) = floors.get(&major).filter(|floor| **floor != old) else { continue };

        let by_pin =
            Reason::Pin.explains(&old, floor) && *floor == lowest_for_pin(workspace, floor)?;
        let mut on_record = moves.iter().flatten().filter(|entry| entry.to == *floor);
        let reason = on_record.rfind(|entry| entry.reason != Reason::Pin || by_pin);
        let likely = if by_pin { Reason::Pin } else { Reason::Api };
        let fix = reason.map_or(likely, |entry| entry.reason).command(floor);
        let moved = format!("the floor of {name} moved from {old} to {floor}");
        if reason.is_none() && moves.is_some() {
            let title = format!("{moved} since {release}, with no reason");
            let found = format!("nothing that accounts for {floor}");
            let expected = "a newer API, a newer fix, or a pin at a new minor";
            problems.push(Problem::new(reasons::FILE, title, found, expected, &fix));
        }
        if unlisted(&[&name, &floor.to_string()]) {
            problems.push(no_item(&moved, &format!("{name} and {floor}"), &fix));
        }
    }
    Ok(())
}
