//! Linking programs for `x86_64-pc-windows-msvc` with no Visual Studio, and running them under Wine.
//!
//! The linker is Rust's own `rust-lld`. The import libraries are MinGW's, under the names that
//! Microsoft gives them, and the C files here stand in for Microsoft's static C runtime.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::Variables;
use crate::process;

const REMEDY: &str = "on Debian or Ubuntu, install wine, wine64 and gcc-mingw-w64-x86-64-win32";

/// The system's libraries that Rust's standard library and the tests' dependencies name.
const IMPORT_LIBRARIES: [&str; 7] =
    ["advapi32", "bcrypt", "dbghelp", "kernel32", "ntdll", "userenv", "ws2_32"];

/// Functions that MinGW implements itself, and so leaves out of its import library for their DLL.
const MISSING_IMPORTS: [(&str, &str); 2] = [
    ("ntdll", "__chkstk"),
    (
        "ucrtbase",
        "ceil ceilf cos cosf exp expf floor floorf fmod fmodf log logf pow powf sin sinf sqrt sqrtf",
    ),
];

/// Writes the libraries to link with, and Wine's own folder, under `folder`.
pub fn prepare(folder: &Path) -> Result<Variables> {
    let libraries = folder.join("windows-libraries");
    write_link_libraries(&libraries).context(REMEDY)?;
    let wine: Variables = vec![
        ("WINEPREFIX", folder.join("wine").into()),
        ("WINEDEBUG", "-all".into()),
        // Without this, Wine offers to download .NET and a browser, and a crash waits in a debugger.
        ("WINEDLLOVERRIDES", "mscoree,mshtml,winedbg.exe=d".into()),
    ];
    process::output(Command::new("wine").arg("wineboot").envs(wine.clone())).context(REMEDY)?;
    let random_numbers = folder.join("wine/drive_c/windows/system32/bcryptprimitives.dll");
    if !random_numbers.exists() {
        let mut gcc = mingw("gcc");
        process::run(
            gcc.arg("-shared").arg(source("bcryptprimitives.c")).arg("-o").arg(random_numbers),
        )?;
    }
    let more_imports = MISSING_IMPORTS.map(|(dll, _)| format!("more-{dll}.lib"));
    let cargo = vec![
        ("CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_LINKER", "rust-lld".into()),
        ("CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUNNER", "wine".into()),
        // The linker takes its folders from the first, and more arguments from the second.
        ("LIB", libraries.into()),
        ("LINK", more_imports.join(" ").into()),
    ];
    Ok([wine, cargo].concat())
}

/// A list of this machine's folders as Windows spells it. Wine shows the root as the drive `Z:`.
pub fn search_path(folders: &[PathBuf]) -> OsString {
    let spell = |folder: &PathBuf| format!("Z:{}", folder.display()).replace('/', "\\");
    folders.iter().map(spell).collect::<Vec<_>>().join(";").into()
}

fn write_link_libraries(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let copy_from_mingw = |theirs: &str, ours: &str| {
        let path = process::output(mingw("gcc").arg(format!("-print-file-name=lib{theirs}.a")))?;
        fs::copy(path.trim(), folder.join(format!("{ours}.lib")))
            .with_context(|| format!("MinGW has no lib{theirs}.a"))
    };
    for name in IMPORT_LIBRARIES {
        copy_from_mingw(name, name)?;
    }
    copy_from_mingw("ucrtbase", "msvcrt")?;
    let sources = ["runtime.c", "startup.c"].map(source);
    process::run(mingw("gcc").current_dir(folder).args(["-O1", "-c"]).args(sources))?;
    process::run(mingw("ar").current_dir(folder).args([
        "rs",
        "msvcrt.lib",
        "runtime.o",
        "startup.o",
    ]))?;
    // The `libc` crate names this for `printf`, which nothing here calls.
    fs::write(folder.join("legacy_stdio_definitions.lib"), "!<arch>\n")?;
    for (dll, functions) in MISSING_IMPORTS {
        let list = format!("LIBRARY {dll}.dll\nEXPORTS\n{}\n", functions.replace(' ', "\n"));
        fs::write(folder.join("imports.def"), list)?;
        let arguments = ["-d", "imports.def", "-l", &format!("more-{dll}.lib")];
        process::run(mingw("dlltool").current_dir(folder).args(arguments))?;
    }
    Ok(())
}

fn mingw(tool: &str) -> Command {
    Command::new(format!("x86_64-w64-mingw32-{tool}"))
}

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/platforms/windows").join(name)
}
