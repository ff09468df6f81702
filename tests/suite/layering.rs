//! The folders of `src/` depend on each other in one direction, as `src/lib.rs` says.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use regex::Regex;

/// A path from the crate's root, such as `["lake", "history"]`.
type Name = Vec<String>;

#[derive(Default)]
struct Tree {
    folders: BTreeSet<Name>,
    /// Every module's text, without its comments and its tests.
    code: BTreeMap<Name, String>,
}

/// One module's use of an item in another.
struct Import {
    from: Name,
    to: Name,
}

#[test]
fn a_folder_imports_only_from_groups_above_its_own() {
    let tree = Tree::of_crate();
    assert!(tree.imports().len() > 1000, "the imports were not found");
    assert_eq!(tree.imports_from_below(), BTreeSet::new());
}

#[test]
fn sibling_folders_form_no_cycle() {
    assert_eq!(Tree::of_crate().imports_in_cycles(), BTreeSet::new());
}

#[test]
fn a_breach_shows_however_it_is_spelled() {
    let mut tree = Tree::default();
    for (module, code) in [
        ("", "mod low;\n\nmod high;\nmod peer;\n"),
        ("low", "fn f() { crate::high::g() }"),
        ("peer", "use crate::{low::f, high::{self as h}};"),
        ("high", "pub(crate) use a::{Shared, x};"),
        ("high/a", "use super::b::y;"),
        ("high/b", "use crate::high::Shared;"),
    ] {
        let name = Vec::from_iter(module.split_terminator('/').map(str::to_owned));
        tree.folders.insert(name.clone());
        tree.code.insert(name, code.to_owned());
    }
    assert_eq!(Vec::from_iter(tree.imports_from_below()), ["low -> high", "peer -> high"]);
    assert_eq!(
        Vec::from_iter(tree.imports_in_cycles()),
        ["high::a -> high::b::y", "high::b -> high::a::Shared"]
    );
}

impl Tree {
    fn of_crate() -> Self {
        let mut tree = Self::default();
        tree.read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[]);
        tree
    }

    fn read(&mut self, directory: &Path, folder: &[String]) {
        for entry in fs::read_dir(directory).unwrap() {
            let path = entry.unwrap().path();
            let stem = path.file_stem().unwrap().to_str().unwrap();
            let name = [folder, &[stem.to_owned()]].concat();
            if stem == "tests" {
                continue;
            } else if path.is_dir() {
                self.read(&path, &name);
                self.folders.insert(name);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = fs::read_to_string(&path).unwrap();
                let lines = text.lines().take_while(|line| *line != "mod tests {");
                let code = Vec::from_iter(lines.filter(|line| !line.trim().starts_with("//")));
                let name = if ["mod", "lib"].contains(&stem) { folder.to_vec() } else { name };
                self.code.insert(name, code.join("\n"));
            }
        }
    }

    /// Each leads to where its item is defined, whatever re-exports it went through.
    fn imports(&self) -> Vec<Import> {
        let paths = Regex::new(r"\buse ([\w:{},*\s]+);|\b((?:crate|super)(?:::\w+)+)").unwrap();
        let mut imports = Vec::new();
        for (module, code) in &self.code {
            for found in paths.captures_iter(code) {
                let text = found.get(1).or(found.get(2)).unwrap().as_str();
                let own = leaves(text).into_iter().filter_map(|path| self.absolute(module, &path));
                imports.extend(own.map(|to| Import { from: module.clone(), to }));
            }
        }
        let origins: BTreeMap<Name, Name> = (imports.iter())
            .filter(|import| self.folders.contains(&import.from))
            .filter(|Import { from, to }| to.len() > from.len() + 1 && to.starts_with(from))
            .map(|Import { from, to }| ([from, &to[to.len() - 1..]].concat(), to.clone()))
            .filter(|(alias, _)| !self.code.contains_key(alias))
            .collect();
        for Import { to, .. } in &mut imports {
            while let Some(origin) = (1..=to.len()).find_map(|length| origins.get(&to[..length])) {
                *to = origin.clone();
            }
        }
        imports
    }

    /// Nothing for a path into another crate.
    fn absolute(&self, module: &[String], path: &[String]) -> Option<Name> {
        let ups = path.iter().take_while(|word| *word == "super").count();
        if path[0] == "crate" {
            return Some(path[1..].to_vec());
        }
        let name = [&module[..module.len().checked_sub(ups)?], &path[ups..]].concat();
        (ups > 0 || self.code.contains_key(&name[..=module.len()])).then_some(name)
    }

    /// The imports between two folders of one parent, each with those folders.
    fn crossings(&self) -> Vec<(Name, Name, Import)> {
        let crossing = |import: Import| {
            let depth = import.from.iter().zip(&import.to).position(|(a, b)| a != b)?;
            let from = self.folders.get(&import.from[..=depth])?.clone();
            Some((from, self.folders.get(&import.to[..=depth])?.clone(), import))
        };
        self.imports().into_iter().filter_map(crossing).collect()
    }

    fn imports_from_below(&self) -> BTreeSet<String> {
        let groups = Vec::from_iter(self.code[&Name::new()].split("\n\n"));
        let group = |folder: &str| {
            let declaration = format!("mod {folder};");
            groups.iter().position(|group| group.contains(&declaration)).unwrap()
        };
        (self.crossings().iter())
            .filter(|(from, to, _)| from.len() == 1 && group(&to[0]) >= group(&from[0]))
            .map(|(_, to, import)| format!("{} -> {}", import.from.join("::"), to[0]))
            .collect()
    }

    fn imports_in_cycles(&self) -> BTreeSet<String> {
        let crossings = self.crossings();
        let mut reaches = BTreeSet::from_iter(crossings.iter().map(|(from, to, _)| (from, to)));
        for via in &self.folders {
            let into = Vec::from_iter(reaches.iter().filter(|e| e.1 == via).map(|e| e.0));
            let onward = Vec::from_iter(reaches.iter().filter(|e| e.0 == via).map(|e| e.1));
            reaches.extend(into.iter().flat_map(|from| onward.iter().map(|to| (*from, *to))));
        }
        (crossings.iter())
            // The groups keep the top level in order.
            .filter(|(from, to, _)| from.len() > 1 && reaches.contains(&(to, from)))
            .map(|(.., Import { from, to })| format!("{} -> {}", from.join("::"), to.join("::")))
            .collect()
    }
}

/// The paths in a `use` tree.
fn leaves(tree: &str) -> Vec<Name> {
    let (mut leaves, mut path, mut open) = (Vec::new(), Name::new(), vec![0]);
    for piece in tree.split_inclusive(['{', '}', ',']) {
        let text = piece.trim_end_matches(['{', '}', ',']).split_whitespace().next();
        let words = text.into_iter().flat_map(|text| text.split_terminator("::"));
        path.extend(words.filter(|word| *word != "self").map(str::to_owned));
        if piece.ends_with('{') {
            open.push(path.len());
            continue;
        }
        leaves.extend(text.map(|_| path.clone()));
        open.pop_if(|_| piece.ends_with('}'));
        path.truncate(*open.last().unwrap());
    }
    leaves
}
