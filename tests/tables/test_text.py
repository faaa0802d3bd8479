import gzip

import pytest

from psylm import PsylmError
from psylm.tables import text
from psylm.tables.text import read_text


@pytest.fixture
def saved(tmp_path):
    def save(data, name="items.txt"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    "content", ["", "é", "a\nb\n", "男孩 लड़का 🙂", "ʃʒθðŋ ˈæɾɚ ©®™§¶", "+AGE- #coding: cp1252 é", "Ã©"]
)
def test_unicode_is_never_taken_for_a_code_page(saved, content, encoding):
    assert read_text(saved(content.encode(encoding))) == content


def test_line_ends_become_line_feeds_and_other_breaks_stay(saved):
    assert read_text(saved("a\r\nb\rc\nd\u2028e".encode())) == "a\nb\nc\nd\u2028e"


@pytest.mark.parametrize(
    "content",
    [
        "Die Größe, „Fußgängerübergänge“, „Fuß“",
        "“It’s a naïve café”—£5, 3 µV ± ½, 20 °C, 4 m²…",
        "L’élève a été très déçu à Noël, où sa sœur épiait l’éphémère.",
        "¿Dónde está el niño? ¡Aquí! Él quedó 1º.",
        "A irmã não viu as lições do avô.",
        "Où, à côté, près, très, déjà, après, même, être, père, mère, ça, voilà : Ångström",
        "It’s late—we’d go 3–4 times.",
        "Perché è già così?",
        "Hun købte æbler på øen.",
        "Það var góður dagur.",
    ],
)
def test_western_text_is_read_as_excel_saves_it(saved, content):
    assert read_text(saved(content.encode("cp1252"))) == content


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("się", "cp1250"),
        ("Mój brat był w domu.", "cp1250"),
        ("Dítě má čas.", "cp1250"),
        ("A nő és a fiú", "cp1250"),
        ("Fata mănâncă", "cp1250"),
        ("Müller, Wałęsa, Jürgen", "cp1250"),
        ("да", "cp1251"),
        ("Кошка и собака", "cp1251"),
        ("Кошка", "koi8_r"),
        ("γάτα", "cp1253"),
        ("Kız gördü.", "cp1254"),
        ("חתול", "cp1255"),
        ("قطة", "cp1256"),
        ("Tēvs ēd", "cp1257"),
        ("男孩", "big5"),
        ("男孩", "gbk"),
        ("café", "mac_roman"),
        ("it’s", "mac_roman"),
        ("un año", "mac_roman"),
        ("aquí", "mac_roman"),
        ("además", "cp850"),
        ("café", "cp850"),
    ],
)
def test_another_code_page_is_never_garbled(saved, content, encoding):
    path = saved(f"word\r\n{content}".encode(encoding))
    with pytest.raises(PsylmError, match=r"line 2: .*encoding="):
        read_text(path)
    assert read_text(path, encoding) == f"word\n{content}"


@pytest.mark.parametrize(("content", "encoding"), [("się", "cp1250"), ("男孩", "big5"), ("ab", "utf-16-le")])
def test_any_encoding_can_be_named(saved, content, encoding):
    assert read_text(saved(content.encode(encoding)), encoding) == content


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        ("a\nb\ncafé".encode("cp1252"), "utf-8", "line 3: this is not utf-8"),
        ("café\ncafé".encode()[:-1], None, "line 2: this is not Unicode"),
        ("naïve\n".encode() + "naïve".encode("cp1252"), None, "line 2"),
        (b"a\n\x81\x8d", None, "line 2.*encoding="),
        ("word".encode("utf-16-le"), None, "unmarked UTF-16"),
        (b"a", "klingon", "encoding='klingon'"),
    ],
)
def test_undecodable_bytes_are_located(saved, data, encoding, message):
    with pytest.raises(PsylmError, match=message):
        read_text(saved(data), encoding)


def test_unreadable_files(saved, tmp_path):
    for path in (tmp_path / "absent", tmp_path, saved(gzip.compress(b"a" * 99)[:-9], "cut.gz"), saved(b"a", "not.gz")):
        with pytest.raises(PsylmError, match="Cannot read"):
            read_text(path)


def test_the_size_limit_holds_after_unpacking(saved, monkeypatch):
    monkeypatch.setattr(text, "MAX_BYTES", 100)
    assert read_text(saved(gzip.compress(b"a" * 100), "fits.gz")) == "a" * 100
    for path in (saved(b"a" * 101), saved(gzip.compress(b"a" * 101), "big.gz")):
        with pytest.raises(PsylmError, match="holds more than"):
            read_text(path)
