//! Assembling the debug sections of PTX, which are lists of numbers and labels.

use std::collections::HashMap;

/// The bytes of each section, by its name, such as `.debug_info`.
pub(super) fn assemble(ptx: &str) -> HashMap<&str, Vec<u8>> {
    let (mut sections, mut labels) = (HashMap::new(), HashMap::new());
    // Where an operand that is not a plain number goes: its section, its offset and its width.
    let mut pending = Vec::new();
    let mut lines = ptx[ptx.find(".section").unwrap_or(ptx.len())..].lines().map(str::trim);
    while let Some(line) = lines.next() {
        let Some(name) =
            line.strip_prefix(".section").and_then(|rest| rest.split_whitespace().next())
        else {
            continue;
        };
        let bytes: &mut Vec<u8> = sections.entry(name).or_default();
        let body = lines.by_ref().take_while(|line| *line != "}");
        for line in body.take(if line.ends_with('}') { 0 } else { usize::MAX }) {
            let line = line.split_once("//").map_or(line, |(code, _)| code.trim_end());
            let (width, operands) = match line.split_once([' ', '\t']) {
                Some((".b8", operands)) => (1, operands),
                Some((".b16", operands)) => (2, operands),
                Some((".b32", operands)) => (4, operands),
                Some((".b64", operands)) => (8, operands),
                _ => {
                    labels.extend(line.strip_suffix(':').map(|label| (label, bytes.len() as i128)));
                    continue;
                }
            };
            for operand in operands.split(',').map(str::trim) {
                let value = number(operand).unwrap_or_else(|| {
                    pending.push((name, bytes.len(), width, operand));
                    0
                });
                bytes.extend_from_slice(&value.to_le_bytes()[..width]);
            }
        }
    }
    // A section's own name is offset 0, and the address of code or of a variable does not matter here.
    let term = |term: &str| number(term).or_else(|| labels.get(term.trim()).copied()).unwrap_or(0);
    for (name, offset, width, operand) in pending {
        let (sum, subtracted) = operand.split_once('-').unwrap_or((operand, "0"));
        let value = sum.split('+').map(term).sum::<i128>() - term(subtracted);
        if let Some(bytes) = sections.get_mut(name) {
            bytes[offset..offset + width].copy_from_slice(&value.to_le_bytes()[..width]);
        }
    }
    sections
}

fn number(text: &str) -> Option<i128> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| i128::from_str_radix(hex, 16)).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_and_labels_become_little_endian_bytes() {
        let ptx = ".entry k() {}\n\t.section\t.debug_loc { }\n\t.section\t.debug_info\n\t{\n$a:\n\
                   .b8 1,255 // two\r\n.b16 -2\n.b32 $name+1\n.b8 $b-$a\n$b:\n.b16 0x102\n.b8 k\n\t}\n\
                   .section .debug_str\n{\n.b8 0,0\n$name:\n.b8 65\n}";
        let sections = super::assemble(ptx);
        assert_eq!(sections[".debug_info"], [1, 255, 254, 255, 3, 0, 0, 0, 9, 2, 1, 0]);
        assert_eq!((&*sections[".debug_str"], sections[".debug_loc"].len()), (&[0, 0, 65][..], 0));
    }
}
