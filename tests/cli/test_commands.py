"""The commands as one product: flags that agree, and advice that can be typed."""

import json
import re
import subprocess
from functools import cache

import pytest
from support.harness import GPUWHY, ROOT, gpuwhy

COMMANDS = "check explain health history inspect note pick record rerun rescue run setup stress top who witness".split()


@cache
def flags_of(command):
    return set(re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", gpuwhy("help", command).stdout))


def answer(*args):
    done = subprocess.run([GPUWHY, *args], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_the_overview_lists_every_command():
    assert (
        sorted(re.findall(r"(?m)^  (?!gpuwhy)([a-z]+) .*  ", gpuwhy("--help").stdout)) == COMMANDS
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_each_flag_in_the_help_is_known(command):
    assert "--help" in flags_of(command)
    for flag in flags_of(command):
        # It is either the flag's value, or the end of the matter.
        assert "unknown option" not in answer(command, flag, "--help", "--help")[1]


def test_a_flag_that_fills_its_column_does_not_touch_its_help():
    assert re.search(r"--witness ADDRESS\[:PORT\]\s", gpuwhy("setup", "--help").stdout)


def test_the_json_for_packaging_matches_the_help():
    commands = json.loads(gpuwhy("--help-json").stdout)["commands"]
    assert commands[0]["name"] == "check"
    assert sorted(command["name"] for command in commands) == COMMANDS
    for command in commands:
        assert {"--" + flag["name"] for flag in command["flags"]} == flags_of(command["name"])
    keys = {flag["name"] for command in commands for flag in command["flags"] if flag["in_config"]}
    assert keys == set(
        "listen notify on-end on-finding peak-window psu-watts python size textfile timeout witness".split()
    )


def test_a_flag_is_wherever_it_has_a_bearing():
    def taking(flag):
        return {command for command in COMMANDS if flag in flags_of(command)}

    assert taking("--timeout") == set(COMMANDS) - {"note", "setup", "witness"}
    assert taking("--keep-names") == taking("--format") - {"pick"}
    assert taking("--dry-run") == taking("--yes") == {"rerun", "rescue", "setup", "stress"}
    assert taking("--psu-watts") == {"check", "explain", "record", "run", "stress", "top"}


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([ROOT / "README.md"], "to read it, use 'gpuwhy explain'"),
        (["who", ROOT / "README.md"], "use 'gpuwhy explain'"),
        (["help", "nonesuch"], "unknown command 'nonesuch'"),
        (["check", "--deep=yes"], "--deep takes no value"),
        (["check", "--p", "1"], "unknown option --p"),
        (["rescue", "--gpu", "0,1"], "--gpu must be an index"),
        (["top", "--interval", "1.5"], "--interval must be from 1 to 3600, in whole numbers"),
        (["pick", "--gpus", ""], "--gpus needs a value"),
        (["health", "--prolog", "--epilog"], "either --prolog or --epilog"),
    ],
)
def test_a_slip_is_named(args, words):
    status, said = answer(*args)
    assert (status, words in said) == (2, True), said


def texts():
    patterns = ("README.md", "docs/*.md", "knowledge/**/*.txt", "src/**/*.c", "deploy/slurm/*")
    return [(path, path.read_text()) for pattern in patterns for path in ROOT.glob(pattern)]


def test_a_black_box_that_is_given_as_a_log_is_pointed_out():
    assert "only --dir reads" in gpuwhy("explain", ROOT / "examples/simulated-power-cut").stderr
    assert "--dir" not in gpuwhy("explain", ROOT / "tests/captures").stderr


def test_every_flag_that_is_suggested_or_documented_exists():
    mention = re.compile(rf"gpuwhy ({'|'.join(COMMANDS)})((?: --?[a-z][\w-]*(?:[ =][^-\s`'|#][^\s`']*)?)+)")  # fmt: skip
    found = [(path, *match) for path, text in texts() for match in mention.findall(text)]
    assert len(found) > 50
    for path, command, rest in found:
        assert set(re.findall(r"--[a-z][\w-]*", rest)) <= flags_of(command), f"{path}: {command}{rest}"  # fmt: skip


def test_every_suggested_command_is_valid_shell():
    lines = [line for path, text in texts() if path.suffix == ".txt" for line in re.findall(r"(?m)^(?:run|how): (.*)", text)]  # fmt: skip
    assert len(lines) > 100
    for line in lines:
        filled = re.sub(r"\{[a-z_]+(\|[^{}]*)?\}", "x", re.sub(r"\[\[|\]\]", "", line))
        assert subprocess.run(["sh", "-n", "-c", filled]).returncode == 0, line
