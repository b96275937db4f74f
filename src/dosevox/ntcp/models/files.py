"""Opening model files, and the published models that come with the package."""

import importlib
import re
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dosevox.core.errors import DosevoxError
from dosevox.io.documents import MODEL_FORMAT, MODEL_VERSION, document_body, read_document
from dosevox.io.records import checked

if TYPE_CHECKING:
    from dosevox.ntcp.models.model import RegressionModel

_PUBLISHED = Path(__file__).with_name("published")
_KINDS = {
    "logistic": ("logistic", "LogisticModel"),
    "linear": ("linear", "LinearModel"),
    "lkb": ("lkb", "LkbModel"),
    "ordinal": ("ordinal", "OrdinalModel"),
    "cox": ("cox", "CoxModel"),
}


def published_models() -> list[str]:
    """The names under which ``load_model`` opens the published models.

    Returns
    -------
    list of str
        In alphabetical order.

    Examples
    --------
    >>> "huang_2012" in dv.published_models()
    """
    return sorted(path.stem for path in _PUBLISHED.glob("*.json"))


def published_content(name: str) -> Any:
    """What a published model's file holds. Reading it needs no numerical library."""
    return read_document(_PUBLISHED / f"{name}.json")


def load_model(path: str | PathLike[str]) -> "RegressionModel":
    """Open a model file of any kind, or a published model by its name.

    Parameters
    ----------
    path
        A file, or one of ``published_models``.

    Returns
    -------
    RegressionModel
        Of the file's own kind, such as a ``LogisticModel``.

    Examples
    --------
    >>> dv.load_model("huang_2012").coefficients
    """
    file = Path(path)
    if not file.exists():
        names = published_models()
        name = next((name for name in names if _key(name) == _key(str(path))), None)
        if name is None:
            raise DosevoxError(
                "There is no such model file, and no published model of that name.",
                file=path,
                fix=f"Check the path, or use one of: {', '.join(names)}.",
            )
        return model_from_content(published_content(name), file=name)
    return model_from_content(read_document(file), file=file)


def as_model(model: "RegressionModel | str | PathLike[str]") -> "RegressionModel":
    return load_model(model) if isinstance(model, str | PathLike) else model


def _key(name: str) -> str:
    """A published name, whatever its case and separators, in British or American spelling."""
    return re.sub(r"[-_ ]", "", name.casefold()).replace("oe", "e")


def model_from_content(content: Any, *, file: str | PathLike[str] = "") -> "RegressionModel":
    """The model that a model file's content describes."""
    body = document_body(content, MODEL_FORMAT, MODEL_VERSION, file=file)
    if (kind := str(body.get("kind"))) not in _KINDS:
        raise DosevoxError(
            f"The model is of an unknown kind, '{kind}'.",
            file=file,
            fix=f"This dosevox knows {', '.join(_KINDS)}. Upgrade it, or correct the file.",
        )
    if content["format_version"] == 1:
        from dosevox.ntcp.models.migration import from_version_1

        with suppress(KeyError, TypeError):  # The check below says what is damaged.
            body = from_version_1(body)
    module, name = _KINDS[kind]
    return checked(
        getattr(importlib.import_module(f"dosevox.ntcp.models.{module}"), name), body, file=file
    )
