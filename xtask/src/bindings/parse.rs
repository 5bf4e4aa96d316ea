//! From bindgen's output to the model.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use syn::{Expr, ForeignItem, GenericArgument, ImplItem, Item, Lit, PathArguments, UseTree};

use super::model::{Api, Signature, Type};
use super::records::{self, Parsed};

/// `preprocessed` is the C text, which tells tags from typedef names.
pub fn api(file: &syn::File, preprocessed: &str) -> Result<Api> {
    let mut api = Api::default();
    let mut parsed = BTreeMap::new();
    for item in &file.items {
        match item {
            Item::Type(alias) => {
                api.aliases.insert(alias.ident.to_string(), ty(&alias.ty)?);
            }
            Item::Use(alias) => {
                let (name, target) = renaming(&alias.tree)?;
                api.aliases.insert(name, Type::Named(target));
            }
            Item::Impl(block) => enumerators(block, &mut api)?,
            Item::Struct(item) => {
                if let syn::Fields::Named(fields) = &item.fields {
                    parsed.insert(item.ident.to_string(), record(&item.attrs, fields, false)?);
                }
            }
            Item::Union(item) => {
                parsed.insert(item.ident.to_string(), record(&item.attrs, &item.fields, true)?);
            }
            Item::ForeignMod(block) => functions(block, &mut api)?,
            // Macros are read from the preprocessor: bindgen skips some and mistypes others.
            Item::Const(_) => {}
            other => bail!("the generator cannot translate {other:?}"),
        }
    }
    api.records = records::flatten(&parsed, preprocessed)?;
    records::drop_release_tags(&mut api)?;
    Ok(api)
}

fn renaming(tree: &UseTree) -> Result<(String, String)> {
    match tree {
        UseTree::Path(path) => renaming(&path.tree),
        UseTree::Rename(rename) => Ok((rename.rename.to_string(), rename.ident.to_string())),
        other => bail!("the generator cannot translate {other:?}"),
    }
}

fn enumerators(block: &syn::ItemImpl, api: &mut Api) -> Result<()> {
    let name = ty(&block.self_ty)?.to_string();
    ensure!(!name.contains("bindgen"), "the generator cannot translate unnamed enums");
    for item in &block.items {
        let ImplItem::Const(constant) = item else {
            bail!("{name} has bit fields, which the generator cannot translate");
        };
        let value = (constant.ident.to_string(), integer(&constant.expr)?);
        api.enums.entry(name.clone()).or_default().values.push(value);
    }
    Ok(())
}

/// The name that a C programmer calls a declared function by, if it is public.
///
/// nvJitLink declares `__name_12_9`, and before 13.1 `name` only as an inline wrapper around it.
fn public_name(declared: &str) -> Option<&str> {
    let Some(private) = declared.strip_prefix("__") else { return Some(declared) };
    let [minor, major, name] = private.rsplitn(3, '_').collect::<Vec<_>>()[..] else { return None };
    [major, minor].iter().all(|number| number.parse::<u32>().is_ok()).then_some(name)
}

fn functions(block: &syn::ItemForeignMod, api: &mut Api) -> Result<()> {
    for item in &block.items {
        let ForeignItem::Fn(function) = item else {
            bail!("the generator cannot translate {item:?}")
        };
        let declared = function.sig.ident.to_string();
        let Some(name) = public_name(&declared).map(str::to_owned) else { continue };
        // Where both are declared they differ in `const`, and the one that every minor has wins.
        if name == declared && api.functions.contains_key(&name) {
            continue;
        }
        ensure!(function.sig.variadic.is_none(), "{name} is variadic, so it cannot be wrapped");
        let mut parameters = Vec::new();
        for input in &function.sig.inputs {
            if let syn::FnArg::Typed(typed) = input
                && let syn::Pat::Ident(pattern) = &*typed.pat
            {
                parameters.push((pattern.ident.to_string(), ty(&typed.ty)?));
            }
        }
        if name != declared {
            api.versioned_symbols.insert(name.clone(), declared);
        }
        api.functions.insert(name, Signature { parameters, output: output(&function.sig.output)? });
    }
    Ok(())
}

fn record(
    attributes: &[syn::Attribute],
    fields: &syn::FieldsNamed,
    is_union: bool,
) -> Result<Parsed> {
    let mut min_align = 1;
    for repr in attributes.iter().filter(|attribute| attribute.path().is_ident("repr")) {
        if let Ok(Expr::Call(align)) = repr.parse_args() {
            min_align = integer(align.args.first().context("an empty repr")?)?.try_into()?;
        }
    }
    let field = |field: &syn::Field| {
        Ok((field.ident.as_ref().context("an unnamed field")?.to_string(), ty(&field.ty)?))
    };
    Ok(Parsed {
        is_union,
        min_align,
        fields: fields.named.iter().map(field).collect::<Result<_>>()?,
    })
}

fn integer(expr: &Expr) -> Result<i64> {
    match expr {
        Expr::Lit(syn::ExprLit { lit: Lit::Int(int), .. }) => Ok(int.base10_parse()?),
        Expr::Unary(syn::ExprUnary { op: syn::UnOp::Neg(_), expr, .. }) => Ok(-integer(expr)?),
        Expr::Call(call) if call.args.len() == 1 => integer(&call.args[0]),
        other => bail!("{other:?} is not an integer"),
    }
}

fn output(output: &syn::ReturnType) -> Result<Option<Type>> {
    match output {
        syn::ReturnType::Default => Ok(None),
        syn::ReturnType::Type(_, returned) => ty(returned).map(Some),
    }
}

fn ty(parsed: &syn::Type) -> Result<Type> {
    Ok(match parsed {
        syn::Type::Path(path) => {
            let last = path.path.segments.last().context("an empty path")?;
            match &last.arguments {
                PathArguments::None => Type::Named(last.ident.to_string()),
                PathArguments::AngleBracketed(generic) if last.ident == "Option" => {
                    let Some(GenericArgument::Type(callback)) = generic.args.first() else {
                        bail!("the generator cannot translate {parsed:?}");
                    };
                    ty(callback)?
                }
                _ => bail!("the generator cannot translate {}", last.ident),
            }
        }
        syn::Type::Ptr(pointer) => Type::Pointer {
            mutable: matches!(pointer.mutability, syn::PointerMutability::Mut(_)),
            to: Box::new(ty(&pointer.elem)?),
        },
        syn::Type::Array(array) => {
            Type::Array(Box::new(ty(&array.elem)?), integer(&array.len)?.try_into()?)
        }
        syn::Type::FnPtr(function) => {
            let unnamed = |input: &syn::NamedArg| Ok((String::new(), ty(&input.ty)?));
            let parameters = function.inputs.iter().map(unnamed).collect::<Result<_>>()?;
            Type::Callback(Box::new(Signature { parameters, output: output(&function.output)? }))
        }
        other => bail!("the generator cannot translate {other:?}"),
    })
}
