"""The blocks that a report is made of, and their rendering. Templates escape all text."""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

import jinja2
from PIL import Image

from tsbids import __version__

Tone = Literal["good", "warning", "bad", "neutral"]


@dataclass(frozen=True)
class Cell:
    text: str
    tone: Tone | None = None
    order: float | None = None
    """What a sortable table sorts this cell by, if not by its text or the first number in that."""
    link: str = ""
    hint: str = ""
    detail: str = ""
    """A second, quieter line."""
    image: str = ""
    """A small SVG picture, shown in place of `text`, which then describes it."""


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str | Cell]
    """A cell's `detail` can name the column of `source` that a heading stands for."""
    rows: Sequence[Sequence[str | Cell]]
    note: str = ""
    source: str = ""
    """The file that holds it in full, relative to the page."""
    text_columns: Sequence[int] = (0,)
    """The other columns hold numbers, and are aligned right."""
    sortable: bool = False
    """Whether it sorts and filters. Only rows that are scrolled to are drawn, so it can be very long."""
    menus: Sequence[int] = ()
    """The columns of a sortable table that can also be filtered by choosing one of their values."""

    @property
    def as_data(self) -> list[list[str | dict[str, Any]]]:
        """The rows as the page's script takes them."""
        return [[cell if isinstance(cell, str) else _filled(cell) for cell in row] for row in self.rows]


def _filled(cell: Cell) -> dict[str, Any]:
    texts = {name: value for name, value in vars(cell).items() if value and name != "order"}
    return (
        texts if cell.order is None or not math.isfinite(cell.order) else texts | {"order": float(cell.order)}
    )


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    path: Path
    """An SVG file, which the page embeds."""
    link: str = ""
    """The same file, relative to the page."""
    layered: bool = False
    """Whether it is a slice mosaic, whose overlay the reader can hide."""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Bullets:
    title: str
    items: Sequence[str]
    tone: Tone = "neutral"


@dataclass(frozen=True)
class Fold:
    """Closed on screen until asked for; open in print."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Flow:
    """People passing through stages. Each is a box, with those who then leave listed beneath it."""

    title: str
    stages: Sequence[tuple[str, Sequence[str]]]


@dataclass(frozen=True)
class Prose:
    """Paragraphs for a manuscript, with a button that copies them."""

    paragraphs: Sequence[str]


@dataclass(frozen=True)
class Files:
    """A sentence that ends in links."""

    text: str
    links: Sequence[str]
    """Relative to the page."""


Block = str | Table | Picture | Heading | Bullets | Fold | Flow | Prose | Files
"""A plain string is a paragraph."""


@dataclass(frozen=True)
class Headline:
    """One line of the summary at the top of a page."""

    topic: str
    text: str
    anchor: str
    status: str = ""
    tone: Tone = "neutral"
    details: Sequence[str] = ()


@dataclass
class Section:
    anchor: str
    title: str
    blocks: list[Block] = field(default_factory=list)
    headlines: list[Headline] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    """Its sentences of the results paragraph."""

    @property
    def here(self) -> str:
        """The anchor of the latest heading."""
        places = [place for place, block in enumerate(self.blocks) if isinstance(block, Heading)]
        return f"{self.anchor}-{places[-1]}" if places else self.anchor

    def add(self, *blocks: Block) -> None:
        self.blocks.extend(blocks)

    def summarise(self, topic: str, text: str) -> None:
        """State a finding both here and at the top of the page."""
        self.blocks.append(text)
        self.headlines.append(Headline(topic, text, self.here))

    def state(self, *sentences: str) -> None:
        """Add to the results paragraph: whole sentences in the past tense, with their statistics."""
        self.statements.extend(filter(None, sentences))


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def image_uri(image: Image.Image, kind: str, **options: Any) -> str:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return data_uri(buffer.getvalue(), f"image/{kind}")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tsbids.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["data_uri"] = data_uri
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.globals["version"] = __version__
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(**context)
