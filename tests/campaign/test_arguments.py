"""A value reaches a program as one value, as the program's own parser reads it."""

import argparse
import json
import tomllib

import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from upswing.campaign.command import Command
from upswing.campaign.config import Config
from upswing.campaign.template import Template
from upswing.exceptions import CampaignError

TRICKY = [
    "true",
    "No",
    "1",
    "1e3",
    "null",
    "${x}",
    "\\",
    "'",
    '"',
    ": ",
    " #",
    ",",
    "[",
    "\n",
    "{v}",
]
TEXTS = st.lists(st.sampled_from(TRICKY) | st.text(max_size=3), min_size=1, max_size=4).map("".join)
SCALARS = TEXTS | st.booleans() | st.integers(-999, 999) | st.floats(-1e30, 1e30)
VALUES = SCALARS | st.lists(SCALARS, max_size=3)
ANY = {"choices": [1]}


def command(*words, template=None, **parameters):
    config = Config.checked({"parameters": parameters, "objectives": {"loss": "minimize"}})
    return Command(["echo", *words], config, template)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("scripts")
    (path / "train.py").write_text("import hydra")
    return path


def by_hydra(argument):
    override = OverridesParser.create().parse_override(argument)
    assert not override.is_sweep_override()
    return OmegaConf.to_container(OmegaConf.create({"k": override.value()}), resolve=True)["k"]


@given(VALUES)
def test_hydra_reads_a_value_back(folder, value):
    found = command(str(folder / "train.py"), "+a.b={v}", v=ANY).filled_in({"v": value})
    assert repr(by_hydra(found[-1])) == repr(value)
    assert command("+a.b={v:hydra}", v=ANY).filled_in({"v": value})[-1] == found[-1]


@given(TEXTS)
def test_hydra_reads_back_a_path_and_a_list_that_hold_a_value(folder, text):
    words = [str(folder / "train.py"), "a={v}/logs", "b='runs/{v}'", "c=[1,{v}]", "d=${v}"]
    *arguments, last = command(*words, v=ANY).filled_in({"v": text})[2:]
    assert list(map(by_hydra, arguments)) == [f"{text}/logs", f"runs/{text}", [1, text]]
    assert last == "d=${v}"


def test_another_program_gets_key_and_value_as_they_are(log):
    assert command("k={v}", v={"choices": ["a,b"]}).filled_in({"v": "a,b"}) == ["echo", "k=a,b"]
    assert "write {v:hydra}" in log.text


def test_argparse_gets_flags_lists_and_negative_numbers_and_no_option_that_does_not_apply():
    parser = argparse.ArgumentParser()
    parser.add_argument("--amp", action="store_true")
    parser.add_argument("--hidden", type=int, nargs="+")
    parser.add_argument("--sizes")
    parser.add_argument("--shift", type=float)
    parser.add_argument("--beta", type=float, default=0.9)
    words = [
        "{amp:--amp}",
        "--hidden",
        "{h:spread}",
        "--sizes={h:commas}",
        "--beta",
        "{b}",
        "--shift",
        "{s}",
    ]
    number = {"low": -1, "high": 1}
    filled = command(
        *words,
        amp={"choices": [True, False]},
        h={"choices": [[8, 4]]},
        s=number,
        b=number | {"when": "amp"},
    ).filled_in
    for values in ({"amp": True, "b": 0.5}, {"amp": False}):
        found = parser.parse_args(filled(values | {"h": [8, 4], "s": -1e-7})[1:])
        assert (found.hidden, found.sizes, found.shift) == ([8, 4], "8,4", -1e-7)
        assert (found.amp, found.beta) == (values["amp"], values.get("b", 0.9))


def test_what_does_not_apply_leaves_a_place_empty_and_takes_its_key_along():
    sometimes = {"low": 0, "high": 1, "when": "v > 5"}
    filled = command("{b}", "k={b}", "--b={b}", "{v}", v=ANY, b=sometimes).filled_in({"v": 1})
    assert filled == ["echo", "", "1"]


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("{v:--flag}", "choices = .true, false."),
        ("{v:spread}", "each choice of v to be a list"),
        ("{v:flag}", "is none of"),
        ("train {v} {b}", "parameters.b: it does not always apply"),
        ("{config}", "needs --template"),
        ("{checkpoint_dri}", "Did you mean 'checkpoint_dir'"),
    ],
)
def test_a_misused_placeholder_is_named(word, cause):
    with pytest.raises(CampaignError, match=cause):
        command(word, "{v}", "{b}", v=ANY, b={"low": 0, "high": 1, "when": "v > 0"})


TEMPLATES = {
    "c.yaml": (
        yaml.safe_load,
        "# {v} isn't {used}\nbare: {v}  # It's {v}\nquoted: \"{v}\"\nlist:\n  - [{v}]\n"
        "path: {t}/x y\nsingle: 'it''s {t}'\ndouble: \"\\t{t}\"\nkept: '{epoch}-${v}'\n",
    ),
    "c.json.in": (
        json.loads,
        '{"bare": {v}, "quoted": "{v}", "list": [[{v}]], "path": "{t}/x y",\n'
        '"single": "it\'s {t}", "double": "\\t{t}", "kept": "{epoch}-${v}"}',
    ),
    "c.toml": (
        tomllib.loads,
        "bare = {v} # {v}\r\nquoted = '{v}'\r\nlist = [[{v}]]\r\npath = '{t}/x y'\r\n"
        'single = "it\'s {t}"\r\ndouble = "\\t{t}"\r\nkept = "{epoch}-${v}"',
    ),
}


@pytest.mark.parametrize("name", TEMPLATES)
@given(value=VALUES, text=TEXTS)
def test_a_configuration_file_reads_back(folder, name, value, text):
    load, content = TEMPLATES[name]
    (folder / name).write_bytes(content.encode())
    found = load(Template(folder / name, {"v": [], "t": []}).filled_in({"v": value, "t": text}))
    assert repr([found["bare"], found["quoted"], found["list"]]) == repr([value, value, [[value]]])
    assert [found[key] for key in ("path", "single", "double", "kept")] == [
        f"{text}/x y",
        f"it's {text}",
        f"\t{text}",
        "{epoch}-${v}",
    ]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [("c.yml", "a: {v}\nb: {b}\n", "a: 1\nb: null\n"), ("c.ini", "a={v}\nb={b}\n", "a=1\n")],
)
def test_what_does_not_apply_is_null_or_loses_its_line(tmp_path, name, content, expected):
    (tmp_path / name).write_text(content)
    assert Template(tmp_path / name, {"v": [], "b": []}).filled_in({"v": 1}) == expected


@pytest.mark.parametrize(
    ("content", "word", "cause"),
    [
        ("a: {rate}", "x", "does not use {config}"),
        ("# a: {rate}", "{config}", "does not use {rate}"),
        ("a: {rtae}", "{config}", "c.yaml has {rtae}.*Did you mean 'rate'"),
    ],
)
def test_a_bad_template_is_refused(tmp_path, content, word, cause):
    (tmp_path / "c.yaml").write_text(content)
    with pytest.raises(CampaignError, match=cause):
        command(word, template=tmp_path / "c.yaml", rate=ANY)
