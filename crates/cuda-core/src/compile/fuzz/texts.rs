//! PTX, architectures' names, and the includes of C++.

use super::*;
use crate::base::arch::Arch;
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
    fn damaged_ptx_is_refused_or_keeps_its_meaning_when_restamped(
        (text, _) in module(),
        damage in text_damage(WORDS),
    ) {
        let text = damaged_text(&text, &damage);
        // SAFETY: nothing is linked.
        let linker = unsafe { Linker::new().bytes("input", text.as_bytes()) };
        let Ok(image) = Image::from_ptx(&text) else { return Ok(()) };
        prop_assert!(linker.is_ok());
        prop_assert_eq!(image.arch().to_string().parse::<Arch>().unwrap(), image.arch());
        if let Some(restamped) = ptx::restamp(str::from_utf8(image.as_bytes()).unwrap(), Version::new(12, 0)) {
            let older = Image::from_ptx(&restamped).unwrap();
            prop_assert_eq!((older.min_driver(), older.arch()), (Version::new(12, 0), image.arch()));
            prop_assert_eq!(older.kernel_names(), image.kernel_names());
        }
        image.kernel_symbols().iter().for_each(|symbol| _ = image.parameter_count(symbol));
    }

    #[test]
    fn no_damage_hides_an_include_before_it(damage in text_damage(WORDS)) {
        let rest = "#if __has_include(<b.h>) /* c */\n# include \"d.h\"\n#define E(x) x\n#endif";
        let text = format!("#include <a.h>\n{}", damaged_text(rest, &damage));
        prop_assert_eq!(Directives::of(text.as_bytes()).map_or("a.h".to_owned(), |found| found.names[0].clone()), "a.h");
    }
}
