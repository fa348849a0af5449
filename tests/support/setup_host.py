"""A machine for gpuwhy setup, whose systemctl, crontab and the rest are stand-ins."""

import os
import pwd
import re
import subprocess

from support.machine import NOBODY

IS_ROOT = os.getuid() == 0
UID = NOBODY if IS_ROOT else os.getuid()
USER = pwd.getpwuid(UID).pw_name
LINGER = f"/var/lib/systemd/linger/{USER}"

STAND_INS = {
    "systemctl": "",
    "pkcheck": "",
    "nvidia-smi": "",
    "loginctl": f'case $2 in enable-*) touch ".{LINGER}";; *) rm ".{LINGER}";; esac',
    "crontab": """case $1 in
        -l) cat sim/crontab 2>/dev/null || { echo "no crontab for ada" >&2; exit 1; };;
        -r) rm sim/crontab;;
        -) cat >sim/crontab;;
    esac""",
}


class Host:
    def __init__(self, machine, uid):
        self.machine, self.path, self.write = machine, machine.path, machine.write
        self.write("/proc/sys/kernel/hostname", "rig\n")
        self.write("/run/crond.pid", "1\n")
        self.path("/run/systemd/system").mkdir()
        self.path(LINGER).parent.chmod(0o777)
        self.path("/home/ada").mkdir()
        self.write("/sim/calls", "")
        for name in ("/home/ada", "/sim/calls"):
            os.chown(self.path(name), uid, -1)
        for name, script in STAND_INS.items():
            self.stand_in(name, script)

    def stand_in(self, name, script):
        start = f'#!/bin/sh\nPATH=/usr/bin:/bin\ncd "$GPUWHY_ROOT"\necho "{name} $*" >>sim/calls\n'
        self.write(f"/usr/bin/{name}", f"{start}{script}\n")
        self.path(f"/usr/bin/{name}").chmod(0o755)

    def run(self, *args, **options):
        return self.machine.run("setup", *args, **{"stdin": subprocess.DEVNULL} | options)

    def do(self, *args, **options):
        done = self.run("--yes", *args, **options)
        assert done.returncode == 0, done.stderr
        return " ".join(done.stdout.split())

    def refuses(self, *args, **options):
        before = self.files(), self.changes()
        done = self.run("--yes", *args, **options)
        assert done.returncode == 2
        assert (self.files(), self.changes()) == before
        return done.stderr

    def read(self, name):
        return self.path(name).read_text()

    def has(self, name):
        return os.path.lexists(f"{self.machine.root}{name}")

    def set_crontab(self, text):
        self.write("/sim/crontab", text)
        self.path("/sim/crontab").chmod(0o666)

    def changes(self):
        questions = "pkcheck|crontab -l|show-environment|is-active"
        return [c for c in self.read("/sim/calls").splitlines() if not re.search(questions, c)]

    def files(self):
        root = self.machine.root
        found = {f"/{path.relative_to(root)}" for path in root.rglob("*") if not path.is_dir()}
        return {name for name in found if not name.startswith(("/sim/", "/usr/bin/"))}

    def add_process(self, program, uid=UID, name="gpuwhy", command="record --quiet"):
        child = subprocess.Popen(["sleep", "600"], user=UID if IS_ROOT else None)
        self.machine.children.append(child)
        self.write(f"/proc/{child.pid}/stat", f"{child.pid} ({name}) S{' 0' * 19}")
        self.write(f"/proc/{child.pid}/status", f"Name:\t{name}\nState:\tS\nUid:\t{uid}\t{uid}\n")
        self.write(f"/proc/{child.pid}/cmdline", "\0".join([program, *command.split(), ""]))
        self.path(f"/proc/{child.pid}/exe").symlink_to(f"{self.machine.root}{program}")
        return child

    def analyze(self, *args, level="info"):
        command = ["systemd-analyze", f"--root={self.machine.root}", "--man=no", *args]
        variables = os.environ | {"SYSTEMD_LOG_LEVEL": level}
        return subprocess.run(command, capture_output=True, text=True, env=variables)
