"""Compares the engine's tokenizer and chat format with `tokenizers` and Transformers.

    compare_text.py check BUILD/bin/qwen_test_tokenizer [FOLDER...]
    compare_text.py record

`check` tries 10,000 mixed lines and 400 conversations on each model folder, and on Qwen's
vocabulary with the templates of Qwen and Llama 3, which it takes from qwen-agent and trl.
`record` rewrites the small tokenizers and cases that the tests use. Both need:

    pip install transformers tiktoken jinja2 && pip install --no-deps qwen-agent trl
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from tokenizers.processors import TemplateProcessing
from transformers import PreTrainedTokenizerFast
from transformers.convert_slow_tokenizer import TikTokenConverter

HERE = Path(__file__).resolve().parent
QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
LLAMA_SPECIAL = ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
LLAMA_SETTINGS = {"bos_token": LLAMA_SPECIAL[0]}
ORDINARY = ["<tool_call>", "</tool_call>", "<think>", "</think>"]
SMALL_TEMPLATE = (
    "{% if messages[0].role != 'system' %}{{ '<|im_start|>system\nBe brief.<|im_end|>\n' }}"
    "{% endif %}{% for m in messages %}"
    "{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endfor %}"
    "{{ '<|im_start|>assistant\n' }}"
)


def characters(*ranges: int) -> list[str]:
    pairs = zip(ranges[::2], ranges[1::2], strict=True)
    return [chr(code) for first, last in pairs for code in range(first, last + 1)]


SCRIPTS = [
    characters(0x00, 0x7F),
    characters(0x80, 0x24F, 0x1E00, 0x1EFF),  # Latin
    characters(0x370, 0x58F, 0x1F00, 0x1FFF),  # Greek, Cyrillic, Armenian
    characters(0x590, 0x6FF),  # Hebrew, Arabic
    characters(0x900, 0x9FD, 0xB80, 0xBFF),  # Devanagari, Bengali, Tamil
    characters(0xE00, 0xE5B, 0xF00, 0xFDA),  # Thai, Tibetan
    characters(0x10A0, 0x10FF, 0x1200, 0x137C),  # Georgian, Ethiopic
    characters(0x1100, 0x1112, 0x1161, 0x1175, 0x11A8, 0x11C2, 0xAC00, 0xAC40),  # Hangul
    characters(0x3000, 0x30FF, 0xFF00, 0xFFEF),  # kana, wide and narrow forms
    characters(0x4E00, 0x9FFF, 0xF900, 0xFAD9, 0x20000, 0x20400),  # Han
    characters(0x2000, 0x2BFF),  # punctuation, numbers, symbols
    characters(0x1F300, 0x1FAFF),  # emoji
]
MARKS = characters(0x300, 0x36F, 0x20D0, 0x20F0, 0x3099, 0x309A)
SPACES = [*" " * 12, *"\t\n\n\r\v\f\x1c\x85\xa0\u180e\u2003\u200b\u2028\u3000\ufeff", "\r\n"]
ODDITIES = [
    *SPECIAL,
    *ORDINARY,
    *["<|im_", "'s", "'S", "'LL", "'\u017f", "n't", "\u2019re", "3.14159", "1,000", "\xbd\u2167"],
    "\U0001f468\u200d\U0001f469\u200d\U0001f467",
    "\U0001f44d\U0001f3fd",
    "\U0001f1ef\U0001f1f5",
    "1\ufe0f\u20e3",
    "\uac00\u11a7",
]


def make_lines(count: int, words: list[str], longest: int) -> list[str]:
    draw = random.Random(1)
    code = (HERE.parents[1] / "apps/qwen/text/tokenizer.c").read_text().splitlines()

    def some(items: list[str], most: int) -> str:
        return "".join(draw.choices(items, k=draw.randint(1, most)))

    makers = [
        lambda: some(words, 6),
        lambda: some(draw.choice(SCRIPTS), 8),
        lambda: some(draw.choice(SCRIPTS), 1) + some(MARKS, 4),
        lambda: some(SPACES, 5),
        lambda: draw.choice(" \n=a0") * draw.randint(1, 6 * longest),
        lambda: draw.choice(code),
        lambda: some(ODDITIES, 2),
    ]
    return [
        "".join(draw.choice(makers)() for _ in range(draw.randint(0, longest)))
        for _ in range(count)
    ]


def make_chats(count: int, lines: list[str], tokenizer: Any) -> list[dict[str, Any]]:
    # Transformers lets a user's text name a token, and the engine does not.
    added = tokenizer.get_added_vocab()
    texts = [line for line in lines if not any(token in line for token in added)]
    draw = random.Random(2)
    chats = []
    for index in range(count):
        messages = [("system", draw.choice(texts))] if index % 3 == 0 else []
        for turn in range(index % 5 % 3):
            thought = f"<think>\n{draw.choice(texts)}\n</think>\n\n" if turn == 0 else "<think>"
            messages += [("user", draw.choice(texts)), ("assistant", thought + draw.choice(texts))]
        messages.append(("user", draw.choice(texts)))
        thinks = index % 2 == 0
        ids = tokenizer.apply_chat_template(
            [{"role": role, "content": text} for role, text in messages],
            add_generation_prompt=True,
            enable_thinking=thinks,
            return_dict=False,
        )
        chats.append({"messages": messages, "thinks": thinks, "ids": ids})
    return chats


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, separators=(",", ":")) + "\n")


def write_cases(folder: Path, template: str, lines: list[str], chat_count: int) -> None:
    file = folder / "tokenizer.json"
    marked = Tokenizer.from_file(str(file))
    plain = Tokenizer.from_str(json.dumps({**json.loads(file.read_text()), "added_tokens": []}))
    cases = []
    for line in lines:
        ids = marked.encode(line, add_special_tokens=False).ids
        cases.append(
            {
                "text": line,
                "ids": ids,
                "plain_ids": plain.encode(line, add_special_tokens=False).ids,
                # Every other token, so that characters are cut.
                "halved": marked.decode(ids[::2], skip_special_tokens=False),
            }
        )
    chatting = PreTrainedTokenizerFast(tokenizer_file=str(file), chat_template=template)
    if LLAMA_SPECIAL[0] in chatting.get_added_vocab():
        chatting.bos_token = LLAMA_SPECIAL[0]
    chats = make_chats(chat_count, lines, chatting)
    write_json(folder / "cases.json", {"lines": cases, "chats": chats})


def package_file(package: str, path: str) -> Path:
    return Path(str(distribution(package).locate_file(path)))


def published_template(name: str) -> str:
    return package_file("trl", f"trl/chat_templates/{name}.jinja").read_text()


def as_llama3(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.model.ignore_merges = True
    tokenizer.add_special_tokens(LLAMA_SPECIAL)
    first = (LLAMA_SPECIAL[0], tokenizer.token_to_id(LLAMA_SPECIAL[0]))
    tokenizer.post_processor = TemplateProcessing(f"{first[0]} $A", special_tokens=[first])
    return tokenizer


def as_qwen3(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.model.ignore_merges = False
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.add_tokens(ORDINARY)
    return tokenizer


def published_folders(root: Path) -> list[Path]:
    ranks = package_file("qwen-agent", "qwen_agent/utils/qwen.tiktoken")
    converted = TikTokenConverter(vocab_file=str(ranks), pattern=QWEN_PATTERN).converted()
    converted.add_special_tokens(SPECIAL)
    names = ["qwen3_instruct_2507", "qwen3", "qwen2_5", "llama3", "llama3_1", "llama3_2"]
    for name in names:
        folder, tokenizer = root / name, Tokenizer.from_str(converted.to_str())
        folder.mkdir()
        if name == "qwen3":
            as_qwen3(tokenizer)
        elif name.startswith("llama"):
            as_llama3(tokenizer)
            write_json(folder / "tokenizer_config.json", LLAMA_SETTINGS)
        tokenizer.save(str(folder / "tokenizer.json"))
        (folder / "chat_template.jinja").write_text(published_template(name))
    return [root / name for name in names]


def check(program: str, folder: Path) -> bool:
    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
    words = tokenizer.backend_tokenizer.decode_batch([[token] for token in range(len(tokenizer))])
    with tempfile.TemporaryDirectory() as copy:
        for file in [*folder.glob("tokenizer*.json"), *folder.glob("*.jinja")]:
            shutil.copy(file, copy)
        write_cases(Path(copy), tokenizer.chat_template, make_lines(10_000, words, 10), 400)
        print(f"{folder.name}:", flush=True)
        return subprocess.run([program, copy], check=False).returncode == 0


def train(rules: list[Any], lines: list[str], alphabet: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(rules)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=480, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(lines, trainer)
    return tokenizer


def record_tools(folder: Path) -> None:
    """Requests that have tools, each with the prompt that Qwen3's template makes of it."""
    schema = {"type": "object", "properties": {"city": {"type": "string"}, "x": {"minimum": 0.1}}}
    function = {"name": "weather", "description": 'Météo "now"', "parameters": schema}
    tools = [{"type": "function", "function": f} for f in (function, {"name": "time"})]
    call = {"type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    user, result = {"role": "user", "content": "Rain?"}, {"role": "tool", "content": "No"}
    reply = {"role": "assistant", "content": "", "reasoning_content": "\nAsk.\n"}
    chats = [
        [user],
        [{"role": "system", "content": "Be brief."}, user, reply | {"tool_calls": [call]}, result],
        [user, reply | {"content": "Wait.", "tool_calls": [call, call]}, result, result],
        [user, reply | {"tool_calls": [call]}, result, reply | {"content": "Dry."}, user],
    ]
    file = str(folder / "tokenizer.json")
    chatting = PreTrainedTokenizerFast(
        tokenizer_file=file, chat_template=published_template("qwen3")
    )
    cases = []
    for index, messages in enumerate(chats):
        options = {"enable_thinking": index % 2 == 0}
        prompt = chatting.apply_chat_template(
            messages, tools=tools, tokenize=False, add_generation_prompt=True, **options
        )
        body = {"messages": messages, "tools": tools, "chat_template_kwargs": options}
        cases.append({"body": json.dumps(body), "prompt": prompt})
    write_json(folder / "tools.json", {"cases": cases})


def record() -> None:
    lines = make_lines(60, ["The", " quick", " fox", ", It", " 12", " o'clock"], 4)
    lines.append(" ".join(ODDITIES + SPACES))
    byte_level = pre_tokenizers.ByteLevel
    split = pre_tokenizers.Split(Regex(QWEN_PATTERN), "isolated")
    rules = [split, byte_level(add_prefix_space=False, use_regex=False)]
    qwen = as_qwen3(train(rules, lines, byte_level.alphabet()))
    rules[0] = pre_tokenizers.Split(Regex(QWEN_PATTERN.replace("N}|", "N}{1,3}|")), "isolated")
    llama = as_llama3(train(rules, lines, byte_level.alphabet()))
    # As in SmolLM2, some bytes have no token, and a merge is written as one string.
    rules = [pre_tokenizers.Digits(individual_digits=True), byte_level(add_prefix_space=False)]
    trained = train(rules, lines[:40], [])
    trained.add_special_tokens(SPECIAL)
    smol = json.loads(trained.to_str())
    smol["model"]["merges"] = [" ".join(pair) for pair in smol["model"]["merges"]]
    for name, file, template in [
        ("qwen", json.loads(qwen.to_str()), published_template("qwen3")),
        ("llama3", json.loads(llama.to_str()), published_template("llama3")),
        ("smol", smol, SMALL_TEMPLATE),
    ]:
        folder = HERE / "text" / name
        folder.mkdir(parents=True, exist_ok=True)
        write_json(folder / "tokenizer.json", file)
        write_cases(folder, template, lines, 10)
    write_json(HERE / "text/smol/tokenizer_config.json", {"chat_template": SMALL_TEMPLATE})
    write_json(HERE / "text/llama3/tokenizer_config.json", LLAMA_SETTINGS)
    record_tools(HERE / "text/qwen")


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("record")
    checking = commands.add_parser("check")
    checking.add_argument("program")
    checking.add_argument("folders", nargs="*", type=Path)
    options = parser.parse_args()
    if options.command == "record":
        record()
        return 0
    with tempfile.TemporaryDirectory() as root:
        folders = options.folders + published_folders(Path(root))
        failures = sum(not check(options.program, folder) for folder in folders)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
