//! Each kind of kernel, from source to checked results.

use cuda_core::{Ability, Dim3, Kernel, LaunchConfig, Program};

use crate::support::*;

fn kernel(rig: &Rig, source: &str) -> Kernel {
    Program::new(source).load(&rig.device).unwrap().kernel("k").unwrap()
}

/// Runs a kernel that takes only its output.
fn output(rig: &Rig, kernel: &Kernel, config: LaunchConfig, len: usize) -> Vec<u32> {
    let mut out = rig.a.zeros::<u32>(len).unwrap();
    // SAFETY: each test gives the length that its kernel writes.
    unsafe { rig.a.launch(kernel, config, (&mut out,)) }.unwrap();
    rig.a.download(&out).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn a_templated_reduction_is_exact_on_gpu() {
    let source = "template<class T, int N> __global__ __launch_bounds__(N) void reduce(const T* x, T* sum, size_t n) {
        __shared__ T part[N];
        size_t i = blockIdx.x * (size_t)N + threadIdx.x;
        part[threadIdx.x] = i < n ? x[i] : 0;
        for (int half = N / 2; half > 0; half /= 2) {
            __syncthreads();
            if (threadIdx.x < half) part[threadIdx.x] += part[threadIdx.x + half];
        }
        if (threadIdx.x == 0) atomicAdd(sum, part[0]);
    }";
    let (Rig { a, device, .. }, n) = (&Rig::new(), 1_000_003);
    let module = Program::new(source).export("reduce<float, 256>").load(device).unwrap();
    let reduce: Kernel<fn(*const f32, *mut f32, usize)> =
        module.kernel("reduce<float,256>").unwrap().typed().unwrap();
    let x = a.upload(&(0..n).map(|i| (i % 7) as f32).collect::<Vec<_>>()).unwrap();
    let mut sum = a.zeros(1).unwrap();
    // SAFETY: it reads n elements and updates one.
    let mut launch = |config| unsafe { a.launch(&reduce, config, (&x, &mut sum, n)) };
    launch(LaunchConfig::for_len(n)).unwrap();
    let error = refusal(launch(LaunchConfig::new(1, 512)));
    assert!(
        error.ends_with(
            "the block has 512 threads, but its registers or `__launch_bounds__` set a limit of 256"
        ),
        "{error}"
    );
    assert_eq!(a.download(&sum).unwrap(), [3_000_003.0]);

    let attributes = reduce.attributes().unwrap();
    assert_eq!((attributes.max_threads_per_block, attributes.static_shared_memory), (256, 1024));
    assert_eq!((attributes.local_memory, attributes.blocks_per_cluster), (0, None));
    assert!((4..=32).contains(&attributes.registers), "{attributes:?}");
    assert_eq!(reduce.suggested_block_size(0).unwrap(), 256);
    let error = refusal(reduce.suggested_block_size(1 << 20));
    assert!(error.contains("1048576 bytes of dynamic shared memory are over its limit"), "{error}");
}

#[test]
#[ignore = "needs a GPU"]
fn half_precision_rounds_as_it_should_on_gpu() {
    let source = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n__global__ void k(unsigned* out) {
        out[threadIdx.x] = __half_as_ushort(__hdiv(__uint2half_rn(threadIdx.x + 1), __float2half(3)));
        out[threadIdx.x + 3] = __bfloat16_as_ushort(__float2bfloat16((threadIdx.x + 1) / 3.0f));
    }";
    let rig = &Rig::new();
    let thirds = output(rig, &kernel(rig, source), LaunchConfig::new(1, 3), 6);
    assert_eq!(thirds, [0x3555, 0x3955, 0x3c00, 0x3eab, 0x3f2b, 0x3f80]);
}

#[test]
#[ignore = "needs a GPU"]
fn blocks_of_a_cluster_read_each_others_shared_memory_on_gpu() {
    let source = "#include <cooperative_groups.h>\n__global__ void FIXED k(unsigned* out) {
        __shared__ unsigned mine;
        auto cluster = cooperative_groups::this_cluster();
        mine = 100 + blockIdx.x;
        cluster.sync();
        out[blockIdx.x] = *cluster.map_shared_rank(&mine, (cluster.block_rank() + 1) % cluster.num_blocks());
        cluster.sync();
    }";
    let rig = &Rig::new();
    assert_eq!(rig.device.supports(Ability::Clusters), Ok(()), "this test needs sm_90");
    let free = kernel(rig, &source.replace("FIXED", ""));
    let config = LaunchConfig::new(8, 1).blocks_per_cluster(4);
    for config in [config, config.cooperative(true).priority(-1)] {
        assert_eq!(output(rig, &free, config, 8), [101, 102, 103, 100, 105, 106, 107, 104]);
    }
    let most = rig.device.limits().unwrap().multiprocessors
        * free.blocks_per_multiprocessor(config).unwrap()
        / 4;
    assert!((1..=most).contains(&free.clusters_per_device(config).unwrap()));
    free.allow_large_clusters().unwrap();
    assert_eq!(
        output(rig, &free, LaunchConfig::new(10, 1).blocks_per_cluster(10), 10)[8..],
        [109, 100]
    );

    let fixed = kernel(rig, &source.replace("FIXED", "__cluster_dims__(2, 1, 1)"));
    assert_eq!(fixed.attributes().unwrap().blocks_per_cluster, Some(Dim3::from(2)));
    assert_eq!(output(rig, &fixed, LaunchConfig::new(4, 1), 4), [101, 100, 103, 102]);
    // SAFETY: the launch does not happen.
    let error = refusal(unsafe { rig.a.launch(&fixed, config, (0_u64,)) });
    assert!(
        error.ends_with("the cluster is 4 x 1 x 1, but `__cluster_dims__` fixes it at 2 x 1 x 1"),
        "{error}"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_cooperative_grid_synchronizes_on_gpu() {
    let source = "#include <cooperative_groups.h>\n__global__ void k(unsigned* out) {
        if (blockIdx.x == 0) __nanosleep(500000);
        atomicAdd(out, 1);
        cooperative_groups::this_grid().sync();
        if (threadIdx.x == 0) out[1 + blockIdx.x] = atomicAdd(out, 0);
    }";
    let rig = &Rig::new();
    let blocks = rig.device.limits().unwrap().multiprocessors;
    let seen = output(
        rig,
        &kernel(rig, source),
        LaunchConfig::new(blocks, 64).cooperative(true),
        1 + blocks as usize,
    );
    assert_eq!(seen, vec![blocks * 64; 1 + blocks as usize]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_block_uses_200_kb_of_shared_memory_on_gpu() {
    let source = "__global__ void k(unsigned* out) {
        extern __shared__ unsigned tile[];
        for (int i = threadIdx.x; i < 51200; i += blockDim.x) tile[i] = i;
        __syncthreads();
        for (int i = threadIdx.x; i < 51200; i += blockDim.x) out[i] = tile[51199 - i];
    }";
    let rig = &Rig::new();
    let (kernel, config) =
        (kernel(rig, source), LaunchConfig::new(1, 256).shared_memory(200 << 10));
    kernel.allow_shared_memory(200 << 10).unwrap();
    assert_eq!(kernel.blocks_per_multiprocessor(config).unwrap(), 1);
    assert!(output(rig, &kernel, config, 51200).into_iter().eq((0..51200).rev()));
}

#[test]
#[ignore = "needs a GPU"]
fn a_dependent_launch_sees_the_result_of_the_kernel_before_on_gpu() {
    let source = r#"__global__ void k(unsigned* out) {
        asm volatile("griddepcontrol.launch_dependents;");
        asm volatile("griddepcontrol.wait;" ::: "memory");
        unsigned before = *(volatile unsigned*)out;
        __nanosleep(100000);
        *out = 2 * before + 1;
    }"#;
    let rig = &Rig::new();
    let (kernel, mut out) = (kernel(rig, source), rig.a.zeros::<u32>(1).unwrap());
    for _ in 0..10 {
        // SAFETY: it updates one element, and only after it has waited.
        unsafe { rig.a.launch(&kernel, one_thread().programmatic_dependency(), (&mut out,)) }
            .unwrap();
    }
    assert_eq!(rig.a.download(&out).unwrap(), [1023]);
}
