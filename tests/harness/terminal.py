"""Runs dnprof as somebody at a terminal does, and follows the commands that it suggests."""
import contextlib
import os
import pty
import re
import shlex

from harness import profiles


class Screen:
    def __init__(self, folder, *arguments, status=0, **how):
        self.folder = folder
        ours, theirs = pty.openpty()
        process = profiles.start(*arguments, cwd=folder, stdout=theirs, stderr=theirs, **how)
        os.close(theirs)
        printed = b""
        with open(ours, "rb", buffering=0) as screen, contextlib.suppress(OSError):  # once the other end is closed
            while part := screen.read(65536):
                printed += part
        lines = re.sub("\x1b\\[K", "", printed.decode()).split("\r\n")
        self.text = "\n".join(line.rpartition("\r")[2] for line in lines)
        assert profiles.wait(process)[0] == status, self.text
        self.findings = re.findall(r"^ +\d+\. (.*)\n +\$ (.*)$", self.text, re.M)

    def finding(self, pattern):
        """The sentence, and its command."""
        found = [finding for finding in self.findings if re.search(pattern, finding[0])]
        assert len(found) == 1, self.text
        return found[0]

    def follow(self, pattern, *options):
        words = shlex.split(self.finding(pattern)[1].removeprefix("sudo "))
        assert words[0] == "dnprof"
        return Screen(self.folder, *words[1:], *options)

    def rows(self, title):
        """Of the first table whose title has those words."""
        table = re.search(rf"\n\n.*{re.escape(title)}.*\n((?: .*\n)+)", self.text, re.M)
        assert table, self.text
        return [" ".join(row.split()) for row in table[1].splitlines() if re.search(r"\d", row)
                and not re.match(r" +\d+% (from|held by) ", row)]
