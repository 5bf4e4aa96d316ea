"""Answers `count name numbers...` with the seconds that PyTorch takes for one such call."""

import functools
import sys
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F

# These are cuda-libs' defaults.
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.deterministic = True
torch.set_grad_enabled(False)


@functools.lru_cache(maxsize=1)
def work(name: str, *numbers: int) -> Callable[[], object]:
    if name == "attention":
        q, k, v = (torch.full(numbers, 0.5, device="cuda", dtype=torch.half) for _ in range(3))
        return lambda: F.scaled_dot_product_attention(q, k, v, is_causal=True)
    batch, channels, size, filters, taps, stride, groups, is_half = numbers

    def filled(*shape: int) -> torch.Tensor:
        tensor = torch.full(shape, 0.5, device="cuda")
        return tensor.half().contiguous(memory_format=torch.channels_last) if is_half else tensor

    x, w = filled(batch, channels, size, size), filled(filters, channels // groups, taps, taps)
    bias = filled(filters, 1, 1, 1).flatten()
    window = [stride] * 2, [taps // 2] * 2, [1, 1]
    dy = F.conv2d(x, w, None, *window, groups).fill_(0.5)
    backward = functools.partial(
        torch.ops.aten.convolution_backward, dy, x, w, None, *window, False, [0, 0], groups
    )
    return {
        "Forward": lambda: F.conv2d(x, w, None, *window, groups),
        "Relu": lambda: F.conv2d(x, w, bias, *window, groups).relu_(),
        "Silu": lambda: F.silu(F.conv2d(x, w, bias, *window, groups), inplace=True),
        "InputGradient": lambda: backward([True, False, False]),
        "FilterGradient": lambda: backward([False, True, False]),
    }[name]


wake_up = torch.zeros(1, device="cuda")
print("ready")
for line in sys.stdin:
    count, name, *numbers = line.split()
    call = work(name, *map(int, numbers))
    wake_up.zero_()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(int(count)):
        call()
    torch.cuda.synchronize()
    print((time.perf_counter() - start) / int(count))
