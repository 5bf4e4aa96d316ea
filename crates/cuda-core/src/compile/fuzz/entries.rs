//! Entries of the compile cache.

use super::*;
use crate::base::arch::Arch;
use crate::compile::build::Build;
use crate::compile::cache::{Fields, seal, unseal};
use crate::compile::headers::survey::Headers;
use crate::compile::{ImageKind, Program};

fn fields(all: &[impl AsRef<[u8]>]) -> Fields {
    let mut fields = Fields::default();
    all.iter().for_each(|field| fields.push(field));
    fields
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_file_gives_its_own_fields_or_none(
        key in vec(any::<u8>(), 0..9),
        value in vec(vec(any::<u8>(), 0..9), 0..4),
        damage in binary_damage(),
    ) {
        let whole = seal(&key, &fields(&value));
        let found = unseal(&key, &whole).unwrap();
        prop_assert_eq!(found.iter().collect::<Vec<_>>(), value);
        let file = damaged(&*whole, &damage);
        prop_assert_eq!(unseal(&key, &file), Some(found).filter(|_| file == whole));
    }

    /// As if the hash had been made right again.
    #[test]
    fn damaged_fields_are_an_error_or_an_image_of_the_kind_asked_for(damage in binary_damage()) {
        let code = b".version 8.0\n.target sm_80\n.entry _Z1kPf(.param .u64 a)\0";
        let whole = fields(&[&code[..], b"log", &12000_u32.to_le_bytes(), b"_Z1kPf", b"_Z1pIFvPfEEvv"]);
        let program = Program::new("").export("k");
        let read = |entry: &Fields, kind| {
            Build::new(&program, kind, Arch::new(8, 0)).unwrap().image(entry, program.compilers().unwrap().next().unwrap(), None)
        };
        prop_assert_eq!(read(&whole, ImageKind::Ptx).unwrap().kernel_names(), ["k"]);
        let entry = Fields::from_bytes(&damaged(whole.into_bytes(), &damage));
        let has_whole_code = entry.iter().next() == Some(code);
        for kind in [ImageKind::Ptx, ImageKind::Cubin, ImageKind::LtoIr] {
            let read = read(&entry, kind);
            // The code is PTX, and LTO-IR is taken unread.
            prop_assert!(!has_whole_code || read.is_ok() == (kind != ImageKind::Cubin), "{:?}", kind);
            if let Ok(image) = read {
                prop_assert_eq!(image.kind(), kind);
                let symbols: std::collections::HashSet<_> = image.kernel_symbols().into_iter().collect();
                prop_assert_eq!(image.kernel_names().len(), symbols.len());
            }
        }
    }

    #[test]
    fn a_list_of_headers_is_current_only_if_its_hash_is_whole(damage in binary_damage()) {
        let whole = fields(&[&7_u128.to_le_bytes()[..], &[0; 16], &[0; 16], b"", b"no such header.h", b""]);
        prop_assert_eq!(Headers::if_current(&whole).unwrap().contents, 7);
        let entry = Fields::from_bytes(&damaged(whole.into_bytes(), &damage));
        if let Some(headers) = Headers::if_current(&entry) {
            let hash = headers.contents.to_le_bytes();
            prop_assert_eq!(entry.iter().next(), Some(&hash[..]));
        }
    }
}
