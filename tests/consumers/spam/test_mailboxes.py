import gzip
import mailbox

import pytest
from mails import run, typical

import nbstream
from nbstream_spam.mailboxes import messages

FROM = b"From ann@example.org Tue Sep  3 10:00:00 2002\n"
MAILS = [typical("ham", number) for number in range(10)]


def mbox(*mails):
    return b"".join(FROM + raw + b"\n" for raw in mails)


def learn(folder, *arguments, label="ham", **options):
    return run("learn", folder / "model", label, *arguments, **options)[0]


def test_a_maildir_and_its_subfolders(tmp_path):
    box = mailbox.Maildir(tmp_path / "box")
    for name, raw in zip(["Work", "Work.Old", "Trash", "Junk"], MAILS, strict=False):
        box.add_folder(name).add(raw)
    files = {
        "cur/1:2,S": MAILS[4],
        "new/2": gzip.compress(MAILS[5]),
        "cur/3:2,ST": MAILS[6],
        "cur/.4": MAILS[7],
        "tmp/5": MAILS[8],
        "new/6": b"",
        "dovecot-uidlist": b"3 V1",
    }
    for name, content in files.items():
        (tmp_path / "box" / name).write_bytes(content)
    why = {"dotfile": 1, "trashed": 1, "empty": 1}
    assert learn(tmp_path, tmp_path / "box") == {"learnt": 2, "skipped": 3, "why": why}
    why |= {"trashed": 2, "in a junk folder": 1, "already learnt": 2}
    counts = learn(tmp_path, tmp_path / "box", "--subfolders")
    assert counts == {"learnt": 2, "skipped": 7, "why": why}
    assert learn(tmp_path, tmp_path / "box" / ".Junk", label="spam")["learnt"] == 1
    assert nbstream.load(tmp_path / "model").records == 5


def test_a_folder_of_files(tmp_path):
    (folder := tmp_path / "saved").mkdir()
    files = {
        "a.eml": b"\xef\xbb\xbf" + MAILS[0],
        "b.EML.gz": gzip.compress(MAILS[1]),
        "c.eml": MAILS[2].decode().encode("utf-16"),
        "Inbox": mbox(*MAILS[3:5]),
        "Inbox.msf": b"// <!-- <mdb:mork:z v='1.4'/> -->",
        "Trash": mbox(MAILS[5]),
        "Thumbs.db": b"\xd0\xcf\0\0",
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    assert sorted(each.raw for each in messages(str(folder)) if not each.flaw) == sorted(MAILS[:5])
    assert learn(tmp_path, folder)["why"] == {"not mail": 2, "trashed": 1}


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("saved", [bytes, gzip.compress])
def test_an_mbox_in_a_file_or_on_standard_input(tmp_path, saved, end):
    internal = b"Subject: DON'T DELETE THIS MESSAGE -- FOLDER INTERNAL DATA\nX-IMAP: 1 2\n\nx\n"
    deleted = b"X-Status: D\n" + MAILS[3], b"X-Mozilla-Status: 0009\n" + MAILS[4]
    content = saved(mbox(internal, *MAILS[:3], *deleted).replace(b"\n", end))
    (tmp_path / "box").write_bytes(content)
    assert learn(tmp_path, input=content)["learnt"] == 3
    why = {"already learnt": 3, "trashed": 2, "not mail": 1}
    assert learn(tmp_path, tmp_path / "box")["why"] == why


def test_one_message_from_procmail_stays_one(tmp_path):
    raw = MAILS[0] + b"\nFrom here on\nNote: this is body.\n\nFrom 9 to 10:30 we meet.\nBye\n"
    assert learn(tmp_path, input=FROM + raw)["learnt"] == 1
    assert learn(tmp_path, input=mbox(raw.replace(b"\nFrom ", b"\n>From ")))["learnt"] == 0
    assert [each["id"] for each in run("classify", tmp_path / "model", input=FROM + raw)] == ["-"]


def test_empty_input_is_skipped_and_a_cut_gzip_file_is_named(tmp_path):
    assert learn(tmp_path, input=b" \n") == {"learnt": 0, "skipped": 1, "why": {"empty": 1}}
    (tmp_path / "cut.gz").write_bytes(gzip.compress(mbox(*MAILS))[:-20])
    with pytest.raises(nbstream.InputError, match=r"cut\.gz: the gzip file is damaged"):
        learn(tmp_path, tmp_path / "cut.gz")
