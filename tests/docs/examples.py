"""Builds and runs the complete examples outside the tutorials, in the current folder.

A block of C or C++ is complete if it begins with `#include`, and one of Python if it begins with an
import. The argument is "compiled" for C and C++, or "python".
"""

import re
import subprocess
import sys
from pathlib import Path

from pages import PAGES, ROOT, TUTORIALS, Block, blocks_of

# The Python package's own tests run this page, whose blocks continue each other.
PYTHON_REFERENCE = ROOT / "docs/3-reference/python.md"
BLOCKS = [block for page in PAGES if page.parent != TUTORIALS for block in blocks_of(page)]
# The pages load their models on a GPU.
WITHOUT_GPU = """import functools, vigil
if vigil.gpu_count() == 0: vigil.load = functools.partial(vigil.load, device="host")
"""


def name_of(block: Block) -> str:
    return re.sub(r"\W", "_", str(block))


def succeeds(block: Block, *command: str) -> bool:
    print(f"Running {block}", flush=True)
    status = subprocess.run(command, timeout=120).returncode
    if status != 0:
        print(f"{block}: the example has failed with the status {status}", file=sys.stderr)
    return status == 0


def check_compiled() -> bool:
    blocks = [b for b in BLOCKS if b.language in ("c", "cpp") and b.code.startswith("#include")]
    programs = [block for block in blocks if re.search(r"\bint main\(", block.code)]
    for block in blocks:
        has_handler = re.search("__device__|__global__|VIGIL_HOST_DEVICE", block.code)
        folder = Path("programs" if block in programs else "parts")
        folder.mkdir(exist_ok=True)
        source = folder / f"{name_of(block)}.{'cu' if has_handler else block.language}"
        # The compiler's messages then name the page and its line.
        source.write_text(f'#line {block.line} "{block.page}"\n{block.code}')
    print("Building", *blocks, flush=True)
    for arguments in (
        ["-S", str(Path(__file__).parent), "-B", "build", "-G", "Unix Makefiles"],
        ["--build", "build", "--", "--keep-going"],
    ):
        if subprocess.run(["cmake", *arguments], stdout=subprocess.DEVNULL).returncode != 0:
            return False
    return all([succeeds(block, f"build/{name_of(block)}") for block in programs])


def check_python() -> bool:
    blocks = [
        block
        for block in BLOCKS
        if block.language == "python"
        and block.page != PYTHON_REFERENCE
        and block.code.startswith(("import ", "from "))
    ]
    return all([succeeds(block, "python", "-c", WITHOUT_GPU + block.code) for block in blocks])


if __name__ == "__main__":
    check = {"compiled": check_compiled, "python": check_python}[sys.argv[1]]
    sys.exit(0 if check() else 1)
