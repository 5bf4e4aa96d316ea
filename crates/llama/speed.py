"""Measures the program beside transformers: the time to load, and tokens a second.

    python3 speed.py PROGRAM FOLDER

If FOLDER does not exist, a seeded checkpoint with the shape of Llama 3.2 1B is saved there first.
"""

import argparse
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import torch
from transformers import LlamaConfig, LlamaForCausalLM
from transformers.generation.streamers import BaseStreamer
from transformers.utils import logging

ROUNDS = 3


@dataclass
class Timing:
    load_seconds: float
    prompt_seconds: float
    tokens_a_second: float


class Clock(BaseStreamer):
    """Notes when `generate` hands over the prompt, and then each new token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, value: torch.Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def save_checkpoint(folder: Path) -> None:
    config = LlamaConfig(
        vocab_size=128256,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=131072,
        tie_word_embeddings=True,
        eos_token_id=None,
    )
    torch.manual_seed(1)
    with torch.device("cuda"):
        LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(folder)


def time_ours(program: Path, folder: Path, prompt: list[int], new_tokens: int) -> Timing:
    command = [str(program.resolve()), str(folder), *map(str, prompt), f"--new-tokens={new_tokens}"]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    found = re.search(r"Loaded in (\S+) s.* in (\S+) s.* at (\S+) a second", report, re.DOTALL)
    if found is None:
        raise ValueError(f"the program reported no timing: {report}")
    return Timing(*map(float, found.groups()))


def time_theirs(folder: Path, prompt: list[int], new_tokens: int) -> Timing:
    start = time.perf_counter()
    model = LlamaForCausalLM.from_pretrained(folder, dtype="auto", device_map="cuda")
    torch.cuda.synchronize()
    load_seconds = time.perf_counter() - start
    clock = Clock()
    model.generate(torch.tensor([prompt]).cuda(), max_new_tokens=new_tokens, do_sample=False, streamer=clock)
    began, first, *later = clock.times
    return Timing(load_seconds, first - began, len(later) / (later[-1] - first))


def print_medians(name: str, timings: list[Timing]) -> None:
    load = median(timing.load_seconds for timing in timings)
    prompt = median(timing.prompt_seconds for timing in timings)
    rates = [timing.tokens_a_second for timing in timings]
    print(
        f"  {name:12} load {load:.2f} s, first token {prompt:.3f} s, "
        f"{median(rates):.0f} tokens a second ({min(rates):.0f} to {max(rates):.0f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--prompt-lengths", type=int, nargs="*", default=[128, 4096])
    parser.add_argument("--new-tokens", type=int, default=64)
    options = parser.parse_args()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    if not options.folder.exists():
        save_checkpoint(options.folder)

    for length in options.prompt_lengths:
        prompt = [index * 7 % 1000 for index in range(length)]
        ours, theirs = [], []
        for _ in range(ROUNDS):
            ours.append(time_ours(options.program, options.folder, prompt, options.new_tokens))
            theirs.append(time_theirs(options.folder, prompt, options.new_tokens))
        print(f"{torch.cuda.get_device_name()}, a prompt of {length} tokens:")
        print_medians("llama", ours)
        print_medians("transformers", theirs)


if __name__ == "__main__":
    main()
