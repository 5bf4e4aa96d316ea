//! The workspace's own commands: `cargo xtask --help`.

mod bindings;
mod bundle;
mod cache;
mod changes;
mod demo;
mod machine;
mod pins;
mod process;
mod tiers;
mod toolkit;
mod workspace;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::workspace::Workspace;

#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask", about = "Maintains, tests and demonstrates this workspace")]
struct Cli {
    /// Work on this checkout instead of the current one
    #[arg(long, global = true, value_name = "DIR")]
    root: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Compile saxpy, and run and check it if there is a GPU
    Demo,
    /// Run every test that this machine can, under each choice of features
    Test(tiers::Options),
    /// Write a folder that runs the GPU tests, examples and benchmarks on a machine without Rust
    GpuBundle(bundle::Options),
    /// Write the sys crates from the headers of the pinned toolkits
    RegenBindings(bindings::Options),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = Workspace::new(cli.root.as_deref()).and_then(|workspace| match &cli.command {
        Command::Demo => demo::run(&workspace),
        Command::Test(options) => tiers::run(&workspace, options),
        Command::GpuBundle(options) => bundle::run(&workspace, options),
        Command::RegenBindings(options) => bindings::run(&workspace, options),
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // Not `{error:?}`: that adds a backtrace, which says nothing about a user's mistake.
    eprintln!("error: {error}");
    error.chain().skip(1).for_each(|cause| eprintln!("  because: {cause}"));
    ExitCode::FAILURE
}
