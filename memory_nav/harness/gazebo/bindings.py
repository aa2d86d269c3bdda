"""Gazebo's Python bindings, under the module names of the installed release."""

from importlib import import_module
from types import ModuleType

from memory_nav.core.errors import UserError

# Newest first, as the `gz` command selects: Jetty and later, Ionic, Harmonic. Releases must not be mixed.
_MODULE_NAMES = (("gz.transport", "gz.msgs"), ("gz.transport14", "gz.msgs11"), ("gz.transport13", "gz.msgs10"))


def _import_bindings() -> tuple[ModuleType, ModuleType]:
    """Returns the transport and message packages of one release."""
    errors = []
    for transport_name, messages_name in _MODULE_NAMES:
        try:
            return import_module(transport_name), import_module(messages_name)
        except ImportError as error:
            errors.append(str(error))
    raise UserError(
        f"Gazebo's Python bindings are missing ({'; '.join(dict.fromkeys(errors))}). For Harmonic, install "
        "python3-gz-transport13 and python3-gz-msgs10; or use `make gazebo`"
    )


def _import_message(name: str) -> ModuleType:
    try:
        return import_module(f"{_messages.__name__}.{name}_pb2")
    except ImportError as error:
        raise UserError(f"cannot import {name}_pb2 from {_messages.__name__}: {error}") from error


transport, _messages = _import_bindings()
boolean_pb2 = _import_message("boolean")
camera_info_pb2 = _import_message("camera_info")
clock_pb2 = _import_message("clock")
contacts_pb2 = _import_message("contacts")
image_pb2 = _import_message("image")
laserscan_pb2 = _import_message("laserscan")
odometry_pb2 = _import_message("odometry")
physics_pb2 = _import_message("physics")
pose_pb2 = _import_message("pose")
twist_pb2 = _import_message("twist")
