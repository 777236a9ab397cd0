"""What the server's tests share: tiny checkpoints, and a server on a free port of loopback."""

import http.client
import json
import os
import random
import re
import signal
import struct
import subprocess
import tempfile
import time
import unittest
from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

BUILD = Path(os.environ.get("TEGULA_BUILD", Path(__file__).parents[2] / "build"))
TOKENIZER = Path(__file__).parent / "text/qwen/tokenizer.json"
WIDTH, ROWS, PATIENCE = 16, 512, 120
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"

# What the scripted model says, a token at a time. With thinking off it says z for ever.
CALL = '\n{"name": "weather", "arguments": {"city": "Zürich"}}\n'
SCRIPT = ["<think>", "\nA plan.\n", "</think>", "\n\nHello wor", "ld.\n"]
SCRIPT += ["<tool_call>", CALL, "</tool_call>", "<|im_end|>"]

Json = dict[str, Any]


def save(folder: Path, tokenizer: Json, values: Callable[[str, int], list[float]]) -> None:
    shapes = {"model.embed_tokens": [ROWS, WIDTH], "lm_head": [ROWS, WIDTH], "model.norm": [WIDTH]}
    for name in ("input_layernorm", "post_attention_layernorm"):
        shapes[f"model.layers.0.{name}"] = [WIDTH]
    for name in [f"self_attn.{x}" for x in "qkvo"] + ["mlp.gate", "mlp.up", "mlp.down"]:
        shapes[f"model.layers.0.{name}_proj"] = [WIDTH, WIDTH]
    header, data = {}, b""
    for name, shape in shapes.items():
        part = array("f", values(name, shape[0] * WIDTH ** (len(shape) - 1))).tobytes()
        offsets = [len(data), len(data) + len(part)]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += part
    text = json.dumps(header).encode()
    config = {
        "model_type": "llama",
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "vocab_size": ROWS,
        "max_position_embeddings": 1 << 17,
    }
    folder.mkdir()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


def save_random(folder: Path) -> None:
    draws = random.Random(1)
    tokenizer = json.loads(TOKENIZER.read_text())
    save(folder, tokenizer, lambda _, count: [draws.gauss(0, 0.7) for _ in range(count)])


def save_chain(folder: Path, pieces: Sequence[str]) -> None:
    """Its layer is all zeros, so each token follows from the one before: as in `pieces`, or else z.

    After ! comes NaN.
    """
    tokenizer = json.loads(TOKENIZER.read_text())
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    for piece in pieces:
        if piece not in ids:
            ids[piece] = added[-1]["id"] + 1
            added.append({"id": ids[piece], "content": piece, "special": False})
    embedding = [float(i % WIDTH == 0) for i in range(ROWS * WIDTH)]
    head = [0.0] * (ROWS * WIDTH)
    head[ids["z"] * WIDTH] = 1
    embedding[ids["!"] * WIDTH] = float("nan")
    for axis, (before, after) in enumerate(pairwise(ids[piece] for piece in pieces), 1):
        embedding[before * WIDTH] = 0
        embedding[before * WIDTH + axis] = head[after * WIDTH + axis] = 1
    given = {"model.embed_tokens": embedding, "lm_head": head, "model.norm": [1.0] * WIDTH}
    save(folder, tokenizer, lambda name, count: given.get(name, [0.0] * count))


def save_scripted(folder: Path) -> None:
    save_chain(folder, ["Ċ", *SCRIPT])


def checkpoint(write: Callable[[Path], None]) -> Path:
    """A folder named tiny, which lasts as long as the module's tests."""
    scratch = tempfile.TemporaryDirectory()
    unittest.addModuleCleanup(scratch.cleanup)
    write(Path(scratch.name) / "tiny")
    return Path(scratch.name) / "tiny"


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def events(response: http.client.HTTPResponse) -> Iterator[Json]:
    for line in response:
        if line.startswith(b"data: {"):
            yield json.loads(line[len("data: ") :])


class Server:
    def __init__(self, folder: Path, *options: str, key: str = "") -> None:
        command = [str(BUILD / "bin/tegula-qwen"), "--model", str(folder), "--serve", "--port", "0"]
        command += [*options, *(["--api-key", key] if key else [])]
        environment = {name: v for name, v in os.environ.items() if name != "TEGULA_API_KEY"}
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)
        assert self.process.stderr
        self.log = ""
        for line in self.process.stderr:
            self.log += line
            if found := re.search(r"at (http://127\.0\.0\.1:(\d+)/v1)", line):
                self.url, self.port = found[1], int(found[2])
                return
        raise AssertionError(self.log)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self, is_signalled: bool = False) -> None:
        try:
            if not is_signalled:
                self.process.send_signal(signal.SIGTERM)
            self.log += self.process.communicate(timeout=PATIENCE)[1]
        finally:
            self.process.kill()
        assert self.process.returncode == 0, self.log

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def send(self, path: str, body: Json | bytes | None = None) -> http.client.HTTPConnection:
        connection = self.connect()
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, self.headers)
        return connection

    def fetch(self, path: str, body: Json | bytes | None = None) -> tuple[int, bytes]:
        connection = self.send(path, body)
        try:
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def ask(self, path: str, body: Json | bytes | None = None) -> tuple[int, Json]:
        status, data = self.fetch(path, body)
        return status, json.loads(data)

    def metric(self, name: str) -> float:
        found = re.search(rf"^tegula_{name} (\S+)$", self.fetch("/metrics")[1].decode(), re.M)
        assert found, name
        return float(found[1])

    def wait_until_idle(self) -> None:
        wait_until(lambda: self.metric("requests_running") + self.metric("requests_waiting") == 0)
        wait_until(lambda: self.metric("cache_free_pages") == self.metric("cache_pages"))
