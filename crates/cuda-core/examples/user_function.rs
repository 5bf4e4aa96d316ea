//! A data-frame engine's job: apply a function that the user gives as source to a column.
//!
//! The engine ships its kernel as PTX for several architectures. At run time the one that suits the
//! device is linked with the user's function, whichever CUDA release produced each.

use std::error::Error;

use cuda_core::{Device, Image, LaunchConfig, Linker, Program};

/// An engine would build these with `nvcc -ptx -rdc=true`, once for each architecture.
fn shipped() -> cuda_core::Result<Vec<Image>> {
    let builds = [("7.0", "sm_75"), ("8.0", "sm_80"), ("9.5", "sm_90"), ("9.5", "sm_120")];
    let build = |(version, target)| {
        let body = include_str!("map_column.ptx");
        Image::from_ptx(&format!(".version {version}\n.target {target}\n{body}"))
    };
    builds.into_iter().map(build).collect()
}

const USER_FUNCTION: &str = r#"
extern "C" __device__ double user_function(double price) {
    return price > 100 ? price * 0.75 : price;
}"#;

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::new(0)?;
    let stream = device.stream()?;
    let function = Program::new(USER_FUNCTION).name("user_function.cu");
    let module = Linker::new().best_of(shipped()?).program(function).load(&device)?;
    let map = module.kernel("map_column")?.typed::<fn(*const f64, *mut f64, u64)>()?;

    let prices: Vec<f64> = (0..1_000_000).map(|row| f64::from(row % 1000) / 4.0).collect();
    let column = stream.upload(&prices)?;
    let (mut result, rows) = (stream.alloc(column.len())?, column.len());
    // SAFETY: it reads that many rows of the column and writes as many of the result.
    unsafe {
        stream.launch(&map, LaunchConfig::for_len(rows), (&column, &mut result, rows as u64))?
    };

    let expected = prices.iter().map(|&price| if price > 100.0 { price * 0.75 } else { price });
    if !stream.download(&result)?.into_iter().eq(expected) {
        return Err("the result is wrong".into());
    }
    println!("The user's function ran on {}; all {rows} rows are exact.", device.name()?);
    Ok(())
}
