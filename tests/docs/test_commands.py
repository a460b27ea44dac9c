"""Whatever the docs tell someone to type exists. tests/install and tests/e2e run the slow ones."""

import json
import re
import shlex
from itertools import groupby

import pytest
import typer

from docs.pages import EXAMPLES, PAGES, PROJECT, ROOT, block, blocks, code_spans
from docs.reader import Reader
from fedsilo_cli.main import app

FEDCTL = typer.main.get_command(app)
TARGETS = set(re.findall(r"^([\w-]+):(?!=)", (ROOT / "Makefile").read_text(), re.M))
FOLDERS = ("benchmarks/", "charts/", "core/", "docs/", "examples/", "tests/")
# Helm's and pip's.
OTHERS_OPTIONS = {"--set", "--constraint"}


def commands(script):
    """Each simple command's words, also of those in `$(...)`. `[--optional]` parts are kept."""
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.shlex(re.sub(r"\[(-[^]]*)]", r"\1", line), posix=True, punctuation_chars=True)
        words.whitespace_split = True
        for between, group in groupby(words, lambda word: set(word) <= set("();<>|&")):
            if not between:
                yield list(group)


def to_paste(page):
    if page in EXAMPLES:
        scripts = re.findall(r"^#   (.*)", (ROOT / page).read_text(), re.M)
    else:
        scripts = [one.text for one in blocks(page, "sh")]
    return [words for script in scripts for words in commands(script)]


def mentioned(page):
    spans = code_spans(page) if page in PAGES else []
    return [re.sub(r"[][]", "", span).split() for span in spans if span.strip("[] ")]


def fedctl_calls(lines):
    """The subcommand that each line calls, and the words that it gets."""
    for words in lines:
        if "fedctl" in words:
            command, rest = FEDCTL, words[words.index("fedctl") + 1 :]
            while hasattr(command, "commands") and rest and not rest[0].startswith("-"):
                assert rest[0] in command.commands, " ".join(words)
                command, rest = command.commands[rest[0]], rest[1:]
            yield command, rest


def options_of(command):
    return {"--help"} | {name for one in command.params for name in one.opts + one.secondary_opts}


def options_under(command):
    return options_of(command).union(*map(options_under, getattr(command, "commands", {}).values()))


def options_in(words):
    return {found[0] for word in words if (found := re.match(r"--?[a-z][-a-z]*", word))}


@pytest.mark.parametrize("page", PAGES + EXAMPLES)
def test_fedctl_takes_each_line_as_it_stands(page):
    for command, words in fedctl_calls(to_paste(page)):
        given, left_over, _ = command.make_parser(typer.Context(command)).parse_args(list(words))
        needed = [one.name for one in command.params if one.required and not one.envvar]
        assert all(given.get(name) for name in needed) and not left_over, words


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_options_in_the_text_exist(page):
    for command, words in fedctl_calls(mentioned(page)):
        assert options_in(words) <= options_of(command), command.name
    scripts = "".join(path.read_text() for path in ROOT.glob("benchmarks/**/*.py"))
    known = options_under(FEDCTL) | OTHERS_OPTIONS | set(re.findall(r'"(--[-a-z]+)"', scripts))
    known = known.union(*map(options_in, to_paste(page)), {"-m"})
    for words in mentioned(page):
        if words[0].startswith("--") or words[0] == "python":
            assert options_in(words) <= known, words


@pytest.mark.parametrize("page", PAGES + EXAMPLES)
def test_make_targets_programs_and_paths_exist(page):
    for words in to_paste(page):
        assert not re.fullmatch(r"fedsilo-\w+", words[0]) or words[0] in PROJECT["scripts"]
    for words in to_paste(page) + mentioned(page):
        if words[0] == "make":
            assert {word for word in words[1:] if "=" not in word} <= TARGETS
        for word in words:
            assert not word.startswith(FOLDERS) or any(ROOT.glob(word)), word


def test_the_manifest_and_the_checks_of_the_data_page_work(tmp_path, slides):
    reader = Reader(tmp_path)
    (tmp_path / "scans").mkdir()
    for number, image in enumerate(sorted(slides.parent.glob("*/*.jpg"))[:2], 1):
        (tmp_path / f"scans/{number:04}.png").symlink_to(image)
    (tmp_path / "manifest.csv").write_text(block("docs/data.md", "path,label,patient"))
    found = json.loads(reader.paste("fedctl data check . -o json"))
    assert (found["images"], found["unlabelled"], found["usable"]) == (2, 1, True)

    rows = "Bild;Befund;Fall\nscans/0001.png;gutartig;1\nscans/0002.png;Karzinom;2\n"
    (tmp_path / "befunde.csv").write_text(rows)
    said = reader.follow("docs/data.md", "befunde.xlsx", {".xlsx": ".csv -o json"})
    assert set(json.loads(said)["classes"]) == {"benign", "malignant"}
