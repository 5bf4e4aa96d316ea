use cuda_core::{Array, Buffer, Result, Sampling, Tiling};

fn sample_while_writing(array: &mut Array<f32>) -> Result<()> {
    let texture = array.texture(&Sampling::new())?;
    let _both = (array.surface_mut()?, texture);
    Ok(())
}

fn map_outlives_buffer(buffer: Buffer<f32>, tiling: &Tiling) -> Result<()> {
    let map = buffer.view().tensor_map(tiling)?;
    let _both = (buffer, map);
    Ok(())
}

fn main() {}
