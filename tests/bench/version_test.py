"""The commit that cmake/WriteVersion.cmake gives to a build.

Usage: version_test.py CMAKE
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CMAKE = sys.argv.pop(1)
ROOT = Path(__file__).resolve().parents[2]
# A git hook's variables would point these tests at the real repository.
CLEAN = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
CLEAN["GIT_CONFIG_GLOBAL"] = os.devnull


def git(folder, *arguments):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.check_output(command, cwd=folder, env=CLEAN, text=True).strip()


def commit_all(folder):
    git(folder, "init", "--quiet")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", folder.name)
    return git(folder, "rev-parse", "--short", "HEAD")


@unittest.skipUnless(shutil.which("git"), "needs git")
class Version(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.outer = Path(folder.name)
        self.source = self.outer / "vigil source"
        commit_all(self.outer)
        for name in ["bench/version.hpp.in", "cmake/WriteVersion.cmake"]:
            (self.source / name).parent.mkdir(parents=True)
            shutil.copy(ROOT / name, self.source / name)

    def reported(self, source, **variables):
        header = self.outer / "version.hpp"
        command = [CMAKE, f"-DSOURCE={source}/bench", "-DVERSION=1", f"-DOUTPUT={header}"]
        command += ["-P", source / "cmake/WriteVersion.cmake"]
        subprocess.run(command, env=CLEAN | variables, check=True)
        return re.search(r'commit = "(.*)"', header.read_text())[1]

    def test_an_archive_inside_another_repository_has_no_commit(self):
        self.assertEqual(self.reported(self.source), "unknown")
        commit_all(self.outer)
        self.assertEqual(self.reported(self.source), "unknown")

    def test_a_hook_of_another_repository_does_not_lend_its_commit(self):
        hook = {"GIT_DIR": str(self.outer / ".git"), "GIT_WORK_TREE": str(self.outer)}
        hook["GIT_INDEX_FILE"] = str(self.outer / ".git/index")
        self.assertEqual(self.reported(self.source, **hook), "unknown")
        commit = commit_all(self.source)
        self.assertEqual(self.reported(self.source, **hook), commit)

    def test_a_clone_a_worktree_and_a_link_have_their_own(self):
        commit = commit_all(self.source)
        git(self.source, "worktree", "add", "--quiet", self.outer / "worktree")
        (self.outer / "link").symlink_to(self.source)
        for source in [self.source, self.outer / "worktree", self.outer / "link"]:
            self.assertEqual(self.reported(source), commit)
        (self.source / "bench/version.hpp.in").write_text('commit = "@COMMIT@"')
        self.assertEqual(self.reported(self.source), f"{commit}-dirty")


unittest.main()
