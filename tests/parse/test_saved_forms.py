"""A file gives the same verdict however it was saved."""

import json

import pytest
from support.harness import explain, first, lead


def dcgm_report(order):
    def test(name, *statuses):
        results = [
            dict(order([("entity_id", gpu), ("info", "a } b"), ("status", status)]))
            for gpu, status in enumerate(statuses)
        ]
        return dict(order([("name", name), ("results", results)]))

    return {
        "tests": [test("pcie", "Pass"), test("context", "Fail"), test("memory", "Pass", "Fail")]
    }


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"separators": ",:"}])
@pytest.mark.parametrize("order", [list, reversed])
def test_dcgm_json_in_any_layout(order, layout):
    text = json.dumps(dcgm_report(order), **layout)
    assert first(text)["title"] == "DCGM's memory test failed on GPU 1"
    assert lead(text.replace('"memory"', '"software"')) is None


@pytest.mark.parametrize("end", ["\n", "\r"])
@pytest.mark.parametrize("steps", [5, 40000])
def test_lines_keep_their_order(end, steps):
    error = ["CUDA out of memory. Tried to allocate 64.00 MiB"]
    progress = [f"step {step} loss 1.5" for step in range(steps)]
    assert lead(end.join(error + progress)) is None
    assert first(end.join(progress + error))["evidence"][0]["line"] == steps + 1


OOM = "CUDA out of memory. Tried to allocate 64.00 MiB"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("padding", ["", "\0"])
def test_a_json_document_as_windows_saves_it(encoding, padding):
    entry = {
        "Created": "2026-03-03T03:29:41-06:00",
        "EntryType": "SEL",
        "Message": "The power input for power supply 2 is lost." + padding,
    }
    finding = first(json.dumps({"Members": [entry]}, indent=2).encode(encoding))
    assert finding["evidence"][0]["time"] == "2026-03-03 03:29:41-06:00"


@pytest.mark.parametrize("order", [1, -1])
def test_dockers_records_with_their_keys_in_any_order(order):
    items = [("log", f"[rank2]: {OOM}\0\n"), ("stream", "stderr"), ("time", "2026-03-03T03:12:40Z")]
    finding = first(json.dumps(dict(items[::order])))
    assert (finding["rank"], finding["evidence"][0]["text"]) == (2, OOM)


@pytest.mark.parametrize(
    "record",
    [{"log": "trainer", "msg": OOM}, {"type": "MESSAGE", "msg": OOM}, {"fields": {"MESSAGE": OOM}}],
)
def test_a_programs_own_json_is_not_taken_for_dockers_or_the_journals(record):
    assert lead(json.dumps(record)) == "job-gpu-oom"


@pytest.mark.parametrize("record", [{"cells": 5000}, {"cells": [3, 4]}, {"cell_type": "neuron"}])
def test_a_log_about_cells_is_no_notebook(record):
    [finding] = explain(json.dumps(record) + "\n" + str({"error": OOM}))["findings"]
    assert finding["id"] == "job-gpu-oom"
