"""What the manual names exists, and what the product offers is named."""

import re
import tomllib
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from typer.main import get_command

from ckd_core.cli import app
from ckd_core.features.blocks.registry import BLOCKS
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.studies.files import PRESETS
from tests.docs.manual import PAGES, ROOT, Command, Page
from tests.docs.runners import runner_of, runs_in_process, runs_tests

COMMANDS = get_command(app).commands
FENCED = [(name, command) for name, page in PAGES.items() for script in page.scripts for command in script]
INLINE = [
    (name, Command.parse(span))
    for name, page in PAGES.items()
    for span in page.code
    if re.match(r"([A-Z_]+=\S+ )*(\.venv/bin/)?(ckd|make|pip|pytest) ", span)
]


def uses_of(program):
    uses = [(name, command) for name, command in (*FENCED, *INLINE) if command.words[:1] == [program]]
    assert uses
    return uses


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def options_of(name):
    """Each option's spellings."""
    spellings = ({*each.opts, *each.secondary_opts} for each in COMMANDS[name].params)
    return [each for each in spellings if any(word.startswith("--") for word in each)]


def test_every_command_in_a_block_is_run_by_a_test_or_script():
    for name, command in FENCED:
        if runs_in_process(command) or runs_tests(command):
            continue
        runner = runner_of(command)
        assert runner, f"{name}: nothing runs `{command}`"
        path, _, test = runner.partition("::")
        holds = f"def {test or 'test_'}" if path.endswith(".py") else f"{command}\n"
        assert holds in (ROOT / path).read_text(encoding="utf-8"), f"{name}: {runner} does not run `{command}`"


def test_ckd_is_given_only_its_own_commands_and_options():
    for name, command in uses_of("ckd"):
        if (called := command.words[1]) != "--help":
            assert called in COMMANDS, f"{name}: {command}"
            assert options_in(str(command)) <= {"--help"}.union(*options_of(called)), f"{name}: {command}"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_in_the_reference(name):
    passages = PAGES["docs/commands.md"].passages
    synopses = [span for passage in passages for span in passage if span.split()[:2] == ["ckd", name]]
    shared = [span for passage in passages if name in passage for span in passage]
    documented = options_in(" ".join([*synopses, *shared])) | {"--json"}
    assert synopses
    assert [each for each in options_of(name) if not each & documented] == []
    assert ({"--json"} in options_of(name)) == (name != "serve")


def test_make_is_given_only_its_own_targets():
    targets = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(encoding="utf-8"), re.M)
    for name, command in uses_of("make"):
        assert {word for word in command.words[1:] if "=" not in word} <= set(targets), f"{name}: {command}"


def test_pip_is_given_only_the_projects_own_extras():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]
    for name, command in uses_of("pip"):
        for named in re.findall(r"\[([\w,]+)\]", str(command)):
            assert set(named.split(",")) <= set(extras), f"{name}: {command}"


def test_pytest_is_given_only_tests_that_exist():
    for name, command in uses_of("pytest"):
        paths = [ROOT / word for word in command.words if word.startswith("tests")]
        assert all(path.exists() for path in paths), f"{name}: {command}"
        if keyword := dict(pairwise(command.words)).get("-k"):
            files = [file for path in paths for file in ([path] if path.is_file() else path.rglob("test_*.py"))]
            source = "".join(file.read_text(encoding="utf-8") for file in files)
            assert re.search(rf"def \w*{keyword}", source), f"{name}: {command}"


@pytest.mark.parametrize(
    ("page", "names"),
    [("docs/methods.md", LEARNERS), ("docs/studies.md", [*PRESETS, *BLOCKS])],
    ids=["methods", "studies"],
)
def test_every_learner_preset_and_feature_block_is_described(page, names):
    assert set(names) - set(PAGES[page].code) == set()


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_and_anchors_resolve(page):
    for link in page.links:
        if (url := urlsplit(link)).scheme:
            continue
        target = (page.path.parent / unquote(url.path)).resolve() if url.path else page.path
        assert target.exists(), link
        assert not url.fragment or url.fragment in Page(target).anchors, link


def test_the_modules_that_are_named_exist():
    for name, page in PAGES.items():
        for path in filter(re.compile(r"[\w/]+/\w+\.py").fullmatch, page.code):
            assert (ROOT / path).exists() or (ROOT / "ckd_core" / path).exists(), f"{name}: {path}"


def test_the_readme_leads_to_every_page():
    linked = {urlsplit(link).path for link in PAGES["README.md"].links}
    assert set(PAGES) - linked == {"README.md"}
