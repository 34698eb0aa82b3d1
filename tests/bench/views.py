"""Converts large profiles to every format, and draws their pages."""
import random
import sys
import tempfile
from pathlib import Path

from measure import conclude, report, run

from harness import profiles
from harness.browser import Page, chromium


def write_stacks(path, count):
    """Each branches off an earlier stack in its last third, and is about 40 frames deep, of 20,000 methods."""
    chance = random.Random(1)
    names = [f"Contoso.Part{n % 97}.Type{n // 10}.Method{n}" for n in range(20000)]
    stacks = {tuple(chance.choices(names, k=40)): None}
    recent = list(stacks)
    while len(stacks) < count:
        stack = chance.choice(recent)[:chance.choice([chance.randint(1, 40), *[chance.randint(27, 40)] * 9])]
        stack += tuple(chance.choices(names, k=max(1, chance.randint(30, 50) - len(stack))))
        stacks[stack] = None
        recent.append(stack)
    with open(path, "w") as out:
        out.writelines(f"{line} {chance.randint(1, 20)}\n" for line in sorted(map(";".join, stacks)))


def main():
    with tempfile.TemporaryDirectory() as name, chromium() as browser:
        folder, seconds = Path(name), {}
        for count in (100_000, 1_000_000):
            write_stacks(folder / "in", count)
            print(f"{count:,} distinct stacks: {(folder / 'in').stat().st_size >> 20} MB of folded text")
            for kind in ("folded", "pprof", "text", "html"):
                seconds[kind, count] = min(run([profiles.RELEASE, "report", folder / "in", "--format", kind, "-o",
                                                folder / "out.html" if kind == "html" else "/dev/null"]).seconds
                                           for _ in range(2))
            page = Page(browser, folder / "out.html")
            seconds["page", count] = page.run("performance.getEntriesByName('drawn')[0].startTime") / 1000
        for kind in ("folded", "pprof", "text", "html", "page"):
            report("Drawing the page" if kind == "page" else f"100,000 stacks to {kind}", seconds[kind, 100_000], 1,
                   "s")
            report("  ten times as many", seconds[kind, 1_000_000] / seconds[kind, 100_000], 15, "x")
    return conclude()


if __name__ == "__main__":
    sys.exit(main())
