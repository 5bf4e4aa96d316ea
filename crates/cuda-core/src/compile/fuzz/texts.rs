//! PTX, architectures' names, and the includes of C++.

use super::*;
use crate::base::arch::Arch;
use crate::base::error::ErrorKind;
use crate::compile::headers::directives::Directives;
use crate::compile::{Image, Linker, ptx};
use cuda_loader::Version;

#[rustfmt::skip]
const WORDS: &[&str] = &[
    ".version", ".target", ".entry", ".extern", ".param", "sm_", "compute_", "4294967296", "65535",
    ".", "+", ",", "(", ")", "{", "\"", "/", "//", "/*", "*/", "\r", "\n", "\0", "é", "\u{2028}",
    "\u{feff}", "#", "include", "define", "if", "__has_include", "<", ">", "\\\n", "??=", "%:",
];

const GAPS: &[&str] =
    &[" ", "\t", "\r\n", "// .entry no(\n", "/* .param \" */", "/**/", " /*é*/ //\r"];

/// PTX whose kernels `k0`, `k1` and so on have these numbers of parameters.
fn module() -> impl Strategy<Value = (String, Vec<usize>)> {
    (vec(0..4_usize, 0..4), vec(proptest::sample::select(GAPS), 1..6)).prop_map(|(counts, gaps)| {
        let mut text = ".version 9.5 .target debug, sm_90a .file 1 \"/*//\" ".to_owned();
        for (index, count) in counts.iter().enumerate() {
            let list = vec![".param .u64 p"; *count].join(" , ");
            text +=
                &format!(".extern .entry e ( ) ; .entry k{index} ( {list} ) {{ .param .u8 x; }} ");
        }
        (text.split(' ').zip(gaps.iter().cycle()).flat_map(|(w, gap)| [*gap, w]).collect(), counts)
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn kernels_and_their_parameters_are_read_back((text, counts) in module()) {
        let image = Image::from_ptx(&text).unwrap();
        let found = image.kernel_names().into_iter().map(|name| (image.parameter_count(&name), name));
        let written = counts.iter().enumerate().map(|(at, count)| (Some(*count), format!("k{at}")));
        prop_assert_eq!(found.collect::<Vec<_>>(), written.collect::<Vec<_>>());
    }

    #[test]
    fn ptx_is_refused_only_for_a_nul_or_a_damaged_header_and_keeps_its_meaning_when_restamped(
        (whole, _) in module(),
        damage in text_damage(WORDS),
    ) {
        let text = damaged_text(&whole, &damage);
        let has_whole_header = text.starts_with(&whole[..whole.find(".file").unwrap()]);
        let has_inner_nul = text.trim_end_matches('\0').contains('\0');
        let read = Image::from_ptx(&text);
        // SAFETY: nothing is linked.
        prop_assert_eq!(unsafe { Linker::new().bytes("input", text.as_bytes()) }.is_ok(), read.is_ok());
        let image = match read {
            Ok(image) => image,
            Err(error) => {
                prop_assert!(has_inner_nul || !has_whole_header, "{}", error);
                prop_assert_eq!(error.kind(), ErrorKind::InvalidInput);
                return Ok(());
            }
        };
        prop_assert!(!has_inner_nul);
        if has_whole_header {
            prop_assert_eq!((image.min_driver(), image.arch()), (Version::new(13, 5), Arch::new(9, 0).specific()));
        }
        prop_assert_eq!(image.arch().to_string().parse::<Arch>().unwrap(), image.arch());
        let oldest = Version::new(12, 0);
        let restamped = ptx::restamp(str::from_utf8(image.as_bytes()).unwrap(), oldest);
        prop_assert_eq!(restamped.is_some(), image.min_driver() > oldest);
        if let Some(restamped) = restamped {
            let older = Image::from_ptx(&restamped).unwrap();
            prop_assert_eq!((older.min_driver(), older.arch()), (oldest, image.arch()));
            prop_assert_eq!(older.kernel_names(), image.kernel_names());
        }
        image.kernel_symbols().iter().for_each(|symbol| _ = image.parameter_count(symbol));
    }

    #[test]
    fn no_damage_hides_an_include_before_it(damage in text_damage(WORDS)) {
        let rest = "#if __has_include(<b.h>) /* c */\n# include \"d.h\"\n#define E(x) x\n#endif";
        let read = |rest: &str| Directives::of(format!("#include <a.h>\n{rest}").as_bytes());
        prop_assert_eq!(read(rest).unwrap().names, ["a.h", "b.h", "d.h"]);
        let rest = damaged_text(rest, &damage);
        match read(&rest) {
            Ok(found) => prop_assert_eq!(&found.names[0], "a.h"),
            // The one meaning that this damage can put out of sight is that of a macro with a query.
            Err(why) => {
                prop_assert_eq!(why, "has a macro that asks whether a header exists");
                prop_assert!(rest.split_once("define").is_some_and(|(_, after)| after.contains("has_include")));
            }
        }
    }
}
