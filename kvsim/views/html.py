"""A document as HTML: a whole page with pictures, or in brief for a notebook."""

import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO

from jinja2 import Environment, PackageLoader
from ruamel.yaml import YAML

from kvsim.audits.result import Audit
from kvsim.errors import InputError
from kvsim.plans.plan import Plan
from kvsim.results.result import Run
from kvsim.results.tables import Tables
from kvsim.views.audit import audit_document
from kvsim.views.document import Document, Section
from kvsim.views.plan import plan_document
from kvsim.views.run import run_document
from kvsim.views.sweep import saved_document


def document_of(result: object) -> Document:
    match result:
        case Audit():
            return audit_document(result)
        case Plan():
            return plan_document(result)
        case Tables():
            return saved_document(result)
    assert isinstance(result, Run)
    return run_document(result)


def render(document: Document, brief: bool) -> str:
    templates = Environment(
        loader=PackageLoader("kvsim.views", ""), autoescape=True, trim_blocks=True
    )
    settings = StringIO()
    YAML().dump(document.settings, settings)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script the font lacks
        return templates.get_template("document.html" if brief else "page.html").render(
            document=document, brief=brief, drawn=_drawn, settings=settings.getvalue()
        )


def _drawn(section: Section) -> Iterator[tuple[str, str]]:
    """Each picture's title and SVG."""
    for draw in section.pictures:
        with suppress(InputError):
            picture = draw()
            yield picture.get_suptitle(), b64encode(picture.to_svg()).decode()
