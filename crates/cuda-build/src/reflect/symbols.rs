//! Reading mangled names.

/// A symbol without the prefix that relocatable code puts before one that is `static`. That is
/// `__nv_static_`, a length, and as many characters between underscores.
pub(crate) fn unprefixed(symbol: &str) -> &str {
    let rest = symbol.strip_prefix("__nv_static_").and_then(|rest| {
        let (length, rest) = rest.split_once('_')?;
        rest.get(length.parse::<usize>().ok()? + 1..)
    });
    rest.unwrap_or(symbol)
}

/// A kernel's name and parameters, as in `n::fill<float>(float*, int)`, or its bare name if it is
/// `extern "C"`. Unlike the symbol, this is the same in every compile of a unit, and is valid C++.
///
/// It also gives the name of a type from its mangled one.
pub(crate) fn signature(symbol: &str) -> String {
    let symbol = unprefixed(symbol);
    // Otherwise a kernel named `f` would be read as the type `float`.
    let mangled = Some(symbol).filter(|symbol| symbol.starts_with("_Z"));
    let text = mangled.and_then(|symbol| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok());
    let Some(text) = text else { return symbol.to_owned() };
    let mut text =
        text.strip_prefix("void ").unwrap_or(&text).replace("(anonymous namespace)::", "");
    // The namespace in which the compiler puts what has internal linkage is named for the unit.
    while let Some((start, length)) = text.find("_INTERNAL_").and_then(|start| {
        let name = text[start..].split_once("::")?.0;
        let is_whole = !text[..start].ends_with(|c: char| c.is_alphanumeric() || c == '_');
        let is_name = name.chars().all(|c| c.is_alphanumeric() || c == '_');
        (is_whole && is_name).then_some((start, name.len() + "::".len()))
    }) {
        text.replace_range(start..start + length, "");
    }
    without_versions(&text)
}

/// libcu++'s names are in an inline namespace such as `__4`, which changes between its releases.
fn without_versions(name: &str) -> String {
    let is_version =
        |part: &&str| part.strip_prefix("__").is_some_and(|rest| rest.parse::<u8>().is_ok());
    name.split("::").filter(|part| !is_version(part)).collect::<Vec<_>>().join("::")
}

/// A [`signature`]'s name, and its parameters with their brackets.
pub(crate) fn split(signature: &str) -> (&str, &str) {
    let mut depth = 0;
    let start = signature.ends_with(')').then(|| {
        signature.rfind(|c| {
            depth += i32::from(c == ')') - i32::from(c == '(');
            depth == 0
        })
    });
    signature.split_at(start.flatten().unwrap_or(signature.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_has_nothing_of_the_compile_that_made_it() {
        for (symbol, name, parameters) in [
            ("f", "f", ""),
            ("_ZN1n2tkIfEEvPT_S1_", "n::tk<float>", "(float*, float)"),
            ("_Z1kPN4cuda3std3__47complexIfEE", "k", "(cuda::std::complex<float>*)"),
            ("_Z1kPFviE", "k", "(void (*)(int))"),
            ("__nv_static_19__e81bff39_4_w_cu_ec__Z2stPi", "st", "(int*)"),
            ("_ZN30_GLOBAL__N__e81bff39_4_w_cu_ec4anonEPi", "anon", "(int*)"),
            ("_ZN28_INTERNAL_00000000_4_t_cu_ec1kEv", "k", "()"),
        ] {
            assert_eq!(split(&signature(symbol)), (name, parameters));
        }
    }
}
