//! A launch on a real GPU.

use peer_bench::{Contest, criterion, launch};

fn main() {
    let contenders = vec![
        launch::raw("raw"),
        // How far two equal contenders differ is the noise of the method.
        launch::raw("raw again"),
        launch::cuda_core(),
        launch::cudarc(true),
        launch::cudarc(false),
    ];
    Contest::new("launch", contenders).measure(&mut criterion(2.0));
}
