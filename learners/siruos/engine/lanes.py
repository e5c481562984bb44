"""A numba type for eight numbers that are computed at once.

Lanes add, multiply and compare like scalars, and a scalar beside them stands for eight copies.
LLVM maps them to whatever vector registers the CPU has. Loads and stores check no bounds, so the
arrays that they touch are padded to whole groups of lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from siruos.engine.compiler import instruction

LANES = 8
Lanes = Any
"""Eight float32, float64 or boolean values, as a kernel sees them."""

_INT = ir.IntType(32)


def groups_of(count: int) -> int:
    """The groups of lanes that hold this many values."""
    return -(-count // LANES)


def padded(count: int) -> int:
    """The length of an array that holds this many values in whole groups."""
    return groups_of(count) * LANES


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


_SINGLE, _DOUBLE, _MASK = map(_LanesType, (types.float32, types.float64, types.boolean))


def _common(*arguments: Any) -> Any:
    """The one lanes type among the arguments, or None."""
    found = {argument for argument in arguments if isinstance(argument, _LanesType)}
    return found.pop() if len(found) == 1 else None


def _spread(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if source == target:
        return value
    blank = ir.Constant(context.get_value_type(target), None)
    scalar = context.cast(builder, value, source, target.dtype)
    first = builder.insert_element(blank, scalar, _INT(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INT, LANES), None))


def _define_operator(operation: Any, emit: Callable[..., Any], result: Any = None) -> None:
    def typer(left: Any, right: Any) -> Any:
        lanes = _common(left, right)
        return lanes and (result or lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _common(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair, lanes) for pair in pairs))

    type_callable(operation)(lambda context: typer)
    for pair in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
        lower_builtin(operation, *pair)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(sign, left, right)


def _choice(sign: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.select(
        builder.fcmp_ordered(sign, left, right), left, right
    )


def minimum(left: Lanes, right: Lanes) -> Lanes:
    """The lesser in each lane, or `right` where either is NaN. For kernels only."""
    raise NotImplementedError


def maximum(left: Lanes, right: Lanes) -> Lanes:
    """The greater in each lane, or `right` where either is NaN. For kernels only."""
    raise NotImplementedError


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _arithmetic(_code))
    _define_operator(getattr(operator, f"i{_name}"), _arithmetic(_code))
for _name, _code in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_operator(getattr(operator, _name), _comparison(_code), _MASK)
_define_operator(operator.and_, ir.IRBuilder.and_)
_define_operator(minimum, _choice("<"))
_define_operator(maximum, _choice(">"))


def _address(context: Any, builder: Any, array_type: Any, array: Any, *index: Any) -> Any:
    """Point at an element, given the type and value of an integer or of a tuple of them."""
    index_type, value = index
    parts = [(value, index_type)]
    if isinstance(index_type, types.BaseTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, value), index_type, strict=True))
    indices = [context.cast(builder, *part, types.intp) for part in parts]
    view = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, view, indices)


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    declared = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, declared, f"llvm.{name}")
    return builder.call(function, values, **options)


@instruction
def load(typing: Any, array: Any, index: Any) -> Any:
    """The eight elements that start at `array[index]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        start = _address(context, builder, array, values[0], index, values[1])
        return builder.load(builder.bitcast(start, vector.as_pointer()), align=4)

    return _LanesType(array.dtype)(array, index), emit


@instruction
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write the eight elements that start at `array[index]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = _spread(context, builder, values[2], lanes, _LanesType(array.dtype))
        start = _address(context, builder, array, values[0], index, values[1])
        builder.store(vector, builder.bitcast(start, vector.type.as_pointer()), align=4)

    return types.void(array, index, lanes), emit


@instruction
def gather(typing: Any, table: Any, row: Any, columns: Any, first: Any) -> Any:
    """`table[row, columns[first + lane]]` in each lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pair = types.Tuple([row, types.int32])
        corner = context.make_tuple(builder, pair, [values[1], _INT(0)])
        start = _address(context, builder, table, values[0], pair, corner)
        offsets = _address(context, builder, columns, values[2], first, values[3])
        vector = ir.Constant(context.get_value_type(signature.return_type), None)
        for lane in map(_INT, range(LANES)):
            offset = builder.load(builder.gep(offsets, [lane]))
            element = builder.gep(start, [builder.zext(offset, cgutils.intp_t)])
            vector = builder.insert_element(vector, builder.load(element), lane)
        return vector

    return _LanesType(table.dtype)(table, row, columns, first), emit


@instruction
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache. The index may be out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = _address(context, builder, array, values[0], index, values[1])
        start = builder.bitcast(start, cgutils.voidptr_t)
        _call(builder, "prefetch.p0", ir.VoidType(), start, _INT(0), _INT(3), _INT(1))

    return types.void(array, index), emit


def _conversion(target: _LanesType, resize: str) -> Callable[..., Any]:
    def convert(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if value != target and isinstance(value, _LanesType):
                return getattr(builder, resize)(values[0], context.get_value_type(target))
            return _spread(context, builder, values[0], value, target)

        return target(value), emit

    return instruction(convert)


single = _conversion(_SINGLE, "fptrunc")
"""A scalar or lanes, as float32 lanes."""
double = _conversion(_DOUBLE, "fpext")
"""A scalar or lanes, as float64 lanes."""


@instruction
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes that the mask holds, and `other` in the rest."""
    lanes = _common(chosen, other)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left = _spread(context, builder, values[1], chosen, lanes)
        return builder.select(values[0], left, _spread(context, builder, values[2], other, lanes))

    return lanes(mask, chosen, other), emit


@instruction
def total(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = values[0].type.element
        name = f"vector.reduce.fadd.v{LANES}{element.intrinsic_name}"
        return _call(builder, name, element, element(-0.0), values[0], fastmath=["reassoc"])

    return lanes.dtype(lanes), emit


@instruction
def sqrt(typing: Any, lanes: Any) -> Any:
    """The square root of float32 lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, f"sqrt.v{LANES}f32", values[0].type, values[0])

    return _SINGLE(_SINGLE), emit


@instruction
def to_bits(typing: Any, mask: Any) -> Any:
    """A mask as a byte, with the first lane in the lowest bit."""
    return types.uint8(_MASK), lambda _, builder, __, values: builder.bitcast(
        values[0], ir.IntType(LANES)
    )


def _integers(value: int) -> Any:
    return ir.Constant(ir.VectorType(_INT, LANES), [value] * LANES)


@instruction
def split_power(typing: Any, lanes: Any) -> Any:
    """Positive float32 lanes as (m, e), where each is m * 2**e and m is from 2/3 to 4/3."""
    pair = types.UniTuple(_SINGLE, 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        two_thirds, point = _integers(0x3F2AAAAB), _integers(23)
        bits = builder.bitcast(values[0], point.type)
        power = builder.ashr(builder.sub(bits, two_thirds), point)
        rest = builder.bitcast(builder.sub(bits, builder.shl(power, point)), values[0].type)
        return context.make_tuple(builder, pair, [rest, builder.sitofp(power, rest.type)])

    return pair(_SINGLE), emit


@instruction
def nearest_power(typing: Any, lanes: Any) -> Any:
    """For float32 lanes from -126 to 127, the nearest whole number e and 2**e."""
    pair = types.UniTuple(_SINGLE, 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        power = _call(builder, f"rint.v{LANES}f32", values[0].type, values[0])
        biased = builder.add(builder.fptosi(power, _integers(0).type), _integers(127))
        raised = builder.bitcast(builder.shl(biased, _integers(23)), power.type)
        return context.make_tuple(builder, pair, [power, raised])

    return pair(_SINGLE), emit


@instruction
def lane(typing: Any, lanes: Any, position: Any) -> Any:
    """The value in one lane."""
    return lanes.dtype(lanes, position), lambda _, builder, __, values: builder.extract_element(
        *values
    )


@instruction
def first_lanes(typing: Any, count: Any) -> Any:
    """A mask of the first `count` lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limit = _spread(context, builder, values[0], count, _SINGLE)
        return builder.fcmp_ordered("<", ir.Constant(limit.type, list(range(LANES))), limit)

    return _MASK(count), emit
