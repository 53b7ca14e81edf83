"""bench/plot.py as a user runs it."""

import json
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
SCRIPT = HERE.parent.parent / "bench/plot.py"
STORED = (HERE / "schema1.json").read_text()


def plot(text, *python_options, only=None):
    with tempfile.TemporaryDirectory() as folder:
        results, picture = Path(folder, "results.json"), Path(folder, "picture.svg")
        results.write_text(text)
        command = [sys.executable, *python_options, SCRIPT, results, picture]
        command += ["--only", only] if only else []
        ran = subprocess.run(command, capture_output=True, text=True, timeout=120)
        return ran, picture.read_text() if picture.exists() else None


def with_many(*rows):
    """The stored run, and those rows of the scenario `many` for each of its methods."""
    document = json.loads(STORED)
    for method in ["vigil", "graph", "cpu"]:
        for row in rows:
            usual = {"scenario": "many", "method": method, "clients": 1, "p50_us": 4 * len(method)}
            document["results"].append(usual | row)
    return json.dumps(document)


def lines(picture):
    return re.findall(r'<path d="([^"]*)"', picture)


def labels(picture):
    return re.findall("<!-- (.*) -->", picture)


class Plot(unittest.TestCase):
    def refuses(self, cause, text, *python_options):
        ran, picture = plot(text, *python_options)
        self.assertEqual((ran.returncode, picture and "a picture"), (2, None), ran.stderr[-200:])
        self.assertEqual(len(ran.stderr.splitlines()), 1)
        self.assertIn(cause, ran.stderr)

    def test_every_panel_is_drawn_and_names_stay_text(self):
        document = json.loads(STORED)
        document["environment"]["gpu"] = r"$\nosuch$ <card>"
        ran, picture = plot(json.dumps(document))
        self.assertEqual(ran.returncode, 0, ran.stderr)
        for words in ["percentile", "Median by size", "SM clock, MHz", "&lt;card&gt;"]:
            self.assertIn(words, picture)

    def test_many_is_drawn_by_callers_and_by_offered_load(self):
        rows = [{"condition": "mlp", "clients": clients} for clients in (1, 13)]
        rows += [
            {"condition": f"lstm, 9 streams, {load} due a second", "offered_per_s": load}
            for load in (70_000, 3_500_000)
        ]
        ran, picture = plot(with_many(*rows), only="many")
        self.assertEqual((ran.returncode, ran.stderr), (0, ""))
        words = labels(picture)
        titles = ["Median by number of callers: mlp", "Median by offered load: lstm, 9 streams"]
        self.assertLessEqual({*titles, "13", "0.07", "3.5"}, set(words))
        self.assertEqual([words.count(method) for method in ("vigil", "graph", "cpu")], [2, 2, 2])
        self.assertNotIn("percentile", words)

        others = [{"condition": "mlp, burst of 8", "p50_us": 99}, {"condition": "lstm, 9 streams"}]
        self.assertEqual(lines(plot(with_many(*rows, *others), only="many")[1]), lines(picture))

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

    def test_deep_nesting_is_named(self):
        for deep in ["[" * 100_000 + "]" * 100_000, '{"a":' * 100_000 + "1" + "}" * 100_000]:
            self.refuses("nested too deeply", STORED.replace('"NVIDIA H200"', deep))

    def test_a_quantile_of_one_lies_beyond_the_axis(self):
        ran, picture = plot(STORED.replace("110.039]", "110.039], [1, 139.298]"))
        self.assertEqual((ran.returncode, ran.stderr), (0, ""))
        self.assertEqual(lines(picture), lines(plot(STORED)[1]))

    def test_a_bad_value_is_named(self):
        for old, new, cause in [
            ("[0.5, 1.837]", "[50, 1.837]", "a quantile must be from 0 to 1, not 50"),
            ("[0.5, 1.837]", "[0.5, NaN]", "a latency of 'vigil' must be a finite number, not nan"),
            ("1.772", '"1.772"', "a latency of 'vigil' must be a finite number, not '1.772'"),
            ("1.772", "1" + "0" * 400, "too large"),
            ("128.84", '"n/a"', "power_w must be a finite number"),
            ('"schema": 1', '"schema": "1"', "schema must be a finite number"),
            ('"tail"', '"tails"', "'tail' is missing"),
            ('"tail": [', '"tail": [], "other": [', "'vigil' has no points"),
        ]:
            with self.subTest(cause):
                self.refuses(cause, STORED.replace(old, new, 1))

    def test_control_codes_are_drawn_as_text(self):
        text = STORED
        for name in ["NVIDIA", "launch", "Steady"]:
            text = text.replace(name, rf"{name}\u001b[2J\ud800")
        ran, picture = plot(text)
        self.assertEqual((ran.returncode, ran.stderr), (0, ""))
        ElementTree.fromstring(picture)
        for name in ["NVIDIA", "launch", "Steady"]:
            self.assertIn(rf"{name}\x1b[2J\ud800", picture)

    def test_a_file_saved_by_another_tool_gives_the_same_picture(self):
        ran, picture = plot(json.dumps(json.loads(STORED, parse_int=float), sort_keys=True))
        self.assertEqual(ran.returncode, 0, ran.stderr)
        self.assertIn("Round trip of 48 bytes", " ".join(labels(picture)))
        self.assertEqual(labels(picture), labels(plot(STORED)[1]))

    def test_a_missing_matplotlib_is_named(self):
        self.refuses("needs matplotlib", STORED, "-I", "-S")


unittest.main()
