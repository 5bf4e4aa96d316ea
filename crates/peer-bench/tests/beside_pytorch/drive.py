"""Runs steps of the beside_pytorch library while PyTorch captures or synchronizes.

    LIBRARY capture MODE same|other STEPS   prints each step that a capture survives
    LIBRARY synchronize ROUNDS              prints how many rounds succeeded
"""

import ctypes
import faulthandler
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import torch

# A deadlock ends the process, with each thread's stack.
faulthandler.dump_traceback_later(90, exit=True)

# A call through CDLL lets other Python threads run.
run_step = ctypes.CDLL(sys.argv[1]).run_step
run_step.restype, run_step.argtypes = ctypes.c_bool, [ctypes.c_char_p]


def capture_around(step, mode, thread):
    x = torch.zeros(4, dtype=torch.int64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode=mode):
        y = x * 3
        if thread == "same":
            succeeded = run_step(step.encode())
        else:
            with ThreadPoolExecutor(1) as executor:
                succeeded = executor.submit(run_step, step.encode()).result()
        # What the library leaves to a thread of its own happens during the capture too.
        time.sleep(0.03)
        z = y + 1
    assert succeeded, "the capture survived, but the step failed"
    for values in [1, 2, 3, 4], [10, 0, -5, 7]:
        x.copy_(torch.tensor(values))
        graph.replay()
        assert z.tolist() == [3 * value + 1 for value in values], z


def capture(mode, thread, steps):
    # PyTorch's kernels are loaded before any capture.
    assert (torch.ones(4, dtype=torch.int64, device="cuda") * 3 + 1).tolist() == [4] * 4
    for step in steps.split():
        try:
            capture_around(step, mode, thread)
            print(step, end=" ", flush=True)
        except Exception:
            print(f"{step} failed:", traceback.format_exc(), file=sys.stderr)
            # A capture that fails leaves its stream current.
            torch.cuda.set_stream(torch.cuda.default_stream())


def synchronize(rounds):
    counter, loops = torch.zeros(1, dtype=torch.int64, device="cuda"), 0
    with ThreadPoolExecutor(2) as executor:
        futures = [executor.submit(run_step, b"give_back") for _ in range(int(rounds))]
        while not all(future.done() for future in futures):
            counter += 1
            # A kernel of about 0.1 ms, so that most of the loop's time is spent in the wait.
            torch.cuda._sleep(200_000)
            torch.cuda.synchronize()
            loops += 1
    assert counter.item() == loops > 0, (counter, loops)
    print(sum(future.result() for future in futures), "of", rounds, "rounds gave memory back")


{"capture": capture, "synchronize": synchronize}[sys.argv[2]](*sys.argv[3:])
