"""A job's arguments may be passwords that nothing marks as such. They stay on the machine."""

import re

import pytest
from support.jobs import python, run

pytestmark = pytest.mark.clock_speed(4)

ARGUMENTS = (
    "--login",
    "hunter2",
    "--db=swordfish",
    "--device",
    "cuda:0",
    "--phrase",
    "marlin",
    "--token",
    "ab12",
)
NAN = "[print(f'step {n} loss: {0.5 if n < 3 else None}'.replace('None', 'nan')) for n in range(9)]"


@pytest.mark.parametrize(
    ("failure", "kept"),
    [
        ("raise ValueError(f'no user {sys.argv[2]} on cuda:0')", "no user VALUE on cuda:0"),
        ("import argparse; argparse.ArgumentParser().parse_args()", "--db=VALUE"),
        ("print('no user', sys.argv[2]); sys.exit(3)", "no user VALUE"),
        ("int(sys.argv[7])", "base 10: 'VALUE'"),
        ("raise ValueError(f'refused {sys.argv[9]} for tab123')", "refused TOKEN for tab123"),
        (NAN, "job-nan-loss"),
    ],
)
def test_nothing_that_is_shared_has_them(machine, server, failure, kept):
    hooks = [f"--on-{event}=cat >>{machine.path('/hooks')}" for event in ("end", "finding")]
    run(machine, "--notify", server.url, *hooks, *python(machine, failure), *ARGUMENTS)
    [record] = machine.history()["runs"]
    shared = [server.received(1)[0].json()["text"], machine.path("/hooks").read_text()]
    for form in ("markdown", "html"):
        shared.append(machine.run("explain", "--run", record["id"], "--format", form).stdout)
    shared.append(machine.run("history", "--format", "html").stdout)
    assert kept in shared[0]
    assert [text for text in shared if re.search(r"hunter2|swordfish|marlin|\bab12\b", text)] == []


def test_an_error_that_repeats_a_known_secret_is_masked_for_a_command_and_in_markdown(machine):
    job = python(
        machine, "raise ValueError(f\"refused {sys.argv[2]} and {os.environ['MY_TOKEN']}\")"
    )
    hook = f"--on-finding=cat >{machine.path('/hook')}"
    done = run(machine, "--format=markdown", hook, *job, "--token", "swordfish", env={"MY_TOKEN": "sailfish"})  # fmt: skip
    markdown = done.stderr.split("refused swordfish and sailfish\n", 1)[1]
    for text in (markdown, machine.path("/hook").read_text()):
        assert "refused TOKEN and TOKEN" in text and "fish" not in text


def test_the_user_behind_sudo_is_masked_as_in_markdown(machine, server):
    job = python(machine, "raise ValueError('no quota left for wanjiru')")
    run(machine, "--notify", server.url, f"--on-end=cat >{machine.path('/hook')}", *job, env={"SUDO_USER": "wanjiru"})  # fmt: skip
    for text in (server.received(1)[0].json()["text"], machine.path("/hook").read_text()):
        assert "no quota left for NAME" in text and "wanjiru" not in text
