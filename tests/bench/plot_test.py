"""bench/plot.py as a user runs it."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
STORED = (HERE / "schema1.json").read_text()


def plot(text):
    with tempfile.TemporaryDirectory() as folder:
        results, picture = Path(folder, "results.json"), Path(folder, "picture.svg")
        results.write_text(text)
        command = [sys.executable, HERE.parent.parent / "bench/plot.py", results, picture]
        ran = subprocess.run(command, capture_output=True, text=True, timeout=120)
        return ran, picture.read_text() if picture.exists() else None


class Plot(unittest.TestCase):
    def test_every_panel_is_drawn_and_names_stay_text(self):
        document = json.loads(STORED)
        document["environment"]["gpu"] = r"$\nosuch$ <card>"
        ran, picture = plot(json.dumps(document))
        self.assertEqual(ran.returncode, 0, ran.stderr)
        for words in ["percentile", "Median by size", "SM clock, MHz", "&lt;card&gt;"]:
            self.assertIn(words, picture)

    def test_a_bad_file_gets_one_line(self):
        for text, cause in [
            (STORED[:100], "truncated"),
            ("[]", "not a vigil-bench result file"),
            ('{"schema": 2}', "newer"),
            ('{"schema": 1, "results": []}', "no results"),
        ]:
            ran, picture = plot(text)
            self.assertEqual((ran.returncode, picture), (2, None))
            self.assertEqual(len(ran.stderr.splitlines()), 1)
            self.assertIn(cause, ran.stderr)


unittest.main()
