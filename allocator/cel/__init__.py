"""Kubernetes' CEL dialect for DRA device selectors and constraints, and for the conditions of policies."""

from allocator.cel.condition import Condition, compile_condition
from allocator.cel.device import DeviceValue, Value, make_device
from allocator.cel.dialect import Dialect
from allocator.cel.errors import CompileError, EvalError
from allocator.cel.guards import literal
from allocator.cel.program import Clause, Program, compile_constraint, compile_derived, compile_selector
from allocator.cel.reads import Comparison, Reads, Reference

__all__ = [
    "Clause", "Comparison", "CompileError", "Condition", "DeviceValue", "Dialect", "EvalError", "Program", "Reads",
    "Reference", "Value", "compile_condition", "compile_constraint", "compile_derived", "compile_selector", "literal",
    "make_device",
]  # fmt: skip
