"""Self-contained HTML pages, whose images are embedded as data URIs."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader
from PIL import Image

from rover_dqn.utils.atomic_write import write_atomically

_TEMPLATES = Environment(loader=FileSystemLoader(Path(__file__).parents[1]), autoescape=True)


def write_page(path: Path, template_name: str, **variables: Any) -> None:
    """Render a template to `path`. `template_name` is relative to the package's directory."""
    with write_atomically(path) as temporary_path:
        _TEMPLATES.get_template(template_name).stream(variables).dump(str(temporary_path), "utf-8")


def encode_image(image: np.ndarray, image_format: str = "png") -> str:
    """Return the data URI of a uint8 image, shape (height, width) or (height, width, 3)."""
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, image_format)
    return encode_data_uri(buffer.getvalue(), image_format)


def encode_data_uri(data: bytes, image_format: str = "png") -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(data).decode()}"
