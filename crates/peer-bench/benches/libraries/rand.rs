//! Fills of 256 MiB, beside cuRAND's Philox.

use std::ptr;

use cuda_core::sys_13::curand::*;
use cuda_core::{Buffer, Device, Result, Stream, ext};
use cuda_libs::rand::Generator;
use peer_bench::{Contender, play, timed};

const WORDS: usize = 64 << 20;
const FILLS_PER_ROUND: u32 = 5;

type Raw = unsafe fn(curandGenerator_t, *mut u32) -> curandStatus_t;
type Ours = fn(&mut Generator, &Stream, &mut Buffer<u32>) -> Result<()>;

pub fn run() {
    // SAFETY: each writes the bytes of `WORDS` words.
    let fills: [(&str, Raw, Ours); 4] = unsafe {
        [
            (
                "uniform f32",
                |raw, x| curandGenerateUniform(raw, x.cast(), WORDS),
                |ours, stream, x| ours.uniform::<f32>(stream, x.view_mut().cast()?),
            ),
            (
                "normal f32",
                |raw, x| curandGenerateNormal(raw, x.cast(), WORDS, 0.0, 1.0),
                |ours, stream, x| ours.normal::<f32>(stream, x.view_mut().cast()?, 0.0, 1.0),
            ),
            (
                "normal f64",
                |raw, x| curandGenerateNormalDouble(raw, x.cast(), WORDS / 2, 0.0, 1.0),
                |ours, stream, x| ours.normal::<f64>(stream, x.view_mut().cast()?, 0.0, 1.0),
            ),
            (
                "Poisson 100",
                |raw, x| curandGeneratePoisson(raw, x, WORDS, 100.0),
                |ours, stream, x| ours.poisson(stream, x, 100.0),
            ),
        ]
    };
    for (name, raw, ours) in fills {
        play(&format!("rand, {name}"), 15, || {
            let (mut handle, mut generator) = (ptr::null_mut(), Generator::new(1));
            let philox = curandRngType_t::CURAND_RNG_PSEUDO_PHILOX4_32_10;
            // SAFETY: it writes only the handle.
            assert_eq!(unsafe { curandCreateGenerator(&mut handle, philox) }.0, 0);
            let by_curand = contender("cuRAND", move |stream, x| {
                // SAFETY: the buffer has `WORDS` words, and is lent for that stream.
                ext::submit(stream, (x,), |stream, (x,)| unsafe {
                    assert_eq!(
                        [curandSetStream(handle, stream.cast()).0, raw(handle, x).0],
                        [0; 2]
                    );
                    Ok(())
                })
            });
            vec![
                by_curand,
                contender("cuda-libs", move |stream, x| ours(&mut generator, stream, x)),
            ]
        });
    }
}

fn contender(
    name: &'static str,
    mut fill: impl FnMut(&Stream, &mut Buffer<u32>) -> Result<()> + 'static,
) -> Contender<'static> {
    let stream = Device::new(0).unwrap().stream().unwrap();
    let mut buffer = stream.alloc::<u32>(WORDS).unwrap();
    let mut round = move || {
        (0..FILLS_PER_ROUND).for_each(|_| fill(&stream, &mut buffer).unwrap());
        stream.synchronize().unwrap();
    };
    (name, Box::new(move || timed(1, &mut round) / f64::from(FILLS_PER_ROUND)))
}
