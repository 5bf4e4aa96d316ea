//! The diagnosis of each way that CUDA can fail to work.

use cuda_core::{Diagnosis, ErrorKind};
use serde_json::{Value, json};

use crate::support::*;

/// The libraries that the doctor gives a job.
const TRIED: [&str; 8] =
    ["cuBLAS", "cuBLASLt", "cuRAND", "NCCL", "cuFFT", "cuSPARSE", "cuSOLVER", "cuDNN"];

fn driver_file() -> String {
    cuda_loader::DRIVER.load().unwrap().path().display().to_string()
}

fn problem() -> String {
    let diagnosis = Diagnosis::run();
    let (problem, json) = (
        diagnosis.problem().unwrap(),
        serde_json::from_str::<Value>(&diagnosis.to_json()).unwrap(),
    );
    assert_eq!((&json["works"], &json["problem"]), (&json!(false), &json!(problem.to_string())));
    assert!(diagnosis.to_string().ends_with(&format!("\nCUDA does not work: {problem}")));
    problem.to_string()
}

#[test]
fn without_nvrtc_it_still_describes_the_devices() {
    run(Config { devices: 2, pools: false, ..Config::cuda(13, 0) }, |_| {
        assert!(problem().starts_with("could not load NVRTC for CUDA 1"), "{}", problem());
        let diagnosis = Diagnosis::run();
        let text = diagnosis.to_string();
        let start = format!("Libraries\n  the CUDA driver: 13.0 at {}\n", driver_file());
        assert!(text.starts_with(&start), "{text}");
        assert!(text.contains("\nDevice 1: Fake 1, sm_90, 1024 MiB\n"), "{text}");
        assert!(
            text.contains("\n  no   DevicePools: this device or platform cannot do it\n"),
            "{text}"
        );

        let json: Value = serde_json::from_str(&diagnosis.to_json()).unwrap();
        assert_eq!(
            [&json["libraries"][0]["version"], &json["libraries"][1]["path"]],
            [&json!("13.0"), &Value::Null]
        );
        let device = &json["devices"][1];
        assert_eq!(
            [&device["pci_bus_id"], &device["memory_bytes"]],
            [&json!("0000:01:00.0"), &json!(1 << 30)]
        );
        let obstacles = ["ArgumentChecks", "Compiling", "DevicePools"]
            .map(|name| device["abilities"][name]["obstacle"].clone());
        assert_eq!(obstacles, [Value::Null, json!("library"), json!("device")]);
    });
}

#[test]
fn it_lists_every_library_whatever_the_features() {
    run(Config::cuda(13, 0), |_| {
        let (text, major) = (Diagnosis::run().to_string(), raw::CUDA_VERSION / 1000);
        let titles = "NVRTC,nvJitLink,NVVM,nvFatbin,the CUDA runtime,cuFile,cuBLAS,cuBLASLt,cuRAND,cuFFT,cuSPARSE,cuSOLVER,cuDNN,NCCL";
        for title in titles.split(',') {
            assert!(text.contains(&format!("\n  {title} for CUDA {major}: not found\n")), "{text}");
        }
        assert_eq!(text.matches("\n  NVML: ").count(), 1, "{text}");
    });
}

#[test]
fn hidden_devices_are_blamed_on_the_variable() {
    run(Config { devices: 0, ..Config::cuda(13, 0) }, |_| {
        // SAFETY: this process runs nothing but this test.
        unsafe { std::env::set_var("CUDA_VISIBLE_DEVICES", "7") };
        assert_eq!(
            problem(),
            "cuInit failed with CUDA_ERROR_NO_DEVICE (100): CUDA_VISIBLE_DEVICES is \"7\", which leaves no GPU; \
             unset it, or name GPUs that `nvidia-smi -L` lists"
        );
    });
}

#[test]
fn a_driver_that_differs_from_the_kernel_module_is_named_by_its_path() {
    run(Config::cuda(13, 0), |fake| {
        fake.fail_next("cuInit", 803);
        let problem = problem();
        assert!(
            problem
                .contains(&format!("(803): the driver library (CUDA 13.0 at {})", driver_file()))
                && problem.contains("reboot"),
            "{problem}"
        );
    });
}

#[test]
fn an_old_driver_is_reported_with_its_version() {
    run(Config::cuda(11, 8), |_| {
        let problem = problem();
        assert!(problem.contains("is from CUDA 11.8, which is too old; update it\n"), "{problem}");
    });
}

mod real_libraries {
    use super::*;

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_driver_that_runs_no_kernel_is_not_called_healthy() {
        run(Config::cuda(13, 5), |_| {
            let diagnosis = Diagnosis::run();
            assert_ne!(diagnosis.problem().unwrap().kind(), ErrorKind::Unavailable, "{diagnosis}");
            assert!(diagnosis.to_string().contains("\n  yes  Compiling\n"), "{diagnosis}");
        });
    }
}

#[test]
#[ignore = "needs a GPU"]
fn all_is_well_on_gpu() {
    let diagnosis = Diagnosis::run();
    assert!(diagnosis.problem().is_none(), "{diagnosis}");

    let json: Value = serde_json::from_str(&diagnosis.to_json()).unwrap();
    let driver = cuda_core::driver_version().unwrap().major();
    for library in json["libraries"].as_array().unwrap() {
        let name = library["name"].as_str().unwrap();
        let Some((name, major)) = name.split_once(" for CUDA ") else { continue };
        let has_trial = TRIED.contains(&name) && !library["path"].is_null();
        let expected = has_trial.then(|| major.parse::<u32>().unwrap() <= driver);
        assert_eq!(library["works"].as_bool(), expected, "{diagnosis}");
    }
}
