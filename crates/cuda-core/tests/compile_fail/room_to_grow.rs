use cuda_core::{ImageKind, PoolStatistics};

fn kinds(kind: ImageKind) {
    match kind {
        ImageKind::Ptx | ImageKind::Cubin | ImageKind::LtoIr => {}
    }
}

fn fields() -> PoolStatistics {
    PoolStatistics { used: 0, reserved: 0, peak_reserved: 0, threshold: 0 }
}

fn main() {}
