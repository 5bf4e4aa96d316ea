//! What `nccl` refuses before it loads the library.

mod on_gpu;

use std::time::Duration;

use cuda_core::ErrorKind;
use cuda_libs::nccl::{self, Communicator, Config, UniqueId};

use crate::support::{error_of, on_fake, refusal};

/// The bytes of an id that no NCCL made, and that none is given.
fn well_formed_id() -> Vec<u8> {
    let raw = [7; 128];
    [&raw[..], &xxhash_rust::xxh3::xxh3_64(&raw).to_le_bytes()].concat()
}

#[test]
fn an_id_survives_as_bytes_and_any_change_to_them_is_refused() {
    let bytes = well_formed_id();
    assert_eq!(UniqueId::from_bytes(&bytes).unwrap().to_bytes()[..], bytes);
    for bit in 0..bytes.len() * 8 {
        let mut changed = bytes.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        assert!(refusal(UniqueId::from_bytes(&changed)).contains("checksum"));
    }
    assert!(refusal(UniqueId::from_bytes(&[0; 136])).contains("checksum"));
    for len in [0, 128, 135, 137] {
        let text = refusal(UniqueId::from_bytes(&vec![7; len]));
        assert!(text.starts_with(&format!("an id has 136 bytes, not {len}:")), "{text}");
    }
}

#[test]
fn ranks_devices_and_timeouts_are_checked_first() {
    on_fake(|stream| {
        let (device, id) = (stream.device(), UniqueId::from_bytes(&well_formed_id()).unwrap());
        let new =
            |rank, ranks, config| refusal(Communicator::new(device, &id, rank, ranks, &config));
        assert_eq!(
            new(2, 2, Config::default()),
            "the rank is 2, but there are 2 ranks: count from 0"
        );
        assert!(new(0, 0, Config::default()).contains("there are 0 ranks"));
        assert!(new(0, 1 << 31, Config::default()).contains("the number of ranks is 2147483648"));
        assert!(
            new(0, 1, Config::default().timeout(Duration::ZERO)).contains("the least is 100ms")
        );
        assert!(new(0, 1 << 20, Config::default()).contains("the most is 262144"));
        let twice =
            Communicator::for_devices(&[device.clone(), device.clone()], &Config::default());
        assert!(refusal(twice).contains("device 0 is listed twice"));
        assert!(refusal(Communicator::for_devices(&[], &Config::default())).contains("0 ranks"));
    });
}

#[test]
fn a_missing_library_is_an_error_that_names_it() {
    on_fake(|_| {
        let error = error_of(UniqueId::new(), ErrorKind::Unavailable).to_string();
        assert!(error.starts_with("could not load NCCL"), "{error}");
        assert_eq!(nccl::group(|_| Ok(7)).unwrap(), 7);
        Communicator::close_all([]).unwrap();
    });
}
