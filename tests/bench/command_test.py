"""vigil-bench as a user runs it, on the host back end.

Usage: command_test.py VIGIL_BENCH
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BENCH = str(Path(sys.argv.pop(1)).resolve())
STORED = Path(__file__).resolve().with_name("schema1.json")
WITHOUT_GPU = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1"}


class Command(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def start(self, *arguments):
        pipe = subprocess.PIPE
        command = [BENCH, *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.folder, env=WITHOUT_GPU, text=True, stdout=pipe, stderr=pipe
        )

    def expect(self, status, *arguments):
        process = self.start(*arguments)
        out, err = process.communicate(timeout=200)
        self.assertEqual(process.returncode, status, err)
        return out, err

    def refuses(self, cause, *arguments):
        out, err = self.expect(2, *arguments)
        self.assertEqual(out, "")
        self.assertEqual(len(err.splitlines()), 1, err)
        self.assertIn(cause, err)

    def test_all_keeps_the_contract(self):
        out, _ = self.expect(0, "all", "--rounds", 1, "--seconds", 1, "--json", 'a "b".json')
        self.assertIn("host back end", out.splitlines()[0])
        (written,) = self.folder.iterdir()
        document = json.loads(written.read_text())
        self.assertEqual(document["schema"], 1)
        self.assertEqual(document["environment"]["backend"], "host")
        self.assertTrue(document["complete"])
        self.assertEqual(len({result["scenario"] for result in document["results"]}), 7)
        for result in document["results"]:
            if "requests_per_s" not in result:
                times = [result[f"{key}_us"] for key in ("min", "p50", "p99", "p999", "max")]
                self.assertEqual(times, sorted(times))
        out, _ = self.expect(0, "compare", written, written)
        self.assertIn(f"0 faster, {len(document['results'])} the same, 0 slower", out)

    def test_an_interrupt_keeps_what_was_measured(self):
        process = self.start("all", "--rounds", 1, "--seconds", 1000, "--json", "r.json")
        while not process.stdout.readline().startswith("sizes"):
            self.assertIsNone(process.poll())
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
        self.assertEqual(process.returncode, 130)
        document = json.loads((self.folder / "r.json").read_text())
        self.assertFalse(document["complete"])
        self.assertEqual(document["results"][0]["scenario"], "latency")

    def test_a_stored_file_opens_and_a_delay_is_a_regression(self):
        document = json.loads(STORED.read_text())
        out, _ = self.expect(0, "compare", STORED, STORED)
        self.assertIn(f"{len(document['results'])} the same", out)
        document["results"][0]["p50_us"] *= 1.5
        (self.folder / "slow.json").write_text(json.dumps(document), encoding="utf-8-sig")
        out, _ = self.expect(1, "compare", STORED, "slow.json")
        self.assertIn("1 slower", out)

    def test_bad_files_get_one_line(self):
        whole = STORED.read_bytes()
        for content, cause in [
            (b"", "truncated"),
            (whole[:500], "truncated"),
            (whole.decode().encode("utf-16"), "UTF-8"),
            (b"[1, 2]", "not a vigil-bench result file"),
            (b'{"schema": 1}', "not a vigil-bench result file"),
            (b'{"schema": 2}', "newer"),
            (b'{"schema": 1, "environment": {}, "results": [7]}', "result 1"),
        ]:
            (self.folder / "bad.json").write_bytes(content)
            self.refuses(cause, "compare", STORED, "bad.json")
        self.refuses("cannot read", "compare", "absent.json", STORED)

    def test_bad_options_fail_before_the_run(self):
        self.refuses("latncy", "latncy")
        self.refuses("--rounds", "--rounds", 0)
        self.refuses("--frob", "--frob")
        self.refuses("cannot write", "--json", "absent/r.json")
        self.refuses("not a regular file", "--json", ".")
        self.refuses("needs a GPU", "drift", "--neighbour", "matrix")
        self.refuses("GPU", "--gpu", 0)

    def test_the_doctor_says_what_is_missing(self):
        out, _ = self.expect(0, "doctor")
        self.assertIn("!! GPU: none", out)


unittest.main()
