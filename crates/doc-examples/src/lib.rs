//! Has rustdoc compile the code in the README and the manual, with the feature `all`.

#[cfg(all(doctest, feature = "all"))]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));

#[test]
fn every_page_is_in_the_readme_and_in_rustdoc() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let read = |path: &str| std::fs::read_to_string(root.join(path)).unwrap();
    let (readme, modules) = (read("README.md"), read("crates/cuda-core/src/manual.rs"));
    for file in std::fs::read_dir(root.join("docs")).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        if name.ends_with(".md") {
            assert!(readme.contains(&format!("](docs/{name})")), "README.md lacks {name}");
            assert!(modules.contains(&format!("\"{name}\"")), "manual.rs lacks {name}");
            let link = root.join("crates/cuda-core/manual").join(&name);
            assert!(link.exists(), "{} must be a link to the page", link.display());
        }
    }
}
