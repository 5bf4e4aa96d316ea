//! The workspace's own commands: `cargo xtask --help`.

mod bindings;
mod bundle;
mod cache;
mod changes;
mod check_api;
mod demo;
mod floors;
mod git;
mod layers;
mod machine;
mod nvcc;
mod pins;
mod platforms;
mod process;
mod release;
mod releases;
mod remove_waits;
mod tally;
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
    /// Run the tests that need no GPU for another platform, under an emulator
    TestPlatform(platforms::Options),
    /// Build the published crates with the oldest Rust promised, and type-check them for the other platforms
    CheckPlatforms,
    /// Write a folder that runs the GPU tests, examples and benchmarks on a machine without Rust
    GpuBundle(bundle::Options),
    /// Remove each wait from a copy of cuda-core in turn, and check that a test then fails
    RemoveWaits(remove_waits::Options),
    /// Write the sys crates from the headers of the pinned toolkits
    RegenBindings(bindings::Options),
    /// Write the support table in docs/support.md from the pins and floors
    RegenDocs,
    /// Check the public API against the last release, and against its listings in the tree
    CheckApi(check_api::Options),
    /// Compile the code in the last release's docs and examples against the tree
    CheckReleasedDocs(release::released_docs::Options),
    /// Check that the imports of cuda-core's modules point down
    CheckLayers,
    /// Check the floors against the pins, the sys crates, the last release and the docs
    CheckFloors(floors::gate::Options),
    /// Build and test cuda-core against exactly the floor release of each sys crate
    TestFloors(floors::literal::Options),
    /// Move cuda-core's floor for a sys crate, and record why
    MoveFloor(floors::move_floor::Options),
    /// Move a toolkit's pin, NCCL's or cuDNN's, and regenerate the sys crates that follow it
    MovePin(floors::move_pin::Options),
    /// Check all that must hold for a release, and publish nothing
    CheckRelease(release::Options),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = Workspace::new(cli.root.as_deref()).and_then(|workspace| match &cli.command {
        Command::Demo => demo::run(&workspace),
        Command::Test(options) => tiers::run(&workspace, options),
        Command::TestPlatform(options) => platforms::test(&workspace, options),
        Command::CheckPlatforms => platforms::check(&workspace),
        Command::GpuBundle(options) => bundle::run(&workspace, options),
        Command::RemoveWaits(options) => remove_waits::run(&workspace, options),
        Command::RegenBindings(options) => bindings::run(&workspace, options),
        Command::RegenDocs => floors::support::run(&workspace),
        Command::CheckApi(options) => check_api::run(&workspace, options),
        Command::CheckReleasedDocs(options) => release::released_docs::run(&workspace, options),
        Command::CheckLayers => layers::run(&workspace),
        Command::CheckFloors(options) => floors::gate::run(&workspace, options),
        Command::TestFloors(options) => floors::literal::run(&workspace, options),
        Command::MoveFloor(options) => floors::move_floor::run(&workspace, options),
        Command::MovePin(options) => floors::move_pin::run(&workspace, options),
        Command::CheckRelease(options) => release::run(&workspace, options),
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // Not `{error:?}`: that adds a backtrace, which says nothing about a user's mistake.
    eprintln!("error: {error}");
    error.chain().skip(1).for_each(|cause| eprintln!("  because: {cause}"));
    ExitCode::FAILURE
}
