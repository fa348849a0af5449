import gc
import signal
import subprocess
import threading

import pytest
from support.emulation import EmulatingPopen, is_foreign
from support.harness import GPUWHY
from support.machine import USERS, Machine
from support.recorded_machine import RecordedMachine
from support.rescuable_machine import UID, RescuableMachine

TIME_LIMIT_S = 600

if is_foreign(GPUWHY):
    subprocess.Popen = EmulatingPopen


def pytest_addoption(parser):
    parser.addoption("--every", type=int, default=1, metavar="N", help="run only every Nth test")


def pytest_configure():
    """Under nohup or `&` some signals are ignored, which jobs would inherit. A handler is not."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(config, items):
    """Long tests start first, so that no worker is left with one at the end. Tests that wait come
    next, while the CPU is still free enough for their fast clocks."""

    def rank(item):
        names = {marker.name for marker in item.iter_markers()}
        return (not names & {"long", "xdist_group"}, "clock_speed" not in names)

    items[:] = sorted(items[:: config.getoption("every")], key=rank)


def pytest_collection_finish():
    gc.freeze()  # or every full collection would go through all the tests again


@pytest.fixture(autouse=True)
def time_limit(request):
    """A test that waits for output which never comes fails, and does not block the whole run."""

    def fail(*_):
        pytest.fail(f"the test did not end in {TIME_LIMIT_S} s")

    is_limited = request.path.parent.name not in request.config.getini("norecursedirs")
    if is_limited and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGALRM, fail)
        signal.alarm(TIME_LIMIT_S)
    yield
    signal.alarm(0)


def builder(kind, request):
    """Builds simulated machines, and takes them down after the test."""
    machines = []
    marker = request.node.get_closest_marker("clock_speed")
    speed = marker.args[0] if marker else 1

    def build(scenario, changes="", **options):
        machines.append(kind(scenario, changes, speed=speed, **options))
        return machines[-1]

    yield build
    for machine in machines:
        machine.close()


@pytest.fixture
def simulate(request):
    yield from builder(Machine, request)


@pytest.fixture
def simulate_recorded(request):
    yield from builder(RecordedMachine, request)


@pytest.fixture
def simulate_rescuable(request, monkeypatch):
    monkeypatch.setitem(USERS, "ada", UID)
    yield from builder(RescuableMachine, request)


def pytest_make_parametrize_id(val, argname):
    """Bytes make unreadable names, and gzip's differ from one worker to the next."""
    return argname if isinstance(val, bytes) else None
