"""Small checkpoints in each trainer's format, made without the trainers.

As a program, it writes seeds for the fuzzer to the directory named."""

import io
import json
import pickle
import struct
import sys
import zipfile
from pathlib import Path


class Storage:
    def __init__(self, key):
        self.key = key


class TorchPickler(pickle.Pickler):
    def persistent_id(self, value):
        return ("storage", float, value.key, "cpu", 16) if isinstance(value, Storage) else None


def torch_file(tensors=2, written=None, **values):
    """What torch.save writes. With `written`, an exception stopped it after so many tensors."""
    data, file = io.BytesIO(), io.BytesIO()
    TorchPickler(data, protocol=2).dump(
        {**values, "state": [Storage(str(n)) for n in range(tensors)]}
    )
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", data.getvalue())
        for n in range(tensors if written is None else written):
            archive.writestr(f"archive/data/{n}", bytes(range(64)))
        archive.writestr("archive/version", "3\n")
    return file.getvalue()


def lightning_file(step, **values):
    return torch_file(global_step=step, **{"pytorch-lightning_version": "2.6.0"}, **values)


def safetensors_file():
    header = {"__metadata__": {"format": "pt"}}
    for n in range(2):
        header[f"w{n}"] = {"dtype": "F32", "shape": [16], "data_offsets": [64 * n, 64 * n + 64]}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(range(128))


def transformers_files(step):
    """In the order in which two ranks write them."""
    history = [{"grad_norm": float(value)} for value in ["nan", "inf", "-inf", "1"]]
    shards = [f"model-0000{n}-of-00002.safetensors" for n in (1, 2)]
    return {
        "config.json": b'{"model_type": "gpt2"}',
        **dict.fromkeys(shards, safetensors_file()),
        "model.safetensors.index.json": json.dumps(
            {"weight_map": dict(enumerate(shards))}
        ).encode(),
        "training_args.bin": torch_file(0),
        "optimizer.pt": torch_file(),
        "scheduler.pt": torch_file(0),
        "rng_state_0.pth": torch_file(1),
        "rng_state_1.pth": torch_file(1),
        "trainer_state.json": json.dumps({"global_step": step, "log_history": history}).encode(),
    }


def deepspeed_files(step, ranks=2):
    tag = f"global_step{step}"
    return {
        f"{tag}/mp_rank_00_model_states.pt": torch_file(global_steps=step, dp_world_size=ranks),
        **{
            f"{tag}/bf16_zero_pp_rank_{rank}_mp_rank_00_optim_states.pt": torch_file()
            for rank in range(ranks)
        },
        "latest": tag.encode(),
    }


def distributed_files():
    item, names = torch_file(1), ["__0_0.distcp", "__1_0.distcp"]
    places = [
        {"relative_path": name, "offset": n * len(item), "length": len(item)}
        for n in range(2)
        for name in names
    ]
    return {**dict.fromkeys(names, item * 2), ".metadata": pickle.dumps(places)}


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


if __name__ == "__main__":
    seeds = transformers_files(1) | deepspeed_files(1) | distributed_files()
    seeds["last.ckpt"] = lightning_file(1, optimizer_states=[])
    write_files(Path(sys.argv[1]), {f"seed-{n}": seed for n, seed in enumerate(seeds.values())})
