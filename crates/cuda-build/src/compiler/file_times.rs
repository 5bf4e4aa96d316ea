//! Taking the sources' times of modification out of a cubin's line tables.
//!
//! The ptxas of CUDA 12.4 to 13.0 records them, so each checkout would give other bytes. That of 13.5
//! writes 0, which in DWARF means that the time is not known. Here each time becomes a 0 of the same
//! length, so nothing in the cubin moves.

use std::ops::Range;

use elf::ElfBytes;
use elf::endian::LittleEndian;

/// The bit that says that another byte of a LEB128 number follows.
const CONTINUES: u8 = 0x80;

/// Leaves alone whatever is not a line table of a known version.
pub(super) fn erase(cubin: &mut [u8]) {
    for section in line_sections(cubin).unwrap_or_default() {
        let mut rest = cubin.get_mut(section).unwrap_or_default();
        // A linked cubin has a table for each unit, and each starts with its length.
        while let Some((length, after)) = rest.split_first_chunk_mut()
            && let Some((table, after)) =
                after.split_at_mut_checked(u32::from_le_bytes(*length) as usize)
        {
            for time in times(table).unwrap_or_default() {
                table[time].iter_mut().for_each(|byte| *byte &= CONTINUES);
            }
            rest = after;
        }
    }
}

/// From sm_100 on, a cubin has a second such section, `.nv.merc.debug_line`.
fn line_sections(cubin: &[u8]) -> Option<Vec<Range<usize>>> {
    let file = ElfBytes::<LittleEndian>::minimal_parse(cubin).ok()?;
    let (Some(headers), Some(names)) = file.section_headers_with_strtab().ok()? else {
        return None;
    };
    let sections = headers.iter().filter(|header| {
        matches!(names.get(header.sh_name as usize), Ok(".debug_line" | ".nv.merc.debug_line"))
    });
    let ranges = sections.map(|header| {
        let start = usize::try_from(header.sh_offset).ok()?;
        Some(start..start.checked_add(header.sh_size.try_into().ok()?)?)
    });
    ranges.collect()
}

/// Where each file's time is in a table of DWARF 2 or 3, which is given without its length.
fn times(table: &[u8]) -> Option<Vec<Range<usize>>> {
    /// After the version, the header's length and four fields of a byte each.
    const OPCODE_BASE_AT: usize = 10;
    let [2 | 3, 0, ..] = table else { return None };
    let past = |at: usize, is_last: fn(&u8) -> bool| {
        Some(at + table.get(at..)?.iter().position(is_last)? + 1)
    };
    let past_name = |at| past(at, |byte| *byte == 0);
    let past_number = |at| past(at, |byte| byte & CONTINUES == 0);
    // Each opcode below the base has a byte. Then come the folders and the files, each list ending in a 0.
    let mut at = OPCODE_BASE_AT + usize::from(*table.get(OPCODE_BASE_AT)?);
    while *table.get(at)? != 0 {
        at = past_name(at)?;
    }
    at += 1;
    let mut times = Vec::new();
    while *table.get(at)? != 0 {
        // A file is its name, its folder's number, its time and its size.
        let start = past_number(past_name(at)?)?;
        let end = past_number(start)?;
        times.push(start..end);
        at = past_number(end)?;
    }
    Some(times)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_time_is_found_and_a_table_that_is_cut_short_has_none() {
        let header = b"\x02\0\0\0\0\0\x01\x01\xfb\x0e\x03\0\x01src\0\0";
        let table = [&header[..], b"a\0\x01\x81\x82\x03\x09b\0\x01\x05\x80\x01\0"].concat();
        assert_eq!(times(&table), Some(vec![21..24, 28..29]));
        (0..table.len()).for_each(|len| assert_eq!(times(&table[..len]), None));
    }
}
