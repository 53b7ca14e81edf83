"""Follows the tutorial with the given number in the current folder, as a reader does.

It types each `sh` block into one shell, except under the heading "Install Vigil". Each line of a
`text` block must be among what the commands print, with "..." for any text. Every other block
goes into the file that the sentence before it names.
"""

import re
import shlex
import subprocess
import sys

from pages import HEADING, TUTORIALS, Block, blocks_of

# These are the sentences that can introduce a file's text, and the commands that obey them.
EDITS = {
    r"Save this as `(\S+)`:": "printf %s {code} >{file}",
    r"Add this to the end of `(\S+)`:": "printf %s {code} >>{file}",
    r"Replace `main` in `(\S+)` with this:": (
        "sed -i '/^int main(/,/^}}/d' {file}; printf %s {code} >>{file}"
    ),
}
# A tutorial that fails must not leave its server running.
PRELUDE = "set -euo pipefail; trap 'jobs -p | xargs -r kill' EXIT"


def commands_for(block: Block) -> str:
    if block.language == "sh":
        return f"printf '$ %s\\n' {shlex.join(block.code.splitlines())}\n{block.code}"
    for sentence, command in EDITS.items():
        if found := re.search(rf"{sentence}\s*\Z", block.prose_before):
            return command.format(file=found[1], code=shlex.quote(block.code))
    sys.exit(f"{block}: the sentence before this block must be one of {list(EDITS)}")


def run(script: str) -> str:
    """It shows the output as it comes, and returns it too."""
    command = ["timeout", "300", "bash", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as shell:
        assert shell.stdout is not None
        output = ""
        for line in shell.stdout:
            print(line, end="", flush=True)
            output += line
    if shell.returncode != 0:
        sys.exit(f"The tutorial's commands have failed with the status {shell.returncode}.")
    return output


def is_printed(line: str, output: str) -> bool:
    words = [".+" if word == "..." else re.escape(word) for word in line.split()]
    return re.search(f"^ *{' +'.join(words)}$", output, re.MULTILINE) is not None


def follow(number: str) -> None:
    (page,) = TUTORIALS.glob(f"{number}-*.md")
    blocks = [
        block
        for block in blocks_of(page)
        if HEADING.findall(block.prose_before)[-1] != "Install Vigil"
    ]
    steps = [commands_for(block) for block in blocks if block.language != "text"]
    output = run("\n".join([PRELUDE, *steps]))
    for block in blocks:
        for line in block.code.splitlines() if block.language == "text" else []:
            if not is_printed(line, output):
                sys.exit(f"{block}: nothing has printed {line!r}")


if __name__ == "__main__":
    follow(sys.argv[1])
