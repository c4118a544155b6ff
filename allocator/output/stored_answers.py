"""Redacting the reports and listings that were worked out from a snapshot before it was redacted as it is today."""

from typing import Any

from allocator.explain.fixes import stored_yaml
from allocator.kube.core import EXPLAINED_EVENTS, REDACTED
from allocator.kube.reading.entries import Entry, plain, read_entries
from allocator.kube.redaction import redact, redact_part


def redact_answers(value: Any) -> Any:
    """A report, or any list of rows, without the parts of the snapshot that it quotes and that redaction drops."""
    if isinstance(value, list):
        return list(map(redact_answers, value))
    if not isinstance(value, dict):
        return value
    kept = {key: redact_answers(item) for key, item in value.items()}
    if isinstance(kept.get("opaque"), dict):
        kept["opaque"] = redact_part(kept["opaque"], "OpaqueDeviceConfiguration")
    if kept.get("kind") == "NodeClaim" and "metadata" in kept:
        kept["metadata"] |= {"annotations": _node_claim_annotations(kept["metadata"].get("annotations", {}))}
    if isinstance(kept.get("schedulerSaid"), dict):
        for event in kept["schedulerSaid"]["events"]:
            event["message"] = event["message"] if event["reason"] in EXPLAINED_EVENTS else REDACTED
    if kept.keys() >= {"patch", "yaml", "note"}:  # only the fix of an object of the snapshot has a note
        (entry,) = read_entries(kept["yaml"].encode())
        assert isinstance(entry, Entry)
        kept |= stored_yaml(redact(plain(entry.value)))._asdict()
    return kept


def _node_claim_annotations(annotations: dict[str, str]) -> dict[str, str]:
    """Karpenter's own are worked out here. The others are copies of a NodePool's."""
    return {key: text if key.startswith("karpenter.sh/") else REDACTED for key, text in annotations.items()}
