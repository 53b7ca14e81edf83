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
VIGIL, LAUNCH, VIGIL_RATE = 0, 1, 8  # Rows of the stored run.


def stored(scenario="all"):
    """The stored run, as a complete run of that scenario would have written it."""
    document = json.loads(STORED.read_text())
    document["options"]["scenario"] = scenario
    document["results"] = [r for r in document["results"] if scenario in ("all", r["scenario"])]
    return document


def delayed(row, factor, spread):
    document = stored()
    result = document["results"][row]
    result["spread"] = spread
    if "p50_us" in result:
        result["p50_us"] *= factor
    else:
        result["requests_per_s"] /= factor
    return document


class Command(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def start(self, *arguments, **variables):
        pipe = subprocess.PIPE
        command = [BENCH, *map(str, arguments)]
        return subprocess.Popen(
            command,
            cwd=self.folder,
            env=WITHOUT_GPU | variables,
            text=True,
            stdout=pipe,
            stderr=pipe,
        )

    def expect(self, status, *arguments, **variables):
        process = self.start(*arguments, **variables)
        out, err = process.communicate(timeout=200)
        self.assertEqual(process.returncode, status, err)
        return out, err

    def refuses(self, cause, *arguments):
        out, err = self.expect(2, *arguments)
        self.assertEqual(out, "")
        self.assertEqual(len(err.splitlines()), 1, err)
        self.assertIn(cause, err)

    def compare(self, status, older, newer):
        (self.folder / "old.json").write_text(json.dumps(older))
        (self.folder / "new.json").write_text(json.dumps(newer))
        return "".join(self.expect(status, "compare", "old.json", "new.json"))

    def test_all_keeps_the_contract(self):
        out, _ = self.expect(0, "all", "--rounds", 1, "--seconds", 1, "--json", 'a "b".json')
        self.assertIn("host back end", out.splitlines()[0])
        (written,) = self.folder.iterdir()
        document = json.loads(written.read_text())
        self.assertEqual(document["schema"], 1)
        self.assertEqual(document["environment"]["backend"], "host")
        self.assertTrue(document["complete"])
        self.assertEqual(len({result["scenario"] for result in document["results"]}), 12)
        for result in document["results"]:
            if "requests_per_s" not in result:
                times = [result[f"{key}_us"] for key in ("min", "p50", "p99", "p999", "max")]
                self.assertEqual(times, sorted(times))
        out, _ = self.expect(0, "compare", written, written)
        self.assertIn(f"0 faster, {len(document['results'])} the same, 0 slower", out)

    def test_sustained_keeps_its_rate_beside_the_noise(self):
        self.expect(0, "sustained", "--seconds", 2, "--json", "r.json")
        results = json.loads((self.folder / "r.json").read_text())["results"]
        self.assertEqual([result["method"] for result in results], ["vigil", "host-noise"])
        for result in results:
            self.assertIn(result["samples"], (100, 200))
            self.assertLessEqual(result["achieved_per_s"], result["offered_per_s"])
            self.assertAlmostEqual(result["p9999_us"], result["max_us"], places=3)

    def test_many_has_right_answers_in_every_row(self):
        # With four threads the CPU has three ways to share a batch, so each gets a trial round.
        threads = {"OMP_NUM_THREADS": "4", "OMP_WAIT_POLICY": "passive"}
        self.expect(0, "many", "--rounds", 1, "--json", "r.json", **threads)
        results = json.loads((self.folder / "r.json").read_text())["results"]
        rows = [
            ("mlp-4x512", 1, "p50_us"),
            ("mlp-4x512", 2, "p50_us"),
            ("mlp-4x512, burst of 8", 1, "p50_us"),
            ("mlp-4x512, saturated", 2, "requests_per_s"),
            ("lstm-3x160, 6 streams", 1, "p50_us"),
            ("lstm-3x160, 6 streams, 1000 due a second", 1, "achieved_per_s"),
            ("lstm-3x160, 6 streams, 1000000 due a second", 1, "achieved_per_s"),
            ("trees-256x5", 1, "p50_us"),
        ]
        expected = [(method, *row) for row in rows for method in ("vigil", "cpu")]
        for result, (method, condition, clients, key) in zip(results, expected, strict=True):
            found = [result[name] for name in ("scenario", "method", "condition", "clients")]
            self.assertEqual(found, ["many", method, condition, clients])
            self.assertGreater(result[key], 0)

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

    def test_a_large_change_within_the_noise_does_not_pass(self):
        for row, factor, spread in [(VIGIL, 2, 1.5), (VIGIL, 1.26, 0.4), (VIGIL_RATE, 2, 1.5)]:
            noisy = delayed(row, factor, spread)
            for pair in [(stored(), noisy), (noisy, stored())]:
                out = self.compare(2, *pair)
                self.assertIn("not judged: too noisy", out.splitlines()[row])
                self.assertIn("0 faster, 15 the same, 0 slower, 1 not judged", out)
                self.assertIn("Inconclusive: 1 of Vigil's own", out)

    def test_a_small_change_within_the_noise_passes(self):
        for noisy in [delayed(VIGIL_RATE, 1.24, 0.4), delayed(VIGIL, 1.05, 1.5)]:
            self.assertIn("16 the same", self.compare(0, stored(), noisy))
            self.assertIn("16 the same", self.compare(0, noisy, stored()))

    def test_a_change_beyond_the_noise_is_judged_in_both_directions(self):
        noisy = delayed(VIGIL, 4, 1.5)
        self.assertIn("0 faster, 15 the same, 1 slower", self.compare(1, stored(), noisy))
        self.assertIn("1 faster, 15 the same, 0 slower", self.compare(0, noisy, stored()))

    def test_a_baseline_that_is_not_judged_is_named_and_passes(self):
        newer = delayed(LAUNCH, 2, 1.5)
        del newer["results"][-1]
        self.assertIn("14 the same, 0 slower, 2 not judged", self.compare(0, stored(), newer))

    def test_a_regression_outranks_what_is_not_judged(self):
        newer = delayed(VIGIL, 2, 0.1) | {"complete": False}
        del newer["results"][1:]
        self.assertIn("1 slower, 15 not judged", self.compare(1, stored(), newer))

    def test_a_missing_result_does_not_pass(self):
        for scenario in ["all", "sizes"]:
            older, newer = stored(), stored(scenario)
            older["results"][2]["method"] = "vigil-ordered"
            out = self.compare(2, older, newer)
            self.assertRegex(out, "sizes vigil-ordered 48 B +not judged: only in the old file")
            self.assertIn("Inconclusive: 1 of Vigil's own", out)

    def test_an_incomplete_run_does_not_pass(self):
        for kept in [1, 16]:
            cut = stored() | {"complete": False}
            del cut["results"][kept:]
            self.assertIn("the new run is incomplete", self.compare(2, stored(), cut))
            self.assertIn("the old run is incomplete", self.compare(2, cut, stored()))
            self.compare(2, cut, cut)

    def test_one_scenario_is_compared_with_its_part_of_all(self):
        for pair in [(stored(), stored("sizes")), (stored("sizes"), stored())]:
            self.assertIn("0 faster, 4 the same, 0 slower\n", self.compare(0, *pair))
        self.compare(1, stored("latency"), delayed(VIGIL, 2, 0.1))

    def test_the_host_back_end_is_not_judged_against_a_gpu(self):
        newer = delayed(VIGIL, 0.2, 0.1)
        newer["environment"]["backend"] = "host"
        out = self.compare(2, stored(), newer)
        self.assertIn("not judged: another back end", out)
        self.assertIn("0 faster, 0 the same, 0 slower, 16 not judged", out)

    def test_text_from_a_file_stays_text(self):
        codes = "µ\x1b[2J\x9b\x7f\u202e\r\n"
        newer = stored()
        newer["environment"]["gpu"] = codes
        for row, key in enumerate(["scenario", "method", "condition"]):
            newer["results"][row][key] = codes
        for out in [self.compare(2, stored(), newer), self.compare(0, newer, newer)]:
            self.assertTrue(out.replace("\n", "").isprintable(), ascii(out))
            self.assertEqual(out.count(r"µ\x1b[2J\x9b\x7f\u202e\r\n"), 3)
        self.refuses(r"a\x1b[2J\n.json: cannot read", "compare", "a\x1b[2J\n.json", STORED)

    def test_deep_nesting_gets_one_line(self):
        for deep in ["[" * 100_000 + "]" * 100_000, '{"a":' * 100_000 + "1" + "}" * 100_000]:
            for text in [STORED.read_text().replace('"NVIDIA H200"', deep), deep]:
                (self.folder / "deep.json").write_text(text)
                self.refuses("deep.json: nested more than", "compare", STORED, "deep.json")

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
            (whole.replace(b"0.104", b"null"), "result 1 needs a number for spread"),
            (whole.replace(b"14729987.0", b'"14729987"'), "number for requests_per_s"),
            (whole.replace(b'"schema": 1', b'"schema": "1"'), "schema must be a number"),
            (whole.replace(b"0.104", b"NaN"), "line 7, column"),
            (b'{"\xc2\x9b2J\x9b', r"\x9b2J\x9b"),
        ]:
            (self.folder / "bad.json").write_bytes(content)
            self.refuses(cause, "compare", STORED, "bad.json")
        self.refuses("cannot read", "compare", "absent.json", STORED)

    def test_results_are_written_through_links_and_pipes(self):
        (self.folder / "link").symlink_to("new.json")
        self.expect(0, "latency", "--rounds", 1, "--json", "link")
        self.assertEqual(json.loads((self.folder / "new.json").read_text())["schema"], 1)
        out, _ = self.expect(0, "latency", "--rounds", 1, "--json", "/dev/stdout")
        self.assertIn('"schema": 1', out)

    def test_bad_options_fail_before_the_run(self):
        self.refuses("latncy", "latncy")
        self.refuses("--rounds", "--rounds", 0)
        self.refuses("--frob", "--frob")
        self.refuses("cannot write", "--json", "absent/r.json")
        self.refuses("not a regular file", "--json", ".")
        self.refuses("needs a GPU", "drift", "--neighbour", "matrix")
        self.refuses("GPU", "--gpu", 0)

    def test_the_selftest_checks_what_it_can_without_a_gpu(self):
        out, _ = self.expect(0, "selftest")
        machine, *checks = out.splitlines()
        self.assertEqual(json.loads(machine)["backend"], "host")
        self.assertEqual([line.split()[0] for line in checks], ["ok"] * 4 + ["skipped"])

    def test_the_doctor_says_what_is_missing(self):
        out, _ = self.expect(0, "doctor")
        self.assertIn("!! GPU: none", out)


unittest.main()
