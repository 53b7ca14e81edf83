import pickle

import handler
import numpy as np
import pytest
import vigil
from vigil import compilers

SOURCE = """#define STEP "step.hpp"
#include STEP
struct Adder : Step {
  __device__ void operator()(vigil::solo, const Add& add, int& out) const {
    out = add.value + step;
  }
};"""
REQUESTS = {"Add": ("i4", "i4")}

WIDE = """
#include <vigil/matrix.hpp>

struct Square {
  static constexpr unsigned grid_blocks = BLOCKS;
  vigil::view<const __half> halves[2];
  using resident = vigil::matrix<__half, 64, 64, grid_blocks>;
  using block_state = vigil::dense_vector<__half, 64>;

  __device__ void load(vigil::grid team, resident& rows) const {
    rows.load(team, [&](unsigned row, unsigned column) {
      return halves[row / 32][row % 32 * 64 + column];
    });
  }
  __device__ void operator()(vigil::grid team, const Tick& tick, Tick::response& out,
                             const resident& rows, block_state& y) const {
    rows.multiply(team, tick.value, [&](unsigned row, float sum) { y[row] = sum; });
    rows.gather_and_multiply(team, y, [&](unsigned row, float sum) { out[row] = sum; });
  }
};"""


@pytest.fixture
def adder(tmp_path, monkeypatch):
    monkeypatch.setenv("VIGIL_CACHE_DIR", str(tmp_path / "cache"))
    folder = tmp_path / 'é "1"'
    folder.mkdir()
    (folder / "step.hpp").write_text("struct Step { int step = 1; };", "utf-8-sig")
    (folder / "adder.cu").write_bytes(SOURCE.replace("\n", "\r\n").encode("utf-8-sig"))
    return folder / "adder.cu"


def test_the_cache_follows_headers_and_mends_itself(adder, device, tmp_path, monkeypatch):
    def answer():
        program = vigil.compile(adder, handler="Adder", requests=REQUESTS, device=device)
        return program.start(device)["Add"](10)

    assert answer() == 11
    (entry,) = (tmp_path / "cache").iterdir()
    with monkeypatch.context() as patch:
        for compiler in (compilers.Nvrtc, compilers.HostCompiler):
            patch.delattr(compiler, "compile")
        assert answer() == 11
    entry.write_bytes(entry.read_bytes().replace(b"Add\0", b"Sub\0"))
    assert answer() == 11
    adder.with_name("step.hpp").write_text("struct Step { int step = 2; };")
    assert answer() == 12


@pytest.mark.parametrize("target", ["host", "sm_90"])
def test_an_error_points_at_the_users_line(target):
    with pytest.raises(vigil.CompileError, match=r"(?s)handler\.cu[(:]3\b.*missing") as error:
        vigil.compile(
            "\nstruct Adder {\n  missing x;  // \x1b[2J\n};",
            handler="Adder",
            requests=REQUESTS,
            device=target,
        )
    assert "\x1b" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "requests", "text"),
    [
        ("A; int x", REQUESTS, "name of a type"),
        ("A", {"Add {}": ("i4", "i4")}, "not a free name"),
        ("A", {"Add": ([("class", "i4")], "i4")}, "not a free name"),
        ("A", {"Add": (object, "i4")}, "use bool"),
        ("A", {"Add": (("f4", 5000), "i4")}, "limit is 16384"),
        ("A", {"Add": "i4"}, "request dtype, response dtype"),
    ],
)
def test_names_and_dtypes_that_cpp_cannot_have_are_refused(name, requests, text):
    with pytest.raises((TypeError, ValueError), match=text):
        vigil.compile("struct A {};", handler=name, requests=requests)


def test_a_header_with_a_byte_order_mark_compiles_for_a_gpu(adder):
    program = vigil.compile(adder, handler="Adder", requests=REQUESTS, device="sm_90")
    assert pickle.loads(pickle.dumps(program)).start("host")["Add"](1) == 2


@pytest.mark.parametrize("target", ["host", "sm_90"])
def test_a_handler_that_is_no_constant_gets_advice(target):
    source = """struct A {
      A() {}
      __device__ void operator()(vigil::solo, const Add&, int&) const {}
    };"""
    with pytest.raises(vigil.CompileError, match="constructors constexpr"):
        vigil.compile(source, handler="A", requests=REQUESTS, device=target)


def test_a_field_that_a_macro_would_replace_is_refused():
    with pytest.raises(vigil.CompileError, match="NULL is named like a macro"):
        vigil.compile("struct A {};", handler="A", requests={"Add": ([("NULL", "i2")], "i4")})


def test_a_view_is_refused_in_a_request_whose_reply_does_not_await_it():
    source = "struct A { __device__ void operator()(vigil::grid, const Add&, int&) const {} };"
    early = vigil.Messages(vigil.view("f4"), "i4", reply_only=True, first_block_replies=True)
    with pytest.raises(TypeError, match="after its reply"):
        vigil.compile(source, handler="A", requests={"Add": early})


@pytest.mark.parametrize("blocks", [4, 16])
def test_a_wide_handler(device, blocks):
    random = np.random.default_rng(1)
    weights, x = (random.integers(-2, 3, shape).astype("f2") for shape in ((64, 64), 64))
    requests = {"Tick": vigil.Messages(("f2", 64), ("f4", 64), reply_only=True)}
    program = vigil.compile(
        WIDE.replace("BLOCKS", str(blocks)), handler="Square", requests=requests, device=device
    )
    with program.start(device, halves=np.split(weights, 2)) as runtime:
        assert np.array_equal(runtime["Tick"](x), weights.astype("f4") @ (weights @ x))


def test_a_saved_image_runs_with_numpy_alone(program, run_script, tmp_path):
    program.save(tmp_path / "image")
    script = f"""
        sys.modules["cuda"] = None
        os.environ["PATH"] = ""
        with vigil.load_image({str(tmp_path / "image")!r}).start(device, weights=None) as runtime:
            print(runtime["Mixed"]((True, (2, np.ones((2, 3), int))))["sum"], runtime["Count"](1))
    """
    assert run_script(script) == "4 101\n"


def test_an_image_for_a_gpu_is_built_anywhere_and_says_what_it_lacks(tmp_path):
    handler.compile_for("sm_80").save(tmp_path / "image")
    with pytest.raises(vigil.Error, match="no code for the host"):
        vigil.load_image(tmp_path / "image").start("host", weights=None)
    (tmp_path / "cut").write_bytes((tmp_path / "image").read_bytes()[:-1])
    with pytest.raises(vigil.Error, match="cut off"):
        vigil.load_image(tmp_path / "cut")


def test_an_image_from_cmake_needs_dtypes_of_its_sizes(build, device):
    path = build / "samples/weigher.vigil"
    with pytest.raises(TypeError, match="give the dtypes"):
        vigil.load_image(path)
    with pytest.raises(TypeError, match="32 and 4 bytes"):
        vigil.load_image(path, requests={"Dot": (("f4", 9), "f4")})
    program = vigil.load_image(path, requests={"Dot": (("f4", 8), "f4")})
    assert program.start(device, weights=np.ones(8, "f4"))["Dot"](np.arange(8)) == 28
