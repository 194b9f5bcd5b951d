"""The Jupyter server's part of the bytecode viewer: a file's path in, its decoded page out."""

import asyncio
from pathlib import Path

from jupyter_core.utils import ensure_async
from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado import web

from tileworkbench import explorer

READ_LIMIT = 4 * 2**20
"""Bytes read from a file. A large kernel's bytecode is some tens of kilobytes."""


def file_page(path: Path) -> str:
    """The bytecode view of a file, read no further than the limit."""
    with path.open("rb") as file:
        data = file.read(READ_LIMIT)
        whole = not file.read(1)
    name = path.name if whole else f"{path.name} (its first {READ_LIMIT // 2**20} MiB)"
    return explorer.page(explorer.BytecodeView(data, name, whole=whole))


class BytecodeHandler(APIHandler):
    auth_resource = "contents"

    @web.authenticated
    @authorized
    async def get(self) -> None:
        path = self.get_query_argument("path", strip=False)
        # The contents manager refuses what is missing, hidden or outside the served folder.
        model = await ensure_async(self.contents_manager.get(path, content=False, type="file"))
        file = Path(self.contents_manager.root_dir, model["path"])
        await self.finish({"page": await asyncio.to_thread(file_page, file)})


def _load_jupyter_server_extension(server: ServerApp) -> None:
    route = url_path_join(server.base_url, "tileworkbench", "bytecode")
    server.web_app.add_handlers(".*$", [(route, BytecodeHandler)])
