//! Philox4x32-10 on the CPU, in the order in which cuRAND gives its words.

const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];
pub const WORDS_PER_STEP: u64 = 1 << 18;

pub fn word(seed: u64, offset: u64) -> u32 {
    word_of_replay(seed, offset, 0)
}

pub fn word_of_replay(seed: u64, offset: u64, replay: u32) -> u32 {
    let (step, lane) = (offset / WORDS_PER_STEP, offset % WORDS_PER_STEP / 4);
    let mut state = [step as u32, (step >> 32) as u32, lane as u32, replay];
    let mut key = [seed as u32, (seed >> 32) as u32];
    for _ in 0..10 {
        let (a, b) = (MULTIPLIERS[0] * u64::from(state[0]), MULTIPLIERS[1] * u64::from(state[2]));
        let mix = |product: u64, word: u32, key: u32| (product >> 32) as u32 ^ word ^ key;
        state = [mix(b, state[1], key[0]), b as u32, mix(a, state[3], key[1]), a as u32];
        key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
    }
    state[offset as usize % 4]
}

pub fn words(seed: u64, offset: u64, len: usize) -> Vec<u32> {
    (0..len as u64).map(|index| word(seed, offset + index)).collect()
}

pub fn uniform_f32(word: u32) -> f32 {
    (word as f32).mul_add(2_f32.powi(-32), 2_f32.powi(-33))
}

pub fn uniform_f64(seed: u64, place: u64) -> f64 {
    let bits = u64::from(word(seed, place)) ^ u64::from(word(seed, place + 1)) << 21;
    bits as f64 * 2_f64.powi(-53) + 2_f64.powi(-54)
}

/// The known answer that Philox's authors give for a key and a counter of zeros.
#[test]
fn the_reference_is_philox() {
    assert_eq!(words(0, 0, 4), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
}

/// These are from the host generator of cuRAND 10.4.
#[test]
fn the_reference_has_the_order_and_the_uniform_numbers_of_curand() {
    assert_eq!([0, 1, 1 << 18].map(|at| word(42, at)), [2632642643, 2012563771, 4242219303]);
    assert_eq!(words(42, 1 << 63, 4), [2818417138, 3513473462, 3680943460, 3898570833]);
    assert_eq!(f64::from(uniform_f32(word(42, 0))), 0.6129598617553711);
    assert_eq!(uniform_f64(42, 0), 0.46858679418029187);
}
