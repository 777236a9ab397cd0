"""Every route through the `openai` client: on a scripted model, and on SmolLM2 if it is fetched."""

import json
import math
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import serving
from serving import Server

try:
    import openai
    from openai.lib.streaming.chat import ChatCompletionStreamState
except ImportError:
    print("skipped: the openai package is not installed")
    sys.exit(77)

SMOL = serving.BUILD / "models/HuggingFaceTB/SmolLM2-135M-Instruct"
HELLO: Any = [{"role": "user", "content": "Hello"}]
TOOLS: Any = [{"type": "function", "function": {"name": "weather", "parameters": {}}}]


def client_of(server: Server, key: str) -> openai.OpenAI:
    """It goes straight to loopback, whatever proxy the environment names."""
    direct = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=server.url, api_key=key, max_retries=0, http_client=direct)


class Served(unittest.TestCase):
    server: Server
    client: openai.OpenAI
    model: str

    @classmethod
    def serve(cls, server: Server) -> None:
        cls.server, cls.client = server, client_of(server, "secret")
        cls.addClassCleanup(server.stop)
        cls.addClassCleanup(cls.client.close)
        cls.model = cls.client.models.list().data[0].id

    def chat(self, messages: Any = HELLO, **options: Any) -> Any:
        return self.client.chat.completions.create(model=self.model, messages=messages, **options)

    def complete(self, prompt: Any, **options: Any) -> Any:
        return self.client.completions.create(model=self.model, prompt=prompt, **options)


class Scripted(Served):
    @classmethod
    def setUpClass(cls) -> None:
        cls.serve(Server(serving.checkpoint(serving.save_scripted), key="secret"))

    def test_models_and_errors(self) -> None:
        self.assertEqual(self.client.models.retrieve("tiny").id, "tiny")
        with self.assertRaises(openai.NotFoundError):
            self.client.models.retrieve("other")
        with self.assertRaises(openai.NotFoundError):
            self.client.completions.create(model="other", prompt="a")
        with self.assertRaises(openai.AuthenticationError), client_of(self.server, "no") as wrong:
            wrong.models.list()
        with self.assertRaises(openai.BadRequestError) as caught:
            self.chat(max_tokens=1 << 20)
        self.assertEqual(caught.exception.code, "context_length_exceeded")
        with self.assertRaisesRegex(openai.APIError, "not finite"):
            list(self.complete("!", stream=True))

    def test_reasoning_answer_and_calls_come_apart(self) -> None:
        whole = self.chat(tools=TOOLS).choices[0]
        state = ChatCompletionStreamState()
        for chunk in self.chat(tools=TOOLS, stream=True):
            state.handle_chunk(chunk)
        for choice in (whole, state.get_final_completion().choices[0]):
            message, (call,) = choice.message, choice.message.tool_calls
            self.assertEqual(
                (message.reasoning_content, message.content), ("A plan.", "Hello world.")
            )
            self.assertEqual((choice.finish_reason, call.function.name), ("tool_calls", "weather"))
            self.assertEqual(json.loads(call.function.arguments), {"city": "Zürich"})
        result = {"role": "tool", "tool_call_id": whole.message.tool_calls[0].id, "content": "Sun"}
        for earlier in (whole.message, whole.message.model_dump()):
            self.assertGreater(
                self.chat([*HELLO, earlier, result], tools=TOOLS).usage.total_tokens, 0
            )

    def test_a_reply_can_end_with_its_first_call(self) -> None:
        options = {"parallel_tool_calls": False, "extra_body": {"ignore_eos": True}}
        reply = self.chat(tools=TOOLS, max_tokens=20, **options)
        self.assertEqual(reply.choices[0].finish_reason, "tool_calls")
        self.assertEqual(reply.usage.completion_tokens, len(serving.SCRIPT) - 1)

    def test_a_call_that_is_cut_or_unwanted_stays_text(self) -> None:
        choice = self.chat(tools=TOOLS, max_tokens=6).choices[0]
        self.assertEqual(
            (choice.message.content, choice.finish_reason), ("Hello world.\n<tool_call>", "length")
        )
        message = self.chat(tools=TOOLS, tool_choice="none").choices[0].message
        self.assertEqual(message.content, "".join(serving.SCRIPT[3:-1]).lstrip())
        self.assertIsNone(message.tool_calls)

    def test_stop_strings_span_tokens_and_spare_the_reasoning(self) -> None:
        for stop, text in [("orld", "Hello w"), (["plan", "worm", "d."], "Hello worl"), ("He", "")]:
            choice = self.chat(stop=stop).choices[0]
            self.assertEqual((choice.message.content, choice.finish_reason), (text, "stop"))
            chunks = self.chat(stop=stop, stream=True)
            self.assertEqual("".join(c.choices[0].delta.content or "" for c in chunks), text)
        self.assertEqual(self.complete("z", stop="zzzzy", max_tokens=3).choices[0].text, "zzz")

    def test_usage_counts_what_was_cached(self) -> None:
        first = self.complete([5] * 200, max_tokens=2).usage
        *_, last = self.complete([5] * 150, stream=True, stream_options={"include_usage": True})
        self.assertEqual((first.total_tokens, first.prompt_tokens_details.cached_tokens), (202, 0))
        self.assertEqual((last.choices, last.usage.completion_tokens), ([], 16))
        self.assertEqual(last.usage.prompt_tokens_details.cached_tokens, 128)
        self.assertEqual(self.chat().usage.completion_tokens, len(serving.SCRIPT))
        endless = self.chat(max_tokens=30, extra_body={"ignore_eos": True})
        self.assertEqual(endless.usage.completion_tokens, 30)

    def test_logprobs(self) -> None:
        logit = 4 / math.sqrt(1 + 16e-6)
        total = math.log(math.exp(logit) + 489)  # the other tokens' logits are 0
        entry = self.chat(logprobs=True, top_logprobs=2).choices[0].logprobs.content[1]
        self.assertEqual((entry.token, bytes(entry.bytes)), ("\nA plan.\n", b"\nA plan.\n"))
        self.assertAlmostEqual(entry.logprob, logit - total, 2)
        self.assertAlmostEqual(entry.top_logprobs[1].logprob, -total, 2)
        columns = self.complete("z", logprobs=1, max_tokens=2).choices[0].logprobs
        self.assertEqual((columns.tokens, columns.text_offset), (["z", "z"], [0, 1]))
        self.assertEqual(columns.top_logprobs[1], {"z": columns.token_logprobs[1]})

    def test_seeds_and_filters(self) -> None:
        def text(**options: Any) -> str:
            return str(self.complete("z", max_tokens=4, extra_body=options).choices[0].text)

        self.assertEqual(text(temperature=1, seed=-7), text(temperature=1, seed=-7))
        self.assertNotEqual(text(temperature=1, seed=-7), text(temperature=1, seed=8))
        for narrow in ({"top_k": 1}, {"top_p": 0.05}, {"min_p": 0.5}):
            self.assertEqual(text(temperature=1, **narrow), "zzzz")
        choice = self.complete("z", max_tokens=3, frequency_penalty=2).choices[0]
        self.assertEqual(choice.text, "zz!")


@unittest.skipUnless((SMOL / ".fetched").exists(), "SmolLM2 is not fetched: run `make model`")
class Smol(Served):
    @classmethod
    def setUpClass(cls) -> None:
        cls.serve(Server(SMOL, "--sequences", "32", "--context", "128", key="secret"))

    def test_it_answers_on_both_routes(self) -> None:
        question = [{"role": "user", "content": "What is the capital of France?"}]
        chunks = list(self.chat(question, stream=True, max_tokens=20))
        self.assertIn("Paris", "".join(chunk.choices[0].delta.content or "" for chunk in chunks))
        self.assertEqual(chunks[-1].choices[0].finish_reason, "stop")
        self.assertEqual(self.complete("1, 2, 3,", stop=", 6").choices[0].text, " 4, 5")
        with self.assertRaisesRegex(openai.BadRequestError, "'tools' is not supported"):
            self.chat(tools=TOOLS)

    def test_replies_to_32_clients_equal_those_made_alone(self) -> None:
        def reply(index: int) -> Any:
            prompt = ["The sea is", "def main(", "In 1969,", "Water boils at"][index % 4]
            return self.complete(prompt, max_tokens=6, logprobs=2).choices[0].logprobs

        alone = [reply(index) for index in range(4)]
        with ThreadPoolExecutor(32) as pool:
            for index, found in enumerate(pool.map(reply, range(32))):
                for i, top in enumerate(alone[index % 4].top_logprobs):
                    best, second = top.values()
                    if best - second < 0.1:
                        break
                    self.assertEqual(found.tokens[i], alone[index % 4].tokens[i])
                    self.assertAlmostEqual(found.token_logprobs[i], best, delta=0.1)


if __name__ == "__main__":
    unittest.main()
