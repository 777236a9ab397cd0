"""The server's refusals and limits, and clients that leave, lag or outlast it."""

import json
import re
import signal
import socket
import subprocess
import time
import unittest
from contextlib import ExitStack, closing
from pathlib import Path

import serving
from serving import CHAT, COMPLETIONS, Json, Server, events, wait_until

HELLO: Json = {"messages": [{"role": "user", "content": "Hello"}]}
ENDLESS: Json = {"prompt": "z", "max_tokens": 100_000}
MAX_BODY = 4 << 20
folder: Path


def setUpModule() -> None:
    global folder
    folder = serving.checkpoint(serving.save_scripted)


class OneServer(unittest.TestCase):
    server: Server

    @classmethod
    def setUpClass(cls) -> None:
        cls.server = Server(folder, "--sequences", "2", "--queue", "1", key="secret")
        cls.addClassCleanup(cls.server.stop)

    def tearDown(self) -> None:
        self.server.wait_until_idle()

    def test_the_key_guards_all_but_health(self) -> None:
        for path, given, status in [
            ("/health", "", 200),
            ("/metrics", "", 401),
            ("/absent", "", 401),
            ("/v1/models", "Bearer secre", 401),
            ("/v1/models", "Bearer secretsecret", 401),
            ("/v1/models", "bearer secret", 200),
            ("/absent%ff", "Bearer secret", 404),
            (CHAT, "Bearer secret", 405),
        ]:
            with closing(self.server.connect()) as connection:
                connection.request("GET", path, headers={"Authorization": given})
                response = connection.getresponse()
                self.assertEqual(response.status, status, (path, given))
                self.assertEqual("error" in json.load(response), status != 200)

    def test_fields_are_refused_by_name(self) -> None:
        image = {"role": "user", "content": [{"type": "image_url"}]}
        cases: list[tuple[str, Json]] = [
            ("n", {"n": 2}),
            ("logit_bias", {"logit_bias": {"1": 5}}),
            ("response_format", {"response_format": {"type": "json_object"}}),
            ("service_tier", {"service_tier": "flex"}),
            ("web_search_options", {"web_search_options": {}}),
            ("tool_choice", {"tool_choice": "required"}),
            ("temperature", {"temperature": "hot"}),
            ("max_tokens", {"max_tokens": 0}),
            ("stop", {"stop": [""]}),
            ("stop", {"stop": ["a"] * 17}),
            ("top_logprobs", {"top_logprobs": 2}),
            ("stream_options.loud", {"stream_options": {"loud": True}}),
            ("prompt", {"prompt": "a"}),
            ("messages", {"messages": []}),
            ("messages", {"max_tokens": 1 << 17}),
            ("messages[0].role", {"messages": [{"role": "user\n", "content": ""}]}),
            ("messages[0].content[0].type", {"messages": [image]}),
            ("é" * 15 + "\ufffd", {"é" * 40: 1}),
        ]
        for name, change in cases:
            status, answer = self.server.ask(CHAT, HELLO | change)
            self.assertEqual((status, answer["error"]["param"]), (400, name))
            self.assertIn(name, answer["error"]["message"])
        for prompt in ("", ["a", "b"], [512], None):
            status, answer = self.server.ask(COMPLETIONS, {"prompt": prompt})
            self.assertEqual((status, answer["error"]["param"]), (400, "prompt"))

    def test_fields_that_ask_for_nothing_pass(self) -> None:
        inert = {"n": 1.0, "functions": [], "logit_bias": [], "service_tier": "default"}
        for limits in ((2, 3), (3, 2)):
            body = dict(zip(("max_tokens", "max_completion_tokens"), limits, strict=True))
            answer = self.server.ask(COMPLETIONS, inert | body | {"prompt": "z", "logprobs": False})
            self.assertEqual(answer[1]["choices"][0]["text"], "zz")

    def test_head_is_answered_as_get_is(self) -> None:
        with closing(self.server.connect()) as connection:
            for path, status in (("/health", 200), (CHAT, 405)):
                connection.request("HEAD", path, headers=self.server.headers)
                response = connection.getresponse()
                self.assertEqual((response.status, response.read()), (status, b""))

    def test_bodies_have_limits(self) -> None:
        good = json.dumps(HELLO | {"n": 1, "logit_bias": None, "user": "[" * 99}).encode()
        for body, status, words in [
            (b"", 400, "not JSON"),
            (b'{"messages": "\xff"}', 400, "not JSON"),
            (b"[]", 400, "not a JSON object"),
            (b"[" * 65, 400, "64 deep"),
            (b"\xef\xbb\xbf" + good, 200, "Hello world"),
            (good.ljust(MAX_BODY), 200, "Hello world"),
            (good.ljust(MAX_BODY + 1), 413, str(MAX_BODY)),
        ]:
            found, text = self.server.fetch(CHAT, body)
            self.assertEqual(found, status)
            self.assertIn(words, text.decode())
        with closing(self.server.connect()) as connection:
            connection.request("POST", CHAT, iter([b" " * MAX_BODY, good]), self.server.headers)
            self.assertEqual(connection.getresponse().status, 413)
        with closing(self.server.connect()) as connection:
            promise = self.server.headers | {"Content-Length": str(1 << 40)}
            connection.request("POST", CHAT, headers=promise)
            self.assertEqual(connection.getresponse().status, 413)

    def test_a_full_queue_says_so_and_clients_that_leave_empty_it(self) -> None:
        with ExitStack() as stack:
            for streams in (False, True, True):
                body = ENDLESS | {"stream": streams}
                stack.enter_context(closing(self.server.send(COMPLETIONS, body)))
            wait_until(lambda: self.server.metric("requests_waiting") == 1)
            wait_until(lambda: self.server.metric("requests_running") == 2)
            wait_until(lambda: self.server.metric("requests_waiting") == 1)
            status, answer = self.server.ask(CHAT, HELLO)
            self.assertEqual(status, 503)
            self.assertIn("the queue is full", answer["error"]["message"])
            before = self.server.metric("generated_tokens_total")
        self.server.wait_until_idle()
        self.assertLess(self.server.metric("generated_tokens_total") - before, 50_000)
        self.assertEqual(self.server.ask(CHAT, HELLO)[0], 200)

    def test_connections_have_a_limit(self) -> None:
        found = re.search(r"(\d+) connections", self.server.log)
        assert found
        wait_until(lambda: self.server.metric("connections") == 1)
        with ExitStack() as stack:
            for _ in range(int(found[1]) + 5):
                stack.enter_context(socket.create_connection(("127.0.0.1", self.server.port)))
            status, answer = self.server.ask("/health")
            self.assertEqual(status, 503)
            self.assertIn("connections", answer["error"]["message"])
        wait_until(lambda: self.server.ask("/health")[0] == 200)

    def test_a_client_that_does_not_read_delays_nobody_and_loses_nothing(self) -> None:
        count = 600  # a megabyte of events, which the sockets cannot hold
        body = HELLO | {"reasoning_effort": "none", "max_tokens": count, "stream": True}
        before = self.server.metric("generated_tokens_total")
        with closing(self.server.connect()) as slow:
            slow.sock = socket.socket()
            slow.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            slow.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1024)
            slow.sock.connect(("127.0.0.1", self.server.port))
            text = json.dumps(body | {"logprobs": True, "top_logprobs": 20})
            slow.request("POST", CHAT, text, self.server.headers)
            wait_until(lambda: self.server.metric("generated_tokens_total") == before + count)
            self.assertEqual(self.server.ask(CHAT, HELLO)[0], 200)
            deltas = [event["choices"][0]["delta"] for event in events(slow.getresponse())]
        self.assertEqual("".join(delta.get("content", "") for delta in deltas), "z" * count)

    def test_logits_that_are_not_finite_are_an_error(self) -> None:
        status, answer = self.server.ask(COMPLETIONS, {"prompt": "!"})
        self.assertEqual((status, answer["error"]["type"]), (500, "server_error"))
        with closing(self.server.send(COMPLETIONS, {"prompt": "!", "stream": True})) as connection:
            (event,) = events(connection.getresponse())
        self.assertIn("not finite", event["error"]["message"])

    def test_a_port_in_use_is_named(self) -> None:
        command = [str(serving.BUILD / "bin/tegula-qwen"), "--model", str(folder), "--serve"]
        port = str(self.server.port)
        result = subprocess.run([*command, "--port", port], capture_output=True, text=True)
        self.assertEqual(result.returncode, 1)
        self.assertIn(f"port {port} of 127.0.0.1: Address already in use", result.stderr)


class OwnServers(unittest.TestCase):
    def test_sigterm_lets_replies_finish(self) -> None:
        server = Server(folder)
        self.addCleanup(server.process.kill)
        with closing(server.send(COMPLETIONS, ENDLESS | {"stream": True})) as endless:
            wait_until(lambda: server.metric("requests_running") == 1)
            body = ENDLESS | {"stream": True, "max_tokens": 300}
            with closing(server.send(COMPLETIONS, body)) as connection:
                response = connection.getresponse()
                server.process.send_signal(signal.SIGTERM)
                wait_until(lambda: server.ask("/health")[0] == 503)
                self.assertEqual(server.ask(CHAT, HELLO)[0], 503)
                text = "".join(event["choices"][0]["text"] for event in events(response))
            self.assertEqual(text, "z" * 300)
            time.sleep(0.05)
            self.assertIsNone(server.process.poll())
            endless.close()
        server.stop(is_signalled=True)

    def test_a_second_signal_of_another_kind_ends_it(self) -> None:
        server = Server(folder)
        with server.process, closing(server.send(COMPLETIONS, ENDLESS | {"stream": True})):
            self.addCleanup(server.process.kill)
            wait_until(lambda: server.metric("requests_running") == 1)
            server.process.send_signal(signal.SIGINT)
            wait_until(lambda: server.ask("/health")[0] == 503)
            server.process.send_signal(signal.SIGTERM)
            self.assertEqual(server.process.wait(serving.PATIENCE), -signal.SIGTERM)

    def test_a_model_that_cannot_reason_and_splits_its_characters(self) -> None:
        plain = serving.checkpoint(lambda path: serving.save_chain(path, "zÃ©z"))  # é is two tokens
        (plain / "chat_template.jinja").write_text("<|im_start|>")
        (plain / "inner").mkdir()
        with Server(plain / "inner/..") as server:
            status, answer = server.ask(
                CHAT, HELLO | {"chat_template_kwargs": {"enable_thinking": True}}
            )
            self.assertEqual(status, 400)
            self.assertIn("cannot be true", answer["error"]["message"])
            answer = server.ask(COMPLETIONS, {"prompt": "z", "max_tokens": 4, "logprobs": 0})[1]
            self.assertEqual((answer["model"], answer["choices"][0]["text"]), ("tiny", "éz\ufffd"))
            self.assertEqual(answer["choices"][0]["logprobs"]["text_offset"], [0, 1, 1, 2])

    def test_defaults_come_from_the_folder_and_the_flags(self) -> None:
        penalized = serving.checkpoint(serving.save_scripted)
        settings = {"presence_penalty": 9, "num_beams": 4}
        (penalized / "generation_config.json").write_text(json.dumps(settings))
        with Server(penalized, "--no-think", "--max-tokens", "2", "--name", "a/b") as server:
            self.assertIn("'num_beams' in generation_config.json is not supported", server.log)
            answer = server.ask(CHAT, HELLO | {"model": "b"})[1]
            self.assertEqual(answer["choices"][0]["message"]["content"], "z!")
            answer = server.ask(CHAT, HELLO | {"presence_penalty": 0, "max_tokens": 3})[1]
            self.assertEqual(answer["choices"][0]["message"]["content"], "zzz")


if __name__ == "__main__":
    unittest.main()
