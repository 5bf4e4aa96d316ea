//! The same code must compile and mean the same against each major's types.

macro_rules! shapes {
    ($sys:ident) => {
        mod $sys {
            use ::$sys::driver::*;

            #[test]
            fn a_location_is_filled_the_same_way_whether_or_not_its_id_is_in_a_union() {
                let mut location = CUmemLocation::default();
                location.type_ = CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
                location.id = 3;
                let mut access = CUmemAccessDesc::default();
                access.location = location;
                access.flags = CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
                assert_eq!(
                    (size_of::<CUmemLocation>(), std::mem::offset_of!(CUmemLocation, id)),
                    (8, 4)
                );
                // SAFETY: the struct has no padding.
                let words = unsafe { std::mem::transmute::<CUmemAccessDesc, [u32; 3]>(access) };
                assert_eq!(words, [1, 3, 3]);
            }

            #[test]
            fn an_arm_of_a_union_lands_at_its_offset_among_zeros() {
                let mut attribute = CUlaunchAttribute::default();
                attribute.id = CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
                attribute.value.clusterDim_mut().y = 7;
                let mut expected = [0; 18];
                (expected[0], expected[3]) = (4, 7);
                // SAFETY: every byte of a generated struct is initialized.
                let words: [u32; 18] = unsafe { std::mem::transmute(attribute) };
                assert_eq!(words, expected);
            }

            #[test]
            fn an_enum_holds_values_that_the_header_lacks() {
                assert_eq!(
                    format!("{:?}", [CUresult(2), CUresult(4242)]),
                    "[CUDA_ERROR_OUT_OF_MEMORY, cudaError_enum(4242)]"
                );
                assert_eq!(CUresult(4242).name(), None);
            }

            #[test]
            fn macros_are_constants_of_the_right_type_and_names_of_functions() {
                assert_eq!(
                    (CU_STREAM_PER_THREAD.addr(), CU_DEVICE_INVALID, CU_IPC_HANDLE_SIZE),
                    (2, -2, 64)
                );
                assert_eq!(functions::cuMemAlloc.name(), "cuMemAlloc_v2");
            }
        }
    };
}

shapes!(cuda_sys_12);
shapes!(cuda_sys_13);
