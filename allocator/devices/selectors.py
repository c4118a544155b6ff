"""CEL selectors over slices, evaluated once for each distinct tuple of the values they read."""

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

from allocator import cel
from allocator.devices.budget import Budget
from allocator.devices.slices import IndexedSlice, Name, by_name, cel_value, defect
from allocator.kube import Profile
from allocator.kube.resource import DeviceSelector

_MOST_REMEMBERED = 500_000
T = TypeVar("T")
Compiler = Callable[[str, cel.Dialect], cel.Program]


class Verdicts(NamedTuple):
    """The devices on which a selector is true, and those on which it fails."""

    true: int
    failed: int


class Selector:
    """One expression. One that does not compile fails on every device that it reaches."""

    def __init__(self, program: cel.Program | cel.CompileError, text: str, lists: bool, budget: Budget | None) -> None:
        self.text = text
        self.program = program if isinstance(program, cel.Program) else None
        self.compile_error = "" if isinstance(program, cel.Program) else program.message
        reads = self.program.reads if self.program else None
        self.reads_everything = bool(reads and reads.everything)
        self.attributes: tuple[Name, ...] = tuple(sorted(reads.attributes)) if reads else ()
        self._capacities: tuple[Name, ...] = tuple(sorted(reads.capacity)) if reads else ()
        self._lists = lists
        self._budget = budget
        self._by_values: dict[Hashable, bool | cel.EvalError] = {}
        self._derived: dict[Hashable, cel.Value | cel.EvalError] = {}
        self._by_block: dict[Hashable, Verdicts] = {}
        self._kinds: dict[Hashable, int] = {}
        self._kind_values: list[cel.DeviceValue] = []
        self._unreadable_kinds: dict[int, str] = {}
        self._by_kinds: dict[tuple[int, ...], bool] = {(): True}

    def block_key(self, indexed: IndexedSlice) -> Hashable:
        """Equal for slices that this expression cannot tell apart."""
        if self.reads_everything:
            return indexed.shape, *indexed.columns.items()
        return indexed.shape, *map(indexed.columns.get, self.attributes)

    def device_key(self, indexed: IndexedSlice, place: int) -> Hashable:
        """Equal for devices that this expression cannot tell apart."""
        device = indexed.devices[place]
        head = indexed.driver, device.allow_multiple_allocations
        if self.reads_everything:
            return head, frozenset(device.attributes.items()), repr(device.capacity)
        values: list[Hashable] = [indexed.attribute(name, place) for name in self.attributes]
        if self._capacities:
            sizes = map(by_name(device.capacity, indexed.driver).get, self._capacities)
            values += [size and (size.value.nanos, size.value.style) for size in sizes]
        return head, *values

    def device_value(self, indexed: IndexedSlice, place: int) -> cel.DeviceValue:
        """The device as CEL sees it. Raises EvalError if any of its attributes is unreadable, read or not."""
        device = indexed.devices[place]
        if indexed.unreadable >> place & 1:
            name, why = next((n, why) for n, a in device.attributes.items() if (why := defect(a, self._lists)))
            raise cel.EvalError(f"attribute {name}: {why}")
        names = indexed.columns if self.reads_everything else self.attributes
        attributes = {name: cel_value(found) for name in names if (found := indexed.attribute(name, place))}
        capacity = {name: each.value for name, each in by_name(device.capacity, indexed.driver).items()}
        return cel.make_device(indexed.driver, attributes, capacity, device.allow_multiple_allocations)

    def on_device(self, indexed: IndexedSlice, place: int) -> bool | cel.EvalError:
        return self._result(self._by_values, cel.Program.evaluate, indexed, place)

    def derived_on(self, indexed: IndexedSlice, place: int) -> cel.Value | cel.EvalError:
        """As `on_device`, for the expression of a derived attribute."""
        return self._result(self._derived, cel.Program.derive, indexed, place)

    def _result(
        self,
        known: dict[Hashable, T | cel.EvalError],
        run: Callable[[cel.Program, cel.DeviceValue], T],
        indexed: IndexedSlice,
        place: int,
    ) -> T | cel.EvalError:
        if self.program is None:
            return cel.EvalError(self.compile_error)
        key = (indexed, place) if indexed.unreadable >> place & 1 else self.device_key(indexed, place)
        if key not in known:
            if self._budget:
                self._budget.check_clock()
            try:
                known[key] = run(self.program, self.device_value(indexed, place))
            except cel.EvalError as error:
                known[key] = error.with_traceback(None)
        return known[key]

    def kind_of(self, indexed: IndexedSlice, place: int) -> int:
        """A number that is equal for devices which this expression cannot tell apart."""
        key = (indexed, place) if indexed.unreadable >> place & 1 else self.device_key(indexed, place)
        kind = self._kinds.setdefault(key, len(self._kinds))
        if kind == len(self._kind_values):
            try:
                self._kind_values.append(self.device_value(indexed, place))
            except cel.EvalError as error:
                self._kind_values.append(cel.make_device(indexed.driver, {}, {}, False))
                self._unreadable_kinds[kind] = error.message
        return kind

    def on_kinds(self, kinds: tuple[int, ...]) -> bool:
        """A matchExpression on devices of these kinds; true if there are none. Raises EvalError."""
        answer = self._by_kinds.get(kinds)
        if answer is None:
            if self.program is None:
                raise cel.EvalError(self.compile_error)
            if self._unreadable_kinds:
                for kind in self._unreadable_kinds.keys() & kinds:
                    raise cel.EvalError(self._unreadable_kinds[kind])
            answer = self.program.evaluate([self._kind_values[kind] for kind in kinds])
            if len(self._by_kinds) < _MOST_REMEMBERED:
                self._by_kinds[kinds] = answer
        return answer

    def on_block(self, indexed: IndexedSlice) -> Verdicts:
        key = self.block_key(indexed)
        if key not in self._by_block:
            true = failed = 0
            for place in range(len(indexed.devices)):
                result = self.on_device(indexed, place)
                true |= (result is True) << place
                failed |= (not isinstance(result, bool)) << place
            self._by_block[key] = Verdicts(true, failed)
        return self._by_block[key]


class Selectors:
    """The selectors met during one call, so that requests and replicas share their results."""

    def __init__(self, profile: Profile, budget: Budget | None = None) -> None:
        self._dialect = profile.dialect(stored=True)
        self._lists = profile.reads_lists
        self._budget = budget
        self._known: dict[tuple[str, Compiler], Selector] = {}

    def of(self, selector: DeviceSelector) -> Selector:
        return self.compiled(selector.cel.expression if selector.cel else "")

    def compiled(self, text: str, compiler: Compiler = cel.compile_selector) -> Selector:
        if (text, compiler) not in self._known:
            program: cel.Program | cel.CompileError
            try:
                program = compiler(text, self._dialect)
            except cel.CompileError as error:
                program = error
            self._known[text, compiler] = Selector(program, text, self._lists, self._budget)
        return self._known[text, compiler]

    def clause(self, clause: cel.Clause) -> Selector:
        key = clause.program.text, cel.compile_selector
        if key not in self._known:
            self._known[key] = Selector(clause.program, clause.program.text, self._lists, self._budget)
        return self._known[key]


def chain(selectors: tuple[Selector, ...], indexed: IndexedSlice) -> Verdicts:
    """Selectors in order, stopping for each device at the first that is not true."""
    true, failed = (1 << len(indexed.devices)) - 1, 0
    for selector in selectors:
        if true:
            verdicts = selector.on_block(indexed)
            true, failed = true & verdicts.true, failed | true & verdicts.failed
    return Verdicts(true, failed)
