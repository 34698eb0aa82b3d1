"""Programs with inlined methods: Inlined.cs, and generated ones whose calls form a known tree."""
import random
import re

from harness import builds, profiles

WITH_TREES = {"DOTNET_RichDebugInfo": "1"}
UNTIERED = {"DOTNET_TieredCompilation": "0"}
# Code is optimised after a few calls, with what the JIT has learnt of delegates and virtual calls.
EAGER = {"DOTNET_TC_CallCountingDelayMs": "0"}
SOURCE = (builds.SOURCES / "Inlined.cs").read_text()
SEVENTY = ("Inlined.Run", "Inlined.Wrapper", "Inlined.Loops", "Inlined.Middle", "Inlined.Seventy")
THIRTY = ("Inlined.Run", "Inlined.Wrapper", "Inlined.Loops", "Inlined.Generic<>.Thirty")


def at(method, mark):
    line = SOURCE[:SOURCE.index(f"// {mark}\n")].count("\n") + 1
    return f"{method} (Inlined.cs:{line})"


def assembly():
    return builds.csharp("Inlined", debug="embedded")


def start(targets, version, *arguments, env=WITH_TREES):
    return targets.start(builds.dotnet(version), assembly(), *arguments, env={**UNTIERED, **env})


def sample(target, *options, cpu_seconds=0.5, hz=4999):
    process = profiles.begin(target, "--perf-map", "never", *options, seconds=600, hz=hz)
    profiles.wait_for_sampling(process)
    profiles.wait_for_turns(process, 2)
    target.wait_for_work(cpu_seconds)
    return profiles.interrupt(process)


def assert_loops_read_right(result):
    """Gives the figures, as text."""
    total = result.under("Inlined.Loops")
    seventy, thirty = (100 * result.under(*chain) / total for chain in (SEVENTY, THIRTY))
    assert total > 1000 and abs(seventy - 70) <= 5 and abs(thirty - 30) <= 5, result.stacks
    assert result.under("Inlined.Seventy") == result.under(*SEVENTY)
    assert result.under(THIRTY[-1]) == result.under(*THIRTY)
    return f"{seventy:.1f} and {thirty:.1f}"


class InlinedCalls:
    """Each method is alone in its class, has one caller, and shares its own name with many others. Most are inlined,
    and calls stand beside small inlined methods, whose statements the JIT mixes up with theirs."""
    NAMES = ["Run", "Get", "Add", "Read", "Write", "Find", "Open", "Next"]
    INLINED = "[MethodImpl(MethodImplOptions.AggressiveInlining)]"
    PHYSICAL = "[MethodImpl(MethodImplOptions.NoInlining)]"
    STATEMENTS = ["x = {call}(x);", "x += {call}(x);", "{keep}({call}(x));", "x = {call}({box}(x).Value);",
                  "x = {call}({bump}(x));", "x = {bump}({call}(x));", "if ({call}(x) == 1) x++;",
                  "for (int i = 0; i < 2; i++) x ^= {call}(x);", "x = {bump}(x) + {call}(x);",
                  "{{ long t = {call}(x); {keep}(t); }}"]
    EXPRESSIONS = ["{call}(x)", "{call}({bump}(x))", "{call}({box}(x).Value)", "(x != 1 ? {call}(x) : 0)"]

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.classes, self.callers, self.physical = [], {}, set()
        call = self.add_method(None, 0, is_inlined=False)
        self.source = "\n".join([
            "using System; using System.Runtime.CompilerServices;",
            "interface IStep { long Step(long x); }", *self.classes,
            "static class Program { public static long Total; static void Main() {",
            f'for (long i = 0;; i++) {{ Total += {call}(i); if (i == 3000) Console.WriteLine("ready"); }} }} }}'])

    def add_class(self, caller):
        name = f"C{len(self.callers)}"
        self.callers[name] = caller
        return name

    def add_decoy(self, kind, caller):
        name, method = self.add_class(caller), self.chance.choice(self.NAMES)
        members = {"keep": f"public static void {method}(long x) {{ Program.Total += x; }}",
                   "bump": f"public static long {method}(long x) {{ Program.Total++; return x + 1; }}",
                   "box": f"public {name}(long x) {{ Value = x; Program.Total++; }} public long Value;"}
        self.classes.append(f"class {name} {{ {self.INLINED} {members[kind]} }}")
        return f"new {name}" if kind == "box" else f"{name}.{method}"

    def fill(self, forms, caller, depth):
        form = self.chance.choice(forms)
        parts = {kind: self.add_decoy(kind, caller) for kind in re.findall("{(keep|bump|box)}", form)}
        return form.format(call=self.add_method(caller, depth + 1, self.chance.random() < 0.7), **parts)

    def add_method(self, caller, depth, is_inlined):
        """Gives what calls it."""
        name, method = self.add_class(caller), self.chance.choice(self.NAMES)
        count = 3 if depth < 2 else self.chance.choice([1, 1, 2, 2])
        if depth > self.chance.randint(3, 6):
            is_inlined, body = False, "for (int i = 0; i < 40; i++) x = x * 31 + i; return x;"
        elif self.chance.random() < 0.4:  # the last addition leaves no tail call
            body = f"return {' + '.join(self.fill(self.EXPRESSIONS, name, depth) for _ in range(count))} + 1;"
        else:
            body = " ".join(self.fill(self.STATEMENTS, name, depth) for _ in range(count)) + " return x + 1;"
        if not is_inlined:
            self.physical.add(name)
        mark = self.INLINED if is_inlined else self.PHYSICAL
        head, members, call = self.chance.choice([
            *[("", f"{mark} public static long {method}(long x)", method)] * 4,
            ("", f"{mark} public static long {method}<T>(long x)", f"{method}<int>"),
            ("", f"public static {name} It = new(); {mark} public long {method}(long x)", f"It.{method}"),
            (": IStep", f"public static IStep It = new {name}(); {mark} long IStep.Step(long x)", "It.Step"),
            ("", f"public static Func<long, long> It = new {name}().{method}; {mark} long {method}(long x)", "It")])
        self.classes.append(f"class {name} {head} {{ {members} {{ {body} }} }}")
        return f"{name}.{call}"

    def start(self, targets, version, env):
        return targets.start(builds.dotnet(version), builds.csharp("InlinedCalls", self.source),
                             env={**WITH_TREES, **env})

    def path_to(self, name):
        return [*self.path_to(self.callers[name]), name] if name else []

    def judge(self, result):
        """The share of the stacks that have a frame too many or lack a physical one, the share of the inlined frames
        that are shown, and the worst stacks."""
        total = wanted = shown = 0
        wrong = []
        for stack, count in result.stacks.items():
            found = [match[1] for frame in stack if (match := re.match(r"(C\d+)\.", frame))]
            if not found or "Program.Main" not in stack:
                continue
            path = self.path_to(found[-1])
            total += count
            wanted += count * len(set(path) - self.physical)
            shown += count * len(set(path) & set(found) - self.physical)
            if found != [name for name in path if name in found or name in self.physical]:
                wrong.append((count, " ".join(found), " ".join(path)))
        assert total > 1000
        return sum(row[0] for row in wrong) / total, shown / wanted, sorted(wrong, reverse=True)[:10]

    def assert_none_is_wrong(self, result):
        """Gives the figures, as text."""
        wrong, shown, worst = self.judge(result)
        assert wrong <= 0.002 and shown >= 0.65, (wrong, shown, worst)
        return f"{wrong:.2%} of the stacks wrong, {shown:.1%} of the inlined frames shown"
