import pytest

import codegen
from tests.support import contents, cuspec, write_spec

CONFIG = 'out = "my kernels"\nspecs = ["my specs/ops.py"]\nops = ["twice", "add"]\ndtypes = ["bf16", "f8e4m3"]\n'


@pytest.fixture
def configured(project):
    (project / "my specs").mkdir()
    write_spec(
        '@elementwise\ndef twice(x):\n    """Größer."""\n    return x + x\n', "my specs/ops.py"
    )
    (project / "cuspec.toml").write_text(CONFIG)
    cuspec("generate")
    return project


@pytest.mark.parametrize("file", ["cuspec.toml", "my specs/ops.py"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_work_as_windows_saves_them(configured, file, encoding):
    path = configured / file
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    cuspec("check")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('["bf16", "f8e4m3"]', '["Float8_E4M3FN", "BFloat16"]'),
        ('["bf16", "f8e4m3"]', '"bf16, f8e4m3"'),
        ('["my specs/ops.py"]', "'my specs\\ops.py'"),
        ('["my specs/ops.py"]', '["my specs"]'),
    ],
)
def test_other_spellings_give_the_same_folder(configured, old, new):
    (configured / "cuspec.toml").write_text(CONFIG.replace(old, new))
    cuspec("check")


def test_the_config_is_found_from_below_or_named(configured, monkeypatch):
    monkeypatch.chdir(configured / "my specs")
    cuspec("check")
    monkeypatch.chdir(configured.parent)
    cuspec("check", "--config", configured / "cuspec.toml")


def test_an_option_replaces_the_key(configured):
    cuspec("generate", "--dtypes", "f32")
    assert {x for x in contents("my kernels") if x.endswith(".cu")} == {
        "binary_f32.cu",
        "ops_f32.cu",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '\n\ndtype = ["f32"]',
            "cuspec.toml:3: unknown config key 'dtype'; did you mean 'dtypes'?",
        ),
        (
            'dtypes = [\n "f32",\n "bf61",\n]',
            "cuspec.toml:3: dtypes: unknown dtype 'bf61'; did you mean 'bf16'?",
        ),
        ('\nops = ["gleu"]', "cuspec.toml:2: unknown op 'gleu'; did you mean 'gelu'?"),
        ("ops = []", "cuspec.toml:1: ops: is empty"),
        ("ops = 3", "cuspec.toml:1: ops: must be a list of strings"),
        ('ops = ["exp"]\ndtypes = ["i32"]', "cuspec.toml:2: exp does not support i32"),
        ('overflow = "saturated"', "did you mean 'saturate'?"),
        ('prefix = "1st"', "cuspec.toml:1: prefix:"),
        ('emulate = "no"', "must be true or false"),
        ('specs = ["nowhere.py"]', "there is no file or folder 'nowhere.py'"),
        ('\nout = "a', "cuspec.toml:2: not valid TOML"),
    ],
)
def test_a_bad_config_is_one_message_and_changes_nothing(configured, text, message):
    (configured / "cuspec.toml").write_text(text)
    before = contents(configured)
    error = cuspec("generate", expect=2).err
    assert message in error and error.count("\n") == 1
    assert contents(configured) == before


def test_a_file_in_a_legacy_encoding_is_refused_by_line(project):
    (project / "cuspec.toml").write_bytes('\nbanner = "Müller"'.encode("cp1252"))
    assert "cuspec.toml:2: this is not UTF-8" in cuspec("generate", expect=2).err


@pytest.mark.parametrize(
    "wanted", ["0.3", ">=0.1", "~=0.3.0", ">=0.2, <1", f"=={codegen.__version__}"]
)
def test_a_config_may_state_a_version(configured, wanted):
    (configured / "cuspec.toml").write_text(f'{CONFIG}requires = "{wanted}"')
    cuspec("check")
    assert cuspec("--version").out == f"cuspec {codegen.__version__}\n"


@pytest.mark.parametrize(
    ("wanted", "message"),
    [('"99"', "needs cuspec >=99, and this is"), ('"<0.2"', "needs cuspec <0.2"), ('"new"', "not a range of versions"), ("0.2", "must be a string")],
)  # fmt: skip
def test_an_unmet_version_is_named_before_any_unknown_key(project, wanted, message):
    (project / "cuspec.toml").write_text(f"future = 1\nrequires = {wanted}")
    error = cuspec("generate", expect=2).err
    assert "cuspec.toml:2: requires" in error and message in error
