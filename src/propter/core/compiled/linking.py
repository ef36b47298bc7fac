"""Whole-program optimisation of each kernel, in a single pass.

Numba optimises every function and turns it into machine code, then does both again in each of its callers.
These pipelines defer both to the top-level kernel.
"""

from typing import Any, ClassVar

from llvmlite.binding import Linkage, parse_assembly
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _SubroutineLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into other code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # Numba stores a pointer in each function's environment slot, so those alone must exist.
        slots = (slot.name for slot in self._final_module.global_variables if "NumbaEnv" in slot.name)
        self.codegen._add_module(parse_assembly("".join(f'@"{name}" = common global ptr null\n' for name in slots)))
        self._finalized = True


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:  # LLVM may then drop the arguments that it never uses.
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class _Pipeline(Compiler):  # type: ignore[misc]
    library_class: ClassVar[Any]

    def __init__(self, typing_context: Any, target_context: Any, _: None, *arguments: Any) -> None:
        library = self.library_class(target_context.codegen(), type(self).__name__)
        library.enable_object_caching()
        super().__init__(typing_context, target_context, library, *arguments)


class SubroutinePipeline(_Pipeline):
    library_class = _SubroutineLibrary


class KernelPipeline(_Pipeline):
    library_class = _KernelLibrary
