#!/usr/bin/env python3
"""Photograph `gpuwhy top` on a simulated machine. Usage: top_picture.py SCENE PNG [WIDTH HEIGHT]

SCENE is power-cut (as in docs/top.png), hang or healthy. It needs a build with the tests, tmux,
Pillow and the DejaVu fonts.
"""

from __future__ import annotations

import contextlib
import importlib
import math
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

# These are not typed, or not there when the types are checked.
sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
Pane = importlib.import_module("support.tmux").Pane
RecordedMachine = importlib.import_module("support.recorded_machine").RecordedMachine
Image, ImageDraw, ImageFont = (
    importlib.import_module(f"PIL.{name}") for name in ("Image", "ImageDraw", "ImageFont")
)

CELL_WIDTH, CELL_HEIGHT, MARGIN, FONT_SIZE = 9, 19, 14, 15
BLOCKS = "▁▂▃▄▅▆▇█"
RULES = {"─": 1, "━": 5}  # and their thickness

HOST = -1

Staging = tuple[Any, list[str], str]  # a machine, the keys to press, and the text to wait for
Colour = tuple[int, ...]
BACKGROUND: Colour = (22, 25, 32)
FOREGROUND: Colour = (216, 222, 233)
PALETTE: dict[int, Colour] = {
    31: (240, 105, 112),
    32: (140, 200, 120),
    33: (232, 190, 105),
    35: (190, 140, 225),
    36: (95, 190, 210),
    39: FOREGROUND,
}


@dataclass(frozen=True)
class Look:
    colour: Colour = FOREGROUND
    is_bold: bool = False
    is_faint: bool = False
    is_reversed: bool = False

    def after(self, code: int) -> Look:
        if code == 0:
            return Look()
        return replace(
            self,
            colour=PALETTE.get(code, self.colour),
            is_bold=self.is_bold or code == 1,
            is_faint=self.is_faint or code == 2,
            is_reversed=self.is_reversed or code == 7,
        )

    def ink_and_paper(self) -> tuple[Colour, Colour]:
        ink = self.colour
        if self.is_faint:
            ink = tuple((3 * a + 2 * b) // 5 for a, b in zip(ink, BACKGROUND))
        return (BACKGROUND, ink) if self.is_reversed else (ink, BACKGROUND)


def paint(screen: str, width: int, height: int, path: str) -> None:
    """Blocks and rules are drawn rather than typeset, as terminals do, so that they join."""
    fonts = [ImageFont.truetype(f"DejaVuSansMono{face}.ttf", FONT_SIZE) for face in ("", "-Bold")]
    size = (width * CELL_WIDTH + 2 * MARGIN, height * CELL_HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, BACKGROUND)
    draw = ImageDraw.Draw(image)
    look = Look()
    for row, line in enumerate(screen.splitlines()):
        left, top = MARGIN, MARGIN + row * CELL_HEIGHT
        for codes, character in re.findall(r"\x1b\[([\d;]*)m|(.)", line):
            if not character:
                for code in codes.split(";"):
                    look = look.after(int(code or 0))
                continue
            ink, paper = look.ink_and_paper()
            right, bottom = left + CELL_WIDTH - 1, top + CELL_HEIGHT - 1
            draw.rectangle((left, top, right, bottom), paper)
            if character in BLOCKS:
                filled = round(CELL_HEIGHT * (BLOCKS.index(character) + 1) / len(BLOCKS))
                draw.rectangle((left, bottom + 1 - filled, right, bottom), ink)
            elif character in RULES:
                middle, half = top + CELL_HEIGHT // 2, RULES[character] // 2
                draw.rectangle((left, middle - half, right, middle + half), ink)
            else:
                draw.text((left, top), character, ink, fonts[look.is_bold])
            left += CELL_WIDTH
    image.quantize(128, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def set_levels(gpus: list[int], **levels: tuple[float, float]) -> list[str]:
    """Lines for fake_recording(). Each level is a value and its noise."""
    return [f"level {gpu} {name} {a} {b}" for gpu in gpus for name, (a, b) in levels.items()]


def train(machine: Any, busy: list[int], watts: int, seconds: int, from_c: int) -> list[str]:
    """The GPUs warm up, and rest at each checkpoint."""
    script: list[str] = machine.load(busy, watts)
    for second in range(seconds):
        is_resting = second % 14 > 11
        power = (watts * (0.4 if is_resting else 0.96 + 0.04 * math.sin(second * 1.3)), 8)
        load = (20, 10) if is_resting else (97, 2)
        warmth = 1 - math.exp(-second / 25)
        script += set_levels(busy, power=power, power_sample=power, load=load)
        script += set_levels(busy, temperature=(from_c + (76 - from_c) * warmth, 1))
        script += set_levels([HOST], cpu_load=(85, 5) if is_resting else (55, 12))
        script.append("pass 1 0")
    return script


def power_cut(stack: contextlib.ExitStack) -> Staging:
    machine = RecordedMachine("four-2080ti", "[gpus]\npower_limit = 300", has_wtmp=True)
    stack.callback(machine.close)
    gpus = [0, 1, 2, 3]
    script = [*machine.load([]), *set_levels(gpus, fan=(64, 6), clock=(1830, 45))]
    script += set_levels([HOST], supply=(1300, 0), cpu_temperature=(62, 2), cpu_power=(140, 9))
    script += ["pass 900 0", *train(machine, [0, 1], 260, 36, 38), *machine.load([])]
    script += [*set_levels(gpus[:2], temperature=(55, 2)), *set_levels([HOST], cpu_load=(6, 3))]
    script += ["pass 9 0", *set_levels([HOST], ram_available=(61000, 500))]
    machine.fake_recording([*script, *train(machine, gpus, 290, 11, 56)])
    machine.reboot(42)
    return machine, ["["], "Suspect"


def lab_server(stack: contextlib.ExitStack, changes: str = "") -> Any:
    busy = [0, 1, 4, 5]
    gpus = "".join(f"[gpu {c}]\nload = 9{c}\npower = 6{c}2\ntemperature = 7{c}\n" for c in busy)
    machine = RecordedMachine("eight-healthy", gpus + changes)
    stack.callback(machine.close)
    machine.fake_recording(
        [*machine.load([]), "pass 864000 3600", *train(machine, busy, 640, 120, 40)]
    )
    return machine


def hang(stack: contextlib.ExitStack) -> Staging:
    return (
        lab_server(stack, "calls = sleep 0, block after 4 s"),
        ["BTab"] * 3,
        "not responding for 9 s",
    )


def healthy(stack: contextlib.ExitStack) -> Staging:
    return lab_server(stack), ["Down"], "finetune"


SCENES = {"power-cut": power_cut, "hang": hang, "healthy": healthy}


def main(scene: str, path: str, width: str = "120", height: str = "34") -> None:
    with contextlib.ExitStack() as stack:
        machine, keys, awaited = SCENES[scene](stack)
        pane = stack.enter_context(contextlib.closing(Pane(machine, int(width), int(height))))
        pane.start_top()
        pane.wait_for(r"\d+/\d+W")
        pane.press(*keys)
        pane.wait_for(awaited)
        paint(pane.screen("-e", "-N"), int(width), int(height), path)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 5) or sys.argv[1] not in SCENES:
        sys.exit(__doc__)
    main(*sys.argv[1:])
