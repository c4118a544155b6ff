"""`dra-portal collect`."""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from msgspec import json

from dra_portal.collector import anonymizing, credentials, kinds
from dra_portal.collector.dump import Dump, collect
from dra_portal.collector.errors import CollectError
from dra_portal.collector.portal import TOKEN_VARIABLE, Portal, read_token
from dra_portal.collector.server import PAGE_SIZE, Server

_DESCRIPTION = (
    "Reads a cluster, and writes a redacted dump of it or pushes one to a portal. It changes nothing in the cluster. "
    "Exits with 0 if the dump was written or accepted, even with kinds that were forbidden, and otherwise with 1."
)


def check(name: str) -> None:
    """Finds the usual slips before the cluster has been read for nothing."""
    if name != "-" and (Path(name).is_dir() or not Path(name).parent.is_dir()):
        raise CollectError(f"Cannot write {name}: name a file in a folder that exists.")


def write(name: str, dump: Dump) -> None:
    """`-` is standard output, and a name that ends in .gz is compressed."""
    path = Path(name)
    chunks = dump.gzip_chunks() if path.suffix == ".gz" else dump.json_chunks()
    try:
        if name == "-":
            with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
                stream.writelines(chunks)
        elif path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            with path.open("wb") as stream:
                stream.writelines(chunks)
        else:
            _replace(path.resolve(), chunks)
    except OSError as error:
        raise CollectError(f"Cannot write {'the dump' if name == '-' else name}: {error.strerror}.") from None


def _replace(path: Path, chunks: Iterable[bytes]) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".dra-portal-")
    try:
        with open(descriptor, "wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def main(arguments: list[str]) -> int:
    options = _options(arguments)
    try:
        _run(options)
    except CollectError as error:
        _say(f"dra-portal collect: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _run(options: argparse.Namespace) -> None:
    token = options.push and read_token(options.token_file, "--push")
    portal = options.push and Portal(options.push, token, options.ca_file, options.timeout)
    if portal and portal.in_clear:
        _say("The portal's address is http://, so the token and the dump travel unencrypted.")
    if options.output:
        check(options.output)
    key = anonymizing.read_key(Path(options.key)) if options.anonymize else {}
    with credentials.connect(options.kubeconfig, options.context, options.in_cluster, options.timeout) as transport:
        dump = collect(Server(transport, options.page_size), options.kueue_namespace, options.keep_annotations)
    _report(dump, transport.host)
    if options.anonymize:
        dump = _anonymized(dump, key, options.key)
    if options.output:
        write(options.output, dump)
    if portal:
        fields = {"cluster": options.cluster, "kubernetes": options.kubernetes, "featureGates": options.feature_gates}
        _say(portal.push(dump, {name: value for name, value in fields.items() if value}, options.wait))


def _anonymized(dump: Dump, key: dict[str, str], key_file: str) -> Dump:
    copy, anonymizer = anonymizing.anonymized(dump, key)
    try:
        _replace(Path(key_file).resolve(), [json.format(json.encode(anonymizer.key))])
    except OSError as error:
        raise CollectError(f"Cannot write the key to {key_file}: {error.strerror}.") from None
    _say(f"The key to the names is in {key_file}. Keep it, and do not send it with the dump.")
    if changed := anonymizing.changed_answers(dump, copy, anonymizer):
        _say(f"Warning: with the names replaced, the verdict or cause of these is another: {', '.join(changed)}.")
    else:
        _say("Every stuck workload has the same verdict and cause as before.")
    return copy


def _report(dump: Dump, host: str) -> None:
    _say(f"Read {dump.count:,} objects from {host}, Kubernetes {dump.version.effective or 'of unknown version'}.")
    if dump.absent:
        _say(f"Absent from the cluster: {', '.join(dump.absent)}.")
    for gap in dump.gaps():
        _say(gap)


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _options(arguments: list[str]) -> argparse.Namespace:
    parser = _parser()
    options, unknown = parser.parse_known_args(arguments)
    if any(each.startswith("--token") for each in unknown):
        parser.error(f"a token is never an argument; put it in {TOKEN_VARIABLE}, or use --token-file")
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if options.in_cluster and (options.kubeconfig or options.context):
        parser.error("--in-cluster takes no --kubeconfig and no --context")
    if options.key and not options.anonymize:
        parser.error("--key needs --anonymize")
    options.key = options.key or anonymizing.KEY_FILE
    if options.anonymize and options.output and Path(options.output).resolve() == Path(options.key).resolve():
        parser.error("the dump and the key cannot be the same file")
    if options.push and not options.cluster:
        parser.error("--push needs --cluster, the cluster's name in the portal")
    if options.push is None:
        for name in ("cluster", "token_file", "ca_file", "kubernetes", "feature_gates"):
            if getattr(options, name):
                parser.error(f"--{name.replace('_', '-')} needs --push")
        options.output = options.output or "-"
    elif not options.push:
        parser.error("--push needs the portal's address")
    return options


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("dra-portal collect", description=_DESCRIPTION, allow_abbrev=False)
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help="compressed if it ends in .gz; default: standard output, unless --push")
    add("--timeout", metavar="SECONDS", type=_positive, default=credentials.SECONDS, help="for each answer; default 90")
    add("--anonymize", action="store_true", help="replace names, label values, images and addresses")
    add("--key", metavar="FILE", help=f"where --anonymize keeps the real names; default {anonymizing.KEY_FILE}")
    add = parser.add_argument_group("the cluster").add_argument
    add("--kubeconfig", metavar="FILE", help="default: KUBECONFIG, then ~/.kube/config, then the pod's own account")
    add("--context", metavar="NAME", help="default: the current one")
    add("--in-cluster", action="store_true", help="use the pod's own account, whatever kubeconfig there is")
    add("--kueue-namespace", metavar="NAME", default=kinds.KUEUE_NAMESPACE, help="default %(default)s")
    add(
        "--keep-annotations",
        metavar="KEY,...",
        type=lambda text: text.replace(",", " ").split(),
        action="extend",
        default=[],
        help="also keep the values of these annotations; list them for the cluster in the portal too",
    )
    add("--page-size", metavar="N", type=_positive, default=PAGE_SIZE, help="objects in one answer; default 500")
    add = parser.add_argument_group("the portal").add_argument
    add("--push", metavar="URL", help=f"the portal's address; the token is taken from {TOKEN_VARIABLE}")
    add("--cluster", metavar="NAME", help="the cluster's name in the portal")
    add("--token-file", metavar="FILE", help="take the token from this file instead")
    add("--ca-file", metavar="FILE", help="the certificates to trust for the portal, in place of the system's")
    add("--kubernetes", metavar="VERSION", help="have the portal answer as this version would; default: the server's")
    add("--feature-gates", metavar="A=true,B=false", help="the scheduler's gates, where they are not the defaults")
    add("--wait", metavar="SECONDS", type=_whole, default=300, help="for the import to end; default 300")
    return parser


def _whole(text: str) -> int:
    if not text.isdecimal() or len(text) > 6:
        raise argparse.ArgumentTypeError(f"Give a whole number below a million, not {text!r}.")
    return int(text)


def _positive(text: str) -> int:
    if not (number := _whole(text)):
        raise argparse.ArgumentTypeError("Give a number above zero.")
    return number
