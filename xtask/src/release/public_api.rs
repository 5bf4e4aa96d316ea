//! A crate's public API as sorted lines of text, one an item.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};

use crate::process;
use crate::workspace::Workspace;

/// The listing with all features on. Auto traits are in it, as losing `Send` breaks a dependant.
pub fn listing(workspace: &Workspace, package: &str, target: &Path) -> Result<BTreeSet<String>> {
    let json = target.join("doc").join(package.replace('-', "_")).with_extension("json");
    let mut command = workspace.cargo();
    command.args(["rustdoc", "--quiet", "--lib", "--all-features", "--package", package]);
    command.arg("--target-dir").arg(target).args(["-Zunstable-options", "--output-format=json"]);
    // rustdoc's JSON is unstable, and this spares everyone a nightly toolchain.
    process::output(command.env("RUSTC_BOOTSTRAP", "1"))
        .with_context(|| format!("could not document {package}"))?;
    let api =
        public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build().context(
            "could not read this toolchain's rustdoc JSON; \
         set `public-api` in xtask/Cargo.toml to the release that its README gives for it",
        )?;
    Ok(api.items().map(ToString::to_string).collect())
}
