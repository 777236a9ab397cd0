"""Trains a Llama or Qwen3 model of Transformers on a text, with Tegula's kernels.

Under torchrun, the processes share each batch by DistributedDataParallel.
"""

import argparse
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed
from transformers import AutoModelForCausalLM, AutoTokenizer

import tegula.torch as ops


def attend(layer: Any, theta: float, hidden_states: Tensor, **_: object) -> tuple[Tensor, None]:
    projections = (layer.q_proj, layer.k_proj, layer.v_proj)
    q, k, v = (each(hidden_states).unflatten(-1, (-1, layer.head_dim)) for each in projections)
    if hasattr(layer, "q_norm"):
        q, k = layer.q_norm(q), layer.k_norm(k)
    q, k = (ops.rotary(each.transpose(1, 2), theta=theta) for each in (q, k))
    o = ops.attention(q, k, v.transpose(1, 2), causal=True)
    return layer.o_proj(o.transpose(1, 2).flatten(2)), None


def gate(mlp: Any, x: Tensor) -> Tensor:
    return mlp.down_proj(ops.gated(mlp.gate_proj(x), mlp.up_proj(x)))


def next_token_loss(logits: Tensor, labels: Tensor, **_: object) -> Tensor:
    return ops.cross_entropy(logits, torch.nn.functional.pad(labels[:, 1:], (0, 1), value=-1))


def patch(model: Any) -> None:
    """For training on whole sequences: the model then takes no padding mask, and keeps no cache."""
    rope = getattr(model.config, "rope_parameters", None) or model.config.rope_scaling or {}
    if (
        model.config.model_type not in ("llama", "qwen3")
        or rope.get("rope_type", "default") != "default"
    ):
        raise ValueError("this example takes Llama and Qwen3 models whose rotary is not scaled")
    for layer in model.model.layers:
        theta = float(rope.get("rope_theta") or model.config.rope_theta)
        layer.self_attn.forward = partial(attend, layer.self_attn, theta)
        layer.mlp.forward = partial(gate, layer.mlp)
    for norm in model.modules():
        if type(norm).__name__.endswith("RMSNorm"):
            norm.forward = partial(ops.rms_norm, weight=norm.weight, epsilon=norm.variance_epsilon)
    model.loss_function = next_token_loss


def step(model: Any, optimizer: torch.optim.Optimizer, tokens: Tensor) -> Tensor:
    loss = model(input_ids=tokens, labels=tokens, use_cache=False).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


def parse_arguments(words: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a name on Hugging Face")
    parser.add_argument("text", type=Path)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch", type=int, default=2, help="sequences in a step, in all")
    parser.add_argument("--length", type=int, default=64, help="tokens in a sequence")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--plain", action="store_true", help="leaves the model unpatched")
    arguments = parser.parse_args(words)
    if arguments.batch % int(os.environ.get("WORLD_SIZE", 1)):
        parser.error("--batch must be a multiple of the count of processes")
    return arguments


def train(arguments: argparse.Namespace) -> Iterator[float]:
    """Gives each step's loss, over all the processes."""
    is_shared = distributed.is_initialized()
    rank, count = (distributed.get_rank(), distributed.get_world_size()) if is_shared else (0, 1)
    text = arguments.text.read_text(encoding="utf-8-sig")
    tokens = torch.tensor(
        AutoTokenizer.from_pretrained(arguments.model).encode(text, verbose=False)
    )
    model = AutoModelForCausalLM.from_pretrained(arguments.model).to(
        arguments.device, torch.float32
    )
    if not arguments.plain:
        patch(model)
    optimizer = (torch.optim.AdamW if arguments.plain else ops.AdamW)(model.parameters(), lr=1e-4)
    if is_shared:
        model = torch.nn.parallel.DistributedDataParallel(model)
    places = torch.arange(arguments.steps * arguments.batch * arguments.length) % len(tokens)
    for batch in tokens[places].view(arguments.steps, arguments.batch, arguments.length):
        loss = step(model, optimizer, batch[rank::count].to(arguments.device)) / count
        if is_shared:
            distributed.all_reduce(loss)
        yield loss.item()


def main() -> None:
    arguments = parse_arguments()
    if distributed.is_torchelastic_launched():
        if arguments.device == "cuda":
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group("nccl" if arguments.device == "cuda" else "gloo")
    for number, loss in enumerate(train(arguments), 1):
        if os.environ.get("RANK", "0") == "0":
            print(f"step {number}: {loss:.5f}", flush=True)
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
