"""A compiler pipeline that optimises each kernel once.

numba optimises every function three times and generates its machine code, and repeats all that in
each caller. Here a helper stays unoptimised until it has been inlined into its kernel.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import PassManager

from penprec.kernels.compiler.builtins import SubstituteBuiltins
from penprec.kernels.compiler.lowering import KernelLowering

#: These handle closures, `with`, `literally` and array expressions, which no kernel has.
_UNUSED_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    untyped_passes.DeadBranchPrune,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
)
#: The signature of each operator and its argument types, shared by all the kernels.
_SIGNATURES: dict[tuple, Any] = {}


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        manager, builder = self._codegen._module_pass_manager()
        manager.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        """Keep a copy for the callers, and generate no machine code from the original."""
        self._shared_module = self._final_module.clone()
        for module, linkage in (
            (self._shared_module, Linkage.linkonce_odr),
            (self._final_module, Linkage.available_externally),
        ):
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage


class _CachedTyping:
    """A typing context that resolves each operator once for each set of argument types."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        key = getattr(function, "typing_key", function)
        if getattr(key, "__module__", None) != "_operator":
            return self._context.resolve_function_type(function, args, keywords)
        if (call := (function, *args)) not in _SIGNATURES:
            _SIGNATURES[call] = self._context.resolve_function_type(function, args, keywords)
        return _SIGNATURES[call]


class Compiler(CompilerBase):
    def define_pipelines(self) -> list[PassManager]:
        state = self.state
        state.typingctx = _CachedTyping(state.typingctx)
        kind = _HelperLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        manager = DefaultPassBuilder.define_nopython_pipeline(state)
        manager.add_pass_after(SubstituteBuiltins, untyped_passes.IRProcessing)
        manager.passes = [
            (KernelLowering if step is typed_passes.NativeLowering else step, name)
            for step, name in manager.passes
            if step not in _UNUSED_PASSES
        ]
        manager.finalize()
        return [manager]
