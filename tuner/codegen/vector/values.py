"""Expressions, loads and stores on all lanes at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from tuner.codegen.expressions import INFIX, Spelling, factors, offset
from tuner.codegen.vector.groups import Group
from tuner.codegen.vector.helpers import LANE, Helpers, lane_of, mask_type, set_lane
from tuner.codegen.vector.shuffles import convert, picker, transposer, weaver
from tuner.transforms import build, walk
from tuner.transforms.expr import (
    BOOL,
    INDEX,
    ITEMSIZE,
    ONE,
    ZERO,
    Affine,
    Buffer,
    Const,
    DType,
    Expr,
    Load,
    Op,
    Var,
    is_complex,
    is_float,
    is_inexact,
    is_integer,
    real_part,
)
from tuner.transforms.variation import Variation

_CONNECTIVES = {
    **dict.fromkeys(("logical_and", "bitwise_and", "minimum", "first_min"), "&"),
    **dict.fromkeys(("logical_or", "bitwise_or", "maximum", "first_max"), "|"),
    **dict.fromkeys(("bitwise_xor", "not_equal"), "^"),
}


@dataclass(frozen=True, slots=True)
class Values:
    """Spells expressions for vector number `part` of those that run side by side.

    `mask` names the lanes that may touch memory, if not all. Conditions are kept as masks of the
    type `truth`. `roomy` says that a register buffer has room for lanes that are masked out.
    `staged` elements are in C variables, which are loaded or stored as a group.
    """

    c: Spelling
    helpers: Helpers
    variation: Variation
    truth: DType
    part: int = 0
    mask: str | None = None
    roomy: Callable[[Load], bool] | None = None
    staged: Mapping[Load, str] = field(default_factory=dict)
    streams: bool = False

    def held(self, dtype: DType) -> DType:
        return self.truth if dtype == BOOL else dtype

    def type(self, dtype: DType) -> str:
        return self.helpers.type(self.held(dtype))

    def name(self, name: str) -> str:
        return self.c.name(f"{name}.part{self.part}" if self.part else name)

    def local(self, buffer: Buffer, index: tuple[Expr, ...]) -> str:
        """A buffer that each lane has its own copy of."""
        position = f"[{self.c.bare(offset(buffer, index))}]" if index else ""
        return self.name(buffer.name) + position

    def named(self, text: str, dtype: DType) -> Expr:
        """An expression that stands for a C variable of vector type."""
        return self.variation.given(text, dtype)

    def any(self, mask: str) -> str:
        return self.helpers.call("any", self.truth, mask)

    def select(self, mask: str, a: str, b: str, dtype: DType) -> str:
        held = self.held(dtype)
        return self.helpers.call("select", held, self._fitted(mask, held), a, b)

    def _fitted(self, mask: str, dtype: DType) -> str:
        return convert(self.helpers, mask, self.truth, mask_type(dtype))

    def vector(self, expr: Expr) -> str:
        if expr.dtype == BOOL:
            return self.condition(expr, self.truth)
        step = self.variation.step(expr)
        if step == ZERO:
            return self.helpers.all(self.c.bare(expr), expr.dtype)
        if step is not None:
            first = build.add(expr, build.mul(step, self.part * self.helpers.lanes))
            steps = f"{self.helpers.counting(INDEX)} * {self.helpers.all(self.c.bare(step), INDEX)}"
            return f"({self.helpers.all(self.c.bare(first), INDEX)} + {steps})"
        if (variable := self._variable(expr)) is not None:
            return variable
        if isinstance(expr, Affine):
            terms = (self.vector(atom) + f" * {k}ll" * (k != 1) for atom, k in expr.terms)
            rest = [self.vector(Const(expr.constant))] if expr.constant else []
            return f"({' + '.join([*terms, *rest])})"
        if isinstance(expr, Load):
            return self._load(expr)
        assert isinstance(expr, Op)
        return self._operation(expr)

    def _variable(self, expr: Expr) -> str | None:
        if isinstance(expr, Var):
            return self.variation.texts.get(expr) or self.name(expr.name)
        if isinstance(expr, Load) and expr.buffer.name in self.variation.locals:
            return self.local(expr.buffer, expr.index)
        return None

    def condition(self, expr: Expr, kind: DType) -> str:
        """As a mask of the integer type `kind`."""
        helpers = self.helpers
        if self.variation.is_uniform(expr):
            return helpers.all(f"-({self.c.expr(expr)} != 0)", kind)
        if (variable := self._variable(expr)) is not None:
            return convert(helpers, variable, self.truth, kind)
        if isinstance(expr, Load):
            flags = convert(helpers, self._load(expr), "uint8", kind)
            return f"(({helpers.type(kind)})({flags} != 0))"
        assert isinstance(expr, Op)
        name, args, dtype = expr.name, expr.args, expr.args[-1].dtype
        if name == "cast":
            return self.condition(Op("not_equal", (args[0], build.const(0, dtype)), BOOL), kind)
        if dtype == BOOL and name in _CONNECTIVES:
            first, second = (self.condition(arg, kind) for arg in args)
            return f"({first} {_CONNECTIVES[name]} {second})"
        if dtype == BOOL and name in ("logical_not", "invert"):
            return f"(~{self.condition(args[0], kind)})"
        if name in ("select", "choose"):
            return convert(helpers, self._choice(expr), self.truth, kind)
        if dtype != BOOL and helpers.has(name, dtype):
            found = helpers.call(name, dtype, *map(self.vector, args))
        elif dtype != BOOL and name in build.COMPARISONS and not is_complex(dtype):
            found = f" {INFIX[name]} ".join(self._compared(*args))
            found = f"(({helpers.type(mask_type(dtype))})({found}))"
        else:
            return convert(helpers, self._one_by_one(expr), self.truth, kind)
        return convert(helpers, found, mask_type(dtype), kind)

    def _compared(self, a: Expr, b: Expr) -> tuple[str, str]:
        """Two vectors that compare as these values do."""
        match a:
            case Op(name="absolute", args=(z,)) if is_complex(z.dtype):
                if self.variation.is_uniform(b):
                    name = self.c.fresh("number")
                    parts = f"{name}.re", f"{name}.im", self.vector(b)
                    named = f"const {self.type(z.dtype)} {name} = {self.vector(z)};"
                    return f"({{ {named} {self.helpers.call('excess', b.dtype, *parts)}; }})", "0"
        return self.vector(a), self.vector(b)

    def _operation(self, op: Op) -> str:
        name, dtype, helpers = op.name, op.args[-1].dtype, self.helpers
        if name == "cast":
            return self._cast(op)
        if name in ("select", "choose"):
            return self._choice(op)
        if name == "complex":
            return helpers.call(name, op.dtype, *map(self.vector, op.args))
        if dtype == BOOL:
            return self._one_by_one(op)
        if shift := _as_shift(op):
            return f"({self.vector(op.args[0])} {shift[0]} {self.vector(shift[1])})"
        if helpers.has(name, dtype):
            return helpers.call(name, dtype, *map(self.vector, op.args))
        if name in INFIX and not is_complex(dtype):
            return f"({f' {INFIX[name]} '.join(map(self.vector, op.args))})"
        if name in ("negative", "invert"):
            return f"({'-' if name == 'negative' else '~'}{self.vector(op.args[0])})"
        return self._one_by_one(op)

    def _cast(self, op: Op) -> str:
        (operand,), target = op.args, op.dtype
        source, real = operand.dtype, real_part(target)
        if is_complex(source) and is_complex(target):
            return self._one_by_one(op)
        if is_complex(target):
            parts = self.vector(build.cast(operand, real)), self.helpers.all("0", real)
            return self.helpers.call("complex", target, *parts)
        if is_complex(source):
            return self.vector(build.cast(Op("real", (operand,), real_part(source)), target))
        if source == BOOL:
            kind = mask_type(target)
            one = f"({self.helpers.type(kind)}){self.helpers.all('1', target)}"
            return f"(({self.type(target)})({self.condition(operand, kind)} & {one}))"
        if is_float(source) and target in ("uint32", "uint64"):
            return self._one_by_one(op)
        return convert(self.helpers, self.vector(operand), source, target)

    def _choice(self, op: Op) -> str:
        (test, a, b), held = op.args, self.held(op.dtype)
        if self.variation.is_uniform(test):
            return f"({self.c.expr(test)} ? {self.vector(a)} : {self.vector(b)})"
        if op.name == "select" or not self._reads(a) + self._reads(b):
            mask = self.condition(test, mask_type(held))
            return self.helpers.call("select", held, mask, self.vector(a), self.vector(b))
        chosen, other = self.c.fresh("chosen"), self.c.fresh("other")
        within = f" & {self.mask}" if self.mask else ""
        masks = f"{chosen} = {self.vector(test)}{within}, {other} = ~{chosen}{within}"
        picked = self.select(chosen, self._arm(a, chosen), self._arm(b, other), op.dtype)
        return f"({{ const {self.type(BOOL)} {masks}; {picked}; }})"

    def _reads(self, expr: Expr) -> list[Load]:
        return [load for load in walk.loads(expr) if load.index]

    def _arm(self, expr: Expr, mask: str) -> str:
        text = replace(self, mask=mask, roomy=None).vector(expr)
        if not any(self.variation.is_uniform(*load.index) for load in self._reads(expr)):
            return text
        return f"({self.any(mask)} ? {text} : ({self.type(expr.dtype)}){{0}})"

    def accumulated(self, old: Expr, accumulate: str, value: Expr) -> str:
        name, dtype = build.ACCUMULATIONS[accumulate], value.dtype
        if name == "add" and self.c.fused and is_inexact(dtype) and (pair := factors(value)):
            return self.helpers.call("fma", dtype, *map(self.vector, (*pair, old)))
        flag = value.args[0] if isinstance(value, Op) and value.name == "cast" else value
        if name == "add" and is_integer(dtype) and flag.dtype == BOOL:
            mask = self.condition(flag, mask_type(dtype))
            return f"({self.vector(old)} - ({self.type(dtype)}){mask})"
        return self.vector(Op(name, (old, value), dtype))

    # One lane at a time

    def in_lane(self, expr: Expr) -> Expr:
        """A scalar expression for the lane that `TN_LANES` is at."""
        step = self.variation.step(expr)
        if step is not None:
            lane = build.add(self.c.verbatim(LANE, INDEX), self.part * self.helpers.lanes)
            return expr if step == ZERO else build.add(expr, build.mul(step, lane))
        if (variable := self._variable(expr)) is not None:
            text = lane_of(variable, expr.dtype)
            return self.c.verbatim(f"({text} != 0)" if expr.dtype == BOOL else text, expr.dtype)
        return walk.with_operands(expr, tuple(map(self.in_lane, walk.operands(expr))))

    def each_lane(self, statement: str) -> str:
        active = f"if ({self.mask}[{LANE}]) " if self.mask else ""
        return f"TN_LANES({self.helpers.lanes}) {active}{statement}"

    def _collected(self, scalar: str, dtype: DType, before: str = "") -> str:
        lanes = self.c.fresh("lanes")
        filled = self.each_lane(set_lane(lanes, dtype, scalar))
        return f"({{ {before}{self.helpers.type(dtype)} {lanes} = {{0}}; {filled} {lanes}; }})"

    def _one_by_one(self, op: Op) -> str:
        before, args = "", []
        for arg in op.args:
            if self.variation.step(arg) is None:
                name = self.c.fresh("operand")
                before += f"const {self.type(arg.dtype)} {name} = {self.vector(arg)}; "
                arg = self.named(name, arg.dtype)
            args.append(self.in_lane(arg))
        scalar = self.c.expr(Op(op.name, tuple(args), op.dtype))
        scalar = f"-({scalar} != 0)" if op.dtype == BOOL else scalar
        return replace(self, mask=None)._collected(scalar, self.held(op.dtype), before)

    # Memory

    def _address(self, element: Load, stride: int, back: int = 0) -> str:
        ahead = self.part * self.helpers.lanes * stride - back
        return f"(&{self.c.expr(element)}{f' + {ahead}' * bool(ahead)})"

    def _is_open(self, element: Load) -> bool:
        """Whether all lanes may be read, and written back as they were."""
        return not self.mask or (self.roomy is not None and self.roomy(element))

    def _load(self, load: Load) -> str:
        if load in self.staged:
            return self.staged[load]
        helpers, dtype = self.helpers, _in_memory(load.dtype)
        stride = self.variation.stride(load.buffer, load.index)
        if stride == 1 and self._is_open(load):
            return self._contiguous(load)
        if stride == 1 and self.mask and not is_complex(dtype):
            mask = self._fitted(self.mask, dtype)
            return helpers.call("load_where", dtype, self._address(load, 1), mask)
        if stride and not self.mask and (picking := picker(helpers, dtype, stride)):
            return f"{picking}{self._address(load, stride)}"
        gathered = self._collected(self.c.expr(self.in_lane(load)), dtype)
        step = self.variation.distance(load.buffer, load.index)
        if step is None or stride or self.mask or not self._moves_along_rows(load):
            return gathered
        return f"({self.c.expr(step)} == 1 ? {self._contiguous(load)} : {gathered})"

    def _moves_along_rows(self, load: Load) -> bool:
        """A step along a row that is only known at run time is most often 1."""
        moves = zip(load.index, build.strides_of(load.buffer), strict=True)
        return all(stride == ONE for at, stride in moves if not self.variation.is_uniform(at))

    def _contiguous(self, load: Load) -> str:
        dtype, address = _in_memory(load.dtype), self._address(load, 1)
        if is_complex(dtype):
            return self.helpers.call("load", dtype, address)
        return f"(*({self.helpers.type(dtype)} *){address})"

    def store(self, element: Load, accumulate: str | None, value: Expr) -> str:
        """A statement."""
        if element in self.staged:
            new = self.accumulated(element, accumulate, value) if accumulate else self.vector(value)
            return f"{self.staged[element]} = {new};"
        helpers, dtype = self.helpers, _in_memory(element.dtype)
        stride = self.variation.stride(element.buffer, element.index)
        whole = stride == 1 and (self._is_open(element) or not is_complex(dtype))
        if not whole and (stride != -1 or self.mask or is_complex(dtype)):
            return self._scatter(element, accumulate, value)
        new = self.accumulated(element, accumulate, value) if accumulate else self.vector(value)
        if self.mask and self._is_open(element):
            new = self.select(self.mask, new, self.vector(element), element.dtype)
        if element.dtype == BOOL:
            new = f"({convert(helpers, new, self.truth, dtype)} & 1)"
        if stride == -1:
            backwards = range(helpers.lanes)[::-1]
            new = helpers.shuffle(dtype, new, helpers.all("0", dtype), backwards)
            return f"*({helpers.type(dtype)} *){self._address(element, -1, backwards[0])} = {new};"
        address = self._address(element, 1)
        if self.mask and not self._is_open(element):
            mask = self._fitted(self.mask, dtype)
            return f"{helpers.call('store_where', dtype, address, mask, new)};"
        if is_complex(dtype) or self.streams:
            how = "store" if is_complex(dtype) else "stream"
            return f"{helpers.call(how, dtype, address, new)};"
        return f"*({helpers.type(dtype)} *){address} = {new};"

    def _row(self, group: Group) -> str:
        """The vector of one lane's members."""
        first = group.members[0]
        return f"*({self.type(first.dtype)} *)&{self.c.expr(self.in_lane(first))}"

    def load_group(self, group: Group, name: str) -> str:
        """Statements that fill the array of vectors `name`."""
        turned = transposer(self.helpers, group.members[0].dtype)
        return f"{self.each_lane(f'{name}[{LANE}] = {self._row(group)};')} {turned}({name});"

    def store_group(self, group: Group, name: str) -> str:
        first, count = group.members[0], len(group.members)
        if count != self.helpers.lanes:
            woven = weaver(self.helpers, first.dtype, count)
            return f"{woven}({self._address(first, count)}, {name});"
        turned = transposer(self.helpers, first.dtype)
        return f"{turned}({name}); {self.each_lane(f'{self._row(group)} = {name}[{LANE}];')}"

    def _scatter(self, element: Load, accumulate: str | None, value: Expr) -> str:
        """The lanes store in order, so several may accumulate into one element."""
        name, place = self.c.fresh("stored"), self.c.expr(self.in_lane(element))
        one = self.in_lane(self.named(name, value.dtype))
        new = self.c.accumulation(place, accumulate, one) if accumulate else self.c.expr(one)
        made = f"const {self.type(value.dtype)} {name} = {self.vector(value)};"
        return f"{{ {made} {self.each_lane(f'{place} = {new};')} }}"


def _in_memory(dtype: DType) -> DType:
    return "uint8" if dtype == BOOL else dtype


def _as_shift(op: Op) -> tuple[str, Expr] | None:
    """The operator and second operand, for an integer operation that is a plain shift or mask."""
    number = build.integer_of(op.args[-1])
    if number is None or not is_integer(op.dtype):
        return None
    if op.name in ("left_shift", "right_shift") and 0 <= number < 8 * ITEMSIZE[op.dtype]:
        return "<<" if op.name == "left_shift" else ">>", op.args[-1]
    if number <= 0 or number.bit_count() != 1:
        return None
    if op.name == "floor_divide":
        return ">>", Const(number.bit_length() - 1, op.dtype)
    return ("&", Const(number - 1, op.dtype)) if op.name == "remainder" else None
