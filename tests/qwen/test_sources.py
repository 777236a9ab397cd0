"""How tegula-qwen finds, fetches and checks a model, and what it does with an unknown template."""

import json
import os
import shutil
import subprocess
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from serving import BUILD, CHAT, COMPLETIONS, PATIENCE, Server, save_scripted

HERE = Path(__file__).resolve().parent
PROGRAM, FETCH = BUILD / "bin/tegula-qwen", HERE.parents[1] / "scripts/fetch-model"
GGUF = HERE / "recorded/q4_k_m.gguf"


class Hub(BaseHTTPRequestHandler):
    """Serves the files of `server.root`, or ranges of them, and notes their names."""

    def do_GET(self):
        if self.headers.get("Authorization") != self.server.authorization:
            self.send_error(401)
            return
        file = self.server.root / self.path.split("/resolve/main/")[1]
        self.server.asked.append(file.name)
        data = file.read_bytes() if file.exists() else b""
        first, last = self.headers.get("Range", "=0-").split("=")[1].split("-")
        part = data[int(first) : int(last or len(data)) + 1]
        self.send_response((206 if "Range" in self.headers else 200) if data else 404)
        self.send_header("Content-Range", f"bytes {first}-{int(first) + len(part) - 1}/{len(data)}")
        self.send_header("Content-Length", len(part))
        self.end_headers()
        self.wfile.write(part)
        self.server.sent += len(part)

    def log_message(self, *_):
        pass


class Sources(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.root = Path(scratch.name)
        self.model = self.root / "tiny"
        save_scripted(self.model)
        kept = {name: value for name, value in os.environ.items() if "HUB_CACHE" not in name}
        self.environment = kept | {"HF_HOME": str(self.root), "no_proxy": "127.0.0.1"}
        self.environment.pop("HF_TOKEN", None)

    def expect(self, status, text, *command):
        done = subprocess.run(
            command, env=self.environment, text=True, capture_output=True, timeout=PATIENCE
        )
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertIn(text, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def configure(self, **changes):
        file = self.model / "config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    def test_an_unknown_template_is_named_before_the_weights_load(self):
        command = [PROGRAM, "--model", self.model, "--max-tokens", "3", "--prompt", "a"]
        for template, name in [
            ("{{ '[INST] ' + m.content }}", "Llama 2's or Mistral's, with [INST]"),
            ("<|im_start|>user<|im_sep|>", "Phi-4's"),
            ("{{ m.content }}", "of an unknown format"),
        ]:
            (self.model / "chat_template.jinja").write_text(template)
            self.assertNotIn("Loaded", self.expect(1, name, *command))
        self.expect(0, "zzz\n", *command, "--raw")
        self.expect(1, "the prompt is empty", *command, "--raw", "--prompt", "")
        self.expect(2, "--raw takes no --system", *command, "--raw", "--system", "b")
        with Server(self.model, "--raw") as server:
            reply = server.ask(COMPLETIONS, {"prompt": "a", "max_tokens": 2})[1]
            self.assertEqual(reply["choices"][0]["text"], "zz")
            status, reply = server.ask(CHAT, {"messages": [{"role": "user", "content": "a"}]})
            self.assertEqual((status, reply["error"]["param"]), (400, "messages"))

    def test_settings_that_are_not_supported_are_named(self):
        awq = {"quant_method": "awq", "bits": 4, "group_size": 128}
        for settings, message in [
            ({"quant_method": "gptq"}, "'gptq' is not supported"),
            (awq | {"bits": 8}, "4 'bits'"),
            (awq | {"group_size": -1}, "'group_size' must be"),
            (awq | {"version": "gemv"}, "'version' must be gemm"),
            ({"quant_method": "fp8"}, "'weight_block_size' must be"),
        ]:
            self.configure(quantization_config=settings)
            self.expect(1, message, PROGRAM, "--model", self.model, "--check")

    def test_the_header_of_a_gguf_file_is_enough_to_check(self):
        start = self.root / "start"
        start.write_bytes((HERE / "recorded/llama3-mixed.gguf").read_bytes()[:4096])
        self.expect(0, "", PROGRAM, "--model", start, "--check")
        self.expect(1, "cut short", PROGRAM, "--model", start, "--prompt", "a")

    def test_yarn_lengthens_the_context(self):
        yarn = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32}
        self.configure(max_position_embeddings=40, rope_scaling=yarn)
        command = [PROGRAM, "--model", self.model, "--prompt", "a", "--context", "129"]
        self.expect(1, "1 to 128 tokens", *command)

    def test_models_are_found_in_the_cache(self):
        repository = self.root / "hub/models--owner--tiny"
        command = [PROGRAM, "--prompt", "a", "--max-tokens", "5", "--model"]
        self.expect(1, "`hf download owner/tiny`", *command, "owner/tiny")
        snapshot = shutil.copytree(self.model, repository / "snapshots/12ab")
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text("12ab")
        self.expect(0, "Hello world", *command, "owner/tiny")
        (snapshot / "config.json").unlink()
        (snapshot / "a.gguf").symlink_to(GGUF)
        self.expect(0, "reply: ", *command, "owner/tiny")
        (snapshot / "b.gguf").symlink_to(GGUF)
        self.expect(1, "name one, as in owner/tiny/a.gguf", *command, "owner/tiny")
        self.expect(0, "reply: ", *command, "owner/tiny/b.gguf")

    def test_perplexity_takes_a_file(self):
        text = self.root / "text"
        text.write_text("cd" * 10)
        command = [PROGRAM, "--model", GGUF, "--perplexity", text]
        self.expect(0, "over 6 tokens in 2 chunks of 8", *command, "--context", "8")
        self.expect(1, "the text has 20 tokens", *command)
        self.expect(2, "--perplexity takes no --seed", *command, "--seed", "1")
        text.write_text("cd\ncafé", encoding="latin-1")
        self.assertNotIn("Loaded", self.expect(1, "text:2: this is not UTF-8", *command))

    def test_no_option_is_ignored_in_silence(self):
        command = [PROGRAM, "--model", self.model]
        prompt = [*command, "--prompt", "a", "--max-tokens", "1"]
        self.expect(0, "--longest has no effect without --bench", *prompt, "--longest", "9")
        bench = [PROGRAM, "--bench", "--size", "none", "--min-p", "1"]
        self.expect(1, "--min-p has no effect with --bench", *bench)
        (self.model / "chat_template.jinja").write_text("'<|im_start|>assistant\n<think>\n'")
        self.expect(0, "--no-think has no effect", *prompt, "--no-think")
        server = [*command, "--serve", "--port", "0"]
        self.expect(2, "no spaces or line ends", *server, "--api-key", "key\r")
        self.expect(2, "--name is empty", *server, "--name", "")

    def test_what_is_missing_is_named(self):
        self.expect(1, "absent.gguf: No such file", PROGRAM, "--model", "absent.gguf", "--check")
        self.configure(model_type=None)
        self.expect(1, "'model_type' is missing", PROGRAM, "--model", self.model, "--check")

    @unittest.skipIf(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") > 4e11, "it may fit")
    def test_a_cache_that_is_too_large_is_refused(self):
        command = [
            PROGRAM,
            "--model",
            HERE / "recorded/llama3-mixed.gguf",
            "--serve",
            "--port",
            "0",
        ]
        self.expect(1, "too large: it needs 512.0 GB", *command, "--cache-tokens", "2000000000")

    def test_two_devices_give_the_reply_of_one(self):
        self.environment["TEGULA_BACKEND"] = "cpu"
        command = [PROGRAM, "--model", HERE / "recorded/llama3-mixed.gguf", "--prompt", "ab"]
        command += ["--max-tokens", "9", "--repetition-penalty", "9"]
        reply = self.expect(0, "reply: ", *command).split("\n")[0]
        self.assertGreater(len(reply), 2)
        self.expect(0, reply + "\n", *command, "--devices", "2")
        self.expect(1, "3 devices cannot share 2 key heads", *command, "--devices", "3")

    def start_hub(self):
        hub = HTTPServer(("127.0.0.1", 0), Hub)
        hub.root, hub.asked, hub.sent, hub.authorization = self.model, [], 0, None
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        self.addCleanup(hub.server_close)
        self.addCleanup(hub.shutdown)
        self.environment["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
        return hub

    @unittest.skipUnless(shutil.which("curl"), "curl is missing")
    def test_fetching_checks_the_configuration_first(self):
        hub = self.start_hub()
        self.expect(0, "", FETCH, "owner/tiny", self.root / "good", PROGRAM)
        self.expect(0, "Hello", PROGRAM, "--model", self.root / "good", "--prompt", "a")
        hub.asked.clear()
        self.configure(model_type="gemma")
        self.expect(1, "'gemma' is not supported", FETCH, "owner/tiny", self.root / "bad", PROGRAM)
        self.assertNotIn("model.safetensors", hub.asked)

    @unittest.skipUnless(shutil.which("curl"), "curl is missing")
    def test_a_gated_model_needs_a_token(self):
        self.start_hub().authorization = "Bearer made-up"
        command = [FETCH, "owner/tiny", self.root / "gated", PROGRAM]
        self.expect(1, "set HF_TOKEN", *command)
        self.environment["HF_TOKEN"] = "made-up"
        self.expect(0, "model.safetensors", *command)

    @unittest.skipUnless(shutil.which("curl"), "curl is missing")
    def test_fetching_checks_the_header_of_a_gguf_file_first(self):
        hub, start = self.start_hub(), 16 << 20
        for name, padding in [("short.gguf", 0), ("long.gguf", start)]:
            data = GGUF.read_bytes() + bytes(padding)
            (self.model / name).write_bytes(data)
            self.expect(0, "", FETCH, f"owner/tiny/{name}", self.root / "good" / name, PROGRAM)
            self.assertTrue((self.root / "good" / name).read_bytes() == data)
        (self.model / "a.gguf").write_bytes(data.replace(b"qwen3", b"gemma"))
        hub.sent = 0
        self.expect(1, "'gemma' is not", FETCH, "owner/tiny/a.gguf", self.root / "a.gguf", PROGRAM)
        self.assertLessEqual(hub.sent, start)


if __name__ == "__main__":
    unittest.main()
