"""A Griffe extension that shows ``alpha=0.05`` where the source says ``InferenceOptions.alpha``."""

import inspect

import griffe


class Defaults(griffe.Extension):
    def on_function_instance(self, *, func, **_):
        named = [each for each in func.parameters if isinstance(each.default, griffe.Expr)]
        if (
            not named
            or not func.parent.is_module
            or func.name.startswith("_")
            or not func.docstring
        ):
            return
        parameters = inspect.signature(griffe.dynamic_import(func.path)).parameters
        for each in named:
            if isinstance(value := parameters[each.name].default, str | int | float | tuple | None):
                each.default = repr(value)
