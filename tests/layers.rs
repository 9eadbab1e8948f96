//! A module imports only from the layers below it, which `docs/architecture.md` lists.

use std::{collections::HashMap, fs, path::Path};

use syn::{Attribute, Item, UseTree, visit::Visit};

/// Each module's row in the page's table, from the top.
fn rows() -> HashMap<String, usize> {
    let page = fs::read_to_string("docs/architecture.md").unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| Modules |")).take_while(|line| !line.is_empty());
    let names = |line: &str| line.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).map(String::from).collect();
    let rows: Vec<Vec<String>> = table.map(names).collect();
    rows.into_iter().enumerate().flat_map(|(row, names)| names.into_iter().map(move |name| (name, row))).collect()
}

/// The paths that a file names, tests aside, each with the number of inline modules around it.
#[derive(Default)]
struct Paths {
    found: Vec<(Vec<String>, usize)>,
    depth: usize,
}

fn is_test(attributes: &[Attribute]) -> bool {
    attributes.iter().filter_map(|a| a.meta.require_list().ok()).any(|list| list.tokens.to_string() == "test")
}

fn flatten(tree: &UseTree) -> Vec<Vec<String>> {
    match tree {
        UseTree::Path(path) => {
            flatten(&path.tree).into_iter().map(|rest| [vec![path.ident.to_string()], rest].concat()).collect()
        }
        UseTree::Name(name) => vec![vec![name.ident.to_string()]],
        UseTree::Rename(rename) => vec![vec![rename.ident.to_string()]],
        UseTree::Glob(_) => vec![vec!["*".into()]],
        UseTree::Group(group) => group.items.iter().flat_map(flatten).collect(),
    }
}

impl Visit<'_> for Paths {
    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if !is_test(&module.attrs) {
            self.depth += 1;
            syn::visit::visit_item_mod(self, module);
            self.depth -= 1;
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.found.extend(flatten(&item.tree).into_iter().map(|path| (path, self.depth)));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.found.push((path.segments.iter().map(|segment| segment.ident.to_string()).collect(), self.depth));
        syn::visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_macro(&mut self, call: &syn::Macro) {
        for rest in call.tokens.to_string().split("crate :: ").skip(1) {
            let name = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
            self.found.push((vec!["crate".into(), name.into()], 0));
        }
    }
}

/// The module that each name at the crate's root really lives in, so that a re-export hides nothing.
fn homes() -> HashMap<String, String> {
    let root = syn::parse_file(&fs::read_to_string("src/lib.rs").unwrap()).unwrap();
    let mut homes = HashMap::new();
    for item in root.items {
        match item {
            Item::Mod(module) if !is_test(&module.attrs) => {
                homes.insert(module.ident.to_string(), module.ident.to_string());
            }
            Item::Use(item) => {
                homes.extend(flatten(&item.tree).iter().map(|path| (path.last().unwrap().clone(), path[0].clone())));
            }
            _ => {}
        }
    }
    homes
}

/// What is wrong with the imports of `text`, which is the module at `module` below the crate's root.
fn faults(module: &[&str], text: &str) -> Vec<String> {
    let (rows, homes) = (rows(), homes());
    let mut paths = Paths::default();
    paths.visit_file(&syn::parse_file(text).unwrap());
    let fault = |(path, depth): &(Vec<String>, usize)| {
        let supers = path.iter().take_while(|segment| *segment == "super").count();
        let from_root = if path[0] == "crate" { 1 } else { Some(supers).filter(|&n| n == module.len() + depth)? };
        // What is re-exported from another crate lies below all.
        let home = homes.get(&homes[path.get(from_root)?])?;
        (home != module[0] && rows[home] <= rows[module[0]]).then(|| format!("{module:?} imports {path:?} from {home}"))
    };
    paths.found.iter().filter_map(fault).collect()
}

fn check(path: &Path, module: &[&str], all: &mut Vec<String>) {
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()) {
            match entry.file_stem().unwrap().to_str().unwrap() {
                "tests" => {}
                "mod" => check(&entry, module, all),
                name => check(&entry, &[module, &[name]].concat(), all),
            }
        }
    } else {
        all.extend(faults(module, &fs::read_to_string(path).unwrap()));
    }
}

#[test]
fn no_import_points_up_or_sideways() {
    let mut all = Vec::new();
    for (module, _) in homes().iter().filter(|(name, home)| name == home) {
        assert!(rows().contains_key(module), "docs/architecture.md has no row for {module}");
        let folder = Path::new("src").join(module);
        check(&if folder.is_dir() { folder } else { folder.with_extension("rs") }, &[module], &mut all);
    }
    assert!(all.is_empty(), "{}", all.join("\n"));
}

#[test]
fn each_way_to_point_up_is_seen() {
    for text in [
        "use crate::{Error, solver::Solver};",
        "use crate::Vector;",
        "use super::super::engine::Op;",
        "fn f() { crate::dist::Ranks::new(); }",
        "fn f() { assert!(crate::io::exists()); }",
    ] {
        assert_eq!(faults(&["runtime", "pool"], text).len(), 1, "{text}");
    }
    assert_eq!(faults(&["runtime", "pool"], "use crate::{Error, ir::Kernel}; use super::Device;"), [""; 0]);
}
