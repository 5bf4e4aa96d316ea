//! `cargo xtask move-floor`: moves a floor, with its reason, its release note and the docs.

use anyhow::{Result, bail, ensure};
use semver::Version;

use super::manifest::Manifest;
use super::notes::{self, Notes};
use super::reasons::{self, Move, Reason};
use super::{above_core, last_release, lowest_for_pin, rules, support, sys_versions};
use crate::changes::Changes;
use crate::pins;
use crate::workspace::{CORE_MANIFEST, Workspace, sys_dir, sys_name};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The release of a sys crate, such as 13.5.1
    #[arg(value_parser = pins::parse_version)]
    version: Version,
    /// Why the floor moves
    #[arg(long)]
    reason: Reason,
    /// The API or the fix that cuda-core needs, for the record and the release notes
    #[arg(long, value_name = "TEXT", required_if_eq_any = [("reason", "api"), ("reason", "fix")])]
    note: Option<String>,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    // On one line, so that it cannot end its item of the release notes.
    let note = options.note.as_ref().map(|n| n.split_whitespace().collect::<Vec<_>>().join(" "));
    ensure!(note.as_deref() != Some(""), "the note is empty; say what cuda-core needs");
    let new = Move { to: options.version.clone(), reason: options.reason, note };
    let (floor, major) = (&new.to, new.to.major);

    let pins = pins::read(workspace)?;
    let mut manifest = Manifest::read(workspace)?;
    allowed(workspace, &pins::of_major(&pins, major)?.version, &new)?;
    manifest.require(major, &rules::requirement(floor))?;

    let mut changes = Changes::default();
    changes.edit(workspace, CORE_MANIFEST, &manifest.text())?;
    above_core::forward_major(workspace, &mut changes, major)?;
    changes.edit(workspace, reasons::FILE, &reasons::with(workspace, &new)?)?;
    support::update(workspace, &mut changes, &pins, &manifest)?;
    // A floor that no release has had breaks nobody.
    if let Some((release, released)) = last_release(workspace)?
        && let Some(old) = released.floors().get(&major)
    {
        let item = (old != floor).then(|| format!("{floor} (was {old}): {}", why(&new)));
        let text = Notes::read(workspace)?.with_floor(&release, major, item.as_deref());
        changes.edit(workspace, notes::FILE, &text)?;
    }
    changes.apply_with_lock(workspace)?;
    println!("The floor of {} is {floor}.\n{changes}", sys_name(major));
    Ok(())
}

fn allowed(workspace: &Workspace, pin: &Version, new: &Move) -> Result<()> {
    let (floor, name) = (&new.to, sys_name(pin.major));
    ensure!(
        rules::compare_minors(floor, pin).is_eq(),
        "a floor has the minor of its pin, which is {pin}; choose a {}.{} release, \
         or run `cargo xtask move-pin` first",
        pin.major,
        pin.minor
    );
    let versions = sys_versions(workspace, pin.major)?;
    if !versions.contains(floor) {
        let known: Vec<_> = versions.iter().map(Version::to_string).collect();
        bail!(
            "{name} {floor} is neither released nor in the tree; there are [{}]",
            known.join(", ")
        );
    }
    let in_tree = workspace.version_of(&sys_dir(pin.major))?;
    ensure!(*floor <= in_tree, "the tree has {name} {in_tree}, which would not meet that floor");
    let lowest = lowest_for_pin(workspace, pin)?;
    ensure!(
        new.reason != Reason::Pin || *floor == lowest,
        "the pin calls only for {lowest}; a higher floor needs `--reason api` or `--reason fix`"
    );
    Ok(())
}

fn why(new: &Move) -> String {
    let reason = match new.reason {
        Reason::Api => "cuda-core uses a newer API",
        Reason::Fix => "cuda-core relies on a newer fix",
        Reason::Pin => "the toolkit pin moved to a new minor",
    };
    new.note.as_ref().map_or(format!("{reason}."), |note| format!("{reason} ({note})."))
}
