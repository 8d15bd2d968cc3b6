import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mails import gtube, mail, read

from nbstream_spam.features import features


def test_mime_html_and_encoded_headers_are_read_and_dates_are_not():
    message = mail("Grüße", "plain words, Sep 3, 2002", "Ann <ann@mail.shop.example>", "base64")
    page = '<p>pr<b>i</b>ze &amp; <a href="https://a.win-big.example/x">café</a></p>'
    message.add_alternative(page, "html", charset="latin-1", cte="quoted-printable")
    message.add_attachment(b"MZ", "application", "octet-stream", filename="run.exe")
    x = features(message.as_bytes())
    assert x["subject"] == "Grüße"
    assert x["body"].split() == ["plain", "words,", "prize", "&", "café"]
    assert x["links"] == "winbigꞏexample authorꞏelsewhere"
    assert "shopꞏexample" in x["sender"]
    assert "exe" in x["attachments"].split()
    assert "2002" not in str(x)


def test_a_short_message_is_all_body():
    assert features(b"Note: call now")["body"] == "Note: call now"


NESTED = b"".join(
    b"Content-Type: multipart/mixed; boundary=b%d\n\n--b%d\n" % (i, i) for i in range(3000)
)
HUGE = b"Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: image/png\n\n%s--b\n\n"


@pytest.mark.parametrize(
    "start",
    [
        b"Content-Type: text/plain; charset=no-such\n\n",
        b"Content-Type: text/plain; charset=zlib\n\n\xff ",
        b"Content-Type: multipart/mixed; boundary=never\n\n",
        b"Subject: =?bad?B?!!!?= =?utf-8?Q?=ZZ?= \xff\n\n",
        b"Content-Type: text/html\n\n" + b"<a" * 50_000 + b"> ",
        NESTED + b"\n",
        HUGE % base64.encodebytes(bytes(20_000_000)),
        b"Content-Type: text/html\n\n&#" + b"1" * 5000 + b"; ",
        b"Content-Type: text/html\n\n<style>" + b"<style>" * 20_000 + b"<body>",
        b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\n" * 5000,
    ],
    ids=range(10),
)
def test_broken_deep_or_huge_mail_still_gives_its_words(start):
    assert "prize" in features(b"From: a@example.org\n" + start + b"prize\n")["body"]


@given(st.binary(max_size=200), st.integers(0, 400))
def test_no_damage_stops_it(junk, at):
    whole = mail("Grüße", "words", cte="base64").as_bytes()
    assert all(isinstance(text, str) for text in features(whole[:at] + junk + whole[at:]).values())


@pytest.mark.parametrize("encoded", [b"cHJpemU", b"cHJp\nemU=\n-- \nfooter!", b"cHJp!emUgI"])
def test_damaged_base64_is_read(encoded):
    raw = b"From: a@example.org\nContent-Transfer-Encoding: BASE64\n\n" + encoded
    assert features(raw)["body"].startswith("prize")


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("windows-874", "cp874", "รางวัล"),
        ("gb2312", "gbk", "免費獎品"),
        ("ks_c_5601-1987", "cp949", "똠방"),
        ("iso-8859-1", "cp1252", "€5"),
        ("iso-2022-jp", "iso2022_jp", "無料"),
    ],
)
def test_charsets_mean_what_mail_readers_take_them_to(label, codec, text):
    word = f"=?{label}?B?{base64.b64encode(text.encode(codec)).decode()}?="
    head = f'Subject: {word}\nContent-Type: text/plain;\n charset="{label}"\n\n'
    x = features(head.encode() + text.encode(codec))
    assert (x["subject"], x["body"].strip()) == (text, text)


def test_domains_follow_the_public_suffix_list():
    x = features(
        b"http://www.bbc.co.uk/ http://a.b.shop.co.uk. http://me.github.io http://10.1.2.3"
    )
    assert x["links"].replace("ꞏ", ".") == "bbc.co.uk shop.co.uk me.github.io 10.1.2"


def test_a_soft_line_break_may_be_padded():
    raw = b"To: a\nContent-Transfer-Encoding: quoted-printable\n\npri= \t\r\nze"
    assert features(raw)["body"] == "prize"


def test_styles_and_scripts_are_not_text():
    page = b"<STYLE type=x>p {color: red}</STYLE>hello<script>var a</script >there"
    assert features(b"Content-Type: text/html\n\n" + page)["body"].split() == ["hello", "there"]


def test_a_word_about_boundaries_and_a_forwarded_message_hide_nothing():
    message = mail("hi", "boundary message/ " * 100, cte="quoted-printable")
    message.add_attachment(mail("inner", "prize", cte="base64"))
    assert "prize" in features(message.as_bytes())["body"]


def test_boundaries_that_start_alike():
    raw = (
        b"Content-Type: multipart/mixed; boundary=b\n\n--b\n"
        b"Content-Type: multipart/mixed; boundary=b1\n\n--b1\n\none\n--b1--\n--b\n\ntwo\n--b--"
    )
    assert features(raw)["body"].split() == ["one", "two"]


def test_what_a_store_or_a_filter_adds_is_no_feature():
    added = (
        b"X-UID: 7\nContent-Length: 5\nStatus: RO\nX-Keywords: Junk\nX-IMAPbase: 1 2\nLines: 1\n"
        b"Delivered-To: a@b.example\nX-Spam-Flag: YES\nReceived: by mx.example with LMTP id 1\n"
    )
    assert features(added + gtube()) == features(gtube())


def test_only_our_own_servers_authentication_results_count():
    results = (
        b"Authentication-Results: MX.example 1; dkim=fail (a; spf=pass) header.d=a.example\n"
        b"Authentication-Results: mx.example;\n\tspf=softfail smtp.mailfrom=a; dmarc=none\n"
        b"Authentication-Results: mx.example; dkim=pass\n"
    )
    other = b"Authentication-Results: mx.example.net; dmarc=pass\n"
    tokens = read(other + results + gtube()).features["headers"].split()
    assert [token for token in tokens if "ꞏ" in token] == [
        "dkimꞏfail",
        "spfꞏsoftfail",
        "dmarcꞏnone",
    ]
