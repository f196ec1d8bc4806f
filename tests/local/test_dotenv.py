import pytest

from driplet.local.dotenv import read_settings, typed_value
from driplet.runtime.settings import SettingError


@pytest.fixture
def read(tmp_path):
    def read(content):
        (path := tmp_path / ".env").write_bytes(content)
        return read_settings(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        b"LLM_MODEL=big\nLLM_API_KEY=a$b${HOME}#c",
        b"\xef\xbb\xbfLLM_MODEL=big\r\n\r\nLLM_API_KEY=a$b${HOME}#c\r\n",
        b"# Mine\rllm_model = big # the best\r  export Llm_Api_Key='a$b${HOME}#c'\r",
        b'LLM_MODEL=old\nLLM_MODEL="big"  \nLLM_API_KEY="a$b${HOME}#c"\n',
    ],
)
def test_each_way_of_saving_it_gives_the_same_settings(read, content):
    assert read(content) == {"LLM_MODEL": "big", "LLM_API_KEY": "a$b${HOME}#c"}


@pytest.mark.parametrize("line", ["KEY: hush", "hush", 'KEY="hush', "KEY=“hush”", "MY-KEY=hush"])
def test_a_bad_line_is_named_but_not_quoted(read, line):
    with pytest.raises(SettingError, match=r"\.env, line 4: ") as raised:
        read(f"A=1\r\n\r\n\r\n{line}\r\nB=2".encode())
    assert "hush" not in str(raised.value)


def test_another_encoding_is_refused_with_the_fix(read):
    with pytest.raises(SettingError, match="save it again as UTF-8"):
        read("A=1".encode("utf-16"))


def test_no_file_means_no_settings(tmp_path):
    assert read_settings(tmp_path / ".env") == {}


@pytest.mark.parametrize(
    "typed",
    [
        '"sk-1"',
        "'sk-1'",
        "`sk-1`",
        "“sk-1”",
        '"sk-1",',
        "SHOP_KEY=sk-1",
        "export shop_key = 'sk-1'",
        "SHOP_KEY: sk-1",
        "sk-1\u200b",
        "\ufeff\u00a0sk-1\u200e\r",
        '"sk-1\u200b"\u200b',
    ],
)
def test_a_pasted_value_is_cleaned(typed):
    assert typed_value("SHOP_KEY", typed) == "sk-1"


@pytest.mark.parametrize("typed", ["QUJD==", "AB_CD=", "a=b", "it's", "می\u200cخواهم", '{"a": 1}'])
def test_a_value_that_only_looks_pasted_is_kept(typed):
    assert typed_value("SHOP_KEY", typed) == typed


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("sk-\u200b1", "U+200B"),
        ("\x1b[200~sk-1", "U+001B"),
        ('"sk-1', "only one end"),
        ("LLM_API_KEY=sk-1", "another setting"),
    ],
)
def test_a_doubtful_value_is_refused_and_not_repeated(typed, cause):
    with pytest.raises(SettingError) as refused:
        typed_value("SHOP_KEY", typed)
    assert cause in str(refused.value)
    assert "sk-" not in str(refused.value)


def test_a_file_is_cleaned_of_invisible_characters_too(tmp_path):
    (file := tmp_path / ".env").write_text('A=sk-1\u200b\nB="\u200esk-2"\n', "utf-8")
    assert read_settings(file) == {"A": "sk-1", "B": "sk-2"}
    file.write_text("A=1\nB=sk\u00ad-2\n", "utf-8")
    with pytest.raises(SettingError, match=r"line 2.*U\+00AD"):
        read_settings(file)
