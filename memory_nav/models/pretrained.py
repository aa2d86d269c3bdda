"""Finds pretrained weights on disk, or fetches them from the Hugging Face hub, and verifies their checksum."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from safetensors.torch import load
from torch import Tensor

from memory_nav.core.errors import UserError

_FILE_NAME = "model.safetensors"


class PretrainedModel(NamedTuple):
    repository: str
    sha256: str


DINO = PretrainedModel("facebook/dinov2-small", "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1")
MOBILENET = PretrainedModel(
    "timm/mobilenetv3_large_100.ra_in1k", "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85"
)


def find_cached_weights(model: PretrainedModel) -> Path | None:
    """Makes no network request."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(model.repository, _FILE_NAME)
    return Path(path) if isinstance(path, str) else None


def fetch_weights(model: PretrainedModel) -> Path:
    """Downloads the file into the hub's cache, unless it is there."""
    from huggingface_hub import hf_hub_download

    try:
        return find_cached_weights(model) or Path(hf_hub_download(model.repository, _FILE_NAME))
    except Exception as error:  # the client raises its HTTP library's errors too
        raise UserError(
            f"cannot download {model.repository} ({str(error).partition(chr(10))[0]}); copy its {_FILE_NAME} to a"
            " directory and name that as the backbone, or choose another encoder"
        ) from error


def load_pretrained(model: PretrainedModel, directory: str = "") -> dict[str, Tensor]:
    """Reads model.safetensors from `directory`, or from the hub if that is empty."""
    path = Path(directory).expanduser() / _FILE_NAME if directory else fetch_weights(model)
    if not path.is_file():
        raise UserError(f"backbone {path} does not exist; it is a file of {model.repository}")
    data = path.read_bytes()
    if (checksum := hashlib.sha256(data).hexdigest()) != model.sha256:
        raise UserError(f"{path} is not the weights of {model.repository}: sha256 is {checksum}, not {model.sha256}")
    return load(data)
