//! The functions that wait or note, which say so in a comment on the line before their `fn`.
//!
//! `// remove-waits: wait` or `// remove-waits: note` marks a method that returns `()` or
//! `Result<()>`. With `, or else NAME` after it, a call that is left out gives that parameter.
//! `// remove-waits: exempt, since REASON` leaves in the call on the next line.

use std::ops::Range;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{ImplItem, ItemFn, ItemImpl, Signature, Visibility};

const MARKER_START: &str = "// remove-waits:";

static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^// remove-waits: (?:wait|note)(?:, or else (?<parameter>\w+))?$").unwrap()
});
/// The start of a driver call that waits, on the host or on the device.
static DRIVER_WAIT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"call!\(\s*(in [\w:]+,\s*)?cu\w+(Synchronize|WaitEvent)").unwrap()
});

/// A function, by its bytes in its file.
pub struct Function {
    pub signature: Signature,
    pub visibility: Visibility,
    pub bytes: Range<usize>,
    /// Whether users call it, directly or through a trait, so that it may have no call to remove.
    is_entry_point: bool,
}

pub struct Marked {
    pub function: Function,
    pub marker: Range<usize>,
    /// The parameter that a call gives when it is left out.
    pub or_else: Option<String>,
}

/// What a file has that can be removed.
pub struct Findings {
    pub marked: Vec<Marked>,
    pub driver_waits: Vec<Range<usize>>,
    pub exempt_lines: Vec<usize>,
}

/// Fails if a marker is misplaced, or a driver's wait is in a private function that has none.
pub fn find(source: &str) -> Result<Findings> {
    let mut functions = Functions::default();
    functions.visit_file(&syn::parse_file(source)?);
    let (mut unmarked, mut marked) = (functions.0, Vec::new());
    let mut exempt_lines = Vec::new();
    for (start, _) in source.match_indices(MARKER_START) {
        let (text, line) = (source[start..].lines().next().unwrap(), line_of(source, start));
        if text.starts_with("// remove-waits: exempt, since ") {
            exempt_lines.push(line + 1);
            continue;
        }
        let parts = MARKER.captures(text).with_context(|| format!("line {line} is no marker"))?;
        let is_next = |it: &Function| it.signature.ident.span().start().line == line + 1;
        let at = unmarked.iter().position(is_next);
        let function = unmarked.remove(at.with_context(|| format!("no `fn` follows line {line}"))?);
        ensure!(function.signature.receiver().is_some(), "line {line} marks what is no method");
        let or_else = parts.name("parameter").map(|name| name.as_str().to_owned());
        marked.push(Marked { function, marker: start..start + text.len(), or_else });
    }
    let mut driver_waits = Vec::new();
    for start in DRIVER_WAIT.find_iter(source).map(|found| found.start()) {
        let hides_it = |it: &&Function| it.bytes.contains(&start) && !it.is_entry_point;
        if let Some(function) = unmarked.iter().find(hides_it) {
            let name = &function.signature.ident;
            anyhow::bail!("`{name}` has a wait of the driver's, but no `{MARKER_START} wait`");
        }
        driver_waits.push(start..start + call_len(&source[start..]));
    }
    Ok(Findings { marked, driver_waits, exempt_lines })
}

pub fn line_of(source: &str, byte: usize) -> usize {
    source[..byte].matches('\n').count() + 1
}

/// Up to the bracket that closes the first one.
fn call_len(text: &str) -> usize {
    let mut depth = 0;
    let closes = |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ')' && depth == 0
    };
    text.find(closes).map_or(text.len(), |at| at + 1)
}

#[derive(Default)]
struct Functions(Vec<Function>);

impl Functions {
    fn add(
        &mut self,
        signature: &Signature,
        visibility: &Visibility,
        bytes: Range<usize>,
        is_of_trait: bool,
    ) {
        let is_entry_point = is_of_trait || matches!(visibility, Visibility::Public(_));
        let (signature, visibility) = (signature.clone(), visibility.clone());
        self.0.push(Function { signature, visibility, bytes, is_entry_point });
    }
}

impl Visit<'_> for Functions {
    fn visit_item_fn(&mut self, function: &ItemFn) {
        self.add(&function.sig, &function.vis, function.span().byte_range(), false);
        visit::visit_item_fn(self, function);
    }

    fn visit_item_impl(&mut self, block: &ItemImpl) {
        for item in &block.items {
            if let ImplItem::Fn(method) = item {
                self.add(
                    &method.sig,
                    &method.vis,
                    method.span().byte_range(),
                    block.trait_.is_some(),
                );
            }
        }
        visit::visit_item_impl(self, block);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(items: &str) -> String {
        find(&format!("impl A {{\n{items}\n}}")).err().unwrap().to_string()
    }

    #[test]
    fn a_wait_that_could_go_unchecked_is_an_error() {
        assert_eq!(
            error("fn renamed(&self) { call!(cuEventSynchronize(e)) }"),
            "`renamed` has a wait of the driver's, but no `// remove-waits: wait`"
        );
        assert_eq!(error("// remove-waits: wait\n\nfn f(&self) {}"), "no `fn` follows line 2");
        assert_eq!(error("// remove-waits: wiat\nfn f(&self) {}"), "line 2 is no marker");
        assert_eq!(error("// remove-waits: note\nfn f() {}"), "line 2 marks what is no method");
    }
}
