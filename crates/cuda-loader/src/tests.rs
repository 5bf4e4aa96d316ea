//! The order of the search, on made-up installations for both platforms.

use std::fs;
use std::path::{Path, PathBuf};

use crate::folders::{self, Platform};
use crate::search::{self, Environment, Source};
use crate::search_path::SearchPath;
use crate::{Spec, Version};

const NVRTC_12: Spec =
    Spec::toolkit("NVRTC", 12).files(&["libnvrtc.so.12"], &["nvrtc64_120_0.dll"]);
const NVRTC_13: Spec =
    Spec::toolkit("NVRTC", 13).files(&["libnvrtc.so.13"], &["nvrtc64_130_0.dll"]);

struct Machine {
    root: tempfile::TempDir,
    platform: Platform,
    variables: Vec<(&'static str, &'static str)>,
    explicit: Vec<&'static str>,
    compiler_root: Option<PathBuf>,
}

impl Machine {
    fn with(platform: Platform, files: &[&str]) -> Self {
        let root = tempfile::tempdir().unwrap();
        for file in files.iter().map(|file| root.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        Self { root, platform, variables: Vec::new(), explicit: Vec::new(), compiler_root: None }
    }

    /// The candidates, without the usual places of the machine that runs the test.
    fn search(&self, spec: &Spec) -> Vec<String> {
        let root = self.root.path();
        let variable = |name: &str| {
            let (_, value) = self.variables.iter().find(|(key, _)| *key == name)?;
            Some(if value.starts_with('.') { value.into() } else { root.join(value).into() })
        };
        let explicit =
            SearchPath::new("chosen", self.explicit.iter().map(|folder| root.join(folder)));
        let environment = Environment {
            platform: self.platform,
            explicit: &explicit,
            variable: &variable,
            compiler_root: self.compiler_root.as_deref(),
        };
        let show = |path: &Path| {
            let path = if path.has_root() { path.strip_prefix(root).ok()? } else { path };
            Some(path.to_string_lossy().replace('\\', "/"))
        };
        let describe = |candidate: search::Candidate| match candidate.source {
            Source::Loaded(name) => Some(format!("loaded {name}")),
            Source::System(name) => Some(format!("system {name}")),
            Source::File(file) => show(&file),
            Source::Rejected(place, reason) => Some(format!("{}: {reason}", show(&place)?)),
        };
        search::candidates(spec, &environment).into_iter().filter_map(describe).collect()
    }
}

#[test]
fn linux_goes_from_the_process_through_the_variables_to_the_system() {
    let mut machine = Machine::with(
        Platform::Unix,
        &[
            "toolkit/lib64/libnvrtc.so.13",
            "venv/lib/python3.12/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
            "venv/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
            "conda é/lib/libnvrtc.so.12",
        ],
    );
    machine.variables = vec![
        ("CONDA_PREFIX", "conda é"),
        ("VIRTUAL_ENV", "venv"),
        ("CUDA_HOME", "toolkit/"),
        ("CUDA_PATH", "gone"),
    ];
    assert_eq!(
        machine.search(&NVRTC_13),
        [
            "loaded libnvrtc.so.13",
            "gone: no such folder",
            "toolkit/lib64/libnvrtc.so.13",
            "venv/lib/python3.12/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
            "conda é: not there",
            "system libnvrtc.so.13",
        ]
    );
    assert_eq!(
        machine.search(&NVRTC_12)[2..5],
        [
            "toolkit: not there",
            "venv/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
            "conda é/lib/libnvrtc.so.12"
        ]
    );
    assert_eq!(
        machine.search(&Spec::DRIVER),
        ["loaded libcuda.so.1", "system libcuda.so.1", "system libcuda.so"]
    );
}

#[test]
fn windows_knows_both_majors_toolkits_and_wheels() {
    let toolkits = "Programs/NVIDIA GPU Computing Toolkit/CUDA";
    let installed = [
        "v13.9/bin/x64/nvrtc64_130_0.dll",
        "v13.10/bin/x64/nvrtc64_130_0.dll",
        "v12.4/bin/nvrtc64_120_0.dll",
    ];
    let [older, newer, twelve] = installed.map(|file| format!("{toolkits}/{file}"));
    let wheel_13 = "venv/Lib/site-packages/nvidia/cu13/bin/x86_64/nvrtc64_130_0.dll";
    let wheel_12 = "venv/Lib/site-packages/nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll";
    let (conda, on_path) = ("conda/Library/bin/nvrtc64_120_0.dll", "tools/nvrtc64_130_0.dll");
    let mut machine = Machine::with(
        Platform::Windows,
        &[&older, &newer, &twelve, wheel_13, wheel_12, conda, on_path],
    );
    machine.variables = vec![
        ("ProgramFiles", "Programs"),
        ("VIRTUAL_ENV", "venv"),
        ("CONDA_PREFIX", "conda"),
        ("PATH", "tools"),
    ];
    assert_eq!(
        machine.search(&NVRTC_13),
        [
            "loaded nvrtc64_130_0.dll",
            wheel_13,
            "conda: not there",
            "system nvrtc64_130_0.dll",
            on_path,
            &newer,
            &older
        ]
    );
    assert_eq!(
        machine.search(&NVRTC_12),
        ["loaded nvrtc64_120_0.dll", wheel_12, conda, "system nvrtc64_120_0.dll", &twelve]
    );
    assert_eq!(machine.search(&Spec::DRIVER), ["loaded nvcuda.dll", "system nvcuda.dll"]);
    let builtins = NVRTC_13.companion("", "nvrtc-builtins64_{version}.dll");
    assert_eq!(
        builtins.companion_name(Platform::Windows, Version::new(13, 5)).unwrap(),
        "nvrtc-builtins64_135.dll"
    );
}

#[test]
fn an_explicit_choice_has_no_fallback() {
    let mut machine = Machine::with(
        Platform::Unix,
        &["twelve/libnvrtc.so.12", "compat/libcuda.so.1", "docs/a.txt"],
    );
    machine.explicit = vec!["twelve"];
    assert_eq!(machine.search(&NVRTC_12), ["twelve/libnvrtc.so.12"]);
    assert_eq!(machine.search(&NVRTC_13), ["twelve: not there"]);
    assert_eq!(machine.search(&Spec::DRIVER)[..2], ["twelve: not there", "loaded libcuda.so.1"]);
    machine.explicit = vec!["twelve", "compat"];
    assert_eq!(machine.search(&Spec::DRIVER), ["twelve: not there", "compat/libcuda.so.1"]);
    machine.explicit = vec!["compat", "typo", "docs"];
    assert_eq!(machine.search(&Spec::DRIVER), ["typo: no such folder", "docs: holds no libraries"]);
}

#[test]
fn a_relative_variable_does_not_lead_to_the_working_directory() {
    let mut machine = Machine::with(Platform::Unix, &[]);
    machine.variables = vec![("CUDA_HOME", ".")];
    assert_eq!(machine.search(&NVRTC_13)[1], ".: is not an absolute path");
}

#[test]
fn a_second_compiler_comes_only_from_the_installation_of_the_first() {
    const LINKER: Spec = Spec::toolkit("nvJitLink", 12).files(&["libnvJitLink.so.12"], &[]);
    let (nvrtc, linker) = (
        "site/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
        "site/nvidia/nvjitlink/lib/libnvJitLink.so.12",
    );
    let mut machine = Machine::with(
        Platform::Unix,
        &[nvrtc, linker, "toolkit/lib64/libnvJitLink.so.12", "alone/libnvrtc.so.12"],
    );
    machine.variables = vec![("CUDA_HOME", "toolkit")];
    machine.compiler_root = Some(folders::installation_of(&machine.root.path().join(nvrtc)));
    assert_eq!(machine.search(&LINKER), [linker]);
    machine.compiler_root =
        Some(folders::installation_of(&machine.root.path().join("alone/libnvrtc.so.12")));
    assert_eq!(machine.search(&LINKER), ["alone: not there"]);
}

#[test]
fn nvrtc_is_found_elsewhere_after_a_linker_that_has_none_beside_it() {
    let (linker, own, toolkits) = (
        "site/nvidia/nvjitlink/lib/libnvJitLink.so.12",
        "site/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
        "toolkit/lib64/libnvrtc.so.12",
    );
    let files_tried = |installed: &[&str]| {
        let mut machine = Machine::with(Platform::Unix, installed);
        machine.variables = vec![("CUDA_HOME", "toolkit")];
        machine.compiler_root = Some(folders::installation_of(&machine.root.path().join(linker)));
        let mut tried = machine.search(&NVRTC_12.compiler().reads_only_source());
        tried.retain(|place| installed.contains(&place.as_str()));
        tried
    };
    assert_eq!(files_tried(&[linker, toolkits]), [toolkits]);
    assert_eq!(files_tried(&[linker, own, toolkits]), [own, toolkits]);
}

#[test]
fn a_name_that_every_major_has_is_taken_from_its_own_major_first() {
    let spec = |major| {
        let files = Spec::toolkit("NVVM", major).files(&["libnvvm.so.4", "libnvvm.so"], &[]);
        files.same_name_in_every_major()
    };
    let [wheel_13, wheel_12, toolkit_12, unknown] = [
        "venv/nvidia/cu13/lib/libnvvm.so.4",
        "venv/nvidia/cuda_nvcc/nvvm/lib64/libnvvm.so",
        "cuda-12.9/nvvm/lib64/libnvvm.so.4",
        "other/libnvvm.so.4",
    ];
    let header = "venv/nvidia/cuda_nvcc/include/crt.h";
    let mut machine =
        Machine::with(Platform::Unix, &[wheel_13, wheel_12, toolkit_12, unknown, header]);
    machine.explicit = vec!["cuda-12.9", "venv", "other"];
    assert_eq!(machine.search(&spec(12)), [toolkit_12, wheel_12, unknown, wheel_13]);
    assert_eq!(machine.search(&spec(13)), [wheel_13, unknown, toolkit_12, wheel_12]);
}

#[test]
fn what_comes_with_the_driver_is_not_taken_from_a_toolkit() {
    let nvml = Spec::with_driver("NVML").files(&["libnvidia-ml.so.1"], &["nvml.dll"]);
    let mut machine = Machine::with(Platform::Unix, &["toolkit/lib64/libnvidia-ml.so.1"]);
    machine.variables = vec![("CUDA_PATH", "toolkit")];
    assert_eq!(machine.search(&nvml), ["loaded libnvidia-ml.so.1", "system libnvidia-ml.so.1"]);
}

#[test]
fn environments_that_no_variable_names_are_searched_last() {
    let mut machine = Machine::with(
        Platform::Unix,
        &[
            "venv/bin/python3",
            "venv/lib/python3.12/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
            "target/nvidia/cu13/lib/libnvrtc.so.13",
            "home/.local/lib/python3.11/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
        ],
    );
    machine.variables = vec![("HOME", "home"), ("PYTHONPATH", "target"), ("PATH", "venv/bin")];
    assert_eq!(
        machine.search(&NVRTC_13)[1..],
        [
            "system libnvrtc.so.13",
            "venv/lib/python3.12/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
            "target/nvidia/cu13/lib/libnvrtc.so.13",
            "home/.local/lib/python3.11/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
        ]
    );
    // A relative entry would lead to the working directory.
    machine.variables = vec![("PYTHONPATH", "."), ("PATH", "./bin"), ("PYTHONUSERBASE", ".")];
    assert_eq!(machine.search(&NVRTC_13)[1..], ["system libnvrtc.so.13"]);
}

#[test]
fn windows_finds_a_virtualenv_on_the_path_and_the_users_wheels() {
    let installed = [
        "venv/Lib/site-packages/nvidia/cu13/bin/x86_64/nvrtc64_130_0.dll",
        "Roaming/Python/Python312/site-packages/nvidia/cu13/bin/x86_64/nvrtc64_130_0.dll",
    ];
    let mut machine =
        Machine::with(Platform::Windows, &[installed[0], installed[1], "venv/Scripts/python.exe"]);
    machine.variables = vec![("APPDATA", "Roaming"), ("PATH", "venv/Scripts")];
    assert_eq!(machine.search(&NVRTC_13)[2..], installed);
}
