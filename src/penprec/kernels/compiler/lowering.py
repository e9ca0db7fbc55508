"""Lower operators, and the indexing of a C-contiguous array by integers, with less work.

numba's general indexing takes several times as long to compile, and tests each index for a sign.
In a kernel, a negative index does not count from the end: it is out of bounds.
"""

import operator
from typing import Any

from numba import types
from numba.core import cgutils, ir
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.np.arrayobj import populate_array


class _Lower(Lower):
    def _is_plain(self, array: ir.Var, index: ir.Var | None) -> bool:
        kind = self.typeof(array.name)
        if index is None or not isinstance(kind, types.Array) or kind.layout != "C":
            return False
        is_number = isinstance(kind.dtype, types.Number)
        return is_number and all(isinstance(each, types.Integer) for each in self._kinds(index))

    def _kinds(self, index: ir.Var) -> list[Any]:
        kind = self.typeof(index.name)
        return list(getattr(kind, "types", [kind]))

    def _fields(self, array: ir.Var, *names: str) -> list[Any]:
        model = self.context.data_model_manager[self.typeof(array.name)]
        return [model.get(self.builder, self.loadvar(array.name), name) for name in names]

    def _address(self, array: ir.Var, index: ir.Var) -> Any:
        builder, kinds, given = self.builder, self._kinds(index), self.loadvar(index.name)
        is_tuple = isinstance(self.typeof(index.name), types.BaseTuple)
        places = cgutils.unpack_tuple(builder, given, len(kinds)) if is_tuple else [given]
        (data, shape), offset = self._fields(array, "data", "shape"), None
        for axis in range(self.typeof(array.name).ndim):
            if axis:
                offset = builder.mul(offset, builder.extract_value(shape, axis))
            if axis < len(kinds):
                place = self.context.cast(builder, places[axis], kinds[axis], types.intp)
                offset = builder.add(offset, place) if axis else place
                if self.context.enable_boundscheck:
                    length = builder.extract_value(shape, axis)
                    cgutils.do_boundscheck(self.context, builder, place, length)
        return builder.gep(data, [offset], inbounds=True)

    def _view(self, kind: types.Array, array: ir.Var, data: Any) -> Any:
        builder = self.builder
        memory, parent, size, *axes = self._fields(
            array, "meminfo", "parent", "itemsize", "shape", "strides"
        )
        shape, strides = (cgutils.unpack_tuple(builder, each)[-kind.ndim :] for each in axes)
        view = self.context.make_array(kind)(self.context, builder)
        populate_array(view, data, shape, strides, size, memory, parent)
        self.incref(kind, value := view._getvalue())
        return value

    def lower_expr(self, resty: Any, expr: ir.Expr) -> Any:
        if expr.op in ("getitem", "static_getitem"):
            index = expr.index if expr.op == "getitem" else expr.index_var
            if self._is_plain(expr.value, index):
                address, kind = self._address(expr.value, index), self.typeof(expr.value.name)
                if (ndim := kind.ndim - len(self._kinds(index))) > 0:
                    value = self._view(kind := kind.copy(ndim=ndim), expr.value, address)
                else:
                    value, kind = self.builder.load(address), kind.dtype
                return self.context.cast(self.builder, value, kind, resty)
        return super().lower_expr(resty, expr)

    def lower_binop(self, resty: Any, expr: ir.Expr, op: Any) -> Any:
        """Use the operator as it was typed. Only a power has a better form for a constant."""
        if op is operator.pow:
            return super().lower_binop(resty, expr, op)
        context, signature = self.context, self.fndesc.calltypes[expr]
        operands = list(map(self._cast_var, (expr.lhs, expr.rhs), signature.args, strict=True))
        function = context.typing_context.resolve_value_type(expr.fn)
        result = context.get_function(function, signature)(self.builder, operands)
        return context.cast(self.builder, result, signature.return_type, resty)

    def lower_setitem(self, array: ir.Var, index: ir.Var, value: ir.Var, signature: Any) -> Any:
        kind = self.typeof(array.name)
        if not self._is_plain(array, index) or len(self._kinds(index)) < kind.ndim:
            return super().lower_setitem(array, index, value, signature)
        return self.builder.store(self._cast_var(value, kind.dtype), self._address(array, index))


@register_pass(mutates_CFG=True, analysis_only=False)
class KernelLowering(NativeLowering):
    _name = "penprec_lowering"

    @property
    def lowering_class(self) -> type[Lower]:
        return _Lower
