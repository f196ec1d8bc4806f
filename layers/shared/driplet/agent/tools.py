"""What the model can call, and how a typed function becomes one."""

import asyncio
import inspect
import json
import logging
from annotationlib import Format
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol, get_type_hints

from driplet.agent.confirmation import check_question
from driplet.chat.parts import Callback, Merge
from driplet.llm import ToolSpec
from driplet.turn.steps import call_without_blocking

if TYPE_CHECKING:
    from pydantic import BaseModel

logger = logging.getLogger(__name__)

# Parameters that Driplet fills in. The model neither sees nor sets them.
_SUPPLIED = ("ctx", "callback")


class ToolError(Exception):
    """Its text goes to the model as the call's result."""


@dataclass(frozen=True)
class Caller:
    """Whom a tool works for."""

    ctx: object
    callback: Callback


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    @property
    def repeatable(self) -> bool:
        """Whether it is safe to run twice, and beside other tools."""

    @property
    def confirm(self) -> str | bool:
        """The question that the user must answer first, or True for the usual one."""

    def in_full(self, arguments: str) -> tuple[str, Mapping[str, Any]]:
        """For arguments that `prepare` took: with defaults, and as the tool will read them."""

    def prepare(self, arguments: str) -> Callable[[Caller], Awaitable[str]]:
        """The call with these arguments. Raises `ToolError` for bad ones, before any effect."""


class FunctionTool:
    """Raises `TypeError` for a function that no model could call."""

    def __init__(
        self, function: Callable[..., Any], *, repeatable: bool, confirm: str | bool
    ) -> None:
        if not inspect.isroutine(function) or not function.__name__.isidentifier():
            raise TypeError(f"a tool must be a function with a name, not {function!r}")
        self.repeatable = repeatable
        self._name = function.__name__
        self._function = function
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"the tool {self._name} must return its result, not yield it")
        self._parameters = inspect.signature(
            function, annotation_format=Format.FORWARDREF
        ).parameters
        fields = {
            name: self._field(parameter)
            for name, parameter in self._parameters.items()
            if name not in _SUPPLIED or parameter.kind is parameter.POSITIONAL_ONLY
        }
        check_question(confirm, fields)
        self.confirm = confirm
        try:
            self._arguments, schema = _with_schema(self._name, fields)
        except Exception as error:
            raise self._no_schema(fields) from error
        self.spec = ToolSpec(self._name, inspect.getdoc(function) or self._name, schema)

    def in_full(self, arguments: str) -> tuple[str, Mapping[str, Any]]:
        given = json.loads(arguments.strip() or "{}")
        values = self._arguments.model_validate_json(json.dumps(given))
        shown = values.model_dump(mode="json", by_alias=True)
        # The defaults are kept too, since a deploy may change them before the user answers.
        with suppress(ToolError):  # A default need not be a value that a model could give.
            self.prepare(whole := json.dumps(shown | given, ensure_ascii=False))
            arguments = whole
        return arguments, values.model_dump(mode="json") | shown

    def prepare(self, arguments: str) -> Callable[[Caller], Awaitable[str]]:
        from pydantic import ValidationError

        try:
            parsed = dict(self._arguments.model_validate_json(arguments.strip() or "{}"))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError(f"Invalid arguments. {'; '.join(faults)}") from None

        async def call(caller: Caller) -> str:
            is_async = inspect.iscoroutinefunction(self._function)
            callback = caller.callback if is_async else _for_threads(caller.callback)
            supplied = {"ctx": caller.ctx, "callback": callback}
            wanted = {name: value for name, value in supplied.items() if name in self._parameters}
            return self._as_text(await call_without_blocking(self._function, **parsed, **wanted))

        return call

    def _field(self, parameter: inspect.Parameter) -> tuple[Any, Any]:
        by_name = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if not by_name or parameter.annotation is parameter.empty:
            raise TypeError(f"the tool {self._name} needs a name and a type for `{parameter}`")
        # One at a time, since the types of `ctx` and `callback` may exist only for type checkers.
        written = SimpleNamespace(__annotations__={"type": parameter.annotation})
        try:
            hints = get_type_hints(written, inspect.unwrap(self._function).__globals__, None, True)
        except NameError as error:
            raise TypeError(f"the tool {self._name} has `{parameter}`, but {error}") from None
        return hints["type"], ... if parameter.default is parameter.empty else parameter.default

    def _no_schema(self, fields: dict[str, Any]) -> TypeError:
        for name, field in fields.items():
            try:
                _with_schema(self._name, {name: field})
            except Exception:
                return TypeError(
                    f"the tool {self._name} has `{self._parameters[name]}`, which has no JSON"
                    " schema: use str, int, float, bool, a list, a dict or a pydantic model"
                )
        return TypeError(f"the parameters of the tool {self._name} have no JSON schema")

    def _as_text(self, result: object) -> str:
        from pydantic_core import to_jsonable_python

        if isinstance(result, str):
            return result
        try:
            return json.dumps(to_jsonable_python(result, fallback=str), ensure_ascii=False)
        except ValueError, TypeError, RecursionError:
            logger.exception("The result of the tool %s is not JSON", self._name)
            return "The tool succeeded, but its result cannot be shown."


def _with_schema(name: str, fields: dict[str, Any]) -> tuple[type[BaseModel], dict[str, Any]]:
    # Imported here: it is slow, and a bot without tools never needs it.
    from pydantic import ConfigDict, create_model

    model = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
    return model, model.model_json_schema()


def _for_threads(callback: Callback) -> Callable[..., None]:
    """A plain function cannot await, so it gets a plain callback."""
    loop = asyncio.get_running_loop()

    async def report(text: str, keep: bool, merge: Merge) -> None:
        await callback(text, keep=keep, merge=merge)

    def plain(text: str, *, keep: bool = True, merge: Merge = "replace") -> None:
        asyncio.run_coroutine_threadsafe(report(text, keep, merge), loop).result()

    return plain
