"""What the page of a run and the page of a snapshot's pod share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode

from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.common.errors import Conflict
from dra_portal.runs import services
from dra_portal.runs.explaining import Explained
from dra_portal.runs.forms import requester_fields

SUGGESTED_NODES = 200


@contextmanager
def not_found_if_invalid() -> Iterator[None]:
    """For arguments that come from a page's own links and buttons."""
    try:
        yield
    except ValidationError:
        raise Http404 from None


def summary_context(explained: Explained) -> dict[str, Any]:
    """`query` picks the workload at `path`."""
    workload, run = explained.workload, explained.run
    if run:
        path, query = reverse("run", args=[run.pk]), {"workload": explained.index} if workload else {}
    else:
        path = reverse("explanation", args=[explained.snapshot.pk])
        query = {key: explained.report["workloads"][0][key] for key in ("kind", "namespace", "name")}
    return {
        "explained": explained,
        "parts": allocator.render_parts(explained.report, workload),
        "path": path,
        "query": query,
        "url": f"{path}?{urlencode(query)}",
    }


def page_context(request: HttpRequest, explained: Explained) -> dict[str, Any]:
    """The nearest node's picture follows the page. A node that the address names comes with it."""
    user, run, workload = signed_in(request), explained.run, explained.workload
    groups = workload["nodeGroups"] if workload else []
    node = request.GET.get("node", "").strip()
    return {
        "shown": summary_context(explained),
        "may_try": user.can_edit and (run is None or services.may_read_text(user, run)),
        "askable": [name for group in groups for name in group["nodes"]][:SUGGESTED_NODES],
        "terms": explained.terms,
        "requester": requester_fields(run.options.get("requester")) if run else None,
        "on_node": _node_context(explained, node) if node else None,
    }


def node_fragment(request: HttpRequest, explained: Explained) -> HttpResponse:
    node = request.GET.get("node", "").strip() or explained.nearest_node or ""
    return render(request, "workbench/node_answer.html", {"on_node": _node_context(explained, node)})


def _node_context(explained: Explained, node: str) -> dict[str, Any]:
    try:
        answer = explained.on_node(node[:253])
    except ValidationError as error:
        return {"refusal": f"No answer: {' '.join(error.messages)}"}
    except Conflict as error:
        return {"refusal": str(error)}
    picture = allocator.draw_topology(answer["topology"])
    return {"node": node, "verdict": answer["verdict"], "picture": picture, **allocator.render_node_answer(answer)}
