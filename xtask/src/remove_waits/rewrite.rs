//! Finding the waits in a source file, and putting each behind a switch.

use std::sync::LazyLock;

use regex::Regex;

/// The start of a call that waits for the device, or that notes work for a later wait.
static WAIT: LazyLock<Regex> = LazyLock::new(|| {
    let methods =
        r"\.(synchronize\w*|wait_for_all|make_stream_wait|hold_back_raw|join_raw|publish)\(";
    let others = r"(tracker|relay|capture)\s*(?<wait>\.wait\()|self\.finish\([^)]|call!\((in \w+, )?cu\w+(Synchronize|WaitEvent)";
    Regex::new(&format!("{methods}|{others}")).unwrap()
});

/// Adds the line and the text of each wait to `waits`, where its position is its number.
pub fn rewrite(source: &str, waits: &mut Vec<(usize, String)>) -> String {
    let library = source.find("#[cfg(test)]\nmod tests").unwrap_or(source.len());
    let (mut result, mut done) = (String::new(), 0);
    for found in WAIT.captures_iter(&source[..library]) {
        let start = found.name("wait").or(found.get(0)).unwrap().start();
        let line_start = source[..start].rfind('\n').map_or(0, |at| at + 1);
        let line = source[line_start..].lines().next().unwrap_or_default().trim();
        if line.starts_with("//") || start < done {
            continue;
        }
        let (call, number) = (&source[start..start + call_len(&source[start..])], waits.len());
        let removed = format!("crate::switch::is_removed({number})");
        result += &source[done..start];
        result += &match call.strip_prefix("self.finish") {
            Some(queued) => format!(
                "({{ let it = {queued}; if {removed} {{ it }} else {{ self.finish(it) }} }})"
            ),
            None if call.starts_with('.') => format!(".unless_removed({number}, |it| it{call})"),
            None => format!("(if {removed} {{ Ok(()) }} else {{ {call} }})"),
        };
        done = start + call.len();
        waits.push((source[..start].matches('\n').count() + 1, line.to_owned()));
    }
    result + &source[done..] + if done > 0 { "use crate::switch::Switch as _;\n" } else { "" }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_wait_gets_its_own_number_and_comments_get_none() {
        let source = "/// a.synchronize()\na.tracker.wait(f(x))?; b.wait();\n\
                      self.finish(g(1));\ncall!(cuEventSynchronize(e))\n";
        let mut waits = Vec::new();
        assert_eq!(
            rewrite(source, &mut waits),
            "/// a.synchronize()\na.tracker.unless_removed(0, |it| it.wait(f(x)))?; b.wait();\n\
             ({ let it = (g(1)); if crate::switch::is_removed(1) { it } else { self.finish(it) } });\n\
             (if crate::switch::is_removed(2) { Ok(()) } else { call!(cuEventSynchronize(e)) })\n\
             use crate::switch::Switch as _;\n"
        );
        assert_eq!(waits.iter().map(|wait| wait.0).collect::<Vec<_>>(), [2, 3, 4]);
    }
}
