//! Options that must not reach nvJitLink.

use crate::base::error::{Error, Result};

/// The options besides `help` on which a tool prints and stops, and the one that reads more options
/// from a file.
const QUERIES: &str = "h version V list-arch arch-ls list-version version-ls options-file optf";

/// Refuses an option that asks a tool inside the linker for its help or its version. The tool
/// would print that, and some then call `exit`.
pub(super) fn check(option: &str) -> Result<()> {
    let option = option.trim();
    let Some((_, mut forwarded)) = option.split_once('=').filter(|_| option.starts_with("-X"))
    else {
        return Ok(());
    };
    // NVVM forwards options in turn, as in `-Xnvvm=-Xllc=-help`.
    while let Some((_, inner)) = forwarded.split_once('=').filter(|_| forwarded.starts_with("-X")) {
        forwarded = inner;
    }
    let is_query = |word: &str| {
        let name = word.strip_prefix('-').unwrap_or_default().trim_start_matches('-');
        let name = name.split('=').next().unwrap_or_default();
        name.starts_with("help") || QUERIES.split(' ').any(|query| query == name)
    };
    if !forwarded.split([' ', ',']).any(is_query) {
        return Ok(());
    }
    Err(Error::invalid(format!("the option `{option}` can end the process instead of linking"))
        .with_advice("remove it, and give any other options directly"))
}
