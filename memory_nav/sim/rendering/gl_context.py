"""The process's one headless OpenGL context. It uses a GPU if there is one, and Mesa's software rasterizer if not."""

import importlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import moderngl

from memory_nav.core.assets import ASSETS_DIRECTORY
from memory_nav.core.errors import UserError
from memory_nav.sim.scene.primitive import Material

_lock = threading.Lock()


@cache
def _create_context() -> moderngl.Context:
    os.environ.setdefault("LP_NUM_THREADS", "0")  # suites run one process on each core
    # Torch imports triton on demand, and its LLVM crashes the process if Mesa's was loaded first.
    with suppress(ImportError):
        importlib.import_module("triton")
    try:
        context = moderngl.create_context(standalone=True, backend="egl")  # type: ignore[arg-type]
    except Exception as error:  # glcontext raises nothing more specific
        raise UserError(
            f"the simulator needs OpenGL through EGL ({error}); run: sudo apt install libegl1 libgl1"
        ) from error
    context.gc_mode = "context_gc"
    context.__exit__(None, None, None)  # creation makes it current, which would tie it to this thread
    return context


@contextmanager
def use_context() -> Iterator[moderngl.Context]:
    """Makes the context current in the calling thread, and frees the objects that are no longer referenced."""
    with _lock, _create_context() as context:
        context.gc()
        yield context


@cache
def get_program(pass_name: str) -> moderngl.Program:
    """Call it inside `use_context`. `pass_name` is one of those in surface.frag."""
    definitions = {name: int(value) for name, value in Material.__members__.items()}
    definitions |= {"MATERIAL_COUNT": int(Material.COUNT), f"PASS_{pass_name}": 1}
    header = "".join(f"\n#define {name} {value}" for name, value in definitions.items())
    sources = ((ASSETS_DIRECTORY / "shaders" / f"surface.{stage}").read_text() for stage in ("vert", "frag"))
    vertex_shader, fragment_shader = (source.replace("\n", f"{header}\n", 1) for source in sources)
    return _create_context().program(vertex_shader, fragment_shader)
