"""`save` and `load`: a file format that runs no code.

A file is MAGIC; the format number, the header's length and a CRC-32 of all that follows, as
little-endian integers of 4, 8 and 4 bytes; a JSON header; and the arrays' bytes, end to end.
"""

import json
import os
import struct
import zlib
from collections.abc import Mapping
from math import prod
from pathlib import Path
from secrets import token_hex
from typing import Any

import numpy as np

from .estimators import batch, minibatch, stochastic
from .estimators.resolve import settings_of
from .estimators.stored import FORMAT, Stored

MAGIC = b"\x89gdfast\n"
PREFIX = struct.Struct("<IQI")
CLASSES: dict[str, Any] = {
    cls.__name__: cls
    for module in (batch, minibatch, stochastic)
    for cls in vars(module).values()
    if isinstance(cls, type) and cls.__module__ == "gdfast"
}
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def _encoded(value: Any, arrays: list[bytes]) -> Any:
    """JSON's scalars and lists stand for themselves; all else is a dict whose one key is a tag."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [_encoded(item, arrays) for item in value]
    if isinstance(value, Mapping):
        return {"dict": _encoded(list(value.items()), arrays)}
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return {"objects": _encoded(value.tolist(), arrays)}
    if isinstance(value, np.ndarray):
        arrays.append(value.tobytes())
        return {"array": [value.dtype.str, value.shape]}
    if isinstance(value, np.random.RandomState):
        return {"RandomState": _encoded(value.get_state(legacy=False), arrays)}
    if isinstance(value, np.random.Generator):
        return {"Generator": _encoded(value.bit_generator.state, arrays)}
    raise TypeError(f"save cannot store a {type(value).__name__}; pickle can")


class _Decoder:
    def __init__(self, data: memoryview) -> None:
        self.rest = data

    def __call__(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        if tag == "array":
            return self.array(np.dtype(str(content[0])), content[1])
        content = self(content)
        if tag == "dict":
            return dict(content)
        if tag == "objects":
            return np.fromiter(content, object, len(content))
        if tag not in ("RandomState", "Generator") or content["bit_generator"] not in BIT_GENERATORS:
            raise ValueError(f"unknown content {tag!r}")
        bits = getattr(np.random, content["bit_generator"])()
        if tag == "Generator":
            bits.state = content
            return np.random.Generator(bits)
        generator = np.random.RandomState(bits)
        generator.set_state(content)
        return generator

    def array(self, dtype: np.dtype, shape: list[int]) -> np.ndarray:
        if dtype.kind not in "biufUSMm" or not all(type(n) is int and n >= 0 for n in shape):
            raise ValueError("it describes an impossible array")
        size = prod(shape) * dtype.itemsize
        if size > len(self.rest) or not dtype.itemsize or (not size and max(shape) > 2**16):
            raise ValueError(f"it claims an array of shape {shape}, more than the file holds")
        data, self.rest = self.rest[:size], self.rest[size:]
        return np.frombuffer(data, dtype).reshape(shape).astype(dtype.newbyteorder("="))


def save(model: Stored, path: str | os.PathLike[str]) -> None:
    """Write a model to a file, which is either wholly replaced or left as it was."""
    if CLASSES.get(type(model).__name__) is not type(model):
        raise TypeError(f"save stores gdfast's own estimators, not a {type(model).__name__}")
    settings_of(model)
    state = model.__getstate__()
    state["attributes"].pop("_metadata_request", None)  # scikit-learn's, and no part of the model
    arrays: list[bytes] = []
    content = {"class": type(model).__name__, "state": _encoded(state, arrays)}
    header = json.dumps(content | {"bytes": sum(map(len, arrays))}).encode()
    body = b"".join([header, *arrays])
    target = Path(path).resolve()
    draft = target.with_name(f".{token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.writelines([MAGIC, PREFIX.pack(FORMAT, len(header), zlib.crc32(body)), body])
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Any other file raises a ValueError that says what it is."""
    with open(path, "rb") as file:
        start = file.read(len(MAGIC) + PREFIX.size)
        if not start or not MAGIC.startswith(start[: len(MAGIC)]):
            raise ValueError(f"{path} is {'not a gdfast model file' if start else 'empty'}")
        if len(start) < len(MAGIC) + PREFIX.size:
            raise ValueError(f"{path} is truncated")
        version, length, checksum = PREFIX.unpack_from(start, len(MAGIC))
        if version > FORMAT:
            raise ValueError(
                f"{path} has format version {version}, from a newer gdfast; this one reads up to "
                f"version {FORMAT}"
            )
        body = memoryview(file.read())
    if length > len(body):
        raise ValueError(f"{path} is truncated or damaged: its header is longer than the file")
    try:
        header = json.loads(bytes(body[:length]))
        if len(body) - length < header["bytes"]:
            raise ValueError("it is truncated")
        if zlib.crc32(body) != checksum:
            raise ValueError("its checksum is wrong")
        model = CLASSES[header["class"]]()
        state = _Decoder(body[length:])(header["state"])
        if shadowed := [name for name in state["attributes"] if _is_code(model, name)]:
            raise ValueError(f"it would replace {shadowed}")
        model.__setstate__(state)
        settings_of(model)
        model._check_stored()
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"{path} is a damaged gdfast model file: {error}") from error
    return model


def _is_code(model: Stored, name: str) -> bool:
    return name.startswith("_") or callable(getattr(type(model), name, None))
