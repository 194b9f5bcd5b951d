"""One JupyterLab, one Chromium page and one warm kernel, shared by all browser tests."""

import itertools
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest

sync_api = pytest.importorskip("playwright.sync_api")
expect, sync_playwright = sync_api.expect, sync_api.sync_playwright

CHECKOUT = Path(__file__).parents[2]
TIMEOUT_MS = 60_000
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "docmanager-extension/plugin": {"autosave": False},
}
expect.set_options(timeout=20_000)


class Notebook:
    """An open notebook. Cells are counted from 0."""

    def __init__(self, lab, path):
        self.lab = lab
        self.path = path

    def evaluate(self, body, argument=None):
        """Run JavaScript that sees the NotebookPanel as `panel`, and `argument`."""
        return self.lab.page.evaluate(
            f"""async ([path, argument]) => {{
                const panel = [...jupyterapp.shell.widgets('main')].find(w => w.context?.path === path);
                {body}
            }}""",
            [self.path, argument],
        )

    def open(self, **kernel_options):
        self.lab.command("docmanager:open", path=self.path, **kernel_options)
        self._id = self.evaluate(
            """await panel.context.ready;
            await panel.sessionContext.ready;
            await panel.sessionContext.session?.kernel?.info;
            return panel.id;"""
        )

    def cell(self, index):
        return self.lab.page.locator(f"#{self._id} .jp-Cell").nth(index)

    def activate(self, index):
        self.evaluate(
            "jupyterapp.shell.activateById(panel.id); panel.content.activeCellIndex = argument;", index
        )

    def edit(self, index, source):
        self.evaluate(
            "panel.model.cells.get(argument[0]).sharedModel.setSource(argument[1]);", [index, source]
        )

    def hover(self, index, text):
        """Rest the mouse on the start of `text` in a cell's editor, and return the tooltip."""
        tooltip = self.lab.page.locator(".tw-hover")
        self.lab.page.mouse.move(0, 0)
        expect(tooltip).to_have_count(0)
        self.cell(index).locator(".cm-line", has_text=text).first.scroll_into_view_if_needed()
        box = self.evaluate(
            """const view = panel.content.widgets[argument[0]].editor.editor;
            const {left, top} = view.coordsAtPos(view.state.doc.toString().indexOf(argument[1]));
            return {left, top};""",
            [index, text],
        )
        self.lab.page.mouse.move(box["left"] + 4, box["top"] + 7, steps=2)
        return tooltip

    def run(self, index=None):
        """Run one cell, or each in turn (also past a cell that fails), and wait for the end."""
        count = self.evaluate("return panel.model.cells.length;")
        for each in range(count) if index is None else [index]:
            self.activate(each)
            self.lab.command("notebook:run-cell")

    def save(self):
        """Save, and return the notebook as it lies on disk."""
        self.evaluate("await panel.context.save();")
        return nbformat.read(self.lab.root / self.path, as_version=4)

    def reopen(self, *, kernel=False):
        """Save and close, then open what was saved with no kernel, or with a new one."""
        self.save()
        self.evaluate("panel.dispose();")
        saved, self.path = self.path, f"reopened {self.path}"
        shutil.copy(self.lab.root / saved, self.lab.root / self.path)
        self.open(kernelPreference={"shouldStart": kernel, "canStart": kernel})


class Lab:
    """JupyterLab in a browser page. `root` is the folder that it serves."""

    def __init__(self, page, root, url, token):
        self.page = page
        self.root = root
        self.url = url
        self.token = token
        self._numbers = itertools.count(1)
        self._kernel_id = page.evaluate(
            """async () => {
                const kernel = await jupyterapp.serviceManager.kernels.startNew({name: 'python3'});
                await kernel.requestExecute({code: '%load_ext tileworkbench', silent: true}).done;
                const id = kernel.id;
                kernel.dispose();
                return id;
            }"""
        )

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }", [name, arguments]
        )

    def reload(self):
        """Load the page again, once JupyterLab has stored which documents are open."""
        with self.page.expect_response(lambda response: "api/workspaces" in response.url):
            self.page.evaluate("jupyterapp.shell.expandLeft(); jupyterapp.shell.collapseLeft();")
        self.page.reload()
        _wait_until_restored(self.page)

    def notebook(self, sources, *, own_kernel=False):
        """Open a new notebook of code cells, by default on the shared kernel."""
        path = f"notebook {next(self._numbers)}.ipynb"
        cells = [nbformat.v4.new_code_cell(source) for source in sources]
        kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(
            nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernelspec}), self.root / path
        )
        notebook = Notebook(self, path)
        notebook.open(kernel={"name": "python3"} if own_kernel else {"id": self._kernel_id})
        return notebook

    def open_saved(self, path):
        """Open a notebook that lies in `root`, with no kernel."""
        notebook = Notebook(self, path)
        notebook.open(kernelPreference={"shouldStart": False, "canStart": False})
        return notebook

    def theme(self, name):
        """Switch to the "light" or the "dark" theme."""
        theme = f"JupyterLab {name.title()}"
        if self.page.locator("body").get_attribute("data-jp-theme-name") != theme:
            self.command("apputils:change-theme", theme=theme)
            self.page.wait_for_selector(f'body[data-jp-theme-name="{theme}"]', state="attached")
            self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def close_documents(self):
        self.page.evaluate("[...jupyterapp.shell.widgets('main')].forEach(w => w.context && w.dispose())")


@pytest.fixture
def lab(_lab_session):
    yield _lab_session
    _lab_session.close_documents()


@pytest.fixture(scope="session")
def _lab_session(tmp_path_factory):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    home = tmp_path_factory.mktemp("lab")
    root = home / "my notebooks"
    root.mkdir()
    token = secrets.token_hex(16)
    with _serve(home, root, token) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1400, "height": 1500})
        page.set_default_timeout(TIMEOUT_MS)
        page.goto(f"{url}lab?token={token}")
        _wait_until_restored(page)
        yield Lab(page, root, url, token)
        browser.close()


def _wait_until_restored(page):
    page.wait_for_function("window.jupyterapp")
    page.evaluate("async () => { await jupyterapp.restored; jupyterapp.shell.collapseLeft(); }")
    page.wait_for_selector("#jupyterlab-splash", state="detached")


@contextmanager
def _serve(home, root, token):
    """Run JupyterLab on a free local port, with its own settings and this checkout's extension."""
    for plugin, values in SETTINGS.items():
        path = home / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    extension = home / "data" / "labextensions" / "tileworkbench-lab"
    shutil.copytree(CHECKOUT / "labextension" / "prebuilt", extension)
    (home / "config" / "jupyter_server_config.d").mkdir(parents=True)
    shutil.copy(CHECKOUT / "labextension" / "server.json", home / "config" / "jupyter_server_config.d")
    environment = os.environ | {
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join([str(CHECKOUT), *filter(None, [os.getenv("PYTHONPATH")])]),
        "IPYTHONDIR": str(home / "ipython"),
        "JUPYTER_PATH": str(home / "data"),
        "JUPYTER_DATA_DIR": str(home / "user"),
        "JUPYTER_CONFIG_PATH": str(home / "config"),
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "JUPYTER_TOKEN": token,
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
    }
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    log = home / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=root, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while not (found := re.search(r"(http://127\.0\.0\.1:[1-9]\d*/)lab", log.read_text())):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield found[1]
    finally:
        server.terminate()
        server.wait(timeout=30)
