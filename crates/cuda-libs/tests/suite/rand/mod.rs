//! What `rand` refuses before it loads the library.

mod on_gpu;
mod philox;

use cuda_core::ErrorKind;
use cuda_libs::rand::Generator;

use crate::support::{error_of, on_fake, refusal};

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
        for wrong in [f64::NAN, -1.0, 400_000.5] {
            let text = refusal(generator.poisson(stream, &mut counts, wrong));
            assert!(text.starts_with(&format!("lambda is {wrong}, and must be from 0 to 400000")));
        }
        let missing = error_of(generator.uniform(stream, &mut x), ErrorKind::Unavailable);
        assert!(missing.to_string().starts_with("could not load cuRAND"), "{missing}");
        assert_eq!(generator, Generator::with_offset(1, 5));
        let past_the_end = Generator::with_offset(1, u64::MAX - 2).bits(stream, &mut counts);
        assert!(refusal(past_the_end).contains("pass the end of the sequence"));
    });
}

#[test]
fn an_empty_fill_takes_no_words_and_a_lambda_of_zero_gives_zeros() {
    on_fake(|stream| {
        let mut generator = Generator::new(1);
        generator.uniform(stream, &mut stream.zeros::<f64>(0).unwrap()).unwrap();
        let mut counts = stream.upload(&[7_u32; 3]).unwrap();
        generator.poisson(stream, &mut counts, 0.0).unwrap();
        assert_eq!((stream.download(&counts).unwrap(), generator.offset()), (vec![0; 3], 3));
    });
}

#[test]
fn a_fill_in_a_graph_is_refused_with_the_remedy_and_the_capture_goes_on() {
    on_fake(|stream| {
        let mut x = stream.zeros::<u32>(2).unwrap();
        let graph = stream.capture(|captured| {
            for stream in [stream, captured, &captured.fork()?] {
                let text = refusal(Generator::new(1).bits(stream, &mut x));
                assert!(text.ends_with("fill that before each replay"), "{text}");
            }
            captured.fill(&mut x, 7)
        });
        stream.replay(&mut graph.unwrap().instantiate().unwrap()).unwrap();
        assert_eq!(stream.download(&x).unwrap(), [7, 7]);
    });
}
