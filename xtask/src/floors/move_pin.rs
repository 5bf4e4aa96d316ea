//! `cargo xtask move-pin`: moves a pin, with the sys crates and the docs that follow it.

use anyhow::{Context, Result, bail, ensure};
use semver::Version;

use super::manifest::Manifest;
use super::reasons::Reason;
use super::{lowest_for_pin, rules, support};
use crate::bindings;
use crate::bindings::libraries::Scope;
use crate::changes::Changes;
use crate::pins::{self, Pin, Standalone};
use crate::workspace::{Workspace, sys_name};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The release of the toolkit, such as 13.5.1
    #[arg(value_parser = pins::parse_version)]
    version: Version,
    /// Move NCCL's pin, which every major shares, and not a toolkit's
    #[arg(long)]
    nccl: bool,
    /// Move cuDNN's pin, which every major shares, and not a toolkit's
    #[arg(long, conflicts_with = "nccl")]
    cudnn: bool,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    if options.nccl || options.cudnn {
        let library = if options.nccl { &pins::NCCL } else { &pins::CUDNN };
        return move_standalone(workspace, library, &options.version);
    }
    let toolkit = &options.version;
    let text = moved(&workspace.read(pins::FILE)?, toolkit)?;
    let (pins, manifest) = (pins::parse(&text)?, Manifest::read(workspace)?);
    let floors = manifest.floors();
    let floor = floors.get(&toolkit.major);
    if let Some(floor) = floor {
        ensure!(
            rules::compare_minors(floor, toolkit).is_le(),
            "the floor {floor} would be above a pin of {toolkit}; choose a later toolkit"
        );
    }

    let mut changes = Changes::default();
    changes.edit(workspace, pins::FILE, &text)?;
    support::update(workspace, &mut changes, &pins, &manifest)?;
    regenerate(workspace, &mut changes, toolkit, &text)?;
    changes.apply_with_lock(workspace)?;
    println!("CUDA {} is pinned at {toolkit}.\n{changes}", toolkit.major);

    if floor.is_none_or(|floor| rules::compare_minors(floor, toolkit).is_lt()) {
        let lowest = lowest_for_pin(workspace, toolkit)?;
        println!(
            "The window is open: cuda-core must not be released. Release {} {lowest}, then run `{}`.",
            sys_name(toolkit.major),
            Reason::Pin.command(&lowest)
        );
    }
    for major in floors.keys().filter(|major| pins::of_major(&pins, **major).is_err()) {
        println!("CUDA {major} has no pin now: retire it as RELEASE.md says.");
    }
    Ok(())
}

/// It opens no window: the sys crates gain a patch, which a floor can then ask for.
fn move_standalone(workspace: &Workspace, library: &Standalone, release: &Version) -> Result<()> {
    let text = moved_standalone(&workspace.read(pins::FILE)?, library, release)?;
    let mut changes = Changes::default();
    changes.edit(workspace, pins::FILE, &text)?;
    for pin in pins::parse(&text)? {
        regenerate(workspace, &mut changes, &pin.version, &text)?;
    }
    changes.apply_with_lock(workspace)?;
    println!("{} is pinned at {release}.\n{changes}", library.title);
    Ok(())
}

fn regenerate(
    workspace: &Workspace,
    changes: &mut Changes,
    toolkit: &Version,
    pins_text: &str,
) -> Result<()> {
    let standalone = &pins::standalone_versions(pins_text)?;
    let source = bindings::Source { toolkit, standalone, installed: None, scope: Scope::All };
    let api = bindings::regenerate(workspace, changes, &source)?;
    print!("{api}");
    api.require_compatible()
}

/// The file with a toolkit pinned. The next major takes `build`, whose pin becomes `prev_build`.
fn moved(text: &str, toolkit: &Version) -> Result<String> {
    let pins = pins::parse(text)?;
    if toolkit.major != pins[0].version.major + 1 {
        return replace(text, pins::of_major(&pins, toolkit.major)?, toolkit);
    }
    let [build, previous] = &pins[..] else {
        bail!("{} has no prev_build for the current pin to move to; add one", pins::FILE);
    };
    let text = replace(text, previous, &build.version)?;
    // In flow style the first edit may have shifted the other value.
    replace(&text, &pins::parse(&text)?[0], toolkit)
}

/// The file with a standalone library pinned, under a new key if it had none.
fn moved_standalone(text: &str, library: &Standalone, release: &Version) -> Result<String> {
    if let Some(pin) = library.pin(text)? {
        return replace(text, &pin, release);
    }
    let key = library.key;
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let text = format!("{}{end}{key}:{end}  version: \"{release}\"{end}", text.trim_end());
    ensure!(
        library.pin(&text).is_ok_and(|pin| pin.is_some()),
        "{} is not in block style, so add `{key}.version` to it by hand",
        pins::FILE
    );
    Ok(text)
}

fn replace(text: &str, pin: &Pin, new: &Version) -> Result<String> {
    let line: usize = text.split_inclusive('\n').take(pin.line - 1).map(str::len).sum();
    let column: usize = text[line..].chars().take(pin.column).map(char::len_utf8).sum();
    let (before, rest) = text.split_at(line + column);
    let (quote, after) = rest.split_once(&pin.version.to_string()).with_context(|| {
        format!("{}:{}: write the version without escapes", pins::FILE, pin.line)
    })?;
    Ok(format!("{before}{quote}{new}{after}"))
}

#[cfg(test)]
mod tests {
    use super::{moved, moved_standalone};
    use crate::pins::CUDNN;

    #[test]
    fn a_missing_key_is_added_in_the_file_s_own_style() {
        let move_in = |text| moved_standalone(text, &CUDNN, &"9.30.0".parse().unwrap());
        assert_eq!(move_in("cudnn: {version: 9.29.0}").unwrap(), "cudnn: {version: 9.30.0}");
        assert_eq!(
            move_in("a: 1\r\nb: 2").unwrap(),
            "a: 1\r\nb: 2\r\ncudnn:\r\n  version: \"9.30.0\"\r\n"
        );
        assert_eq!(
            move_in("{a: 1}").unwrap_err().to_string(),
            "versions.yml is not in block style, so add `cudnn.version` to it by hand"
        );
    }

    #[test]
    fn only_the_value_changes() {
        for text in [
            "# 13.5.1 é\ncuda:\n  build:\n    version: 'X' # was 13.5.1\n  prev_build: {version: Y}\n",
            "{é: 13.5.1, cuda: {prev_build: {version: Y}, build: {version: \"X\"}}}",
            "cuda:\n  prev_build:\n    version:\n      Y\n  build:\n    version: !!str X",
        ] {
            let with = |build, previous| text.replace('X', build).replace('Y', previous);
            let move_to = |new: &str| moved(&with("13.5.1", "12.9.1"), &new.parse().unwrap());
            assert_eq!(move_to("13.10.0").unwrap(), with("13.10.0", "12.9.1"));
            assert_eq!(move_to("12.9.2").unwrap(), with("13.5.1", "12.9.2"));
            assert_eq!(move_to("14.0.0").unwrap(), with("14.0.0", "13.5.1"));
            assert_eq!(
                move_to("15.0.0").unwrap_err().to_string(),
                "versions.yml pins no CUDA 15 toolkit, only 13.5.1 and 12.9.1"
            );
        }
    }
}
