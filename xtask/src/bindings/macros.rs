//! Turns the headers' macros into constants, and other names for functions and types.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::headers::Headers;
use super::model::{Api, Constant, Type};

/// The library's public macros that take no arguments, each with what it finally expands to.
pub fn expansions(headers: &Headers<'_>) -> Result<BTreeMap<String, String>> {
    let line = Regex::new(r#"(?m-u)^(?:# \d+ "((?u:.)*)"|#define ([A-Za-z]\w*) )"#)?;
    let own = Regex::new(&format!("^(?:{})$", headers.own_files()))?;
    let (mut is_own, mut uses) = (false, String::new());
    for found in line.captures_iter(&headers.compile("", &["-E", "-dD"])?) {
        match found.get(2).map(|name| name.as_str()) {
            None => is_own = own.is_match(&found[1].replace(r"\\", r"\")),
            Some(name) if is_own => uses += &format!("@ \"{name}\" {name}\n"),
            Some(_) => {}
        }
    }
    let expanded = headers.compile(&uses, &["-E", "-P"])?;
    let expansion = Regex::new(r#"(?m)^@ "((?-u:\w)+)" +(\S.*)$"#)?;
    let found = expansion.captures_iter(&expanded);
    Ok(found.map(|found| (found[1].to_owned(), found[2].trim().to_owned())).collect())
}

pub fn translate(
    headers: &Headers<'_>,
    macros: &BTreeMap<String, String>,
    api: &mut Api,
) -> Result<()> {
    let sized = Regex::new(r"(?-u)^\{\s*sizeof\((\w+)\)")?;
    let (mut expressions, mut scalars, mut initializers) = (Vec::new(), Vec::new(), Vec::new());
    for (name, text) in macros.iter().filter(|(name, text)| name != text) {
        let has_value = |of: &&String| api.enums[*of].values.iter().any(|(value, _)| value == text);
        if api.functions.contains_key(text) {
            // A declaration from before the macro is one that no C program can call.
            api.functions.remove(name);
            api.renames.insert(name.clone(), text.clone());
        } else if text.starts_with(name.trim_end_matches("_64")) && text.ends_with("_v2_64") {
            // cuBLAS renames a few functions that do not exist.
        } else if text.starts_with("__attribute__") || text == "__cplusplus" {
            // The header decorates its own declarations with it, as with CUFFTAPI.
        } else if api.has_type(text) {
            api.aliases.insert(name.clone(), Type::named(text));
        } else if let Some(of) = api.enums.keys().find(has_value) {
            api.constants
                .insert(name.clone(), Constant::Enumerator { of: of.clone(), name: text.clone() });
        } else if let Some(found) = sized.captures(text) {
            let of = Type::named(&found[1]);
            let record = api.resolve(&of).name().and_then(|name| api.records.get(name));
            let members = &record.with_context(|| format!("{name} fills no struct"))?.members;
            let fields: Vec<_> = members.iter().map(|member| member.fields[0].clone()).collect();
            expressions
                .extend(fields.iter().map(|field| format!("(({of}){name}).{}", field.c_name)));
            initializers.push((name, of, fields));
        } else {
            ensure!(
                !text.contains(['{', ':', ';']) || text.starts_with('"'),
                "the generator cannot translate the macro {name}, which is {text}"
            );
            scalars.push(name);
        }
    }
    expressions.extend(scalars.iter().map(|name| (*name).clone()));

    let mut values = evaluate(headers, &expressions)?.into_iter();
    for (name, of, fields) in initializers {
        let mut filled = Vec::new();
        for (field, value) in fields.into_iter().zip(&mut values) {
            filled.push((field.name, constant(&value, |_| Ok(field.ty))?));
        }
        api.constants.insert(name.clone(), Constant::Initializer { of, fields: filled });
    }
    let (cast, long) = (r"(?-u)^\(\(\s*([A-Za-z]\w*)\s*(\*?)\s*\)", r"(?i-u)\b\d\w*llu?\b");
    let (cast, long) = (Regex::new(cast)?, Regex::new(long)?);
    for (name, value) in scalars.into_iter().zip(values) {
        let text = &macros[name];
        let of_number = |value| match cast.captures(text) {
            Some(cast) => type_of_cast(api, &cast[1], !cast[2].is_empty())
                .with_context(|| format!("{name} has an unknown cast")),
            None => Ok(type_of_literal(value, long.is_match(text))),
        };
        let constant = constant(&value, of_number)?;
        api.constants.insert(name.clone(), constant);
    }
    Ok(())
}

fn type_of_cast(api: &Api, name: &str, is_pointer: bool) -> Option<Type> {
    match (name, is_pointer) {
        ("void", true) => {
            Some(Type::Pointer { mutable: true, to: Box::new(Type::named("c_void")) })
        }
        ("int", false) => Some(Type::named("i32")),
        (_, false) if api.has_type(name) => Some(Type::named(name)),
        _ => None,
    }
}

/// Flags and sizes are unsigned where they are used, although C types them as signed.
fn type_of_literal(value: i128, is_long_long: bool) -> Type {
    Type::named(match value {
        0.. if is_long_long || u32::try_from(value).is_err() => "u64",
        0.. => "u32",
        _ if is_long_long || i32::try_from(value).is_err() => "i64",
        _ => "i32",
    })
}

/// Reads a line of [`evaluate`].
fn constant(printed: &str, of_number: impl FnOnce(i128) -> Result<Type>) -> Result<Constant> {
    Ok(match printed.split_once(' ').context("a macro's value has several lines")? {
        ("text", text) => Constant::Text(text.to_owned()),
        ("number", value) => Constant::Number(of_number(value.parse()?)?, value.parse()?),
        (ty, value) => Constant::Float(Type::named(ty), value.parse()?),
    })
}

/// For each expression, its kind and its value.
fn evaluate(headers: &Headers<'_>, expressions: &[String]) -> Result<Vec<String>> {
    const PRINT: &str = r#"int printf(const char *, ...);
#define PRINT(x) _Generic((x), \
    char *: printf("text %s\n", x), float: printf("f32 %.9g\n", x), double: printf("f64 %.17g\n", x), \
    default: (x) < 0 ? printf("number %lld\n", (long long)(x)) \
                     : printf("number %llu\n", (unsigned long long)(x)))
"#;
    let prints: String = expressions.iter().map(|text| format!("PRINT(({text}));\n")).collect();
    let printed = headers
        .run(&format!("{PRINT}int main(void) {{\n{prints}return 0; }}\n"))
        .context("a macro is not a constant that the generator can translate")?;
    let lines: Vec<_> = printed.lines().map(str::to_owned).collect();
    ensure!(lines.len() == expressions.len(), "a macro's value has several lines");
    Ok(lines)
}
