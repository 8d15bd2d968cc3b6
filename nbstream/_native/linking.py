"""Compiling a step only as far as LLVM's intermediate code, which kernels then link in.

Left alone, numba optimises every function together with all that it calls, and makes machine
code of it. A step five calls deep is then compiled six times, and only the kernel's copy runs.
"""

from typing import Any, ClassVar

from numba.core import codegen, compiler, datamodel, typed_passes
from numba.core.types.containers import NamedTuple


class _LinkOnlyLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """A light pass. With none, the kernel gets so much code that it loses more time."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager(opt=1)
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        """Left to the kernel."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class StepCompiler(compiler.Compiler):  # type: ignore[misc]
    """numba's pipeline for a function that only compiled code calls, and that allocates nothing."""

    # numba would compile a step again for each set of options that its callers have.
    _results: ClassVar[dict[tuple[Any, ...], Any]] = {}

    def define_pipelines(self) -> list[Any]:
        """Without the pass that marks where references end, since a step counts none."""
        [pipeline] = super().define_pipelines()
        pipeline.passes = [p for p in pipeline.passes if p[0] is not typed_passes.IRLegalization]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.flags = state.flags.copy()
        state.flags.no_compile = state.flags.no_cfunc_wrapper = True
        key = function, state.args, state.flags
        if key not in self._results:
            state.library = _LinkOnlyLibrary(state.targetctx.codegen(), function.__qualname__)
            result = super().compile_extra(function)
            # Callers find a step by its entry point, which must be a built-in and is never called.
            entry_point = object().__sizeof__
            state.targetctx.insert_user_function(entry_point, result.fndesc, [state.library])
            self._results[key] = result._replace(entry_point=entry_point, metadata=None)
        return self._results[key]


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    """numba's pipeline, with room on Python's stack.

    CPython keeps frames in 16 kB chunks, and maps and unmaps one whenever a call crosses a chunk's
    end, which numba's deep recursion does all the time. A large frame starts a chunk of 1 MB.
    """

    def compile_extra(self, function: Any) -> Any:
        return super().compile_extra(function)

    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=1 << 16)


class _WholeTuple(datamodel.models.TupleModel):  # type: ignore[misc]
    """Passed as one value. numba would take a state apart into hundreds, at every call."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


def _tuple_model(manager: Any, kind: Any) -> Any:
    """Other packages' tuples keep numba's convention, which their cached code relies on."""
    is_ours = kind.instance_class.__module__.startswith("nbstream.")
    return (_WholeTuple if is_ours else datamodel.models.TupleModel)(manager, kind)


datamodel.default_manager.register(NamedTuple, _tuple_model)
