"""The instructions for integer lanes that LLVM does not define as NumPy does."""

from __future__ import annotations

from llvmlite import ir


def _each(like: ir.Value, number: int) -> ir.Constant:
    return like.type([number] * like.type.count)


def _fits(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    return builder.icmp_unsigned("<", count, _each(count, count.type.element.width))


def shift_left(builder: ir.IRBuilder, x: ir.Value, count: ir.Value) -> ir.Value:
    return builder.select(_fits(builder, count), builder.shl(x, count), _each(x, 0))


def shift_right(builder: ir.IRBuilder, x: ir.Value, count: ir.Value) -> ir.Value:
    return builder.select(_fits(builder, count), builder.lshr(x, count), _each(x, 0))


def signed_shift_right(builder: ir.IRBuilder, x: ir.Value, count: ir.Value) -> ir.Value:
    most = _each(count, count.type.element.width - 1)
    return builder.ashr(x, builder.select(_fits(builder, count), count, most))


def negative(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return builder.sub(_each(x, 0), x)


def absolute(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed("<", x, _each(x, 0)), negative(builder, x), x)


def _is(builder: ir.IRBuilder, x: ir.Value, number: int) -> ir.Value:
    return builder.icmp_unsigned("==", x, _each(x, number))


def quotient(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """0 where b is 0, on which the processor would trap."""
    zero = _is(builder, b, 0)
    return builder.select(zero, b, builder.udiv(a, builder.select(zero, _each(b, 1), b)))


def remainder(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.urem(a, builder.select(_is(builder, b, 0), _each(b, 1), b))


def _signed_division(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Rounded down. The processor traps on 0, and on the least integer over -1."""
    zero = _each(a, 0)
    traps = builder.or_(_is(builder, b, 0), _is(builder, b, -1))
    safe = builder.select(traps, _each(b, 1), b)
    whole = builder.sdiv(a, safe)
    rest = builder.sub(a, builder.mul(whole, safe))
    opposed = builder.icmp_signed("<", builder.xor(rest, safe), zero)
    rounded_up = builder.and_(opposed, builder.icmp_signed("!=", rest, zero))
    whole = builder.add(whole, builder.sext(rounded_up, a.type))
    rest = builder.add(rest, builder.select(rounded_up, safe, zero))
    return builder.select(traps, builder.mul(a, b), whole), rest


def signed_quotient(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return _signed_division(builder, a, b)[0]


def signed_remainder(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return _signed_division(builder, a, b)[1]
