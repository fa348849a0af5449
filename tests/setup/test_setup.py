"""gpuwhy setup, under a substitute root whose systemctl, crontab and the rest are stand-ins."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess

import pytest
from support.harness import GPUWHY
from support.machine import NOBODY
from support.setup_host import IS_ROOT, LINGER, STAND_INS, UID, USER, Host

SYSTEM_PROGRAM = "/usr/local/libexec/gpuwhy/gpuwhy"
SYSTEM_UNIT = "/etc/systemd/system/gpuwhy.service"
POWER_UNIT = "/etc/systemd/system/gpuwhy-power-limit.service"
USER_PROGRAM = "/home/ada/.local/libexec/gpuwhy/rig/gpuwhy"
USER_UNIT = "/home/ada/.config/systemd/user/gpuwhy-rig.service"
OTHER_JOBS = "MAILTO=ada\n\n# nightly\n0 3 * * * gpuwhy check  \n"
AWKWARD = """/data/a b%h$HOME"it's";x"""


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def user(simulate):
    return Host(simulate("mixed-gpus", "[machine]\nordinary_user = yes"), UID)


@pytest.fixture
def root(simulate):
    if not IS_ROOT:
        pytest.skip("needs root")
    return Host(simulate("mixed-gpus"), 0)


def test_without_consent_nothing_changes(user, tmp_path):
    user.write("/etc/gpuwhy/config", "yes = true\n")
    (tmp_path / "answer").write_text("y\n")
    with (tmp_path / "answer").open() as answer:
        done = user.run(stdin=answer)
    assert done.returncode == 2
    assert USER_UNIT in done.stdout and "--yes" in done.stderr
    for flags in (["--dry-run"], ["--dry-run", "--yes"], ["--yes", "--dry-run"]):
        done = user.run(*flags)
        assert done.returncode == 0 and "| ConditionHost=rig" in done.stdout
    assert user.changes() == [] and not user.has("/home/ada/.local")


@pytest.mark.parametrize(("answer", "agrees"), [("y\n", True), ("YES\n", True), ("\n", False), ("yesterday\n", False), ("\x04", False)])  # fmt: skip
def test_a_terminal_is_asked(user, answer, agrees):
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")  # typed ahead
    program = shutil.copy(GPUWHY, user.path("/usr/bin/gpuwhy"))
    variables = {"GPUWHY_ROOT": str(user.machine.root), "HOME": "/home/ada"}
    streams = {"stdin": theirs, "stdout": theirs, "user": UID if IS_ROOT else None}
    with subprocess.Popen([program, "setup"], env=variables, **streams) as process:
        os.close(theirs)
        shown = b""
        while b"[y/N]" not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, answer.encode())
        assert process.wait(30) == (0 if agrees else 2)
    os.close(ours)
    assert user.has(USER_UNIT) == agrees


def test_the_unit_for_packagers_is_the_one_that_setup_writes(root):
    printed = root.run("--print-unit", SYSTEM_PROGRAM).stdout
    assert root.changes() == []
    root.do()
    assert printed == root.read(SYSTEM_UNIT).partition("\n")[2]
    assert "absolute" in root.refuses("--print-unit", "gpuwhy")
    assert "takes no" in root.refuses("--print-unit", SYSTEM_PROGRAM, "--undo")


def test_root_gets_a_system_service_and_can_undo_it(root):
    root.write("/var/lib/gpuwhy/box", "recorded")
    before = root.files()
    root.do(umask=0o077)
    assert f"ExecStart={SYSTEM_PROGRAM} record --wait\n" in root.read(SYSTEM_UNIT)
    assert root.path(SYSTEM_PROGRAM).read_bytes() == GPUWHY.read_bytes()
    for path in (root.path(SYSTEM_PROGRAM), root.path(SYSTEM_PROGRAM).parent):
        assert path.stat().st_mode & 0o7777 == 0o755
    verbs = ["daemon-reload", "enable gpuwhy.service", "restart gpuwhy.service"]
    assert root.changes() == [f"systemctl --system {verb}" for verb in verbs]

    assert "recordings stay in /var/lib/gpuwhy" in root.do("--undo")
    verbs = ["stop gpuwhy.service", "disable gpuwhy.service", "daemon-reload"]
    assert root.changes()[3:] == [f"systemctl --system {verb}" for verb in verbs]
    assert root.files() == before and not root.has("/usr/local/libexec/gpuwhy")
    assert "Nothing to undo" in root.do("--undo")


def test_an_upgrade_swaps_the_program_and_keeps_the_choices(root):
    root.do("--dir", "/data/box", "--power-limit", "150")
    units = root.read(SYSTEM_UNIT), root.read(POWER_UNIT)
    root.write(SYSTEM_PROGRAM, "the old version")
    files = root.files()
    with root.path(SYSTEM_PROGRAM).open() as running:
        root.do()
        assert running.read() == "the old version"
    assert root.path(SYSTEM_PROGRAM).read_bytes() == GPUWHY.read_bytes()
    assert (root.read(SYSTEM_UNIT), root.read(POWER_UNIT)) == units and root.files() == files
    assert root.changes().count("systemctl --system restart gpuwhy.service") == 2

    assert "keep their 150 W limit" in root.do("--dir", "default", "--power-limit", "none")
    assert "--dir" not in root.read(SYSTEM_UNIT) and not root.has(POWER_UNIT)
    assert root.has("/data/box")


def test_systemd_reads_the_units_as_they_were_meant(root):
    root.do("--dir", AWKWARD, "--power-limit", "150")
    done = root.analyze("verify", "--recursive-errors=no", "gpuwhy.service", "gpuwhy-power-limit.service", level="debug")  # fmt: skip
    assert done.returncode == 0, done.stderr
    assert not re.search(r"gpuwhy[\w-]*\.service:\d+:", done.stderr)
    assert f"ReadWritePaths: {AWKWARD}\n" in done.stdout
    assert f"RequiresMountsFor: {AWKWARD} " in done.stdout
    # It shows the line quoted for a shell, and turns $$ into $ only as it runs it.
    assert r'''record --wait --dir "/data/a b%h\$\$HOME\"it's\";x"''' in done.stdout
    assert "Command Line: /usr/bin/nvidia-smi -pl 150" in done.stdout


def test_the_system_service_is_hardened_but_not_blind(root):
    root.do()
    done = root.analyze("security", "--offline=true", "--json=short", "--threshold=60", "gpuwhy.service")  # fmt: skip
    assert done.returncode == 0
    closed = {check["json_field"] for check in json.loads(done.stdout) if check["set"]}
    assert {"NoNewPrivileges", "CapabilityBoundingSet_CAP_SYS_ADMIN"} <= closed
    needed = "PrivateTmp PrivateDevices PrivateNetwork PrivateUsers DeviceAllow ProtectProc ProtectHome ProtectClock ProtectKernelLogs MemoryDenyWriteExecute CapabilityBoundingSet_CAP_SYSLOG CapabilityBoundingSet_CAP_SYS_PTRACE"
    assert not closed & set(needed.split())


@pytest.mark.parametrize(("watts", "words"), [("95", "GPU 1 (NVIDIA GeForce RTX 2080 Ti) accepts a power limit from 100 to 260 W"), ("200", "GPU 0")])  # fmt: skip
def test_a_power_limit_must_suit_every_gpu(root, watts, words):
    assert words in root.refuses("--power-limit", watts)


def test_without_a_driver_the_power_limit_waits_for_the_next_boot(root):
    root.write("/sim/state", "-1 nvmlInit_v2 0 error 9\n")
    assert "150 W is not checked" in root.do("--power-limit", "150")
    assert root.changes()[-1] == "systemctl --system enable gpuwhy-power-limit.service"


def test_root_without_systemd_gets_cron(root):
    root.path("/run/systemd/system").rmdir()
    root.do("--power-limit", "150")
    assert "/usr/bin/nvidia-smi -pl 150" in root.read("/sim/crontab")
    assert root.changes() == ["crontab -", "nvidia-smi -pm 1", "nvidia-smi -pl 150"]
    root.do("--undo")
    assert not root.has("/sim/crontab")


@pytest.mark.parametrize("directory", ["/usr/local", "/usr/local/libexec/gpuwhy", "/etc/systemd/system", "/data"])  # fmt: skip
@pytest.mark.parametrize(("owner", "group", "mode"), [(0, 0, 0o777), (0, NOBODY, 0o775), (NOBODY, 0, 0o755)])  # fmt: skip
def test_root_keeps_out_of_directories_that_others_control(root, directory, owner, group, mode):
    root.path(directory).mkdir()
    os.chown(root.path(directory), owner, group)
    root.path(directory).chmod(mode)
    assert directory in root.refuses("--dir", "/data/box")


def test_root_follows_only_its_own_links(root):
    root.path("/disk/box").mkdir()
    root.path("/scratch").mkdir()
    root.path("/scratch").chmod(0o1777)
    root.path("/scratch/box").symlink_to("../disk/box")
    assert "go to /disk/box" in root.do("--dry-run", "--dir", "/scratch/box")
    os.lchown(root.path("/scratch/box"), NOBODY, NOBODY)
    assert "another user" in root.refuses("--dir", "/scratch/box")
    assert "other users can write" in root.refuses("--dir", "/scratch")
    root.path("/loop").symlink_to("/loop")
    assert "loop" in root.refuses("--dir", "/loop")

    root.write("/etc/precious", "precious")
    root.path(SYSTEM_PROGRAM).symlink_to(root.path("/etc/precious"))
    root.do()
    assert root.read("/etc/precious") == "precious"


def test_a_unit_that_someone_else_wrote_is_left_alone(root):
    root.write(SYSTEM_UNIT, "[Service]\n")
    assert "setup did not write it" in root.refuses()
    root.do("--undo")
    assert root.read(SYSTEM_UNIT) == "[Service]\n" and root.changes() == []


def test_a_user_gets_a_lingering_service_for_this_host(user):
    before = user.files()
    user.do(env={"XDG_STATE_HOME": "/fast/ada 1"})
    unit = user.read(USER_UNIT)
    assert "ConditionHost=rig\n" in unit and f"ExecStart={USER_PROGRAM} record --wait\n" in unit
    assert 'Environment="XDG_STATE_HOME=/fast/ada 1"\n' in unit
    assert user.has(LINGER)
    user.do()
    user.do("--undo")
    assert user.files() == before and not user.has("/home/ada/.local/libexec/gpuwhy")


def test_systemd_finds_the_program_in_an_awkward_home(user):
    home = "/home/ada/a b%h$x"
    user.do(env={"HOME": home})
    user.write(SYSTEM_UNIT, user.read(USER_UNIT.replace("/home/ada", home)))
    done = user.analyze("verify", "--recursive-errors=no", "gpuwhy.service")
    assert (done.returncode, done.stderr) == (0, "")
    assert "use --method cron" in user.refuses(env={"HOME": "/home/ada/it's"})


def test_a_home_may_be_a_link_but_not_open_to_others(user):
    user.path("/nfs").symlink_to("home")
    user.path("/home").chmod(0o777)
    user.do(env={"HOME": "/nfs/ada"})
    assert f"ExecStart={USER_PROGRAM} " in user.read(USER_UNIT)
    user.path("/home/ada/.local").chmod(0o777)
    assert "other users can write to /home/ada/.local" in user.refuses()


def test_lingering_that_was_on_stays_on(user):
    user.write(LINGER, "")
    user.stand_in("pkcheck", "exit 1")
    user.do()
    assert user.has(USER_UNIT)
    user.do("--undo")
    assert user.has(LINGER)


def test_hosts_that_share_a_home_are_undone_one_by_one(user):
    user.do()
    files = user.files()
    user.write("/proc/sys/kernel/hostname", "node2")
    user.do()
    user.do("--undo")
    assert user.files() == files


@pytest.mark.parametrize("refuser", ["pkcheck", "systemctl"])
def test_cron_is_the_default_where_a_service_would_end_at_logout(user, refuser):
    user.stand_in(refuser, "exit 1")
    user.write("/etc/systemd/logind.conf", "[Login]\nKillUserProcesses=yes\n")
    assert "KillUserProcesses" in user.do()
    assert user.read("/sim/crontab").startswith(f"@reboot {USER_PROGRAM} record --quiet ")
    assert not user.has(USER_UNIT)


def test_a_service_without_lingering_comes_with_a_warning(user):
    user.stand_in("pkcheck", "exit 1")
    said = user.do("--method", "user")
    assert "only while you are logged in" in said and f"sudo loginctl enable-linger {USER}" in said


def test_other_cron_lines_are_kept(user):
    user.set_crontab(OTHER_JOBS)
    user.do("--method", "cron", preexec_fn=lambda: os.close(0))
    table = user.read("/sim/crontab")
    assert table.startswith(OTHER_JOBS) and table.count("record --quiet") == 2
    user.do()
    assert user.read("/sim/crontab") == table
    user.do("--undo")
    assert user.read("/sim/crontab") == OTHER_JOBS


def test_a_crontab_that_cannot_be_read_is_not_replaced(user):
    user.stand_in("crontab", "echo 'You are not allowed to use this program' >&2; exit 1")
    assert "not allowed" in user.refuses("--method", "cron")
    user.do("--method", "user")


def test_a_cron_line_reaches_the_recorder_word_for_word(user):
    user.do("--method", "cron", "--dir", AWKWARD, env={"XDG_STATE_HOME": AWKWARD})
    line = user.read("/sim/crontab").splitlines()[0].removeprefix("@reboot ")
    assert not re.search(r"(?<!\\)%", line)
    user.write(USER_PROGRAM, '#!/bin/sh\nprintf "%s\\n" "$XDG_STATE_HOME" "$@" >said\n')
    line = line.replace(USER_PROGRAM, f".{USER_PROGRAM}")
    for command in (line.replace("\\%", "%"), line):  # Vixie's cron, and BusyBox's
        subprocess.run(["sh", "-c", command], cwd=user.machine.root, check=True)
        assert user.read("/said").splitlines() == [AWKWARD, "record", "--quiet", "--dir", AWKWARD]


@pytest.mark.parametrize("flags", [["--undo"], ["--dir", "/elsewhere"], ["--method", "user"]])
def test_only_the_recorder_that_cron_started_is_stopped(user, flags):
    user.do("--method", "cron")
    recorder = user.add_process(f"{USER_PROGRAM} (deleted)")
    others = [user.add_process("/env/bin/gpuwhy"), user.add_process(USER_PROGRAM, uid=UID + 1)]
    others.append(user.add_process(USER_PROGRAM, command="run -- python record"))
    user.do()
    assert recorder.poll() is None
    user.do(*flags)
    assert recorder.wait(10) == -signal.SIGTERM
    assert [other.poll() for other in others] == [None] * 3


@pytest.mark.skipif(not IS_ROOT, reason="only root sets a power limit")
@pytest.mark.parametrize(("first", "then"), [("systemd", "cron"), ("cron", "systemd")])
def test_a_switch_of_method_that_fails_loses_nothing(root, first, then):
    root.do("--method", first, "--power-limit", "175")
    if then == "cron":
        root.stand_in("crontab", '[ "$1" = -l ]')
    else:
        root.stand_in("systemctl", '[ "$2" != is-active ]')
    assert root.run("--yes", "--method", then).returncode == 2
    assert "-pl 175" in root.read(POWER_UNIT if first == "systemd" else "/sim/crontab")
    assert root.has(SYSTEM_UNIT) or first == "cron"


def test_one_method_replaces_another(user):
    user.do()
    user.do("--method", "cron")
    assert not user.has(USER_UNIT) and not user.has(LINGER)
    user.do("--method", "user")
    assert user.has(USER_UNIT) and not user.has("/sim/crontab")


@pytest.mark.parametrize(
    ("program", "script", "words"),
    [
        ("loginctl", "echo Access denied >&2; exit 1", "step 1: loginctl failed: Access denied; try --method cron"),
        ("systemctl", '[ "$2" != is-active ]', "did not keep running; see systemctl --user status gpuwhy-rig"),
    ],
)  # fmt: skip
def test_a_failed_step_is_named_and_can_be_undone(user, program, script, words):
    before = user.files()
    user.stand_in(program, script)
    done = user.run("--yes")
    assert done.returncode == 2 and words in done.stderr and "Done" not in done.stdout
    user.do("--undo")
    assert user.files() == before


def test_no_program_is_run_from_outside_the_root(user):
    for name in STAND_INS:
        user.path(f"/usr/bin/{name}").unlink()
    assert "cron is not installed" in user.refuses(env={"PATH": "/usr/bin:/bin"})


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--method", "upstart"], "must be systemd, user or cron"),
        (["--method", "systemd"], "needs root"),
        (["--power-limit", "150"], "needs root"),
        (["--power-limit", "150W"], "whole number of watts"),
        (["--power-limit", ""], "needs a value"),
        (["--dir", "box"], "absolute"),
        (["--dir", "/a\nb"], "newline"),
        (["--dir", "/a\\"], "backslash"),
        (["--method", "cron", "--dir", "/a" * 500], "too long"),
        (["--undo", "--dir", "/a"], "takes no"),
        (["now"], "no argument"),
        (["--force"], "unknown option"),
    ],
)
def test_bad_usage(user, flags, words):
    assert words in user.refuses(*flags)


def test_advice_names_only_what_is_missing(user):
    def advice():
        return user.do("--dry-run").partition("What else")[2]

    user.path("/sys/firmware/efi").mkdir()
    user.write("/sys/module/pstore/parameters/backend", "(null)\n")
    for name, value in {"softlockup_panic": "0", "hardlockup_panic": "1", "panic": "0"}.items():
        user.write(f"/proc/sys/kernel/{name}", value)
    said = advice()
    for words in (
        "--keep-journal",
        "modprobe efi_pstore",
        "--witness ADDRESS",
        "--panic-on-lockup",
    ):
        assert words in said

    user.path("/var/log/journal").mkdir()
    assert "journal" not in advice()
    user.write("/etc/systemd/journald.conf", "[Journal]\nStorage=persistent\n")
    user.write("/usr/lib/systemd/journald.conf.d/40-vendor.conf", "[Journal]\nStorage=volatile\n")
    assert "journal" in advice()

    user.write("/etc/systemd/journald.conf.d/zz-gpuwhy.conf", "[Journal]\nStorage=persistent\n")
    user.write("/sys/module/pstore/parameters/backend", "efi_pstore\n")
    user.write("/proc/sys/kernel/softlockup_panic", "1")
    user.write("/proc/sys/kernel/panic", "-1")
    user.write("/sys/module/netconsole/initstate", "live")
    assert advice() == ""
