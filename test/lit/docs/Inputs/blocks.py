"""Usage: blocks.py PROJECT WORK PAGE...

Checks the code blocks of the manual's pages, by their language. Any other language is a fault.

  console   Each `$ ` line runs in WORK, succeeds, and prints what follows it. `...` is any text.
            Before `$ echo $?` it has that status instead, and what follows includes its stderr.
            An `export` lasts to the end of the block.
  pycon     Passes as a doctest, in WORK. The blocks of a page share their variables.
  yaml      Its first line names a file, as which it is saved. The next block must use that name.
  c, cmake  The lines stand, in that order, in one of the examples, which other tests build and run.
            If the first line names a file of the project, as `// FILE`, they stand in that.
  cuda      Is pseudocode. Its first line names a file in that way, whose comments hold the rest.
  hed       The program is accepted. If its first line names a file in a folder, the rest is in that
            file. If it names one in no folder, it is saved as that.
  diff      `--- FILE` names a file of the project, which holds the lines that start with a space.
            The types and functions that new lines of C use exist, or the block defines them.
  ebnf      The rules that it uses are the rules that it defines.
  sh        Is for what takes minutes, root or a GPU. It parses, and names only real subcommands
            and options of tools/dev. A command that a test could run belongs in a console block.

In the prose, each link must lead somewhere, each path into a folder of the compiler must exist, and
each `heddle ...` or `tools/dev ...` must have a real subcommand and real options.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

BLOCK = re.compile(r"^ *(?:```|~~~)(\S*)\n(.*?)^ *(?:```|~~~)$", re.MULTILINE | re.DOTALL)
# Beside tools/dev, these are allowed in sh blocks: they need root, or a release build.
UNRUNNABLE = ("sudo apt install ./build-release/", "cmake --install build-release ", "tar xf ")


@dataclass
class Page:
    project: Path
    path: Path
    next_block: str = ""
    variables: dict[str, object] = field(default_factory=dict)


def shell(command: str, shows_errors: bool = False) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if shows_errors else subprocess.PIPE,
        encoding="utf-8",
        check=False,
    )


def run_transcript(text: str, _page: Page) -> str | None:
    if not text.startswith("$ "):
        return "this does not start with a command"
    step = r"^\$ (.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+)\n)?"
    exports = ""
    for command, shown, status in re.findall(step, text, re.MULTILINE):
        run = shell(exports + command, shows_errors=bool(status))
        pattern = ".*".join(re.escape(part) for part in re.split(r"\.\.\.\n?", shown))
        if run.returncode != int(status or 0) or not re.fullmatch(pattern, run.stdout, re.DOTALL):
            return (
                f"`{command}` exits with {run.returncode}, after:\n{run.stdout}{run.stderr or ''}"
            )
        if command.startswith("export "):
            exports += command + "\n"
    return None


def run_doctest(text: str, page: Page) -> str | None:
    test = doctest.DocTestParser().get_doctest(text, page.variables, page.path.name, None, 0)
    if not any(example.want for example in test.examples):
        return "this shows no result"
    report: list[str] = []
    doctest.DocTestRunner(verbose=False).run(test, out=report.append, clear_globs=False)
    page.variables = test.globs
    return "".join(report) or None


def save_file(text: str, page: Page) -> str | None:
    named = re.match(r"# ([\w-]+\.yaml)\n", text)
    if not named or named[1] not in page.next_block:
        return "this does not name a file that the next block uses"
    Path(named[1]).write_text(text, "utf-8")
    return None


def without_layout(text: str) -> str:
    return "".join(re.sub(r"(//|# ).*", "", text).split())


def find_in_named_file(text: str, page: Page) -> str | None:
    first, *lines = text.splitlines()
    name = first.removeprefix("// ")
    if not (page.project / name).is_file():
        return "this does not name a file of the project"
    rest = "".join((page.project / name).read_text("utf-8").split())
    for line in lines:
        quoted = "".join(line.split())
        if quoted not in rest:
            return f"{name} has no `{line.strip()}` at this point"
        rest = rest[rest.index(quoted) + len(quoted) :]
    return None


def find_quotation(text: str, page: Page) -> str | None:
    if re.match(r"// \S+/\S+\n", text):
        return find_in_named_file(text, page)
    pattern = ".*?".join(re.escape(without_layout(line)) for line in text.splitlines())
    files = [*Path().glob("examples/*/*.c"), *Path().glob("examples/*/CMakeLists.txt")]
    is_quoted = any(re.search(pattern, without_layout(file.read_text("utf-8"))) for file in files)
    return None if is_quoted else "no example holds these lines"


def check_program(text: str, page: Page) -> str | None:
    if named := re.match(r"// (\S+/\S+\.hed)\n", text):
        is_quoted = without_layout(text) in without_layout(Path(named[1]).read_text("utf-8"))
        return None if is_quoted else f"{named[1]} differs"
    named = re.match(r"// (\S+\.hed)\n", text)
    name = named[1] if named else "block.hed"
    Path(name).write_text(text, "utf-8")
    return run_transcript(f"$ heddle check {name}\n", page)


@cache
def names_in_headers(folder: Path) -> set[str]:
    headers = "".join(path.read_text("utf-8") for path in folder.rglob("*.h"))
    return set(re.findall(r"\w+", re.sub(r"//.*", "", headers)))


def find_unknown_name(added: str, patch: str, file: Path, project: Path) -> str | None:
    code = re.sub(r'//.*|".*?"', "", added)
    used = set(re.findall(r"\b[A-Z][a-z]\w*|\b[a-z]\w*(?=\()", code))
    used -= set(re.findall(r"^\+\w.*?(\w+)\(.*\{$", patch, re.MULTILINE))
    used -= set(re.findall(r"\w+", file.read_text("utf-8")))
    for folder in (file.parent, project / "ir", project / "backend"):
        used -= names_in_headers(folder)
    return min(used, default=None)


def check_patch(text: str, page: Page) -> str | None:
    if not text.startswith("--- "):
        return "this does not name a file"
    for part in re.split(r"^--- ", text, flags=re.MULTILINE)[1:]:
        name, *lines = part.splitlines()
        if not (page.project / name).is_file():
            return f"there is no {name}"
        present = (page.project / name).read_text("utf-8").splitlines()
        for line in lines:
            if line.startswith(" ") and line[1:] not in present:
                return f"{name} has no line `{line.strip()}`"
        added = "\n".join(line for line in lines if line.startswith("+") and name.endswith(".c"))
        if unknown := find_unknown_name(added, text, page.project / name, page.project):
            return f"{name} knows no {unknown}"
    return None


def check_grammar(text: str, _page: Page) -> str | None:
    named = set(re.findall(r"\b[a-z]+\b", re.sub(r'".*?"', "", text)))
    undefined = named - set(re.findall(r"^(\w+) *=", text, re.MULTILINE))
    return f"there is no rule for {min(undefined)}" if undefined else None


@cache
def heddle_help(subcommand: str) -> str:
    return shell(f"heddle {subcommand} --help").stdout


@cache
def dev_scripts(project: Path) -> str:
    """tools/dev cannot list its options without building. These files take or pass on each one."""
    commands = ("__main__", "machine_code", "measurements_command", "sweep")
    files = [*project.glob("tools/dev.d/*.sh"), project / ".ci/run"]
    files += [project / f"bench/driver/{name}.py" for name in commands]
    return "".join(file.read_text("utf-8") for file in files)


def check_usage(command: str, page: Page) -> str | None:
    found = re.search(r"(?:^|\S=\S+ )(heddle|tools/dev) ([a-z][a-z-]*)\b([^#]*)", command)
    if not found:
        return None
    program, subcommand, rest = found.groups()
    known = heddle_help(subcommand) if program == "heddle" else dev_scripts(page.project)
    name = subcommand.replace("-", "_")
    if not re.search(rf"^(Usage: heddle |command_){name}\b", known, re.MULTILINE):
        return f"there is no `{program} {subcommand}`"
    for option in re.findall(r"(?<![\w-])--[\w-]+", rest):
        if not re.search(rf"{option}(?![\w-])", known):
            return f"`{program} {subcommand}` has no {option}"
    return None


def check_shell(text: str, page: Page) -> str | None:
    for command in text.splitlines():
        if not re.match(r"(\w+=\S+ )*tools/dev ", command) and not command.startswith(UNRUNNABLE):
            return f"`{command}` belongs in a console block"
        if fault := check_usage(command, page):
            return fault
    return shell(f"set -n\n{text}").stderr or None


CHECKS = {
    "console": run_transcript,
    "pycon": run_doctest,
    "yaml": save_file,
    "c": find_quotation,
    "cmake": find_quotation,
    "cuda": find_in_named_file,
    "hed": check_program,
    "diff": check_patch,
    "ebnf": check_grammar,
    "sh": check_shell,
}


def check_link(link: str, page: Page) -> str | None:
    name, _, anchor = link.partition("#")
    target = page.path.parent / name if name else page.path
    if not target.exists():
        return f"there is no {name}"
    headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else []
    anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return f"{target.name} has no heading #{anchor}" if anchor and anchor not in anchors else None


def check_mention(code: str, page: Page) -> str | None:
    if re.fullmatch(r"(api|backend|frontend|ir|kernels|passes|runtime|support)/[\w./]*", code):
        return None if (page.project / code).exists() else f"there is no {code}"
    return check_usage(code, page)


def check_page(page: Page, text: str) -> Iterator[tuple[int, str | None]]:
    """Gives the offset of each thing that it checks, and its fault."""
    for block in BLOCK.finditer(text):
        language, content = block.groups()
        following = BLOCK.search(text, block.end())
        page.next_block = following[2] if following else ""
        if language in CHECKS:
            yield block.start(), CHECKS[language](content, page)
        else:
            yield block.start(), f"nothing checks a block of the language '{language}'"
    prose = BLOCK.sub(lambda block: " " * len(block[0]), text)
    for found in re.finditer(r"`([^`]+)`|\]\((?!https:)([^)]+)\)", prose):
        code, link = found.groups()
        yield found.start(), check_mention(code, page) if code else check_link(link, page)


def prepare(project: Path, work: Path) -> None:
    """Makes WORK look like a checkout that is built. pip writes into the examples."""
    shutil.rmtree(work, ignore_errors=True)
    shutil.copytree(project / "examples", work / "examples")
    shutil.copy(project / "README.md", work)
    (work / "build").mkdir()
    for name in ("bin", "lib"):
        (work / "build" / name).symlink_to(Path(shutil.which("heddle") or "").parents[1] / name)


def main(project: Path, work: Path, *paths: Path) -> int:
    prepare(project, work)
    os.chdir(work)
    faults = 0
    for path in paths:
        text = path.read_text("utf-8")
        for offset, fault in check_page(Page(project, path), text):
            if fault:
                line = text.count("\n", 0, offset) + 1
                print(f"{path}:{line}: {fault}")
                faults += 1
    return min(faults, 1)


if __name__ == "__main__":
    sys.exit(main(*(Path(argument).resolve() for argument in sys.argv[1:])))
