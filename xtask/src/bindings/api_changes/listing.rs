//! What a program can name in a generated crate, read from its source.

use std::collections::BTreeMap;

use anyhow::Result;
use quote::ToTokens;
use regex::{Captures, Regex};
use syn::{FnArg, ImplItem, Item, UseTree, Visibility};

use crate::changes::Files;

/// The files of a library's folder that hold its API.
const PARTS: [&str; 5] = ["aliases.rs", "calls.rs", "constants.rs", "enums.rs", "structs.rs"];

/// Types that are the same on every supported target.
const C_TYPES: [(&str, &str); 8] = [
    ("c_schar", "i8"),
    ("c_uchar", "u8"),
    ("c_short", "i16"),
    ("c_ushort", "u16"),
    ("c_int", "i32"),
    ("c_uint", "u32"),
    ("c_longlong", "i64"),
    ("c_ulonglong", "u64"),
];

#[derive(Debug, Default)]
pub struct Entry {
    /// What a program relies on to compile.
    pub ty: String,
    pub value: String,
}

/// One library's items.
#[derive(Debug, Default)]
pub struct Listing {
    /// By `name`, `Type::name` or `Type.field`.
    pub items: BTreeMap<String, Entry>,
}

/// By module. A damaged file counts as empty, so that regenerating can repair it.
pub fn of_crate(files: &Files) -> BTreeMap<String, Listing> {
    let mut modules = BTreeMap::<String, Listing>::new();
    for (path, text) in files {
        if let ["src", module, part] = path.split('/').collect::<Vec<_>>()[..]
            && PARTS.contains(&part)
            && let Ok(file) = syn::parse_file(text)
        {
            let listing = modules.entry(module.to_owned()).or_default();
            file.items.iter().for_each(|item| listing.add(item));
        }
    }
    modules
}

fn source(tokens: &impl ToTokens) -> String {
    let spaced = tokens.to_token_stream().to_string();
    let tight = [("* ", "*"), ("& ", "&"), (" ,", ","), (" ;", ";"), (" (", "("), ("- ", "-")];
    tight.iter().fold(spaced, |text, (from, to)| text.replace(from, to))
}

/// Parameter names are left out, as no caller can see them.
fn function(signature: &syn::Signature) -> String {
    let inputs = signature.inputs.iter().map(|input| match input {
        FnArg::Typed(typed) => source(&typed.ty),
        FnArg::Receiver(receiver) => source(receiver),
    });
    format!("fn({}) {}", inputs.collect::<Vec<_>>().join(", "), source(&signature.output))
}

impl Listing {
    fn insert(&mut self, name: impl ToString, ty: String, value: String) {
        self.items.insert(name.to_string(), Entry { ty, value });
    }

    fn alias(&mut self, name: &syn::Ident, target: String) {
        self.insert(name, target, String::new());
    }

    fn add(&mut self, item: &Item) {
        match item {
            Item::Type(alias) => self.alias(&alias.ident, source(&alias.ty)),
            Item::Use(import) => {
                if let UseTree::Path(path) = &import.tree
                    && let UseTree::Rename(rename) = &*path.tree
                {
                    self.alias(&rename.rename, rename.ident.to_string());
                } else if let UseTree::Path(root) = &import.tree
                    && let UseTree::Path(module) = &*root.tree
                    && let UseTree::Name(shared) = &*module.tree
                {
                    self.alias(&shared.ident, shared.ident.to_string());
                }
            }
            Item::Const(item) => self.insert(&item.ident, source(&item.ty), source(&item.expr)),
            Item::Fn(item) => self.insert(&item.sig.ident, function(&item.sig), String::new()),
            Item::Struct(item) => {
                self.insert(&item.ident, item.ident.to_string(), String::new());
                for field in item.fields.iter().filter(|f| matches!(f.vis, Visibility::Public(_))) {
                    let name = field.ident.as_ref().map_or("0".to_owned(), ToString::to_string);
                    self.insert(format!("{}.{name}", item.ident), source(&field.ty), String::new());
                }
            }
            Item::Impl(block) => {
                for member in &block.items {
                    let (name, ty, value) = match member {
                        ImplItem::Const(c) => (&c.ident, source(&c.ty), source(&c.expr)),
                        ImplItem::Fn(f) => (&f.sig.ident, function(&f.sig), String::new()),
                        _ => continue,
                    };
                    self.insert(format!("{}::{name}", source(&block.self_ty)), ty, value);
                }
            }
            _ => {}
        }
    }

    /// A function from a type, as text, to the same with no alias left in it.
    pub fn resolver(&self) -> Result<impl Fn(&str) -> String> {
        let word = Regex::new(r"(?-u)\w+")?;
        Ok(move |ty: &str| self.resolve(&word, ty))
    }

    fn resolve(&self, word: &Regex, ty: &str) -> String {
        let expand = |found: &Captures<'_>| {
            let name = &found[0];
            // A renamed function stands for its signature; a struct's entry is its own name.
            match self.items.get(name).map(|entry| &entry.ty) {
                Some(target) if target != name => self.resolve(word, target),
                _ => C_TYPES.iter().find(|(c, _)| *c == name).map_or(name, |c| c.1).to_owned(),
            }
        };
        word.replace_all(ty, expand).into_owned()
    }
}
