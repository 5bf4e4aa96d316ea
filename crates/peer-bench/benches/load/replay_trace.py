"""Replays a trace of allocations through PyTorch's allocator.

The argument, `True` or `False`, says whether segments should be expandable. After printing `ready`,
it reads a step from each line: the bytes to allocate, then the numbers of the steps whose memory is
dropped first. It prints the peak of reserved bytes, and how many allocations were refused.
"""

import sys

import torch


def replay(steps: list[list[int]]) -> int:
    """Runs the steps, and returns how many were refused."""
    alive: dict[int, torch.Tensor] = {}
    refusals = 0
    for number, (size, *dropped) in enumerate(steps):
        for victim in dropped:
            alive.pop(victim, None)
        try:
            alive[number] = torch.empty(size, dtype=torch.uint8, device="cuda")
        except torch.cuda.OutOfMemoryError:
            refusals += 1
    return refusals


def main() -> None:
    print("ready", flush=True)
    steps = [[int(word) for word in line.split()] for line in sys.stdin]
    if not steps:
        sys.exit("There is no trace on the standard input.")
    refusals = replay(steps)
    is_expandable = any(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
    if str(is_expandable) != sys.argv[1]:
        sys.exit("PyTorch did not follow PYTORCH_CUDA_ALLOC_CONF.")
    print(torch.cuda.max_memory_reserved())
    print(refusals)


main()
