//! Philox4x32-10 on the CPU, in the order in which cuRAND gives its words.

const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];
pub const WORDS_PER_STEP: u64 = 1 << 18;

pub fn word(seed: u64, offset: u64) -> u32 {
    let (step, lane) = (offset / WORDS_PER_STEP, offset % WORDS_PER_STEP / 4);
    let mut state = [step as u32, (step >> 32) as u32, lane as u32, 0];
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

/// The first of the two words of a fill's `f64` at this index.
pub fn place_of_f64(offset: u64, index: u64) -> u64 {
    let (element, first) = (offset + index, offset / 4 * 4);
    let steps_ahead = (element - first) / WORDS_PER_STEP + element % 4 / 2;
    element / 4 * 4 + steps_ahead * WORDS_PER_STEP + element % 2 * 2
}

pub fn uniform_f64(seed: u64, offset: u64, index: u64) -> f64 {
    let place = place_of_f64(offset, index);
    let bits = u64::from(word(seed, place)) ^ u64::from(word(seed, place + 1)) << 21;
    bits as f64 * 2_f64.powi(-53) + 2_f64.powi(-54)
}

/// The known answer that Philox's authors give for a key and a counter of zeros.
#[test]
fn the_reference_is_philox() {
    assert_eq!(words(0, 0, 4), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
}
