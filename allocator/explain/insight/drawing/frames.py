"""Groups as nested frames."""

from __future__ import annotations

from collections.abc import Sequence

from allocator.explain.insight.drawing import strips, symbols
from allocator.explain.insight.drawing.layout import Box, fixed, flow, stack
from allocator.explain.insight.drawing.svg import element, moved, rect, text, titled, width_of
from allocator.explain.insight.drawing.tiles import BAR, Data, Tiles, bar
from allocator.values.prose import listed, plural

_PAD, _HEAD = 8, 26
_MOST_TILES, _MOST_LINKS = 24, 3
_COUNTER = 128


class Frames:
    """Lays groups out. `marked` says that one of them falls short of a constraint."""

    def __init__(self, tiles: Tiles, constraints: Sequence[Data]) -> None:
        self._tiles = tiles
        self.marked = False
        self._unmet = {
            (each["text"], group["value"]): f"too few for {listed(short)}"
            for each in constraints
            for group in each["groups"]
            if (short := [side["request"] for side in group["sides"] if side["short"]])
        }
        self._cpu_digits = max((len(_cpu_number(each)) for each in tiles.devices.values()), default=0)

    def contents(self, group: Data, room: float, depth: int = 0) -> Box:
        """A group's own devices, then the groups in it, then its links."""
        devices = [self._tiles.devices[each] for each in group["devices"]]
        slots, above = group["slots"], []
        if strips.has_room(slots, room):
            above = [strips.strip(slots, list(filter(strips.is_laid_out, devices)), self._tiles, room)]
            devices = [each for each in devices if not strips.is_laid_out(each)]
        elif slots:
            above = [strips.holder_lines(slots, min(room, 3 * _COUNTER))]
        frames = [self._frame(each, room, depth) for each in group["groups"]]
        gap = 10 if depth == 0 else 4 if group["kind"] == "cache" else 6
        own = self._devices(devices)
        if depth and sum(box.width + gap for box in (*own, *frames)) - gap <= room:
            rows = [flow([*own, *frames], room, gap)]
        else:
            rows = [flow(own, room, 4 if len(own) > _MOST_TILES else 6), flow(frames, room, gap)]
        body = stack([*above, *rows, self._links(group["linked"])], gap)
        return stack([body, _counters(group["bars"], min(max(body.width, _COUNTER), room))])

    def _devices(self, devices: Sequence[Data]) -> list[Box]:
        cpus = [each for each in devices if _cpu_number(each)]
        others = [each for each in devices if not _cpu_number(each)]
        boxes = self._tiles.cells(cpus, [_cpu_number(c).zfill(self._cpu_digits) for c in cpus]) if cpus else []
        if len(others) > _MOST_TILES and not any(each["bars"] for each in others):
            return boxes + self._tiles.cells(others, [each["name"] for each in others])
        return boxes + [self._tiles.tile(each) for each in sorted(others, key=lambda each: each["kind"])]

    def _links(self, linked: Sequence[str]) -> Box:
        names = [self._tiles.devices[each]["name"] for each in linked]
        chips = []
        for label in names if len(names) <= _MOST_LINKS else [plural(len(names), "device")]:
            width = min(width_of(label, 10), 150) + 28
            chip = rect(0, 0, width, 18, "loose", 9) + moved(12, 9, symbols.LINK)
            chip += text(22, 12.5, label, 10, room=width - 27)
            chips.append(fixed(width, 18, titled(f"In this group and in others: {listed(names, 200)}", chip)))
        return flow(chips, 280, 4)

    def _frame(self, group: Data, room: float, depth: int) -> Box:
        title = group["label"] + (f" (from {group['source']})" if group["source"] else "")
        unmet = next(filter(None, (self._unmet.get((name, group["value"])) for name in group["attributes"])), "")
        self.marked |= bool(unmet)
        if group["kind"] == "core" and not group["groups"]:
            threads = stack(self._devices([self._tiles.devices[each] for each in group["devices"]]), 2)
            shape = titled(title, rect(0, 0, threads.width + 6, threads.height + 6, "unmet" if unmet else "outer"))
            return fixed(threads.width + 6, threads.height + 6, shape + moved(3, 3, threads.markup()))
        paint = {"card": "card", "unplaced": "loose", "pool": "loose"}.get(group["kind"], "inner" if depth else "outer")
        inside = self.contents(group, room - 2 * _PAD, depth + 1)
        return frame(group["label"], inside, room, paint, title=title, aside=group["detail"], unmet=unmet)


def frame(label: str, inside: Box, room: float, paint: str, *, title: str, aside: str = "", unmet: str = "") -> Box:
    """A labelled frame. What is `unmet` is written at its foot."""
    needed = max(inside.width, min(width_of(label, 11.5, True) + 1, 420), min(width_of(unmet, 10) + 1, 200))

    def draw(width: float, height: float) -> str:
        left = width - 2 * _PAD - width_of(label, 11.5, True) - 10
        parts = (
            rect(0, 0, width, height, paint, 7),
            rect(0, 0, width, height, "unmet", 7) if unmet else "",
            text(_PAD, 17.5, label, 11.5, room=width - 2 * _PAD, bold=True),
            text(width - _PAD, 17.5, aside, 10, "muted", room=left, anchor="end"),
            text(_PAD, height - 8, unmet, 10, "bad", room=width - 2 * _PAD),
        )
        name = f"{title}: {unmet}" if unmet else title
        content = titled(name, "".join(parts)) + moved(_PAD, _HEAD, inside.draw(width - 2 * _PAD, inside.height))
        return element("g", {"role": "group", "aria-label": name}, content)

    return Box(min(needed + 2 * _PAD, room), inside.height + _HEAD + _PAD + 15 * bool(unmet), draw, grows=True)


def _counters(bars: Sequence[Data], room: float) -> Box:
    columns = max(min(int((room + 10) // (_COUNTER + 4)), len(bars)), 1)
    width = (room + 10) / columns - 10
    boxes = [fixed(width, BAR - 4, bar(each, width)) for each in bars]
    return stack([flow(boxes[start : start + columns], room + 1, 10) for start in range(0, len(boxes), columns)], 3)


def _cpu_number(device: Data) -> str:
    """Empty unless the device is a single CPU."""
    return str(device["attributes"].get("dra.cpu/cpuID", ""))[:6]
