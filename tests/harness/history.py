"""Writes windows by the description in docs/store.md, and knows what a query of them must give."""
import gzip
import time
from collections import Counter, namedtuple

from harness import pprof_files

START = 1798167600  # a full hour
Sample = namedtuple("Sample", "millisecond stack labels")
Window = namedtuple("Window", "start end samples has_times")


class History:
    def __init__(self, store):
        self.folder, self.windows, self.serial = store / "v1", [], 0
        self.folder.mkdir(parents=True)

    def add(self, start, seconds, samples, has_times=True, comments=(), parts=1, period=10**7):
        """`start` is in seconds since 1970, and the samples' times are in milliseconds since then."""
        self.windows.append(Window(start, start + seconds, samples, has_times))
        for part in range(parts):
            times = {}
            for sample in sorted(samples[part::parts]):
                times.setdefault(sample[1:], []).append(sample.millisecond * 10**6)
            rows = [(stack, [len(own), len(own) * period], labels,
                     pprof_files.moments(*(b - a for a, b in zip([0, *own], own))) if has_times else b"")
                    for (stack, labels), own in times.items()]
            notes = [f"part {part + 1} of {parts}"] * (parts > 1) + list(comments) * (part == 0)
            self.serial += 1
            name = f"{self.serial:010}_{time.strftime('%Y%m%dT%H%M%S', time.gmtime(start))}.000Z_{seconds}000ms.pb.gz"
            message = pprof_files.message(pprof_files.CPU, rows, notes, start * 10**9, seconds * 10**9, period)
            (self.folder / name).write_bytes(gzip.compress(message))

    def expect(self, since, until, roots=("service",), **where):
        """Physical stacks. The two times are in milliseconds since 1970."""
        stacks = Counter()
        for window in self.windows:
            is_touched = window.end * 1000 > since and window.start * 1000 < until
            for millisecond, stack, labels in window.samples:
                labels = {name: str(value) for name, value, *_ in labels}
                if (since <= window.start * 1000 + millisecond < until if window.has_times else is_touched) and all(
                        labels.get(name) == value for name, value in where.items()):
                    frames = [frame for frame in stack.split(";") if frame[0] != "~"]
                    stacks[(*(labels[root] for root in roots), *frames)] += 1
        return dict(stacks)


def fill(history, chance, count):
    """Minutes of three services. The first quarter has no times, as in the first release."""
    stacks = [";".join(chance.choices(["App.A", "App.B", "~App.Awaiting", "System.C", "D"], k=chance.randrange(6)) +
                       [f"App.Leaf{n % 7}"]) for n in range(40)]
    for minute in range(count):
        def sample():
            service = chance.choice(["shop", "cart", "mail"])
            labels = (("service", service), ("pid", str(len(service) + ord(service[0]) + minute // 50)),
                      ("tenant", chance.choice("xy")), ("size", chance.choice([1, 2]), ""))
            return Sample(chance.randrange(-300, 60300), chance.choice(stacks), labels)

        if minute % 37 != 36:
            history.add(START + 60 * minute, 60, [sample() for _ in range(60)], has_times=minute > count // 4,
                        comments=[f"{minute % 3} lost, 0 truncated, 0 inexact, 0 unnamed"], parts=1 + (minute % 9 == 4))
