"""The search for whole checkpoints."""

import io
import json
import os
import random
import resource
import shutil
import struct
import subprocess
import zipfile

import pytest
from support.checkpoint_files import (
    deepspeed_files,
    distributed_files,
    lightning_file,
    safetensors_file,
    torch_file,
    transformers_files,
    write_files,
)
from support.harness import BUILD, GPUWHY
from support.jobs import NEW_PYTHON


def search(directory, **options):
    command = [BUILD / "tests/list_checkpoints", directory]
    return json.loads(subprocess.check_output(command, timeout=60, **options))


def found(directory):
    """Newest first: each one's name, and its step if it is whole, or else its state and why."""
    return [
        (os.path.relpath(item["path"], directory), item["step"] if item["state"] == "whole" else f"{item['state']}: {item['why']}")
        for item in search(directory)["list"]
    ]  # fmt: skip


def write_at(time_s, directory, files):
    write_files(directory, files)
    for name in files:
        os.utime(directory / name, (time_s, time_s))


def without(files, *names):
    return {name: content for name, content in files.items() if name not in names}


def assert_every_cut_is_torn(top, path):
    content = path.read_bytes()
    sizes = {0, 1, 4, 8, 9, len(content) - 22, len(content) - 1}
    sizes |= {random.Random(seed).randrange(len(content)) for seed in range(20)}
    for size in sizes & set(range(len(content))):
        path.write_bytes(content[:size])
        assert [item["state"] for item in search(top)["list"]] == ["torn"], (path, size)
    path.write_bytes(content)
    assert [item["state"] for item in search(top)["list"]] == ["whole"]


FORMATS = {
    "torch": ("", {"model.pth.tar": torch_file()}),
    "safetensors": ("", {"model.safetensors": safetensors_file()}),
    "lightning": ("", {"last.ckpt": lightning_file(7, optimizer_states=[])}),
    "transformers": ("checkpoint-7", transformers_files(7)),
    "deepspeed": ("", deepspeed_files(7)),
    "distributed": ("step-7", distributed_files()),
    "transformers with deepspeed": (
        "checkpoint-7",
        without(transformers_files(7), "optimizer.pt") | deepspeed_files(7),
    ),
}


@pytest.mark.parametrize("kind", FORMATS)
def test_a_checkpoint_with_any_file_cut_is_torn(tmp_path, kind):
    name, files = FORMATS[kind]
    write_files(tmp_path / name, files)
    for file in files:
        assert_every_cut_is_torn(tmp_path, tmp_path / name / file)


@pytest.mark.parametrize("kind", ["transformers", "deepspeed", "distributed"])
def test_a_first_save_is_not_whole_until_its_last_file(tmp_path, kind):
    name, files = FORMATS[kind]
    states = []
    for file, content in files.items():
        write_files(tmp_path / name, {file: content})
        states += [item["state"] for item in search(tmp_path)["list"]]
    assert states[-1] == "whole"
    assert set(states[:-1]) <= ({"torn", "unknown"} if "latest" in files else {"torn"})


@pytest.mark.parametrize("name", without(transformers_files(0), "config.json", "training_args.bin"))
def test_a_missing_file_is_named_and_the_earlier_checkpoint_stays_whole(tmp_path, name):
    write_at(100, tmp_path / "checkpoint-9", transformers_files(9))
    write_at(200, tmp_path / "checkpoint-10", without(transformers_files(10), name))
    why = f"torn: {name.replace('model.safetensors.index', '*.index')} is missing"
    assert found(tmp_path) == [("checkpoint-10", why), ("checkpoint-9", 9)]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (transformers_files(5) | {"checkpoint-is-incomplete.txt": b""}, "torn: checkpoint-is-incomplete.txt is there"),
        (transformers_files(5) | {"optimizer.pt": torch_file()[:99]}, "torn: optimizer.pt is cut short"),
        (transformers_files(5) | {"optimizer.pt": b"some other format"}, "unknown: optimizer.pt is in no known format"),
        (transformers_files(5) | {"mine.bin": b"some other format"}, 5),
        (without(transformers_files(5), "optimizer.pt"), "torn: optimizer.pt is missing"),
        (without(transformers_files(5), "optimizer.pt", "scheduler.pt"), 5),
        ({"trainer_state.json": b'{"global_step": 5}'}, "torn: the weights are missing"),
        ({".tmpAb12": b""}, "torn: trainer_state.json is missing"),
        ({"model.safetensors": safetensors_file(), "random_states_0.pkl": torch_file()}, 5),
        (transformers_files(5) | {"optimizer_0/__0_0.distcp": b"PK"}, "torn: optimizer_0/.metadata is missing"),
    ],
)  # fmt: skip
def test_a_transformers_directory(tmp_path, files, expected):
    write_files(tmp_path / "checkpoint-5", files)
    assert found(tmp_path) == [("checkpoint-5", expected)]


def test_deepspeed_is_resumed_from_the_directory_with_latest(tmp_path):
    write_at(100, tmp_path, deepspeed_files(1))
    write_at(200, tmp_path, deepspeed_files(2))
    write_at(300, tmp_path, without(deepspeed_files(3), "latest"))
    why = "torn: the file latest was not written after it"
    assert found(tmp_path) == [("global_step3", why), (".", 2), ("global_step1", 1)]


def test_deepspeed_without_latest_may_be_good_work(tmp_path):
    write_files(tmp_path, without(deepspeed_files(1), "latest"))
    why = "unknown: the file latest is missing"
    assert found(tmp_path) == [("global_step1", why)]


def test_deepspeed_needs_the_optimizer_of_every_rank(tmp_path):
    files = deepspeed_files(1)
    write_files(tmp_path, without(files, list(files)[2]))
    assert found(tmp_path) == [
        ("global_step1", "torn: *_optim_states.pt is missing for some ranks")
    ]


def with_rng(step, *names):
    files = without(transformers_files(step), "rng_state_0.pth", "rng_state_1.pth")
    return files | dict.fromkeys(names, torch_file(1))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([f"rng_state_{n}.pth" for n in range(4)], ["rng_state_0.pth", "rng_state_1.pth"], 2),
        (["rng_state_0.pth", "rng_state_1.pth"], ["rng_state.pth"], 2),
        (["rng_state.pth"], ["rng_state_0.pth", "rng_state_1.pth"], 2),
        (["random_states_0.pkl", "random_states_1.pkl"], ["random_states_0.pkl"], 2),
        (["random_states_0.pkl"], ["random_states_0.pkl", "random_states_2.pkl"], "torn: random_states_1.pkl is missing"),
        (["rng_state.pth"], [], "torn: rng_state.pth is missing"),
    ],
)  # fmt: skip
def test_a_job_may_resume_with_another_number_of_ranks(tmp_path, before, after, expected):
    write_at(100, tmp_path / "checkpoint-1", with_rng(1, *before))
    write_at(200, tmp_path / "checkpoint-2", with_rng(2, *after))
    assert found(tmp_path) == [("checkpoint-2", expected), ("checkpoint-1", 1)]


def test_deepspeed_may_resume_with_fewer_ranks(tmp_path):
    write_at(100, tmp_path, deepspeed_files(1, ranks=4))
    write_at(200, tmp_path, deepspeed_files(2))
    assert found(tmp_path) == [(".", 2), ("global_step1", 1)]


MIB = 1 << 20
DAMAGED = "torn: it has data that does not match its checksum"


@pytest.mark.parametrize(
    ("first", "later_mib", "as_hole", "expected"),
    [(b"x", 0, False, DAMAGED), (b"x", 128, True, DAMAGED), (b"\0", 0, True, None)],
)
def test_lost_blocks_are_told_from_a_tensor_of_zeros(tmp_path, first, later_mib, as_hole, expected):
    source, file = zipfile.ZipFile(io.BytesIO(torch_file(1))), io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", source.read("archive/data.pkl"))
        archive.writestr("archive/data/0", first * (3 * MIB))
        for n in range(later_mib):
            archive.writestr(f"archive/data/{n + 1}", b"y" * MIB)
    with open(tmp_path / "a.pt", "wb") as saved:
        saved.write(file.getbuffer()[:MIB])
        saved.write(b"" if as_hole else bytes(MIB))
        saved.seek(2 * MIB)
        saved.write(file.getbuffer()[2 * MIB :])
    assert found(tmp_path) == [("a.pt", expected)]
    (tmp_path / "a.pt").unlink()


def zip_of(name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, "text")
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.pt", torch_file(global_step=70000), 70000),
        ("step_12.pt", torch_file(300), 12),
        ("epoch3.pt", torch_file(), None),
        ("a.pt", b"", "torn: it is empty"),
        ("a.pt", torch_file(3, written=2), "torn: it lacks some of its tensors"),
        ("a.pt", bytes(4096), "torn: it begins with zeros"),
        ("a.pt", torch_file()[:-40] + bytes(40), "torn: it is cut short"),
        ("a.safetensors", safetensors_file() + b"x", "torn: it is longer than it should be"),
        ("tokens.bin", bytes(4096), "unknown: it is in no known format"),
        ("a.bin", struct.pack("<Q", 8) + b'{"a": 1}', "unknown: it is in no known format"),
        ("a.pt", zip_of("a/b.txt"), "unknown: it is a zip file that torch.save did not write"),
        ("m-00001-of-00002.safetensors", safetensors_file(), "unknown: it is one shard of several"),
        ("a.ckpt", lightning_file(3), "unknown: it has only weights, and Lightning cannot resume from it"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)  # fmt: skip
def test_a_single_file(tmp_path, name, content, expected):
    assert found(write_files(tmp_path, {name: content})) == [(name, expected)]


def test_a_file_of_more_than_4_gib(tmp_path):
    with open(tmp_path / "a.pt", "wb") as file:
        file.write(b"PK\3\4")
        file.seek(5 << 30)
        source = zipfile.ZipFile(io.BytesIO(torch_file(global_step=4)))
        with zipfile.ZipFile(file, "w") as archive:
            for name in source.namelist():
                archive.writestr(name, source.read(name))
    assert found(tmp_path) == [("a.pt", 4)]


@pytest.mark.parametrize("kind", ["lightning", "transformers", "deepspeed", "distributed"])
def test_plain_files_are_left_out_beside_a_trainers_checkpoints(tmp_path, kind):
    name, files = FORMATS[kind]
    write_at(100, tmp_path / "out" / name, files)
    plain = {"out/model.safetensors": safetensors_file(), "tokens.pt": torch_file(), "a.bin": b""}
    write_at(200, tmp_path, plain | {"out/trainer_state.json": b"{}"})
    assert [step for _, step in found(tmp_path)] == [7]


@pytest.mark.parametrize("whole", [lightning_file(1, optimizer_states=[]), torch_file(global_step=1)], ids=["lightning", "plain"])  # fmt: skip
def test_a_torn_ckpt_file_is_listed_with_the_whole_ones(tmp_path, whole):
    write_at(100, tmp_path, {"a.ckpt": whole})
    write_at(200, tmp_path, {"b.ckpt": whole[:50]})
    assert found(tmp_path) == [("b.ckpt", "torn: it is cut short"), ("a.ckpt", 1)]


def test_the_order_is_by_time_and_then_by_step(tmp_path):
    write_at(100, tmp_path, {"a.pt": torch_file(global_step=10), "b.pt": torch_file(global_step=9)})
    write_at(200.5, tmp_path, {"checkpoint-2/mine.pt": torch_file(global_step=2)})
    assert found(tmp_path) == [("checkpoint-2/mine.pt", 2), ("a.pt", 10), ("b.pt", 9)]
    assert [item["modified_s"] for item in search(tmp_path)["list"]] == [200.5, 100, 100]


def test_what_the_search_skips_and_follows(tmp_path):
    names = [".cache/a.pt", "env/pyvenv.cfg", "env/a.pt", "lib/site-packages/a.pth", "a.txt"]
    top = write_files(tmp_path / "top", dict.fromkeys([*names, "training_args.bin"], torch_file()))
    write_files(tmp_path / "elsewhere", {"a.pt": torch_file()})
    (top / "linked").symlink_to("../elsewhere")
    (top / "last.pt").symlink_to("../elsewhere/a.pt")
    (top / "dangling.pt").symlink_to("nothing")
    os.mkfifo(top / "pipe.pt")
    assert found(top) == [("last.pt", None)]
    assert found(top / "linked") == [("a.pt", None)]
    assert search(top / "missing") == {"list": [], "is_partial": False}


def test_a_fifo_in_a_checkpoint_is_not_opened(tmp_path):
    write_files(tmp_path / "checkpoint-1", without(transformers_files(1), "optimizer.pt"))
    os.mkfifo(tmp_path / "checkpoint-1/optimizer.pt")
    assert found(tmp_path) == [("checkpoint-1", "unknown: optimizer.pt cannot be read")]


@pytest.mark.parametrize(
    ("given", "path"), [(".", "./checkpoint-1"), ("checkpoint-1/", "checkpoint-1")]
)
def test_a_path_begins_as_it_was_given(tmp_path, given, path):
    write_files(tmp_path / "checkpoint-1", transformers_files(1))
    assert [item["path"] for item in search(given, cwd=tmp_path)["list"]] == [path]


def test_a_search_that_stops_at_a_limit_says_so(tmp_path):
    write_files(tmp_path, {"deep/" * 7 + "a.pt": torch_file()})
    assert search(tmp_path) == {"list": [], "is_partial": True}
    assert not search(tmp_path / "deep")["is_partial"]
    write_at(100, tmp_path / "many", {f"step{n}.pt": b"" for n in range(300)})
    result = search(tmp_path / "many")
    assert result["is_partial"]
    assert [item["step"] for item in result["list"]] == list(range(299, 43, -1))


REAL_SAVES = """
import os, torch, torch.distributed.checkpoint as dcp
model = torch.nn.Linear(30, 30)
state = {"model": model.state_dict(), "tied": model.weight[1], "global_step": 12}
for name in ["plain", "protocol5", "no-crc", "old", "interrupted"]:
    os.mkdir(name)
torch.save(state, "plain/a.pt")
torch.save(state, "protocol5/a.pt", pickle_protocol=5)
torch.save(state, "old/a.pt", _use_new_zipfile_serialization=False)
dcp.save(state, storage_writer=dcp.FileSystemWriter("sharded/step-12", thread_count=2))
torch.serialization.set_crc32_options(False)
torch.save(state, "no-crc/a.pt")
torch.serialization.set_crc32_options(True)

write_record = torch._C.PyTorchFileWriter.write_record
def interrupt(self, name, *args):
    if name == "data/1":
        raise KeyboardInterrupt
    write_record(self, name, *args)
torch._C.PyTorchFileWriter.write_record = interrupt
try:
    torch.save(state, "interrupted/a.pt")
except KeyboardInterrupt:
    pass
"""


@pytest.mark.long
def test_what_pytorch_really_writes(tmp_path):
    subprocess.run([NEW_PYTHON, "-c", REAL_SAVES], cwd=tmp_path, check=True)
    assert found(tmp_path / "plain") == found(tmp_path / "protocol5") == [("a.pt", 12)]
    assert found(tmp_path / "no-crc") == [("a.pt", 12)]
    assert found(tmp_path / "sharded") == [("step-12", 12)]
    assert found(tmp_path / "interrupted") == [("a.pt", "torn: it lacks some of its tensors")]
    old = "unknown: it is in torch.save's old format, which is not checked"
    assert found(tmp_path / "old") == [("a.pt", old)]

    assert_every_cut_is_torn(tmp_path / "plain", tmp_path / "plain/a.pt")
    for name in [".metadata", "__0_0.distcp", "__0_1.distcp"]:
        assert_every_cut_is_torn(tmp_path / "sharded", tmp_path / "sharded/step-12" / name)
    shutil.move(tmp_path / "sharded/step-12/__0_1.distcp", tmp_path)
    assert found(tmp_path / "sharded") == [("step-12", "torn: __0_1.distcp is missing")]


@pytest.mark.skipif(b"__asan_init" in GPUWHY.read_bytes(), reason="ASan cannot run under the limit")
def test_a_lack_of_memory_does_not_make_a_checkpoint_torn(tmp_path):
    state = json.dumps({"global_step": 5, "log_history": [{"loss": 1}] * 500_000}).encode()
    write_files(tmp_path / "checkpoint-5", transformers_files(5) | {"trainer_state.json": state})
    [item] = search(tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (150 << 20,) * 2))["list"]  # fmt: skip
    assert (item["state"], item["why"]) == ("unknown", "trainer_state.json is too large to check")
