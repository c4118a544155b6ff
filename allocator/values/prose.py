"""Counts, lists and durations as they are written in a sentence."""

import difflib
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import islice

_MOST_COMPARED = 5000


def plural(count: int, noun: str, many: str = "") -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def agree(count: int, one: str, many: str) -> str:
    """The form of a verb or pronoun that goes with a count."""
    return one if count == 1 else many


def listed(names: Iterable[object], most: int = 3, word: str = "and", total: int | None = None) -> str:
    """`a, b and c`, or `a, b, c and 4 more`. Give `total` if `names` is already cut short."""
    items = [str(name) for name in names]
    total = len(items) if total is None else total
    if total > most + 1 or total > len(items):
        items = [*items[:most], f"{total - len(items[:most]):,} more"]
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def span(low: int, high: int) -> str:
    return str(low) if low == high else f"{low} to {high}"


def duration(length: timedelta) -> str:
    """In its largest unit, rounded down, of which it has at least two: `90 minutes`, `3 days`."""
    seconds = int(length.total_seconds())
    for unit, size in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= 2 * size:
            return plural(seconds // size, unit)
    return plural(max(seconds, 0), "second")


def time_text(time: datetime) -> str:
    """As Kubernetes writes it: `2026-06-01T12:00:00Z`."""
    return time.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def snapshot_age(collected_at: datetime | None) -> str:
    if collected_at is None:
        return "The snapshot does not say when it was collected."
    return f"The snapshot was collected {duration(datetime.now(UTC) - collected_at)} ago, at {time_text(collected_at)}."


def lower(sentence: str) -> str:
    """Names such as Kueue and DeviceClass keep their capital."""
    word = sentence.partition(" ")[0]
    named = word.startswith(("Karpenter", "Kueue")) or word[1:] != word[1:].lower()
    return sentence if named else sentence[:1].lower() + sentence[1:]


def capital(sentence: str) -> str:
    return sentence[:1].upper() + sentence[1:]


def sentences(*parts: object) -> str:
    """Those of the parts that are text, one after another."""
    return " ".join(part for part in parts if part and isinstance(part, str))


def suggest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    folded = {choice.lower(): choice for choice in islice(choices, _MOST_COMPARED)}
    close = difflib.get_close_matches(word[:100].lower(), folded, n=1, cutoff=0.72)
    return folded[close[0]] if close else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The end of a message that offers the closest choice, or nothing."""
    closest = suggest(word, choices)
    return f"; did you mean `{closest}`?" if closest else ""


def natural_key(text: str) -> str:
    """A key by which 2 comes before 10, and gpu-2 before gpu-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), text.casefold())
