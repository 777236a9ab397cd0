"""Records the tiny checkpoints of test_formats.c, each saved by its makers' tools.

    record_formats.py LLAMA_CPP_SOURCE LLAMA_QUANTIZE

Beside each go the logits of Transformers in f32, on the weights that those tools dequantise. It
needs that source's gguf-py on PYTHONPATH, and:

    pip install transformers accelerate sentencepiece && pip install --no-deps autoawq
"""

import functools
import importlib
import importlib.util
import json
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import gguf
import torch
import transformers
from compare import logits_of, random_model
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

HERE = Path(__file__).resolve().parent
RECORDED = HERE / "recorded"
TOKENS = [(i * i + 3 * i) // 2 % 47 for i in range(72)]
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 = YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "norm_topk_prob": True}


def tiny(family: str, dtype: torch.dtype, hidden: int, inner: int, **options: Any) -> Any:
    settings = {
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 32,
        "vocab_size": 50,
        "max_position_embeddings": 256,
        "initializer_range": hidden**-0.5,
        "moe_intermediate_size" if family == "qwen3_moe" else "intermediate_size": inner,
    }
    config = transformers.AutoConfig.for_model(family, hidden_size=hidden, **settings | options)
    return random_model(config, dtype)


def finish(model: Any, name: str) -> None:
    logits_of(model.float(), TOKENS, len(TOKENS)).tofile(RECORDED / f"{name}.f32")


def record_folder(model: Any, name: str) -> None:
    model.save_pretrained(RECORDED / name)
    finish(model, name)


def record_quantized(model: Any, name: str, settings: dict[str, Any], quantize: Any) -> None:
    """`quantize` gives a layer's tensors, and leaves their values in it."""
    tensors = {key: value.clone() for key, value in model.state_dict().items()}
    for path, layer in model.model.named_modules(prefix="model"):
        if isinstance(layer, torch.nn.Linear):
            del tensors[f"{path}.weight"]
            tensors |= {f"{path}.{key}": value for key, value in quantize(layer).items()}
    (RECORDED / name).mkdir(exist_ok=True)
    save_file(tensors, RECORDED / name / "model.safetensors")
    config = model.config.to_diff_dict() | {"quantization_config": settings}
    (RECORDED / name / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    finish(model, name)


@functools.cache
def import_awq() -> Any:
    """Skips the package's own start, which imports every model that it knows."""
    root = Path(importlib.util.find_spec("awq").origin).parent
    for package in ("", "modules/linear"):
        name = "/".join(filter(None, ["awq", package])).replace("/", ".")
        sys.modules[name] = mock.Mock(__path__=[str(root / package)], __spec__=None)
    return importlib.import_module("awq.modules.linear.gemm")


def as_awq(layer: Any) -> dict[str, Any]:
    awq, group = import_awq(), 128
    groups = layer.weight.float().reshape(layer.out_features, -1, group)
    scales = (groups.amax(2) - groups.amin(2)) / 14  # a code to spare, as zeros are rounded
    zeros = torch.ceil(-groups.amin(2) / scales)
    packed = awq.WQLinear_GEMM.from_linear(
        layer, 4, group, scales=scales.T.contiguous(), zeros=zeros.T.contiguous()
    )
    layer.weight.copy_(
        awq.dequantize_gemm(packed.qweight, packed.qzeros, packed.scales, 4, group).T
    )
    return dict(packed.state_dict())


def as_fp8(layer: Any) -> dict[str, Any]:
    owner = SimpleNamespace(quantization_config=transformers.FineGrainedFP8Config())
    uneven = torch.rand(layer.out_features // 128, layer.in_features // 128) + 0.5
    weight = layer.weight * torch.kron(uneven, torch.ones(128, 128))
    tensors = Fp8Quantize(owner)._quantize_one("a.weight", weight)
    layer.weight.data = Fp8Dequantize(owner)._dequantize_one(*tensors.values())
    return {key[2:]: value for key, value in tensors.items()}


def convert(folder: Path, output: Path, splitting: str, *options: str) -> None:
    """The converter knows only published tokenizers, so it is told how this one splits text."""
    script = Path(sys.argv[1]) / "convert_hf_to_gguf.py"
    with mock.patch.object(sys, "path", [str(script.parent), *sys.path]):
        text_model = importlib.import_module("conversion.base").TextModel
        arguments = ["", str(folder), "--outfile", str(output), "--model-name", "tiny", *options]
        with (
            mock.patch.object(text_model, "get_vocab_base_pre", return_value=splitting),
            mock.patch.object(sys, "argv", arguments),
        ):
            runpy.run_path(str(script), run_name="__main__")


def save_tokenizer(folder: Path) -> None:
    letters = [*"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRS\u0120", "ab"]
    tokenizer = Tokenizer(models.BPE({text: i for i, text in enumerate(letters)}, [("a", "b")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)


def take_weights(model: Any, path: Path) -> None:
    """Gives the model the file's values of its matrices."""
    reader = gguf.GGUFReader(path)
    found = {t.name: torch.tensor(gguf.dequantize(t.data, t.tensor_type)) for t in reader.tensors}
    print(path.name, {t.name: t.tensor_type.name for t in reader.tensors if len(t.shape) > 1})
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3MOE, model.config.num_hidden_layers)
    dense = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, model.config.num_hidden_layers)
    for key, weight in model.float().named_parameters():
        if ".experts." in key:
            parts = ["gate", "up"] if "gate_up" in key else ["down"]
            layer = key.split(".")[2]
            weight.copy_(torch.cat([found[f"blk.{layer}.ffn_{p}_exps.weight"] for p in parts], 1))
        elif weight.dim() == 2:
            value = found[dense.get_name(key, [".weight"]) or names.get_name(key, [".weight"])]
            if model.config.model_type == "llama" and ("q_proj" in key or "k_proj" in key):
                value = value.reshape(-1, 16, 2, value.shape[1]).transpose(1, 2)
            weight.copy_(value.reshape(weight.shape))


def record_gguf(model: Any, name: str, form: str, **types: str) -> None:
    output = RECORDED / f"{name}.gguf"
    with tempfile.TemporaryDirectory() as scratch:
        whole = Path(scratch) / "whole.gguf"
        model.save_pretrained(scratch)
        save_tokenizer(Path(scratch))
        convert(Path(scratch), whole, "qwen2", "--outtype", "f32")
        options = [word for pair in types.items() for word in ("--tensor-type", "=".join(pair))]
        subprocess.run(
            [sys.argv[2], *options, whole, output, form], check=True, capture_output=True
        )
    take_weights(model, output)
    finish(model, name)


def record_vocabulary(style: str, family: str, splitting: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for file in (HERE / "text" / style).glob("tokenizer*.json"):
            shutil.copy(file, scratch)
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(scratch)
        tokenizer.save_pretrained(scratch)
        tiny(family, torch.float32, 32, 32, vocab_size=512).save_pretrained(scratch)
        convert(Path(scratch), HERE / "text" / style / "vocabulary.gguf", splitting, "--vocab-only")


def main() -> None:
    torch.set_grad_enabled(False)
    f32, bf16 = torch.float32, torch.bfloat16
    small = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
    four = small | {"num_attention_heads": 8, "num_key_value_heads": 4}
    record_folder(tiny("qwen2", f32, 16, 24, rope_parameters=dict(YARN), **four), "qwen2-yarn")
    record_folder(tiny("llama", f32, 32, 24, rope_parameters=dict(LLAMA3)), "llama3")
    loose = EXPERTS | {"norm_topk_prob": False, "num_hidden_layers": 2}
    record_folder(tiny("qwen3_moe", f32, 24, 8, **loose, **small), "experts")

    awq = {"quant_method": "awq", "bits": 4, "group_size": 128, "zero_point": True}
    model = tiny("qwen3", torch.float16, 128, 256, num_attention_heads=8, num_key_value_heads=2)
    record_quantized(model, "awq", awq | {"version": "gemm"}, as_awq)
    fp8 = transformers.FineGrainedFP8Config().to_dict()
    model = tiny("qwen3", bf16, 128, 256, num_attention_heads=1, head_dim=128)
    record_quantized(model, "fp8", fp8, as_fp8)

    record_gguf(tiny("qwen3", bf16, 256, 256, tie_word_embeddings=True), "q4_k_m", "Q4_K_M")
    model = tiny("llama", bf16, 256, 64, rope_parameters=dict(LLAMA3), num_key_value_heads=2)
    rest = {"attn_output": "q4_1", "ffn_gate": "q4_0", "ffn_up": "q5_0", "ffn_down": "q5_1"}
    record_gguf(model, "llama3-mixed", "Q5_K_S", attn_v="q8_0", **rest)
    model = tiny("qwen2", bf16, 32, 32, rope_parameters=dict(YARN), **small)
    record_gguf(model, "qwen2-f16", "Q8_0", attn_q="f16", ffn_down="bf16")
    record_gguf(tiny("qwen3_moe", bf16, 64, 64, **EXPERTS, **small), "experts-q8_0", "Q8_0")
    record_vocabulary("qwen", "qwen3", "qwen2")
    record_vocabulary("smol", "llama", "smollm")
    record_vocabulary("llama3", "llama", "llama-bpe")


if __name__ == "__main__":
    main()
