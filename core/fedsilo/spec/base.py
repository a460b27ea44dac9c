"""The base of every model that people type, and the wording of its errors."""

import difflib
import re
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from fedsilo.errors import ReportableError

NAME_PATTERN = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"
Name = Annotated[str, Field(pattern=NAME_PATTERN, max_length=63)]

_MOST_PROBLEMS = 20


class SpecError(ReportableError):
    """A job or a settings file is wrong. The message names each field and its fix."""


class Typed(BaseModel):
    """Fields are camelCase in files, and an unknown one is an error."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="wrap")
    @classmethod
    def _suggest_fields(cls, data: Any, handler: Any) -> Self:
        if isinstance(data, dict):
            # A key with nothing after it means "the default", as it does to Kubernetes.
            data = {key: value for key, value in data.items() if value is not None}
        try:
            model: Self = handler(data)
        except ValidationError as error:
            problems = [cls._with_suggestion(problem) for problem in error.errors()]
            raise ValidationError.from_exception_data(error.title, problems) from None
        return model

    @classmethod
    def _with_suggestion(cls, problem: ErrorDetails) -> InitErrorDetails:
        message = problem["msg"].removeprefix("Value error, ")
        kind = problem["type"]
        if kind == "extra_forbidden" and len(problem["loc"]) == 1:
            fields = [field.alias or name for name, field in cls.model_fields.items()]
            fix = suggest(str(problem["loc"][0]), fields) or f"The fields are {', '.join(fields)}."
            message = f"no such field. {fix}"
        elif kind == "missing":
            message = "this field is required. Add it."
        elif kind == "model_type":
            fields = [field.alias or name for name, field in cls.model_fields.items()]
            message = f"expected fields, as in {{{fields[0]}: ...}}, not a plain value."
        elif kind == "string_pattern_mismatch" and NAME_PATTERN in message:
            message = "use lower-case letters, digits and inner hyphens only."
        worded = PydanticCustomError("worded", "{message}", {"message": message})
        return InitErrorDetails(type=worded, loc=problem["loc"], input=problem["input"])


def is_name(text: str) -> bool:
    """Whether text from a peer is safe in a path, a label and a log line."""
    return len(text) <= 63 and re.fullmatch(NAME_PATTERN, text) is not None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return "Did you mean ...?" if some choice is near `word`, and nothing otherwise."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word.lower()[:100], by_lower_case, n=1)
    return f"Did you mean {by_lower_case[near[0]]}?" if near else ""


def parse[T: BaseModel](model: type[T], data: object, origin: str) -> T:
    """Validate `data`, reporting every problem at once. `origin` names it for the reader."""
    try:
        return model.model_validate(data, by_name=False)
    except ValidationError as error:
        lines = [
            f"  {'.'.join(map(str, problem['loc'])) or 'top level'}: {problem['msg']}"
            for problem in error.errors()[:_MOST_PROBLEMS]
        ]
        raise SpecError("\n".join([f"{origin} is not valid:", *lines])) from None
