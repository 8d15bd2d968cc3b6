"""The recipe in docs/mail-server.md, with private instances of Postfix and Dovecot on loopback."""

import contextlib
import imaplib
import os
import re
import shlex
import smtplib
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from deployment import until
from mails import Served, gtube, need, newsletter, train, typical

from nbstream_spam.filter import Filter
from nbstream_spam.message import GTUBE

PAGE = (Path(__file__).parents[3] / "docs" / "mail-server.md").read_text()
FILES = dict(re.findall(r"^`(/\S+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))
UNIT = "/etc/systemd/system/nbstream-spam.service"
VMAIL = 65534

# The working server that the recipe assumes. It has no way to send mail on, or to look up a name.
POSTFIX = """
compatibility_level = 3.6
queue_directory = {root}/var/spool/postfix
data_directory = {root}/postfix-data
maillog_file_prefixes = {root}
maillog_file = {root}/postfix.log
myhostname = mx.example
mydestination =
mynetworks = 127.0.0.1
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
smtpd_peername_lookup = no
smtp_dns_support_level = disabled
alias_maps =
default_transport = error
relay_transport = error
virtual_mailbox_domains = here.example
"""
SERVICES = """
127.0.0.1:{smtp} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
proxymap unix - - n - - proxymap
error unix - - n - - error
retry unix - - n - - error
lmtp unix - - n - - lmtp
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""
DOVECOT = """
base_dir = {root}/run/dovecot
state_dir = {root}/dovecot-state
log_path = {root}/dovecot.log
protocols = imap lmtp
listen = 127.0.0.1
ssl = no
mail_location = maildir:~/Maildir
passdb {{
  driver = static
  args = password=test
}}
userdb {{
  driver = static
  args = uid={vmail} gid={vmail} home={root}/vmail/%n
}}
namespace inbox {{
  inbox = yes
  mailbox Trash {{
    auto = create
  }}
}}
service imap-login {{
  inet_listener imap {{
    port = {imap}
  }}
}}
!include conf.d/*.conf
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Server:
    def __init__(self, root, stack):
        self.root, self.smtp, self.imap = root, free_port(), free_port()
        self._write_files()
        dovecot, postfix = root / "etc/dovecot/dovecot.conf", root / "etc/postfix"
        subprocess.run(["sievec", "-c", dovecot, root / "etc/dovecot/nbstream-spam"], check=True)
        subprocess.run(["postfix", "-c", postfix, "start"], check=True)
        stack.callback(subprocess.run, ["postfix", "-c", postfix, "stop"])
        stack.callback(stack.enter_context(subprocess.Popen(["dovecot", "-Fc", dovecot])).terminate)

        start = re.search("ExecStart=(.*)", (root / UNIT[1:]).read_text())[1]
        _, command, state, option, path = shlex.split(start)
        assert (command, option) == ("serve", "--socket")
        train(Filter(Path(state)))
        systemd = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        systemd.bind(str(root / "notify"))
        systemd.settimeout(60)
        told = {**os.environ, "NOTIFY_SOCKET": str(root / "notify")}
        self.daemon = stack.enter_context(Served(state, path, group=VMAIL, env=told))
        assert systemd.recv(100) == b"READY=1"
        until(lambda: is_listening(self.smtp) and is_listening(self.imap))

    def _write_files(self):
        root = self.root
        files = {
            path: re.sub(r"(?<![\w/])/(etc|var|run)/", rf"{root}/\1/", text)
            for path, text in FILES.items()
        }
        files["/etc/postfix/main.cf"] += POSTFIX.format(root=root)
        files["/etc/postfix/master.cf"] = SERVICES.format(smtp=self.smtp)
        files["/etc/dovecot/dovecot.conf"] = DOVECOT.format(root=root, imap=self.imap, vmail=VMAIL)
        for path, text in files.items():
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            (root / path[1:]).write_text(text)
            os.utime(root / path[1:], (0, 0))  # Postfix waits for a file that has just changed.
        for folder in "var/spool/postfix", "var/lib/nbstream-spam", "run/nbstream-spam", "vmail":
            (root / folder).mkdir(parents=True)
        root.chmod(0o755)
        (root / "etc/dovecot/nbstream-spam/ask").chmod(0o755)
        os.chown(root / "vmail", VMAIL, VMAIL)

    def _login(self, user):
        client = imaplib.IMAP4("127.0.0.1", self.imap, timeout=120)
        client.login(f"{user}@here.example", "test")
        return client

    def deliver(self, raw, user):
        """The folder that it arrives in, and the message as it is there."""
        with self._login(user) as client:

            def counts():
                return {(box, client.select(box)[1][0]) for box in ("INBOX", "Junk")}

            before = counts()
            with smtplib.SMTP("127.0.0.1", self.smtp, "client.example") as smtp:
                smtp.sendmail("", f"{user}@here.example", raw.replace(b"\n", b"\r\n"))
            ((box, _),) = until(lambda: counts() - before)
            client.select(box)
            return box, client.fetch("*", "BODY[]")[1][0][1]

    def move_latest(self, user, source, target):
        with self._login(user) as client:
            client.select(source)
            assert client.uid("MOVE", "*", target)[0] == "OK"


@pytest.fixture
def server():
    need("postfix", "dovecot", "sievec", "spamc")
    if os.geteuid():
        pytest.skip("only root can start Postfix")
    with tempfile.TemporaryDirectory() as root, contextlib.ExitStack() as stack:
        yield Server(Path(root), stack)
        for log in Path(root).glob("*.log"):
            print(log.read_text())


def test_mail_is_filed_and_moves_teach_the_filter(server):
    box, arrived = server.deliver(b"X-Spam-Flag: YES\n" + typical("ham", 1000), "ann")
    assert box == "INBOX"
    assert b"X-Spam-Status: No" in arrived
    assert b"X-Spam-Flag" not in arrived
    assert server.deliver(typical("spam", 1000), "ann")[0] == "Junk"
    assert server.deliver(gtube(), "ann")[0] == "Junk"

    assert server.deliver(newsletter(1), "ann")[0] == "INBOX"
    server.move_latest("ann", "INBOX", "Junk")
    assert server.deliver(newsletter(2), "ann")[0] == "Junk"
    assert server.deliver(newsletter(2), "bob")[0] == "INBOX"
    server.move_latest("ann", "Junk", "Trash")
    assert server.deliver(newsletter(3), "ann")[0] == "Junk"
    server.move_latest("ann", "Junk", "INBOX")
    assert server.deliver(newsletter(4), "ann")[0] == "INBOX"
    assert "Error" not in (server.root / "dovecot.log").read_text()

    server.daemon.process.kill()
    server.daemon.process.wait()
    box, arrived = server.deliver(gtube(), "bob")
    assert box == "INBOX"
    assert b"X-Spam" not in arrived
    assert arrived.endswith(GTUBE + b"\r\n")


def test_systemd_accepts_the_unit(tmp_path):
    if not Path("/usr/bin/systemd-analyze").exists():
        pytest.skip("systemd is not installed")
    unit = tmp_path / Path(UNIT).name
    unit.write_text(FILES[UNIT].replace("/opt/nbstream/bin/nbstream-spam", "/bin/true"))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, unit.name in done.stderr) == (0, False)
