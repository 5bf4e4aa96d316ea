//! The standard headers that kernels include, and that NVRTC does not have.
//!
//! Each is a few lines over NVRTC's built-in declarations or over libcu++. The files in `standard/`
//! are given to NVRTC under private names, by which they include each other, so that a user's own
//! `stdint.h` replaces only what is included by that name.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use xxhash_rust::xxh3::xxh3_128;

/// The header that gives a source what nvcc would; see [`Dialect::Nvcc`].
pub(in crate::compile) const IMPLICIT: &str = "__cuda_core/implicit.h";

macro_rules! files {
    ($($file:literal: $names:literal,)*) => {
        &[$(($file, include_str!(concat!("standard/", $file)), $names)),*]
    };
}

/// Each file, its text, and the standard names that it stands for.
const FILES: &[(&str, &str, &str)] = files! {
    "algorithm.h": "algorithm",
    "built_in.h": "assert.h cassert initializer_list new iso646.h stdalign.h stdbool.h",
    "complex.h": "complex",
    "float.h": "float.h cfloat",
    "implicit.h": "",
    "limits.h": "limits.h climits",
    "math.h": "math.h cmath",
    "stdarg.h": "stdarg.h cstdarg",
    "stddef.h": "stddef.h cstddef",
    "stdint.h": "stdint.h cstdint inttypes.h cinttypes",
    "stdio.h": "stdio.h cstdio",
    "stdlib.h": "stdlib.h cstdlib",
    "string.h": "string.h cstring",
    "time.h": "time.h ctime",
    "types.h": "sys/types.h",
};

/// The headers that libcu++ has under `cuda/std/`, and whose names only need bringing into `std`.
const FROM_LIBCUDACXX: &str = "array bit bitset chrono concepts functional iterator limits memory \
    numeric optional ratio span tuple type_traits utility variant";

/// Headers of which device code can use nothing, and that files with host code include.
const HOST_ONLY: &str = "atomic cctype cerrno condition_variable ctype.h deque errno.h exception \
    fstream future iomanip ios iosfwd iostream istream list map mutex ostream pthread.h queue random \
    set sstream stack stdexcept string sys/time.h thread typeinfo unistd.h unordered_map \
    unordered_set vector";

/// libcu++ defines many of the same macros, with equal values and other spellings, and each would
/// be a warning 47.
const PROLOGUE: &str = "#pragma once\n#pragma nv_diag_suppress 47\n#line 1\n";

/// The rules that a source is compiled by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::compile) enum Dialect {
    /// NVRTC's own: nothing is included unasked, and host code is an error.
    Nvrtc,
    /// As near to nvcc's as NVRTC can come: [`IMPLICIT`] is included first, host functions are
    /// compiled as device functions, and the headers that only host code can use are empty.
    Nvcc,
}

static HEADERS: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| {
    let mut headers = BTreeMap::new();
    for (file, text, names) in FILES {
        let private = format!("__cuda_core/{file}");
        for name in names.split_whitespace() {
            headers.insert(name.to_owned(), format!("#include <{private}>\n"));
        }
        headers.insert(private, format!("{PROLOGUE}{text}"));
    }
    for name in FROM_LIBCUDACXX.split_whitespace() {
        let text = format!(
            "#include <cuda/std/{name}>\nnamespace std {{ using namespace ::cuda::std; }}\n"
        );
        headers.insert(name.to_owned(), text);
    }
    headers
});

/// The name and text of each header that a dialect has.
pub(in crate::compile) fn all(
    dialect: Dialect,
) -> impl Iterator<Item = (&'static str, &'static str)> {
    let empty = HOST_ONLY.split_whitespace().filter(move |_| dialect == Dialect::Nvcc);
    HEADERS.iter().map(|(name, text)| (&**name, &**text)).chain(empty.map(|name| (name, "")))
}

/// The text of the header that every dialect has by this name.
pub(in crate::compile) fn text_of(name: &str) -> Option<&'static str> {
    HEADERS.get(name).map(String::as_str)
}

/// Whether any dialect has a header by this name.
pub(in crate::compile) fn has(name: &str) -> bool {
    HEADERS.contains_key(name) || HOST_ONLY.split_whitespace().any(|it| it == name)
}

/// A hash of all of them, so that a release that changes one does not use an earlier one's results.
pub(in crate::compile) fn fingerprint() -> u128 {
    static HASH: LazyLock<u128> = LazyLock::new(|| {
        let parts = all(Dialect::Nvcc).flat_map(|(name, text)| [name, "\0", text, "\0"]);
        xxh3_128(parts.collect::<String>().as_bytes())
    });
    *HASH
}
