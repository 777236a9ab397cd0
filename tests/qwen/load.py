"""Times tegula-qwen --serve through HTTP, with only Python's own library.

It starts the server on loopback with the options after `--`. At each load, that many clients send
requests of seeded lengths, each as soon as its last is answered.

usage: load.py -- --model tests/qwen/text/qwen --size 14B
"""

import argparse
import asyncio
import json
import random
import re
import statistics
import subprocess
import time
from dataclasses import dataclass, field
from itertools import pairwise

PROMPT, REPLY, IDS = 220, 200, 400


@dataclass
class Request:
    prompt: list[int]
    length: int
    start: float = 0
    arrivals: list[float] = field(default_factory=list)


def make_request(draws: random.Random) -> Request:
    """Lengths are uniform, from a tenth of their mean to 1.9 times it."""
    prompt, reply = (draws.randint(mean // 10, mean * 19 // 10) for mean in (PROMPT, REPLY))
    return Request(draws.choices(range(IDS), k=prompt), reply)


async def send(port: int, request: Request) -> None:
    settings = {"temperature": 0.6, "top_k": 20, "top_p": 0.95, "ignore_eos": True}
    options = {"stream": True, "stream_options": {"include_usage": True}}
    body = json.dumps({"prompt": request.prompt, "max_tokens": request.length} | settings | options)
    request.start = time.perf_counter()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(
        f"POST /v1/completions HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    last = b""
    async for line in reader:
        if b'"finish_reason":null' in line:
            request.arrivals.append(time.perf_counter())
        elif line.startswith(b"data: {") or line.startswith(b"{"):
            last = line
    writer.close()
    if f'"completion_tokens":{request.length},'.encode() not in last:
        raise RuntimeError(f"a reply was cut short: {last!r}")


async def run(port: int, requests: list[Request], clients: int) -> None:
    queue = iter(requests)

    async def client() -> None:
        for request in queue:
            await send(port, request)

    await asyncio.gather(*(client() for _ in range(clients)))


def spread(seconds: list[float]) -> str:
    high = statistics.quantiles(seconds, n=100, method="inclusive")[98]
    return f"{1e3 * statistics.median(seconds):9.1f} {1e3 * high:8.1f}"


def measure(port: int, clients: int, count: int) -> None:
    draws = random.Random(clients)
    requests = [make_request(draws) for _ in range(count)]
    start = time.perf_counter()
    asyncio.run(run(port, requests, clients))
    rate = sum(request.length for request in requests) / (time.perf_counter() - start)
    firsts = [request.arrivals[0] - request.start for request in requests]
    gaps = [b - a for request in requests for a, b in pairwise(request.arrivals)]
    print(f"{clients:7} {count:9} {rate:9.0f}   {spread(firsts)}   {spread(gaps)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--program", default="build/bin/tegula-qwen")
    parser.add_argument("--loads", type=int, nargs="+", default=[8, 64, 256])
    parser.add_argument("--requests", type=int, nargs="+", default=[8, 128, 1000], help="at each")
    parser.add_argument("options", nargs="+")
    arguments = parser.parse_args()
    command = [arguments.program, "--serve", "--port", "0", *arguments.options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        try:
            for line in server.stderr:
                print(line, end="")
                if found := re.search(r"http://127\.0\.0\.1:(\d+)/v1", line):
                    print("                              first token, ms   between tokens, ms")
                    print("clients  requests  tokens/s      median      99%      median      99%")
                    for clients, count in zip(arguments.loads, arguments.requests, strict=True):
                        measure(int(found[1]), clients, count)
                    break
        finally:
            server.terminate()
    raise SystemExit(server.returncode)


if __name__ == "__main__":
    main()
