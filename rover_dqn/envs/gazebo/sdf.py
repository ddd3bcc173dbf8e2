"""Reading and editing of SDF documents. An element's `path` is in ElementTree's XPath syntax."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

WORLDS_DIRECTORY = Path(__file__).parents[2] / "worlds"


def read_document(path: Path) -> Element:
    return ElementTree.parse(path).getroot()


def find_element(parent: Element, path: str) -> Element:
    """Return the first element at `path`, or raise LookupError."""
    element = parent.find(path)
    if element is None:
        raise LookupError(f"<{parent.tag}> has no {path}")
    return element


def parse_floats(parent: Element, path: str) -> list[float]:
    return [float(token) for token in (find_element(parent, path).text or "").split()]


def set_text(parent: Element, path: str, *values: object) -> None:
    """Set the text at `path` to the space-separated `values`, creating any missing elements."""
    for tag in path.split("/"):
        child = parent.find(tag)
        parent = ElementTree.SubElement(parent, tag) if child is None else child
    parent.text = " ".join(map(str, values))


def remove_children(parent: Element, *paths: str) -> None:
    for path in paths:
        for child in parent.findall(path):
            parent.remove(child)
