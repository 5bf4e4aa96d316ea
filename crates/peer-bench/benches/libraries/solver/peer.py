"""Answers `count library name order` with the seconds that one such call takes, in float64."""

import functools
import sys
import time
from collections.abc import Callable

import cupy
import cupyx.scipy.linalg
import torch


@functools.lru_cache(maxsize=2)
def work(library: str, name: str, order: int) -> Callable[[], object]:
    noise = torch.rand(order, order, device="cuda", dtype=torch.double) - 0.5
    a = noise.tril() + noise.tril(-1).T + order * torch.eye(order, device="cuda")
    if library == "CuPy" and name == "Solve":
        factors = cupyx.scipy.linalg.lu_factor(cupy.asarray(a), check_finite=False)
        b = cupy.asarray(a[:, :1].clone())
        return functools.partial(cupyx.scipy.linalg.lu_solve, factors, b, check_finite=False)
    if library == "CuPy":
        return functools.partial(cupy.linalg.svd, cupy.asarray(a), full_matrices=False)
    if name == "Solve":
        return functools.partial(torch.linalg.lu_solve, *torch.linalg.lu_factor(a), a[:, :1].clone())
    # geqrf reads no status, so it is made to wait as the others do.
    return {
        "Lu": lambda: torch.linalg.lu_factor(a),
        "Cholesky": lambda: torch.linalg.cholesky(a),
        "Qr": lambda: (torch.geqrf(a), torch.cuda.synchronize()),
        "Eigh": lambda: torch.linalg.eigh(a),
        "Svd": lambda: torch.linalg.svd(a, full_matrices=False),
    }[name]


wake_up = torch.zeros(1, device="cuda")
print("ready")
for line in sys.stdin:
    count, library, name, order = line.split()
    call = work(library, name, int(order))
    wake_up.zero_()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(int(count)):
        call()
    torch.cuda.synchronize()
    print((time.perf_counter() - start) / int(count))
