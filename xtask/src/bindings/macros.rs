//! Turns the headers' macros into constants and function names.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::headers::Headers;
use super::model::{Api, Constant, Type};

/// The public macros that take no arguments, each with what it finally expands to.
pub fn expansions(headers: &Headers<'_>) -> Result<BTreeMap<String, String>> {
    let definition = Regex::new(r"(?m)^#define ([A-Za-z]\w*) ")?;
    let definitions = headers.compile("", &["-E", "-dM"])?;
    let names = definition.captures_iter(&definitions).map(|found| found[1].to_owned());
    let uses: String = names
        .filter(|name| !headers.library.defines.contains(&name.as_str()))
        .map(|name| format!("@ \"{name}\" {name}\n"))
        .collect();
    let expanded = headers.compile(&uses, &["-E", "-P"])?;
    let expansion = Regex::new(r#"(?m)^@ "(\w+)" +(\S.*)$"#)?;
    let found = expansion.captures_iter(&expanded);
    Ok(found.map(|found| (found[1].to_owned(), found[2].trim().to_owned())).collect())
}

pub fn translate(
    headers: &Headers<'_>,
    macros: &BTreeMap<String, String>,
    api: &mut Api,
) -> Result<()> {
    let mut numbers = Vec::new();
    for (name, text) in macros.iter().filter(|(name, text)| name != text) {
        let has_value = |of: &&String| api.enums[*of].values.iter().any(|(value, _)| value == text);
        if api.functions.contains_key(text) {
            api.renames.insert(name.clone(), text.clone());
        } else if let Some(of) = api.enums.keys().find(has_value) {
            api.constants
                .insert(name.clone(), Constant::Enumerator { of: of.clone(), name: text.clone() });
        } else {
            let is_integer = !text.contains(['"', '.']);
            ensure!(is_integer, "the generator cannot translate the macro {name}, which is {text}");
            numbers.push(name);
        }
    }
    let cast = Regex::new(r"^\(\(\s*([A-Za-z]\w*)\s*(\*?)\s*\)")?;
    for (name, value) in numbers.iter().zip(evaluate(headers, &numbers)?) {
        let ty = match cast.captures(&macros[*name]) {
            Some(cast) if &cast[1] == "void" => {
                Type::Pointer { mutable: true, to: Box::new(Type::named("c_void")) }
            }
            Some(cast) => {
                ensure!(
                    cast[2].is_empty() && api.aliases.contains_key(&cast[1]),
                    "{name} has an unknown cast"
                );
                Type::named(&cast[1])
            }
            // Flags and sizes are unsigned where they are used, although C types them as `int`.
            None if u32::try_from(value).is_ok() => Type::named("u32"),
            None if i32::try_from(value).is_ok() => Type::named("i32"),
            None => Type::named(if value < 0 { "i64" } else { "u64" }),
        };
        api.constants.insert((*name).clone(), Constant::Number(ty, value));
    }
    Ok(())
}

fn evaluate(headers: &Headers<'_>, names: &[&String]) -> Result<Vec<i128>> {
    let prints: String = names.iter().map(|name| format!("PRINT({name});\n")).collect();
    let program = format!(
        "int printf(const char *, ...);\n\
         #define PRINT(x) ((x) < 0 ? printf(\"%lld\\n\", (long long)(x)) \
                                   : printf(\"%llu\\n\", (unsigned long long)(x)))\n\
         int main(void) {{\n{prints}return 0; }}\n"
    );
    let printed = headers
        .run(&program)
        .context("a macro is not a constant that the generator can translate")?;
    printed.lines().map(|line| Ok(line.parse()?)).collect()
}
