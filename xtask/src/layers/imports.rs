//! Walks a crate's modules as the compiler does, and lists what each layer imports.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use proc_macro2::{Ident, TokenStream};
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Expr, ExprLit, ItemMod, Lit, UseTree};

use super::macro_tokens;
use super::test_code::{is_test_only, marks_test};
use crate::workspace::Workspace;

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    file: String,
    line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A top-level module, and where the crate root declares it.
#[derive(Debug)]
pub struct Layer {
    pub name: String,
    pub place: Place,
}

/// A path that leaves the layer `from`.
#[derive(Debug)]
pub struct Import {
    pub from: String,
    /// The segment after `crate`: another layer, any other name in the root, or `*` for the root.
    pub to: String,
    pub place: Place,
}

/// The layers of the crate whose root is `root_file`, and their imports.
pub fn read(workspace: &Workspace, root_file: &str) -> Result<(Vec<Layer>, Vec<Import>)> {
    let mut collector = Collector {
        workspace,
        file: String::new(),
        module: Vec::new(),
        folder: PathBuf::new(),
        layers: Vec::new(),
        imports: Vec::new(),
        macros: Vec::new(),
        macro_use_layers: BTreeSet::new(),
        error: None,
    };
    collector.read_file(root_file.to_owned(), Path::new(root_file).with_file_name(""))?;
    collector.error.map_or(Ok((collector.layers, collector.imports)), Err)
}

pub struct Collector<'a> {
    workspace: &'a Workspace,
    /// The file being read.
    file: String,
    /// The path of the module being read, from the crate root.
    module: Vec<String>,
    /// Where that module's children have their files.
    folder: PathBuf,
    layers: Vec<Layer>,
    imports: Vec<Import>,
    /// The layer and the name of each `macro_rules!` so far, in the order of the source.
    macros: Vec<(String, Ident)>,
    /// The layers whose macros are in scope in every later layer, with no path.
    macro_use_layers: BTreeSet<String>,
    /// The first file that could not be read. A visitor's methods cannot return it.
    error: Option<anyhow::Error>,
}

impl Collector<'_> {
    /// Notes a path if it starts with `crate` or `super` and leaves the current layer.
    pub fn note_path(&mut self, path: &[Ident]) {
        let mut resolved = match path.first() {
            Some(first) if first == "crate" => Vec::new(),
            Some(first) if first == "super" || first == "self" => self.module.clone(),
            _ => return,
        };
        for segment in path {
            if segment == "super" {
                resolved.pop();
            } else if segment != "crate" && segment != "self" {
                resolved.push(segment.unraw().to_string());
                return self.note_import(&resolved[0], segment);
            }
        }
        self.note_import(resolved.first().map_or("*", String::as_str), &path[0]);
    }

    /// Notes a macro that is called by its bare name, if `#[macro_use]` is what puts it in scope.
    pub fn note_macro_call(&mut self, name: &Ident) {
        let is_in_scope = |layer: &String| {
            self.macro_use_layers.contains(layer) || self.module.first() == Some(layer)
        };
        let definition =
            self.macros.iter().rfind(|(layer, defined)| defined == name && is_in_scope(layer));
        if let Some((layer, _)) = definition.cloned() {
            self.note_import(&layer, name);
        }
    }

    /// Runs `read` with the child `name` as the current module.
    pub fn in_module(&mut self, name: &Ident, read: impl FnOnce(&mut Self)) {
        let name = name.unraw().to_string();
        self.folder.push(&name);
        self.module.push(name);
        read(self);
        self.module.pop();
        self.folder.pop();
    }

    /// The crate root is in no layer, and may name them all.
    fn note_import(&mut self, to: &str, token: &Ident) {
        if let Some(from) = self.module.first().filter(|from| *from != to) {
            let place = self.place_of(token);
            self.imports.push(Import { from: from.clone(), to: to.to_owned(), place });
        }
    }

    fn place_of(&self, token: &Ident) -> Place {
        Place { file: self.file.clone(), line: token.span().start().line }
    }

    fn note_use_tree(&mut self, prefix: &[Ident], tree: &UseTree) {
        let with = |segment: &Ident| [prefix, std::slice::from_ref(segment)].concat();
        match tree {
            UseTree::Path(path) => self.note_use_tree(&with(&path.ident), &path.tree),
            UseTree::Name(name) => self.note_path(&with(&name.ident)),
            UseTree::Rename(rename) => self.note_path(&with(&rename.ident)),
            UseTree::Glob(_) => self.note_path(prefix),
            UseTree::Group(group) => {
                group.items.iter().for_each(|branch| self.note_use_tree(prefix, branch));
            }
        }
    }

    /// Reads `file` as the current module, whose children are in `folder`.
    fn read_file(&mut self, file: String, folder: PathBuf) -> Result<()> {
        let syntax = syn::parse_file(&self.workspace.read(&file)?)
            .map_err(|error| anyhow!("{file}:{}: {error}", error.span().start().line))?;
        let outer_file = std::mem::replace(&mut self.file, file);
        let outer_folder = std::mem::replace(&mut self.folder, folder);
        if !marks_test(&syntax.attrs) {
            self.visit_file(&syntax);
        }
        (self.file, self.folder) = (outer_file, outer_folder);
        Ok(())
    }

    /// Reads the file of the current module, which `declaration` declares.
    fn read_module_file(&mut self, declaration: &ItemMod) -> Result<()> {
        let (file, folder) = if let Some(path) = path_attribute(declaration) {
            let file = Path::new(&self.file).with_file_name(path);
            (file.clone(), file.with_file_name(""))
        } else {
            let candidates = [self.folder.with_extension("rs"), self.folder.join("mod.rs")];
            let file = candidates.into_iter().find(|file| self.workspace.path(file).is_file());
            let file = file.with_context(|| {
                let name = &declaration.ident;
                format!("{}: the module `{name}` has no file", self.place_of(name))
            })?;
            (file, self.folder.clone())
        };
        self.read_file(file.to_string_lossy().replace('\\', "/"), folder)
    }
}

/// The value of a module's `#[path = "..."]`.
fn path_attribute(module: &ItemMod) -> Option<String> {
    let attribute = module.attrs.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}

/// Overrides the visitor's method for each kind of node that can have a `#[cfg(test)]`.
macro_rules! skip_test_code {
    ($($method:ident: $node:ident),* $(,)?) => {$(
        fn $method(&mut self, node: &syn::$node) {
            if !is_test_only(node) {
                visit::$method(self, node);
            }
        }
    )*};
}

impl Visit<'_> for Collector<'_> {
    skip_test_code! {
        visit_item: Item,
        visit_impl_item: ImplItem,
        visit_trait_item: TraitItem,
        visit_foreign_item: ForeignItem,
        visit_stmt: Stmt,
        visit_arm: Arm,
        visit_field: Field,
        visit_field_value: FieldValue,
        visit_variant: Variant,
        visit_fn_arg: FnArg,
    }

    fn visit_item_mod(&mut self, module: &ItemMod) {
        if self.module.is_empty() {
            let name = module.ident.unraw().to_string();
            if module.attrs.iter().any(|attribute| attribute.path().is_ident("macro_use")) {
                self.macro_use_layers.insert(name.clone());
            }
            self.layers.push(Layer { name, place: self.place_of(&module.ident) });
        }
        self.in_module(&module.ident, |collector| {
            if module.content.is_some() {
                visit::visit_item_mod(collector, module);
            } else if let Err(error) = collector.read_module_file(module) {
                collector.error.get_or_insert(error);
            }
        });
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.note_use_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments: Vec<_> = path.segments.iter().map(|segment| segment.ident.clone()).collect();
        self.note_path(&segments);
        visit::visit_path(self, path);
    }

    /// `pub(crate)` and `pub(super)` hold paths, and import nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_item_macro(&mut self, item: &syn::ItemMacro) {
        if let (Some(layer), Some(name)) = (self.module.first(), &item.ident) {
            self.macros.push((layer.clone(), name.clone()));
        }
        visit::visit_item_macro(self, item);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        if let Some(name) = call.path.get_ident() {
            self.note_macro_call(name);
        }
        visit::visit_macro(self, call);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        macro_tokens::scan(self, tokens.clone());
    }
}
