//! The special cases. A row that matches nothing is an error.

use super::{Change, SpecialCase};

const ALWAYS: [(u64, u64); 2] = [(0, 0), (u64::MAX, 0)];

/// A new major may break its dependants, so what is kept for them ends with this one.
const fn rest_of_major(major: u64, minor: u64) -> [(u64, u64); 2] {
    [(major, minor), (major, u64::MAX)]
}

const fn resource_abi(name: &'static str) -> SpecialCase {
    SpecialCase {
        module: "driver",
        toolkits: [(12, 9), (13, 0)],
        change: Change::PrivateMacro { name },
        reason: "it only builds the type CUdevResource, and from 13.1 the header withdraws it",
    }
}

pub const fn payload(module: &'static str, record: &'static str) -> SpecialCase {
    SpecialCase {
        module,
        toolkits: ALWAYS,
        change: Change::RenameField { record, from: "reserved", to: "data" },
        reason: "despite its name, the field is the handle that goes to the other process",
    }
}

const fn no_value(module: &'static str, name: &'static str, reason: &'static str) -> SpecialCase {
    SpecialCase { module, toolkits: ALWAYS, change: Change::PrivateMacro { name }, reason }
}

const BIT_RANGE: &str = "it is a range of bits, `0:0`, for a macro that the header does not have";

pub const SPECIAL_CASES: &[SpecialCase] = &[
    payload("driver", "CUipcEventHandle_st"),
    payload("driver", "CUipcMemHandle_st"),
    payload("driver", "CUmemPoolPtrExportData_st"),
    SpecialCase {
        module: "driver",
        toolkits: ALWAYS,
        change: Change::WindowsOnly { function: "cuWGLGetDevice" },
        reason: "one output serves all targets, and cuGLGetDevices does the same on each",
    },
    SpecialCase {
        module: "driver",
        toolkits: rest_of_major(13, 0),
        change: Change::FirstDriver { function: "cuGreenCtxGetId", version: 13000 },
        reason: "its typedef says 12.9, but neither that header nor that driver has it",
    },
    resource_abi("RESOURCE_ABI_EXTERNAL_BYTES"),
    resource_abi("RESOURCE_ABI_VERSION"),
    SpecialCase {
        module: "driver",
        toolkits: rest_of_major(13, 1),
        change: Change::KeepType {
            old: "CUdevSmResourceSplit_flags",
            new: "CUdevSmResourceSplitByCount_flags",
        },
        reason: "13.1 renamed it",
    },
    SpecialCase {
        module: "driver",
        toolkits: rest_of_major(13, 2),
        change: Change::KeepUnsigned { of: "CUgraphChildGraphNodeOwnership_enum" },
        reason: "13.2 added a value of -1",
    },
    SpecialCase {
        module: "driver",
        toolkits: rest_of_major(13, 3),
        change: Change::KeepUnsigned { of: "CUCoredumpGenerationFlags" },
        reason: "13.3 added a flag in the sign bit",
    },
    payload("runtime", "cudaIpcEventHandle_st"),
    payload("runtime", "cudaIpcMemHandle_st"),
    payload("runtime", "cudaMemFabricHandle_st"),
    payload("runtime", "cudaMemPoolPtrExportData"),
    SpecialCase {
        module: "runtime",
        toolkits: ALWAYS,
        change: Change::WindowsOnly { function: "cudaWGLGetDevice" },
        reason: "one output serves all targets, and cudaGLGetDevices does the same on each",
    },
    no_value("runtime", "isEglSupported", "it is a switch for the preprocessor, and only on Linux"),
    no_value("cufile", "CUFILEOP_STATUS_ENTRIES", "it is the list that CUfileOpError is made from"),
    no_value("nvml", "NVML_VGPU_VIRTUALIZATION_CAP_MIGRATION", BIT_RANGE),
    no_value("nvml", "NVML_VGPU_PGPU_VIRTUALIZATION_CAP_MIGRATION", BIT_RANGE),
    SpecialCase {
        module: "nvml",
        toolkits: ALWAYS,
        change: Change::RenameField {
            record: "nvmlMemory_v2_st",
            from: "reserved",
            to: "reservedBytes",
        },
        reason: "despite its name, the field is a result: the memory that the system has reserved",
    },
    SpecialCase {
        module: "nvml",
        toolkits: ALWAYS,
        change: Change::AsSlice { record: "nvmlGpmMetricsGet_t", field: "metrics" },
        reason: "it has an element for each metric, and most minors add some",
    },
    SpecialCase {
        module: "cublaslt",
        toolkits: ALWAYS,
        change: Change::HideFields { suffix: "Opaque_t" },
        reason: "they are only room for the library's own data, and grow",
    },
    SpecialCase {
        module: "cufile",
        toolkits: rest_of_major(13, 1),
        change: Change::KeepMutable {
            record: "CUfileFSOps",
            pointees: &["c_void", "sockaddr_t", "cufileRDMAInfo_t"],
        },
        reason: "13.1 added `const` to them",
    },
    SpecialCase {
        module: "runtime",
        toolkits: rest_of_major(13, 2),
        change: Change::KeepUnsigned { of: "cudaGraphChildGraphNodeOwnership" },
        reason: "13.2 added a value of -1",
    },
];
