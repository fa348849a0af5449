"""A message gives the same verdict wherever it stands in a long log, however it was saved."""

import io
import json
import re
import tarfile
import textwrap

import pytest
from support.harness import explain, verdict

MESSAGES = {
    "gpu-memory-fault": "NVRM: Xid (PCI:0000:41:00): 48, pid=0, An uncorrectable double bit error "
    "(DBE) has been detected on GPU in the framebuffer at partition 6, subpartition 0.",
    "gpu-off-bus": "[ 9012.301122] NVRM: GPU 0000:41:00.0: GPU has fallen off the bus. It was the "
    "second of four GPUs in this machine, and the only one in a slot with a riser.",
    "host-machine-check": "[  512.000100] mce: [Hardware Error]: CPU 7: Machine Check Exception: 5 "
    "Bank 5: bea0000000000108 TSC 0 ADDR 1ffffc0b2a1c6 MISC d012000100000000 SYND 4d000000",
}
FILLER = "".join(f"copied part {part} of the data set in 0.4 s\n" for part in range(9000))


def amid_filler(text):
    return FILLER + text + "\n" + FILLER


def hard_wrap(text, width):
    return "\n".join(text[start : start + width] for start in range(0, len(text), width))


@pytest.mark.parametrize("escape", ["\033", "^[", "\\033", "\\u001b", "#033", "\ufffd", ""])
@pytest.mark.parametrize(("expected", "message"), MESSAGES.items())
def test_colour_inside_every_word(expected, message, escape):
    """With its ESC lost, "[0m" before an "s" is taken for a duration."""
    colored = re.sub(
        r"[a-zA-Z]{2}(?![s\]])", lambda two: f"{escape}[31m{two[0]}{escape}[0m", message
    )
    banner = f"{escape}[1mstarting{escape}[0m\n" if escape != "\033" else ""
    assert verdict(explain(banner + amid_filler(colored))) == [expected]


@pytest.mark.parametrize("wrap", [hard_wrap, textwrap.fill])
@pytest.mark.parametrize("width", [60, 80, 100])
def test_wrapping_at_any_place_in_the_message(wrap, width):
    for shift in range(0, width, 7):
        lead_in = "the trainer said " * 12
        message = lead_in[: width + shift] + " an illegal memory access was encountered, " + lead_in
        wrapped = wrap(message, width)
        assert verdict(explain(wrapped)) == ["job-illegal-access"]
        assert verdict(explain(amid_filler(wrapped))) == ["job-illegal-access"], shift
        assert verdict(explain(FILLER + wrapped)) == ["job-illegal-access"], shift


def test_line_numbers_count_wrapped_and_skipped_lines():
    filler = hard_wrap("the trainer said that all is well " * 5, 80) + "\n"
    text = filler * 4000 + MESSAGES["gpu-off-bus"][:70] + "\n" + filler * 4000
    assert explain(text)["findings"][0]["evidence"][0]["line"] == 4000 * filler.count("\n") + 1


@pytest.mark.parametrize("compression", ["gz", "xz", "bz2"])
def test_colour_in_the_middle_of_an_archives_member(tmp_path, compression):
    data = amid_filler(MESSAGES["gpu-memory-fault"].replace("Xid", "\033[31mXid\033[m")).encode()
    path = tmp_path / f"logs.tar.{compression}"
    with tarfile.open(path, f"w:{compression}") as archive:
        member = tarfile.TarInfo("node1/kern.log")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    assert verdict(explain(files=[path])) == ["gpu-memory-fault"]


def test_the_longest_line_is_not_joined_to_the_steps_after_it():
    message = "RuntimeError: CUDA error: an illegal memory access was encountered"
    finding = explain(message + "\nstep 1 loss 0.4\nstep 2 loss 0.3\n")["findings"][0]
    assert finding["evidence"][0]["text"] == message


def test_nvidia_smis_xml_with_a_long_preamble():
    preamble = "<nvidia_smi_log>\n" + "<note>none</note>\n" * 20
    gpu = '<gpu id="00000000:41:00.0">\n<remapped_rows>\n<remapped_row_failure>Yes</remapped_row_failure>'
    assert verdict(explain(preamble + gpu)) == ["gpu-memory-fault"]
    assert verdict(explain(amid_filler(preamble + gpu))) == ["gpu-memory-fault"]


@pytest.mark.parametrize("lead_in", ["", FILLER], ids=["first", "amid a log"])
def test_a_notebooks_source_is_no_error_after_long_output(lead_in):
    source = ["#\n"] * 20 + [MESSAGES["gpu-off-bus"]]
    plot = {"cell_type": "code", "outputs": [{"data": {"x": list(range(30000))}}]}
    cells = [{"source": source}, plot, {"source": source}, plot]
    assert verdict(explain(lead_in + json.dumps({"cells": cells}, indent=1))) == []
