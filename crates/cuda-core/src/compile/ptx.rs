//! Reading PTX's version, target and kernels.

use crate::base::arch::Arch;
use crate::base::error::{Error, Result};
use cuda_loader::Version;

/// The `.version` and `.target` that every PTX module starts with.
pub(super) fn header(text: &str) -> Result<(Version, Arch)> {
    let wrong = |what: &str| Error::invalid(format!("this is not PTX: {what}"));
    let mut words = Words(text);
    if words.next() != Some(".version") {
        return Err(wrong("it does not start with `.version`")
            .with_advice("compile CUDA C++ with `Program`"));
    }
    let version = words.next().and_then(|word| {
        let (major, minor) = word.split_once('.')?;
        Some(Version::new(major.parse::<u16>().ok()?.into(), minor.parse::<u16>().ok()?.into()))
    });
    let version =
        version.ok_or_else(|| wrong("`.version` is not followed by a number like 8.0"))?;
    if words.next() != Some(".target") {
        return Err(wrong("`.version` is not followed by `.target`"));
    }
    // Options such as `debug` share the list, in any order.
    let arch = words.take_while(|word| !word.starts_with('.')).find_map(|word| word.parse().ok());
    Ok((version, arch.ok_or_else(|| wrong("`.target` names no architecture"))?))
}

/// Each kernel's symbol, and how many parameters it has.
pub(super) fn parameter_counts(text: &str) -> impl Iterator<Item = (&str, usize)> {
    let mut words = Words(text);
    std::iter::from_fn(move || {
        words.find(|word| *word == ".entry")?;
        let kernel = words.next()?;
        let list =
            words.by_ref().take_while(|word| !matches!(*word, ")" | "{") && !word.ends_with(';'));
        Some((kernel, list.filter(|word| word.starts_with(".param")).count()))
    })
}

/// How many parameters a kernel has.
pub(super) fn parameter_count(text: &str, kernel: &str) -> Option<usize> {
    parameter_counts(text).find_map(|(symbol, count)| (symbol == kernel).then_some(count))
}

/// The symbols of the kernels that the PTX defines.
pub(super) fn kernels(text: &str) -> Vec<&str> {
    let (mut words, mut kernels, mut is_defined) = (Words(text), Vec::new(), true);
    while let Some(word) = words.next() {
        if word == ".entry" && is_defined {
            kernels.extend(words.next());
        }
        is_defined = word != ".extern";
    }
    kernels
}

/// The same PTX, claiming no later a version than a CUDA release knows.
///
/// Compilers stamp their own version on all that they write. An assembler checks each instruction
/// against the stamp, so PTX that really needs the later version is still refused.
pub(super) fn restamp(text: &str, release: Version) -> Option<String> {
    let known = match (release.major(), release.minor()) {
        (12, minor @ 6..) => Version::new(8, minor - 1),
        (major, minor) => Version::new(major.checked_sub(4)?, minor),
    };
    let mut words = Words(text);
    let stamp = words.nth(1).filter(|_| header(text).is_ok_and(|(version, _)| version > known))?;
    let start = text.len() - words.0.len() - stamp.len();
    Some(format!("{}{known}{}", &text[..start], words.0))
}

/// The CUDA release that introduced a version of PTX.
///
/// Since CUDA 11.0, PTX X.Y has come with CUDA (X+4).Y, except that 12.6 brought no new version.
/// Older PTX counts as 11.0, which is before any driver that this crate can use.
pub(super) fn cuda_release(ptx: Version) -> Version {
    match (ptx.major(), ptx.minor()) {
        (..=6, _) => Version::new(11, 0),
        (8, minor @ 6..) => Version::new(12, minor + 1),
        (major, minor) => Version::new(major + 4, minor),
    }
}

/// The words and brackets of a text, without comments and commas.
struct Words<'a>(&'a str);

impl<'a> Iterator for Words<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let separates = |c: char| c.is_whitespace() || c == ',';
        loop {
            self.0 = self.0.trim_start_matches(separates);
            self.0 = match (self.0.strip_prefix("//"), self.0.strip_prefix("/*")) {
                (Some(comment), _) => comment.split_once(['\n', '\r'])?.1,
                (_, Some(comment)) => comment.split_once("*/")?.1,
                _ => break,
            };
        }
        let len = match self.0.find(|c| separates(c) || "/(){".contains(c)) {
            Some(0) => 1,
            // A quoted path may hold what looks like a comment.
            _ if self.0.starts_with('"') => self.0[1..].find('"')? + 2,
            end => end.unwrap_or(self.0.len()),
        };
        let (word, rest) = self.0.split_at(len);
        self.0 = rest;
        Some(word).filter(|word| !word.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn comments_spacing_and_line_ends_change_nothing() {
        for text in [
            ".version 8.10\n.target sm_90a\n.address_size 64\n",
            "//\r\n// .version 1.0 é\r\n\r\n.version\t8.10\r\n.target sm_90a, debug\r\n",
            "/* .target sm_50 */ .version 8.10/**/.target texmode_unified,sm_90a// x",
        ] {
            assert_eq!(header(text).unwrap(), (Version::new(8, 10), Arch::new(9, 0).specific()));
        }
    }

    #[test]
    fn what_is_not_ptx_is_refused_with_the_cause() {
        for (text, cause) in [
            (
                "__global__ void k() {}",
                "it does not start with `.version`: compile CUDA C++ with `Program`",
            ),
            (".version 8\n.target sm_80", "`.version` is not followed by a number like 8.0"),
            (".version 8.0\n.address_size 64", "`.version` is not followed by `.target`"),
            (".version 8.0\n.target debug\n.entry sm_80", "`.target` names no architecture"),
        ] {
            assert_eq!(header(text).unwrap_err().to_string(), format!("this is not PTX: {cause}"));
        }
    }

    #[test]
    fn parameters_are_counted_for_the_kernel_of_exactly_that_name() {
        let text = "// .entry k(.param .u8 a)\n.file 1 \"/*\"\n.entry k2() {}\n.entry bare { .param .u8 x; }\n\
                    .entry k(.param .u8 a, /* .param */ .param.u8 b) { .param .u8 c; }";
        let counts = ["k", "k2", "bare", "none"].map(|kernel| parameter_count(text, kernel));
        assert_eq!(counts, [Some(2), Some(0), Some(0), None]);
    }

    #[test]
    fn only_a_later_stamp_is_replaced() {
        let text = "// .version 9.5\n.version 9.5\n.target sm_80\n";
        let stamped = |major, minor| restamp(text, Version::new(major, minor));
        assert_eq!(stamped(12, 9).unwrap(), "// .version 9.5\n.version 8.8\n.target sm_80\n");
        assert_eq!(stamped(13, 0).unwrap(), "// .version 9.5\n.version 9.0\n.target sm_80\n");
        assert_eq!([stamped(13, 5), stamped(14, 0)], [None, None]);
    }

    #[test]
    fn the_rule_covers_past_and_future_releases() {
        let release = |major, minor| cuda_release(Version::new(major, minor)).to_string();
        let ptx = [(6, 5), (7, 8), (8, 0), (8, 5), (8, 6), (8, 8), (9, 0), (9, 12), (10, 1)];
        let cuda = ["11.0", "11.8", "12.0", "12.5", "12.7", "12.9", "13.0", "13.12", "14.1"];
        assert_eq!(ptx.map(|(major, minor)| release(major, minor)), cuda);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_header_is_read_back_whatever_comments_surround_it(
            (major, minor, number) in (0..99_u32, 0..99_u32, 10..200_u32),
            gap in r"( |\r\n|//[^\r\n]{0,9}\n|/\*[^*]{0,9}\*/){1,3}",
            rest in r"\PC{0,20}",
        ) {
            let text = format!("{gap}.version{gap}{major}.{minor}{gap}.target{gap}sm_{number}{gap}{rest}");
            prop_assert_eq!(header(&text).unwrap(), (Version::new(major, minor), Arch::from_number(number)));
        }
    }
}
