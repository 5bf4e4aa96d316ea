//! The survey of headers, on made-up folders.

use super::*;

fn search(text: &str, folder: &Path) -> Survey {
    Survey::new([&Text::new("k.cu", text.as_bytes())], &[folder.to_owned()], Vec::new).unwrap()
}

#[test]
fn headers_that_include_each_other_end_the_search_and_both_count() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("d")).unwrap();
    fs::write(root.path().join("d/a.h"), "#include \"../d/b.h\"").unwrap();
    let [first, second] = ["1", "2"].map(|text| {
        fs::write(root.path().join("d/b.h"), format!("#include \"../d/a.h\"\n{text}")).unwrap();
        search("#include <d/a.h>", root.path()).run(None).unwrap().contents
    });
    assert_ne!(first, second);
}

#[test]
#[cfg(unix)]
fn a_link_moved_to_a_folder_that_shares_the_header_is_noticed() {
    let root = tempfile::tempdir().unwrap();
    let (store, at) =
        (crate::compile::Cache::in_folder(root.path()).open().unwrap(), |name: &str| {
            root.path().join(name)
        });
    fs::write(at("a.h"), "#include \"b.h\"").unwrap();
    for release in ["one", "two"] {
        fs::create_dir(at(release)).unwrap();
        fs::hard_link(at("a.h"), at(release).join("a.h")).unwrap();
        fs::write(at(release).join("b.h"), release).unwrap();
    }
    let [first, second] = ["one", "two"].map(|release| {
        let _ = fs::remove_file(at("lib"));
        std::os::unix::fs::symlink(release, at("lib")).unwrap();
        search("#include <lib/a.h>", root.path())
            .run_with(store.as_ref(), Duration::ZERO)
            .unwrap()
            .contents
    });
    assert_ne!(first, second);
}

#[test]
#[cfg(unix)]
fn a_kept_search_is_used_only_while_no_file_changes_appears_or_goes() {
    let root = tempfile::tempdir().unwrap();
    let store = crate::compile::Cache::in_folder(root.path()).open().unwrap();
    let search = search("#include <a.h>\n#include <b.h>", root.path());
    let write = |name, text| {
        // Longer than a tick of the file system's clock.
        std::thread::sleep(Duration::from_millis(20));
        fs::write(root.path().join(name), text).unwrap();
        let file = fs::File::open(root.path().join(name)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    };
    write("a.h", "1");
    search.run_with(store.as_ref(), Duration::MAX).unwrap();
    assert!(!root.path().join("v1").exists(), "a young file's stamp was kept");

    let mut seen = HashSet::new();
    let changes: [&dyn Fn(); 4] = [&|| (), &|| write("a.h", "2"), &|| write("b.h", ""), &|| {
        fs::remove_file(root.path().join("a.h")).unwrap()
    }];
    for change in changes {
        change();
        let [first, again] =
            [(); 2].map(|()| search.run_with(store.as_ref(), Duration::ZERO).unwrap());
        assert_eq!([&first, &again], [&search.run(None).unwrap(); 2]);
        assert!(seen.insert(first.contents));
    }
    assert_eq!(fs::read_dir(root.path().join("v1")).unwrap().count(), 1);
}

#[test]
#[cfg(unix)]
fn a_kept_search_is_not_used_for_a_source_whose_macro_names_another_header() {
    let root = tempfile::tempdir().unwrap();
    let store = crate::compile::Cache::in_folder(root.path()).open().unwrap();
    for (name, text) in [
        ("pick.h", "#include WHICH"),
        ("a.h", "#define NEXT <c.h>\n#include NEXT"),
        ("b.h", ""),
        ("c.h", ""),
    ] {
        fs::write(root.path().join(name), text).unwrap();
    }
    let found = |which: &str| {
        let source = format!("#define WHICH <{which}>\n#include <pick.h>");
        let headers =
            search(&source, root.path()).run_with(store.as_ref(), Duration::ZERO).unwrap();
        let found = headers.stamps.iter().filter(|(_, stamp)| !stamp.is_empty());
        found.map(|(path, _)| path.file_name().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(found("a.h"), ["pick.h", "a.h", "c.h"]);
    assert_eq!(found("b.h"), ["pick.h", "b.h"]);
}

#[test]
fn a_file_beside_a_header_ends_the_search_only_for_a_name_that_it_includes_in_quotes() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("d")).unwrap();
    fs::write(root.path().join("d/b.h"), "").unwrap();
    for (text, goes_on) in [
        ("#include \"b.h\"", false),
        ("#include <b.h>", true),
        ("#include_next \"b.h\"", true),
        ("#include \"b.h\"\n#include <b.h>", true),
    ] {
        fs::write(root.path().join("d/a.h"), text).unwrap();
        let headers = search("#include <d/a.h>", root.path()).run(None).unwrap();
        assert_eq!(headers.absent().any(|path| path == root.path().join("b.h")), goes_on, "{text}");
    }
}

#[test]
fn a_file_beside_a_header_does_not_end_the_search_if_nvrtc_is_told_not_to_look_there() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("d")).unwrap();
    fs::write(root.path().join("d/a.h"), "#include \"b.h\"").unwrap();
    fs::write(root.path().join("d/b.h"), "").unwrap();
    let goes_on = |folder: &str, option: &str| {
        let (source, folders) =
            (Text::new("k.cu", b"#include <d/a.h>"), [root.path().to_owned(), folder.into()]);
        let survey = Survey::new([&source], &folders, Vec::new).unwrap();
        let headers = survey.with_options(&[option.to_owned()]).run(None).unwrap();
        headers.absent().any(|path| path == root.path().join("b.h"))
    };
    let cases = [("e", "--restrict"), ("e", "--no-source-include"), ("-", "--restrict")];
    assert_eq!(cases.map(|(folder, option)| goes_on(folder, option)), [false, true, true]);
}
