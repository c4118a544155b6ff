import json
import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from django import template
from django.urls import reverse
from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe
from django.utils.text import get_text_list
from django.utils.timesince import timesince

import allocator
from dra_portal.diagnoses import services as diagnoses

register = template.Library()

_TONES = {
    "good": ("schedulable", "succeeded", "free", "allocated", "ready", "unstuck", "added", "appeared", "active"),
    "bad": (
        "unschedulable",
        "invalid",
        "error",
        "denied",
        "inadmissible",
        "notStarted",
        "failed",
        "unusable",
        "incomplete",
        "stuck",
        "inactive",
    ),
    "warn": ("unknown", "warning", "tainted", "deleting", "pending", "removed", "vanished", "stopped"),
    "busy": ("held", "shared", "running", "provisionable", "preempting", "info", "made", "moved", "changed"),
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words}


@register.filter
def badge(word: str) -> str:
    """A verdict, state or severity. The word carries the meaning; the colour only helps."""
    return format_html('<span class="badge {}">{}</span>', _TONE_OF.get(word, ""), word)


@register.filter
def verdict_badge(verdict: str) -> str:
    """A job that is queued is nothing to remark on, but a workload is."""
    return format_html('<span class="badge warn">{}</span>', verdict) if verdict == "queued" else badge(verdict)


@register.filter
def cause_title(code: str | None) -> str:
    return allocator.cause_title(code)


@register.filter
def prose(text: str) -> str:
    """A sentence of the engine's, in which backticks mark code."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


@register.filter
def room(row: dict[str, Any]) -> str:
    """The kinds of partition that an inventory row still has room for. They exclude each other."""
    return " or ".join(f"{each['free']:,} of {each['kind']}" for each in row["partitions"] if each["free"]) or "none"


@register.simple_tag
def link(route: str, pk: int, **query: Any) -> str:
    """A snapshot's page with a query. Names from a dump go in the query, where any text is safe."""
    return reverse(route, args=[pk], query=query)


@register.inclusion_tag("partials/sortable.html", takes_context=True)
def sortable(context: template.RequestContext, label: str, column: str, style: str = "") -> dict[str, Any]:
    """A table's heading that sorts by its column. Numbers start with the largest."""
    query = context.request.GET.copy()
    order = {column: "ascending", f"-{column}": "descending"}.get(query.get("sort", ""))
    descending = order == "ascending" if order else "number" in style
    query["sort"] = f"-{column}" if descending else column
    query.pop("page", None)
    return {"label": label, "style": style, "order": order, "query": query.urlencode()}


@register.filter
def workload_url(row: dict[str, Any], snapshot: Any) -> str:
    """The lasting address of a diagnosed workload's owner, or else of the workload."""
    kind, _, name = (row.get("owner") or f"{row['kind']} {row['namespace']}/{row['name']}").partition(" ")
    return reverse("workload", args=[snapshot.cluster_id, kind, *name.partition("/")[::2]])


@register.filter
def object_link(text: str, snapshot: Any) -> str:
    """`Kind name` or `Kind namespace/name`, as a link if such an object has a page."""
    found = re.fullmatch(r"(\w+) (?:([\w.-]+)/)?(\w[\w.-]*)", text)
    match found and found.groups():
        case "Node", None, name:
            url = reverse("node", args=[snapshot.pk, name])
        case "DeviceClass", None, name:
            url = link("classes", snapshot.pk, name=name)
        case "ResourceClaim", str(namespace), name:
            url = link("claims", snapshot.pk, namespace=namespace, name=name)
        case "Pod", str(namespace), name:
            url = link("explanation", snapshot.pk, kind="Pod", namespace=namespace, name=name)
        case _:
            return text
    return format_html('<a href="{}">{}</a>', url, text)


@register.filter
def waited(since: str, snapshot: Any) -> str:
    """Until the snapshot was last seen to be true. Empty if the time cannot be read."""
    with suppress(ValueError, TypeError, OverflowError):
        return f"Waiting for {timesince(datetime.fromisoformat(since), snapshot.observed_at, depth=1)}"
    return ""


@register.filter
def namespace_of(reference: str) -> str:
    return reference.rpartition("/")[0]


@register.filter
def name_of(reference: str) -> str:
    return reference.rpartition("/")[2]


@register.filter
def label(key: str, value: str) -> str:
    return f"{key}={value}"


@register.filter
def pairs(mapping: dict[str, Any]) -> list[tuple[str, str]]:
    """A template's `mapping.items` would find a label or an attribute that is named "items" first."""
    return [(name, value if isinstance(value, str) else json.dumps(value)) for name, value in mapping.items()]


@register.inclusion_tag("partials/usage.html")
def usage(counts: dict[str, int]) -> dict[str, Any]:
    segments, start = [], 0.0
    for state in ("held", "tainted", "unusable", "free"):
        if width := 100 * counts[state] / (counts["total"] or 1):
            segments.append({"state": state, "x": f"{start:.2f}", "width": f"{width:.2f}"})
            start += width
    return {"segments": segments}


@register.filter
def holder_count(row: dict[str, int]) -> int:
    """How many claims hold the devices of an inventory row. A namespace's row has its own name for that."""
    return row.get("holderCount") or row["claims"]


@register.inclusion_tag("partials/usage.html")
def quota_bar(quota: dict[str, int]) -> dict[str, Any]:
    """In the colours of a device's states: in use, borrowed, over the limit and unused."""
    used, nominal = quota["used"], quota["nominal"]
    beyond = max(used - nominal, 0)
    over = min(quota["overBy"], beyond)
    parts = {"held": used - beyond, "tainted": beyond - over, "unusable": over, "free": max(nominal - used, 0)}
    return usage(parts | {"total": max(used, nominal)})


@register.filter
def price_range(prices: dict[str, Any]) -> str:
    if prices["lowest"] is None:
        return "unknown"
    bounds = (re.sub(r"0{1,2}$", "", f"{prices[end]:,.4f}") for end in ("lowest", "highest"))
    return " to ".join(dict.fromkeys(bounds)) + ("" if prices["allKnown"] else ", or unknown")


@register.simple_tag
def changed_since(snapshot: Any) -> str:
    """Reads "settings and policies". Empty if the snapshot was diagnosed under what is in force now."""
    return get_text_list(diagnoses.changed_since(snapshot), "and")
