"""Compares the program's logits with those of transformers, on seeded checkpoints.

    python3 logits.py PROGRAM

Prints the name of each comparison that passes, and every figure to stderr.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import LlamaConfig, LlamaForCausalLM
from transformers.utils import logging

NEW_TOKENS = 32
# The greatest error in f32, as a share of the greatest logit. A rotary frequency's last bit is worth about 1e-5.
F32_TOLERANCE = 5e-5

LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 256,
}


@dataclass
class Case:
    name: str
    stored: torch.dtype
    prompt_length: int
    rank_counts: list[int]
    config: dict[str, Any]
    shard_size: str = "1GB"
    as_transformers_4: bool = False


def heads(query: int, key_value: int, width: int) -> dict[str, Any]:
    return {"num_attention_heads": query, "num_key_value_heads": key_value, "head_dim": width}


CASES = [
    # In these two a position takes a multiple of 2 KiB of a layer's cache, on each rank. So the
    # captured step goes on into a new 2 MiB page at position 1,024. The first has unequal shares.
    Case("f32_sharded", torch.float32, 1008, [1, 2], heads(6, 3, 256) | {"rope_parameters": LLAMA3}, shard_size="2MB"),
    Case(
        "bf16_tied",
        torch.bfloat16,
        1008,
        [1, 2],
        heads(8, 4, 256) | {"rope_parameters": LLAMA3, "tie_word_embeddings": True},
        as_transformers_4=True,
    ),
    Case(
        "f16_odd_sizes",
        torch.float16,
        1,
        [1],
        heads(9, 3, 100)
        | {"hidden_size": 153, "intermediate_size": 333, "vocab_size": 1001}
        | {"rope_parameters": {"rope_type": "linear", "rope_theta": 1000.0, "factor": 4.0}},
    ),
]


def save_checkpoint(case: Case, folder: Path) -> None:
    sizes = {"vocab_size": 2000, "hidden_size": 240, "intermediate_size": 704, "num_hidden_layers": 2}
    model = LlamaForCausalLM(LlamaConfig(**sizes | case.config, eos_token_id=None))
    generator = torch.Generator().manual_seed(1)
    # The default weights are so small that attention is nearly uniform, which would hide its faults.
    for weight in model.parameters():
        mean, deviation = (1.0, 0.2) if weight.ndim == 1 else (0.0, 1.5 / weight.shape[1] ** 0.5)
        weight.data.normal_(mean, deviation, generator=generator)
    model.to(case.stored).save_pretrained(folder, max_shard_size=case.shard_size)
    config = json.loads((folder / "config.json").read_text())
    if case.as_transformers_4 and "rope_parameters" in config:
        config["rope_scaling"] = config.pop("rope_parameters")
        config["rope_theta"] = config["rope_scaling"].pop("rope_theta")
        (folder / "config.json").write_text(json.dumps(config))


def set_end_tokens(folder: Path, prompt: list[int]) -> list[int]:
    """Makes the last of transformers' new tokens one of two that end a sequence, and gives them all."""
    model = LlamaForCausalLM.from_pretrained(folder).cuda()
    text = model.generate(torch.tensor([prompt]).cuda(), max_new_tokens=NEW_TOKENS, do_sample=False)
    tokens: list[int] = text[0, len(prompt) :].tolist()
    tokens = tokens[: tokens.index(tokens[-1]) + 1]
    assert len(prompt) + len(tokens) > 1026, "the sequence must reach the cache's next page"
    unused = min(set(range(NEW_TOKENS + 1)) - set(tokens))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [unused, tokens[-1]]}))
    return tokens


def run_program(folder: Path, prompt: list[int], new_tokens: int, ranks: int) -> tuple[list[int], torch.Tensor]:
    path = folder / f"logits-{ranks}"
    options = [f"--new-tokens={new_tokens}", f"--ranks={ranks}", f"--logits={path}"]
    loopback = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
    command = [sys.argv[1], str(folder), *map(str, prompt), *options]
    result = subprocess.run(command, env=os.environ | loopback, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, f"{folder.name} on {ranks}: {result.stderr}"
    tokens = [int(token) for token in result.stdout.split()]
    return tokens, torch.from_numpy(np.fromfile(path, "<f4")).reshape(len(tokens), -1)


@torch.no_grad()
def logits_match(case: Case, folder: Path, prompt: list[int], tokens: list[int], ours: torch.Tensor) -> bool:
    def theirs(dtype: torch.dtype) -> torch.Tensor:
        model = LlamaForCausalLM.from_pretrained(folder, dtype=dtype).cuda()
        return model(torch.tensor([prompt + tokens[:-1]]).cuda()).logits[0, -len(tokens) :].float().cpu()

    exact = theirs(torch.float32)

    def error(logits: torch.Tensor) -> float:
        return float((logits - exact).abs().max() / exact.abs().max())

    # In 16 bits, ours must be no further from the f32 result than that of transformers is.
    limit = F32_TOLERANCE if case.stored == torch.float32 else error(theirs(case.stored))
    print(f"error {error(ours):.1e}, limit {limit:.1e}, {len(set(tokens))} distinct tokens", file=sys.stderr)
    return error(ours) <= limit and tokens == ours.argmax(1).tolist()


def main(root: Path) -> None:
    logging.disable_progress_bar()
    random = np.random.default_rng(2)
    with ThreadPoolExecutor() as pool:
        runs = []
        for case in CASES:
            folder, prompt = root / case.name, random.integers(1000, size=case.prompt_length).tolist()
            save_checkpoint(case, folder)
            # Only in f32 are the likeliest tokens sure to be the same.
            expected = set_end_tokens(folder, prompt) if case.stored == torch.float32 else None
            new_tokens = 2 * NEW_TOKENS if expected else NEW_TOKENS
            for ranks in case.rank_counts:
                runs.append((case, ranks, prompt, expected, pool.submit(run_program, folder, prompt, new_tokens, ranks)))

        for case, ranks, prompt, expected, run in runs:
            tokens, logits = run.result()
            assert tokens == expected if expected else len(tokens) == NEW_TOKENS, (case.name, tokens, expected)
            print(f"{case.name} on {ranks}: ", end="", file=sys.stderr)
            if logits_match(case, root / case.name, prompt, tokens, logits):
                print(f"{case.name}/{ranks}")


with tempfile.TemporaryDirectory() as temporary:
    main(Path(temporary))
