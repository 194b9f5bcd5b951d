"""Syntax highlighting. Each grammar is one pattern that both Python and the browser can run."""

import re

from pygments.lexers.python import PythonLexer
from pygments.token import Token

_STRING = r'"(?:[^"\\]|\\.)*"'
_NUMBER = r"-?\b(?:0[xfd][0-9a-fA-F]+|\d+(?:\.\d+)?(?:e[-+]?\d+)?|inf|nan|true|false)\b"

_PARTS = {
    "ir": {
        "string": _STRING,
        "temporary": r"%\d+",
        "variable": r"[%@][^\s,:()\[\]\"]+",
        "type": r"\b[a-z_]+<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>|(?<=[:,] )token\b(?!=)",
        "keyword": r"^kernel\b|\b(?:for|for_break|loop|if|else|yield|continue|break|return)\b",
        "op": r"(?:(?<= = )|(?<=  ))[a-z_]\w*",
        "number": _NUMBER,
    },
    "cuda": {
        "comment": r"//.*",
        "string": _STRING,
        "keyword": r"#\w+|\b(?:__(?:global|device|shared|restrict|forceinline|launch_bounds|align)__|asm|"
        r"break|const|continue|do|else|extern|for|if|return|static|struct|template|type(?:def|name)|"
        r"volatile|while|EACH|INLINE)\b",
        "type": r"\b(?:auto|bool|char|double|float|int|long|short|signed|unsigned|void|b?[fiu]\d+)\b",
        "temporary": r"\bt\d+\b",
        "variable": r"\b(?:threadIdx|blockIdx|blockDim|gridDim)\b",
        "op": r"\b[A-Za-z_]\w*(?=(?:<[\w, ]*>)?\()",
        "number": r"\b(?:0x[0-9a-fA-F.]+(?:p[-+]?\d+)?|\d+\.?\d*(?:e[-+]?\d+)?)[fuUlL]*|\b(?:true|false)\b",
    },
    "ptx": {
        "comment": r"//.*",
        "string": _STRING,
        "variable": r"@?!?%[\w.]+",
        "keyword": r"(?<![\w.:])\.\w+",
        "op": r"(?:(?<=^    )|(?<=\d ))[a-z][\w.:]*",
        "number": _NUMBER,
    },
    "sass": {
        "comment": r"//.*|/\*.*?\*/",
        "variable": r"@?!?\bU?[RP](?:\d+|Z|T)\b",
        "keyword": r"\.L\w+",
        "op": r"(?<![\w.])[A-Z][A-Z0-9_]+(?:\.\w+)*",
        "number": _NUMBER,
    },
}
_PATTERNS = {
    language: "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in parts.items())
    for language, parts in _PARTS.items()
}
BROWSER_GRAMMARS = {language: pattern.replace("(?P<", "(?<") for language, pattern in _PATTERNS.items()}

_PYTHON_KINDS = {
    Token.Comment: "comment",
    Token.String: "string",
    Token.Number: "number",
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.Name.Function: "op",
    Token.Name.Decorator: "op",
    Token.Name.Builtin: "type",
}


def tokens(text: str, language: str) -> list[tuple[str, str]]:
    """A line as (kind, text) pieces; plain text has the kind ""."""
    pieces, end = [], 0
    for match in re.finditer(_PATTERNS[language], text):
        pieces += [("", text[end : match.start()]), (match.lastgroup or "", match.group())]
        end = match.end()
    return [*pieces, ("", text[end:])]


def python_tokens(lines: list[str]) -> list[list[tuple[str, str]]]:
    """The pieces of each line of some Python source."""
    result: list[list[tuple[str, str]]] = [[]]
    for _, token, text in PythonLexer().get_tokens_unprocessed("\n".join(lines) + "\n"):
        kind = next((kind for family, kind in _PYTHON_KINDS.items() if token in family), "")
        for i, piece in enumerate(text.split("\n")):
            if i:
                result.append([])
            if result[-1] and result[-1][-1][0] == kind:
                piece = result[-1].pop()[1] + piece
            result[-1].append((kind, piece))
    return result
