//! The top-level modules of a crate must not import one another in a circle.

#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// For each top-level module, the modules that it imports and one file that does so.
type Imports = BTreeMap<String, BTreeMap<String, PathBuf>>;

#[test]
fn the_program_has_no_import_circle() {
    assert_eq!(circle(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")), None);
}

#[test]
fn no_library_has_an_import_circle() {
    let libraries = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("crates"));
    let circles: Vec<_> = libraries.iter().filter_map(|library| circle(&library.join("src"))).collect();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn a_circle_is_found_however_its_last_import_is_written() {
    for (file, text, closes_circle) in [
        ("c/mod.rs", "use crate::a::A;", true),
        ("c/mod.rs", "use crate::{d::{X, Y}, a};", true),
        ("c/mod.rs", "fn f() { crate::a::g() }", true),
        ("c/mod.rs", "use crate::Exported;", true),
        ("c/mod.rs", "use super::a;", true),
        ("c/inner.rs", "use super::super::a;", true),
        ("c/inner.rs", "use super::a;", false),
        ("c/mod.rs", "use crate::d::{X, a};", false),
        ("c/mod.rs", "// See crate::a.", false),
        ("c/mod.rs", "#[cfg(test)]\nmod tests {\n    use crate::a;\n}", false),
        ("c/tests.rs", "use crate::a;", false),
    ] {
        let sample = tempfile::tempdir().unwrap();
        fs::create_dir(sample.path().join("c")).unwrap();
        let others = [
            ("lib.rs", "pub use a::{A, Exported};"),
            ("a.rs", "use crate::b;"),
            ("b.rs", "use crate::c;"),
            ("d.rs", ""),
        ];
        for (file, text) in others.into_iter().chain([(file, text)]) {
            fs::write(sample.path().join(file), text).unwrap();
        }
        assert_eq!(circle(sample.path()).is_some(), closes_circle, "{file}: {text}");
    }
}

/// The files that make up one circle among the modules in `source`, if there is any.
fn circle(source: &Path) -> Option<Vec<PathBuf>> {
    let mut imports = imports(source);
    // A module that imports none of the remaining ones is in no circle.
    while let Some(leaf) = imports.iter().find(|(_, used)| used.is_empty()).map(|(name, _)| name.clone()) {
        imports.remove(&leaf);
        imports.values_mut().for_each(|used| drop(used.remove(&leaf)));
    }
    let (mut module, mut walked) = (imports.keys().next()?, Vec::<(&String, &PathBuf)>::new());
    loop {
        if let Some(start) = walked.iter().position(|(earlier, _)| *earlier == module) {
            return Some(walked[start..].iter().map(|(_, file)| file.to_path_buf()).collect());
        }
        let (next, file) = imports[module].first_key_value()?;
        walked.push((module, file));
        module = next;
    }
}

fn imports(source: &Path) -> Imports {
    let modules = entries(source).into_iter().filter(|path| !matches!(stem(path), "lib" | "main"));
    let modules: Vec<_> = modules.collect();
    let owners = owners(source, &modules.iter().map(|path| stem(path)).collect());
    let mut imports = Imports::new();
    for module in &modules {
        let used = imports.entry(stem(module).to_owned()).or_default();
        for file in files(module) {
            let depth = file.strip_prefix(source).unwrap().iter().count() - usize::from(stem(&file) == "mod");
            let names = names_from_root(&tokens(&file), depth);
            let others =
                names.iter().filter_map(|name| owners.get(name)).filter(|owner| *owner != stem(module));
            used.extend(others.map(|owner| (owner.clone(), file.clone())));
        }
    }
    imports
}

/// The module behind each name at the crate's root, including the names that `lib.rs` re-exports.
fn owners(source: &Path, modules: &BTreeSet<&str>) -> BTreeMap<String, String> {
    let mut owners = BTreeMap::new();
    let root = source.join("lib.rs");
    let root = if root.exists() { tokens(&root) } else { Vec::new() };
    for statement in root.split(|token| token == ";") {
        let mut path = statement.iter().skip_while(|token| *token != "use");
        if let Some(module) = path.find(|token| modules.contains(token.as_str())) {
            let names = path.filter(|token| token.starts_with(char::is_alphabetic));
            owners.extend(names.map(|name| (name.clone(), module.clone())));
        }
    }
    owners.extend(modules.iter().map(|module| (module.to_string(), module.to_string())));
    owners
}

/// The first name of each path that starts at the crate's root, in a file `depth` modules below it.
fn names_from_root(tokens: &[String], depth: usize) -> Vec<String> {
    let prefixes = [vec!["crate", ":", ":"], ["super", ":", ":"].repeat(depth)];
    let mut names = Vec::new();
    for (start, prefix) in
        (0..tokens.len()).flat_map(|start| prefixes.iter().map(move |prefix| (start, prefix)))
    {
        if !tokens[start..].iter().take(prefix.len()).eq(prefix) {
            continue;
        }
        let (mut nesting, mut previous) = (0, "");
        for token in &tokens[start + prefix.len()..] {
            match token.as_str() {
                "{" => nesting += 1,
                "}" => nesting -= 1,
                _ if nesting == 0 || nesting == 1 && matches!(previous, "{" | ",") => {
                    names.push(token.clone())
                }
                _ => {}
            }
            if nesting == 0 {
                break;
            }
            previous = token;
        }
    }
    names
}

/// The words and punctuation marks of a file, without its comments and its test module.
fn tokens(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut spaced = String::new();
    for line in code.lines().filter_map(|line| line.split("//").next()) {
        for character in line.chars().chain([' ']) {
            if character.is_alphanumeric() || character == '_' {
                spaced.push(character);
            } else {
                spaced.extend([' ', character, ' ']);
            }
        }
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// The Rust files at or under `path`, other than tests.
fn files(path: &Path) -> Vec<PathBuf> {
    if matches!(stem(path), "tests" | "properties") {
        Vec::new()
    } else if path.is_dir() {
        entries(path).iter().flat_map(|entry| files(entry)).collect()
    } else {
        Vec::from_iter(path.extension().filter(|extension| *extension == "rs").map(|_| path.to_owned()))
    }
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}
