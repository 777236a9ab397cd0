"""The differentiable functions and the optimiser, beside PyTorch's own."""

import copy
import os
import runpy
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

from libraries import DEVICES, needs_torch, needs_transformers, np, optional, torch

import tegula

if torch:
    import tegula.torch as ops

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "train.py"


def rotated(x: Any, theta: float) -> Any:
    length, half = x.shape[-2], x.shape[-1] // 2
    angles = torch.outer(torch.arange(length), theta ** -(torch.arange(half) / half)).to(x.device)
    first, second = x.split(half, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat((first * cos - second * sin, second * cos + first * sin), -1)


@needs_torch
class Functions(unittest.TestCase):
    def agrees(self, ours: Callable[..., Any], theirs: Callable[..., Any], *shapes: Any) -> None:
        """In the result and in every gradient."""
        for device in DEVICES:
            inputs = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
            got, wanted = ours(*inputs), theirs(*inputs)
            outer = torch.randn_like(wanted)
            torch.testing.assert_close(
                (got, torch.autograd.grad(got, inputs, outer)),
                (wanted, torch.autograd.grad(wanted, inputs, outer)),
                rtol=1e-3,
                atol=1e-4,
            )

    def test_norms(self) -> None:
        f = torch.nn.functional
        self.agrees(
            lambda x, w: ops.rms_norm(x, w, 0.5),
            lambda x, w: f.rms_norm(x, [50], w, 0.5),
            (2, 3, 50),
            50,
        )
        self.agrees(ops.layer_norm, lambda x, w, b: f.layer_norm(x, [50], w, b), (6, 50), 50, 50)

    def test_gates_broadcast(self) -> None:
        gelu = torch.nn.functional.gelu
        self.agrees(lambda g, x: ops.gated(g, x, "gelu"), lambda g, x: gelu(g) * x, (3, 50), 50)

    def test_rotary(self) -> None:
        self.agrees(lambda x: ops.rotary(x, theta=99), lambda x: rotated(x, 99), (2, 3, 9, 16))

    def test_attention(self) -> None:
        attend = torch.nn.functional.scaled_dot_product_attention
        self.agrees(
            lambda q, k, v: ops.attention(q.transpose(1, 2), k, v, causal=True, scale=0.3),
            lambda q, k, v: attend(
                q.transpose(1, 2), k, v, is_causal=True, scale=0.3, enable_gqa=True
            ),
            (2, 70, 4, 16),
            *[(2, 2, 70, 16)] * 2,
        )

    def test_attention_follows_autocast(self) -> None:
        x = torch.randn(1, 1, 4, 16)
        with torch.autocast("cpu", torch.bfloat16):
            self.assertEqual(ops.attention(x, x, x.bfloat16()).dtype, torch.bfloat16)

    def test_cross_entropy(self) -> None:
        labels = torch.tensor([[49, -100, 0], [3, 3, -100]])
        theirs = torch.nn.functional.cross_entropy
        reductions: Any = ("mean", "sum", "none")
        for how in reductions:
            self.agrees(
                lambda x, r=how: ops.cross_entropy(
                    x, labels.to(x.device), reduction=r, smoothing=0.1
                ),
                lambda x, r=how: theirs(
                    x.mT, labels.to(x.device), reduction=r, label_smoothing=0.1
                ),
                (2, 3, 50),
            )
        with self.assertRaisesRegex(tegula.InvalidError, "'labels'"):
            ops.cross_entropy(torch.ones(3, 2, 50), labels)

    def test_all_of_them_compile_as_one_graph(self) -> None:
        def block(x: Any, weight: Any) -> Any:
            y = ops.rotary(ops.layer_norm(ops.rms_norm(x, weight), weight, weight * 2))
            y = ops.gated(ops.attention(y, y * 2, x, causal=True), x)
            return ops.cross_entropy(y, torch.ones_like(y[..., 0], dtype=torch.long))

        compiled = torch.compile(block, fullgraph=True, backend="aot_eager")
        self.agrees(compiled, block, (1, 2, 9, 16), 16)

    def test_a_second_derivative_is_refused(self) -> None:
        x = torch.randn(4, requires_grad=True)
        (gradient,) = torch.autograd.grad(ops.gated(x, x).square().sum(), x, create_graph=True)
        with self.assertRaisesRegex(RuntimeError, "once_differentiable"):
            gradient.sum().backward()

    def test_adamw_and_pytorchs_take_over_from_each_other(self) -> None:
        for device in DEVICES:
            start = [torch.randn(shape, device=device) for shape in ((), (3, 50))]
            ends = []
            for kinds in ([torch.optim.AdamW] * 3, [ops.AdamW, torch.optim.AdamW, ops.AdamW]):
                weights, state = [each.clone().requires_grad_() for each in start], None
                for kind in kinds:
                    optimizer = kind(weights, lr=0.1, betas=(0.8, 0.9), weight_decay=0.3)
                    if state:
                        optimizer.load_state_dict(copy.deepcopy(state))
                    for _ in range(2):
                        optimizer.zero_grad()
                        (weights[0] * weights[1].sin()).sum().backward()
                        optimizer.step()
                    state = optimizer.state_dict()
                ends.append(weights)
            torch.testing.assert_close(ends[0], ends[1], rtol=1e-3, atol=1e-4)


def save_small_model(folder: str) -> None:
    tokenizers, transformers = optional("tokenizers"), optional("transformers")
    transformers.logging.disable_progress_bar()
    letters = {chr(code): code for code in range(128)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(letters, []))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "head_dim": 16, "vocab_size": 256}
    counts = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    torch.manual_seed(0)
    config = transformers.Qwen3Config(**sizes, **counts, initializer_range=0.3)
    transformers.Qwen3ForCausalLM(config).save_pretrained(folder)


@needs_transformers
class Example(unittest.TestCase):
    def test_a_patched_model_follows_the_plain_one_alone_and_in_two_processes(self) -> None:
        example = runpy.run_path(str(EXAMPLE))

        def losses(*words: str) -> list[float]:
            return list(example["train"](example["parse_arguments"](words)))

        with tempfile.TemporaryDirectory() as folder:
            save_small_model(folder)
            words = [folder, str(EXAMPLE), "--length=32"]
            plain = losses(*words, "--plain", "--device=cpu")
            for device in DEVICES:
                np.testing.assert_allclose(losses(*words, f"--device={device}"), plain, rtol=1e-4)
            torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
            torchrun += [
                "--rdzv-backend=c10d",
                "--rdzv-endpoint=127.0.0.1:0",
                "--local-addr=127.0.0.1",
            ]
            result = subprocess.run(
                [*torchrun, str(EXAMPLE), *words, "--device=cpu"],
                env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
                capture_output=True,
                text=True,
            )
        self.assertEqual(result.returncode, 0, result.stderr)
        shared = [float(line.split()[-1]) for line in result.stdout.splitlines() if "step" in line]
        np.testing.assert_allclose(shared, plain, rtol=1e-4)
