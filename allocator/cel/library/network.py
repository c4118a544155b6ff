"""Kubernetes' IP address and CIDR libraries."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address

from allocator.cel.errors import EvalError, no_overload
from allocator.cel.escapes import quote
from allocator.cel.library.overload import function, method, succeeds
from allocator.cel.runtime import Opaque
from allocator.cel.types import BOOL, CIDR, INT, IP, STRING


@dataclass(frozen=True, slots=True)
class Address(Opaque):
    type = IP
    value: IPv4Address | IPv6Address


@dataclass(frozen=True, slots=True)
class Prefix(Opaque):
    """An address as written, host bits included, and a prefix length."""

    type = CIDR
    value: IPv4Address | IPv6Address
    length: int

    def holds(self, address: IPv4Address | IPv6Address) -> bool:
        host_bits = address.max_prefixlen - self.length
        return address.version == self.value.version and not (int(address) ^ int(self.value)) >> host_bits


def _address(text: str) -> Address:
    try:
        value = ip_address(text)
    except ValueError:
        raise EvalError(f"IP Address {quote(text)} parse error during conversion from string") from None
    if isinstance(value, IPv6Address) and value.scope_id:
        raise EvalError(f"IP address {quote(text)} with zone value is not allowed")
    if isinstance(value, IPv6Address) and value.ipv4_mapped:
        raise EvalError(f"IPv4-mapped IPv6 address {quote(text)} is not allowed")
    return Address(value)


def _prefix(text: str) -> Prefix:
    address, _, length = text.rpartition("/")
    if succeeds(_address)(address) and re.fullmatch(r"0|[1-9][0-9]{0,2}", length):
        value = _address(address).value
        if int(length) <= value.max_prefixlen:
            return Prefix(value, int(length))
    raise EvalError(f"network address parse error during conversion from string: {quote(text)}")


def _masked(prefix: Prefix) -> Prefix:
    host_bits = prefix.value.max_prefixlen - prefix.length
    return Prefix(type(prefix.value)(int(prefix.value) >> host_bits << host_bits), prefix.length)


def _contains_text(prefix: Prefix, text: str) -> bool:
    try:
        return prefix.holds(_address(text).value)
    except EvalError:
        raise no_overload() from None  # Kubernetes loses the parser's error here


def _contains_prefix(outer: Prefix, inner: Prefix) -> bool:
    return outer.length <= inner.length and outer.holds(inner.value)


def _is_link_local_multicast(address: Address) -> bool:
    packed = address.value.packed
    return packed[:3] == b"\xe0\0\0" if len(packed) == 4 else packed[0] == 0xFF and packed[1] & 0x0F == 2


def _is_global_unicast(address: Address) -> bool:
    value = address.value
    special = value.is_unspecified or value.is_loopback or value.is_multicast or value.is_link_local
    return not special and value.packed != b"\xff" * 4


OVERLOADS = [
    function("ip", [STRING], IP, _address),
    function("isIP", [STRING], BOOL, succeeds(_address)),
    function("ip.isCanonical", [STRING], BOOL, lambda text: str(_address(text).value) == text),
    function("string", [IP], STRING, lambda address: str(address.value)),
    method("family", [IP], INT, lambda address: address.value.version),
    method("isUnspecified", [IP], BOOL, lambda address: address.value.is_unspecified),
    method("isLoopback", [IP], BOOL, lambda address: address.value.is_loopback),
    method("isLinkLocalUnicast", [IP], BOOL, lambda address: address.value.is_link_local),
    method("isLinkLocalMulticast", [IP], BOOL, _is_link_local_multicast),
    method("isGlobalUnicast", [IP], BOOL, _is_global_unicast),
    function("cidr", [STRING], CIDR, _prefix),
    function("isCIDR", [STRING], BOOL, succeeds(_prefix)),
    function("string", [CIDR], STRING, lambda prefix: f"{prefix.value}/{prefix.length}"),
    method("containsIP", [CIDR, STRING], BOOL, _contains_text),
    method("containsIP", [CIDR, IP], BOOL, lambda prefix, address: prefix.holds(address.value)),
    method("containsCIDR", [CIDR, STRING], BOOL, lambda prefix, text: _contains_prefix(prefix, _prefix(text))),
    method("containsCIDR", [CIDR, CIDR], BOOL, _contains_prefix),
    method("ip", [CIDR], IP, lambda prefix: Address(prefix.value)),
    method("masked", [CIDR], CIDR, _masked),
    method("prefixLength", [CIDR], INT, lambda prefix: prefix.length),
]
