"""The browser code in `web/`, joined into the single module and style sheet that a widget or page needs."""

import re
from functools import cache
from pathlib import Path

_WEB = Path(__file__).parent / "web"
_IMPORT = re.compile(r'^import \{.*\} from "\./(\w+\.js)";\n', re.MULTILINE)
# Every widget carries its own copy of the code, so indentation and comment lines are left out.
_NEEDLESS = re.compile(r"^ *(?://.*|/?\*[* /].*|/\*\*)?\n|^ +", re.MULTILINE)


@cache
def script(entry: str) -> str:
    """An entry module after all that it imports. The modules share one scope, so their names must differ."""
    modules: dict[str, str] = {}

    def include(name: str) -> None:
        if name not in modules:
            text = (_WEB / name).read_text(encoding="utf-8")
            for imported in _IMPORT.findall(text):
                include(imported)
            modules[name] = re.sub(r"^export (?!default)", "", _IMPORT.sub("", text), flags=re.MULTILINE)

    include(entry)
    return _NEEDLESS.sub("", "".join(modules.values()))


@cache
def styles() -> str:
    sheets = (_WEB / f"{name}.css" for name in ("theme", "controls", "rail", "layout", "code", "layouts"))
    return _NEEDLESS.sub("", "".join(sheet.read_text(encoding="utf-8") for sheet in sheets))
