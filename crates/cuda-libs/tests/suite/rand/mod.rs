//! What `rand` refuses before it launches anything.

mod on_gpu;
mod philox;

use cuda_libs::rand::Generator;

use crate::support::{on_fake, refusal};

#[test]
fn wrong_parameters_are_refused_and_leave_the_offset() {
    on_fake(|stream| {
        let (mut x, mut counts) =
            (stream.zeros::<f32>(3).unwrap(), stream.zeros::<u32>(3).unwrap());
        let mut generator = Generator::with_offset(1, 5);
        for wrong in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            let text = refusal(generator.normal(stream, &mut x, wrong, 1.0));
            assert_eq!(text, format!("the mean is {wrong}, and must be finite"));
        }
        for wrong in [f32::NAN, f32::INFINITY, -1.0] {
            let text = refusal(generator.log_normal(stream, &mut x, 0.0, wrong));
            assert!(text.starts_with(&format!("the standard deviation is {wrong},")), "{text}");
        }
        for wrong in [f64::NAN, -1.0, 1.1e9] {
            let text = refusal(generator.poisson(stream, &mut counts, wrong));
            assert!(
                text.starts_with(&format!("lambda is {wrong}, and must be from 0 to 1000000000"))
            );
        }
        assert_eq!(generator, Generator::with_offset(1, 5));
        let past_the_end = Generator::with_offset(1, u64::MAX - 2).bits(stream, &mut counts);
        assert!(refusal(past_the_end).contains("pass the end of the sequence"));
    });
}

#[test]
fn an_empty_fill_takes_no_words() {
    on_fake(|stream| {
        let mut generator = Generator::with_offset(1, 3);
        generator.uniform(stream, &mut stream.zeros::<f64>(0).unwrap()).unwrap();
        assert_eq!(generator.offset(), 3);
    });
}
