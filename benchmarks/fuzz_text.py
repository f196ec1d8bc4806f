"""Fuzzes the reader, the cutter and the writers against tests/text/invariants.py.

pip install atheris
python -m benchmarks.fuzz_text -max_total_time=600 -max_len=150 -len_control=0
"""

import sys

import atheris

with atheris.instrument_imports(include=["driplet.text"]):
    from driplet.text import Layout, parse
    from tests.text import invariants


def source_from(data: bytes) -> str:
    """Low bytes are themselves. High ones are bits of Markdown and Unicode, or a long run."""
    pieces = [*invariants.PIECES, "long run " * 111]
    return "".join(chr(byte) if byte < 128 else pieces[byte % len(pieces)] for byte in data)


def check(data: bytes) -> None:
    if len(data) < 6:
        return
    format, length, size, other_size, edit = data[:5]
    source = source_from(data[5:])[:9000]
    scale = 1 + len(source) // 200
    invariants.check_streaming(source, [scale + size % 7, scale + other_size])
    invariants.check_words_survive(source)
    document = parse(source)
    layout = Layout(
        invariants.FORMATS[format % 8],
        (8 + length) * scale,
        max_bytes=(8 + other_size) * scale if format & 8 else None,
        unit="utf16" if format & 16 else "codepoints",
    )
    invariants.check_cutting(document, layout)
    if edit < 16 and scale == 1:
        text = document.text
        invariants.check_rewriting(document, text[:size] + "[gone]" + text[size + edit :])


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
