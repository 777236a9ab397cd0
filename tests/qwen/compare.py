"""Compares the engine's logits with those of Transformers, or records the tiny test models.

The reference is Transformers in f32. The engine passes if it lies no further from that than one
and a half times as far as Transformers in bf16 does.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SIZES = {"0.6B": (1024, 3072, 28, 16), "4B": (2560, 9728, 36, 32)}
RECORDED_TOKENS = 300


def random_model(config: Any, dtype: torch.dtype) -> Any:
    """A model whose every weight is random, the norms' too."""
    torch.manual_seed(0)
    with torch.device(DEVICE):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    for weight in model.parameters():
        if weight.dim() == 1:
            weight.uniform_(0.5, 1.5)
    return model.eval()


def qwen_of_size(size: str) -> Any:
    hidden, intermediate, layers, heads = SIZES[size]
    config = transformers.Qwen3Config(
        hidden_size=hidden,
        intermediate_size=intermediate,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=8,
        head_dim=128,
        vocab_size=151936,
        rope_theta=1e6,
        tie_word_embeddings=True,
    )
    return random_model(config, torch.bfloat16)


def logits_of(model: Any, tokens: list[int], rows: int) -> Any:
    """The logits after each of the last `rows` tokens."""
    output = model(torch.tensor([tokens], device=DEVICE), logits_to_keep=rows, use_cache=False)
    return output.logits[0].float().cpu().numpy()


def record() -> None:
    """Writes the models that test_model.c reads, with the f32 logits of its tokens."""
    shared: dict[str, Any] = {
        "hidden_size": 48,
        "intermediate_size": 40,
        "num_hidden_layers": 2,
        "vocab_size": 50,
        "max_position_embeddings": 320,
        "initializer_range": 0.15,
    }
    qwen = transformers.Qwen3Config(
        num_attention_heads=4, num_key_value_heads=2, head_dim=32, rope_theta=1e6, **shared
    )
    llama = transformers.LlamaConfig(
        num_attention_heads=3, num_key_value_heads=1, tie_word_embeddings=True, **shared
    )
    tokens = [(i * i + 3 * i) // 2 % 47 for i in range(RECORDED_TOKENS)]
    for name, config, dtype, shard in [
        ("qwen", qwen, torch.bfloat16, "64KB"),
        ("llama", llama, torch.float32, "1GB"),
    ]:
        folder = Path(__file__).parent / "recorded" / name
        model = random_model(config, dtype)
        model.save_pretrained(folder, max_shard_size=shard)
        logits_of(model.float(), tokens, RECORDED_TOKENS).tofile(folder / "logits.f32")


def agrees(model: Any, folder: str, program: str, prompts: list[int], steps: int) -> bool:
    vocabulary = model.config.vocab_size
    generator = np.random.default_rng(0)
    runs = [generator.integers(vocabulary, size=prompt + steps).tolist() for prompt in prompts]
    request = "".join(f"{len(run) - steps} {len(run)} {' '.join(map(str, run))}\n" for run in runs)
    output = subprocess.run(
        [program, folder], input=request.encode(), stdout=subprocess.PIPE, check=True
    ).stdout
    ours = np.frombuffer(output, np.float32).reshape(len(runs), steps + 1, vocabulary)
    rounded = [logits_of(model, run, steps + 1) for run in runs]
    exact = [logits_of(model.float(), run, steps + 1) for run in runs]

    passed = True
    for prompt, engine, peer, reference in zip(prompts, ours, rounded, exact, strict=True):
        error, peer_error = (
            np.sqrt(np.mean((x - reference) ** 2, axis=1) / np.mean(reference**2, axis=1)).max()
            for x in (engine, peer)
        )
        same = np.sum(engine.argmax(axis=1) == reference.argmax(axis=1))
        print(
            f"prompt {prompt}, {steps} steps: worst relative RMS error {error:.5f}, "
            f"Transformers in bf16 {peer_error:.5f}; same best token {same} of {steps + 1} times"
        )
        passed &= bool(error <= 1.5 * peer_error)
    return passed


def time_peer(model: Any, steps: int) -> None:
    prompt = torch.arange(18, device=DEVICE)[None]
    for dtype in (torch.bfloat16, torch.float32):
        model.to(dtype)
        times = []
        for count in (1, 1, 1 + steps):  # the first warms up; the second is the prefill alone
            start = time.perf_counter()
            model.generate(prompt, min_new_tokens=count, max_new_tokens=count, do_sample=False)
            times.append(time.perf_counter() - start)
        print(
            f"Transformers in {dtype}: prefill of 18 tokens {times[1] * 1e3:.1f} ms, "
            f"decode {steps / (times[2] - times[1]):.1f} tokens/s"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", help="a Hugging Face folder")
    source.add_argument("--size", choices=SIZES, help="a Qwen3 with random weights")
    source.add_argument("--record", action="store_true", help="rewrite the tiny test models")
    parser.add_argument("--program", default="build/bin/qwen_logits")
    parser.add_argument("--prompts", type=int, nargs="+", default=[18])
    parser.add_argument("--steps", type=int, default=64)
    parser.add_argument("--time", action="store_true", help="only time Transformers' decoding")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    if options.record:
        record()
        return 0
    if options.model:
        load = transformers.AutoModelForCausalLM.from_pretrained
        model = load(options.model, dtype=torch.bfloat16).to(DEVICE)
    else:
        model = qwen_of_size(options.size)
    if options.time:
        time_peer(model, options.steps)
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        if options.size:
            model.save_pretrained(scratch, max_shard_size="4GB")
        folder = options.model or scratch
        return 0 if agrees(model, folder, options.program, options.prompts, options.steps) else 1


if __name__ == "__main__":
    sys.exit(main())
