"""What every page is made of, and how it becomes HTML."""

import warnings
from base64 import b64encode
from io import StringIO
from typing import Any

from jinja2 import Environment, PackageLoader
from msgspec import Struct
from ruamel.yaml import YAML

from kvsim.reports.canvas import Picture
from kvsim.results.display import Rows


class Section(Struct, frozen=True):
    heading: str
    text: str = ""
    pictures: list[Picture] = []
    tables: list[Rows] = []


class Page(Struct, frozen=True):
    subject: str
    findings: list[str]
    notes: list[str]
    sections: list[Section]
    settings: dict[str, Any]
    footer: str


def render(page: Page) -> str:
    templates = Environment(
        loader=PackageLoader("kvsim.reports"), autoescape=True, trim_blocks=True
    )
    templates.filters["svg"] = lambda picture: b64encode(picture.to_svg()).decode()
    settings = StringIO()
    YAML().dump(page.settings, settings)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script the font lacks
        return templates.get_template("page.html").render(page=page, settings=settings.getvalue())
