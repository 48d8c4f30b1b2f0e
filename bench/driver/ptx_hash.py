"""A hash of kernels that only their code decides.

Comments, spacing, debugging information, names and the other kernels of a module are left out.
Names must be, since nvcc puts a hash of the source's path into some, and numbers labels by the
place of their function in the module.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from cache import fingerprint

STRING = r'"(?:[^"\\\n]|\\.)*"'
COMMENT = re.compile(rf"{STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
DEBUGGING = re.compile(r"^\s*\.(?:loc|file)\s[^\n]*|\.section\s+\.debug\w*\s*\{[^}]*\}", re.M)
HEADER = re.compile(r"^\s*\.(?:version|target|address_size)\s[^\n]*", re.MULTILINE)
TOKEN = re.compile(rf"{STRING}|(?:[\w$%.]|::)+|\S")
IDENTIFIER = re.compile(r"[A-Za-z_$][\w$]*")
SPACES = {".param", ".local", ".shared", ".global", ".const"}

Tokens = list[str]


def split_definitions(tokens: Tokens) -> Iterator[Tokens]:
    """The kernels, functions and variables of a module."""
    start = depth = 0
    for end, token in enumerate(tokens, 1):
        depth += (token == "{") - (token == "}")
        if depth == 0 and token in (";", "}"):
            yield tokens[start:end]
            start = end


def name_of(definition: Tokens) -> str:
    """A function's results come before its name, in brackets."""
    depth = 0
    for token in definition:
        depth += (token == "(") - (token == ")")
        if depth == 0 and IDENTIFIER.fullmatch(token):
            return token
    return ""


def without_unused_labels(tokens: Tokens) -> Tokens:
    labels = {i for i in range(len(tokens) - 1) if tokens[i + 1] == ":"}
    used = {token for i, token in enumerate(tokens) if i not in labels}
    unused = {i + step for i in labels if tokens[i] not in used for step in (0, 1)}
    return [token for i, token in enumerate(tokens) if i not in unused]


def local_names(tokens: Tokens) -> Iterator[str]:
    """The labels, parameters and variables that a definition declares."""
    is_declaring = False
    for token, following in zip(tokens, tokens[1:], strict=False):
        is_declaring |= token in SPACES
        if IDENTIFIER.fullmatch(token) and (is_declaring or following == ":"):
            is_declaring = False
            yield token


def hash_kernel(name: str, definitions: dict[str, Tokens]) -> str:
    """Covers all that the kernel refers to. Each name becomes the order of its first mention."""
    numbers, reached = {name: 0}, [name]
    canonical: list[object] = []
    for each in reached:
        tokens = without_unused_labels(definitions[each])
        declared = set(local_names(tokens))
        for token in tokens:
            if token not in numbers and (token in declared or token in definitions):
                numbers[token] = len(numbers)
                reached += [] if token in declared else [token]
            canonical.append(numbers.get(token, token))
    return fingerprint([canonical])


def kernel_hashes(text: str, name_part: str = "") -> list[str]:
    text = COMMENT.sub(lambda match: match[0] if match[0][0] == '"' else " ", text)
    # The suffix of sm_90a only allows more instructions, and those show in the code.
    target = re.findall(r"\.target\s+sm_(\d+)", text)
    tokens = TOKEN.findall(HEADER.sub("", DEBUGGING.sub("", text)))
    # The driver finds a function that has no body by its name, so that name stays.
    definitions = {
        name_of(each): each
        for each in split_definitions(tokens)
        if ".func" not in each or each[-1] == "}"
    }
    kernels = [name for name, each in definitions.items() if ".entry" in each and name_part in name]
    return [fingerprint([target, hash_kernel(name, definitions)]) for name in kernels]


def hash_code(modules: Iterable[Path], inputs: Iterable[object], name_part: str = "") -> str:
    """One hash for the kernels whose names have this part, and for what they ran on."""
    hashes = [each for path in modules for each in kernel_hashes(path.read_text(), name_part)]
    if name_part and not hashes:
        raise ValueError(f"no kernel has '{name_part}' in its name")
    return fingerprint([*sorted(hashes), *inputs])
