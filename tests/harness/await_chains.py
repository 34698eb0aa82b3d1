"""Generates a C# program whose await chains are known, from a seed. Each chain ends in a method of its own, which burns
CPU after a real suspension, so the physical stack tells which chain a sample must have."""
import os
import random

from harness import awaits, builds

SEED = int(os.environ.get("DNPROF_SEED", "1"))
CHAINS = 24
POOLED = "[AsyncMethodBuilder(typeof(PoolingAsyncValueTaskMethodBuilder<>))] "
# A method's declaration, its last statement, and an expression that makes a Task<int> of a call.
METHODS = {
    "task": ("static async Task<int> {name}(int x)", "return y;", "{name}(x)"),
    "value": ("static async ValueTask<int> {name}(int x)", "return y;", "{name}(x).AsTask()"),
    "pooled": (POOLED + "static async ValueTask<int> {name}(int x)", "return y;", "{name}(x).AsTask()"),
    "generic": ("static async Task<int> {name}<T>(T x)", "return y;", '{name}("" + x)'),
    "large": ("static async Task<(decimal, decimal, decimal, int)> {name}(int x)", "return (0, 0, 0, y);", None),
    "iterator": ("static async IAsyncEnumerable<int> {name}(int x)", "yield return y;", None),
}
# Ways to await a Task<int>.
AWAITS = [
    "y = await {task};",
    "y = await {task}.ConfigureAwait(false);",
    "y = await Task.Run(() => {task});",
    "y = (await Task.WhenAll({task}, Task.FromResult(1)))[0];",
    "y = await await Task.WhenAny({task}, new TaskCompletionSource<int>().Task);",
    "y = await {task}.WaitAsync(TimeSpan.FromHours(1));",
    "y = await {task}.ContinueWith(done => done.Result);",
    "var shared = {task}; _ = shared.ContinueWith(_ => 0); y = await shared;",
    "try {{ y = await {task}; }} finally {{ GC.KeepAlive(null); }}",
]
PROGRAM = """
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

static class Chains
{{
    static object sink;
    static readonly CountdownEvent firstRounds = new CountdownEvent({count});

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Burn(int x)
    {{
        sink = new byte[20000];
        for (int i = 0; i < 300000; i++) x = x * 31 + (x >> 7) + i;
        return x;
    }}

{methods}

    static void Main()
    {{
        {starts}
        firstRounds.Wait(); // until then types are loaded, and a chain may have one that dnprof has not seen
        Console.WriteLine("ready");
        Console.ReadLine();
    }}
}}
"""


class AwaitChains:
    def __init__(self, seed=SEED):
        self.random = random.Random(seed)
        self.methods, self.chains = [], {}
        for index in range(CHAINS):
            names = [f"C{index}_{level}" for level in range(self.random.randint(2, 12))]
            self.chains[f"Chains.{names[-1]}"] = [f"Chains.{name}" for name in [f"Loop{index}", *names]]
            body = "await Task.Delay(2); y = Burn(x);"
            for name in reversed(names):
                body = self.add_method(name, body)
            self.methods.append(f"static async void Loop{index}(int x) {{ for (int y = 0, round = 0; ; x += y)"
                                f" {{ {body} if (round++ == 0) firstRounds.Signal(); }} }}")

    def add_method(self, name, body):
        """Gives the statements by which its caller awaits it."""
        kind = self.random.choice(list(METHODS))
        declaration, ending, task = METHODS[kind]
        if kind == "generic":
            declaration, body = declaration.replace("T x", "T t"), "int x = t.GetHashCode(); " + body
        self.methods.append(f"[MethodImpl(MethodImplOptions.NoInlining)] {declaration.format(name=name)}"
                            f" {{ int y = 0; {body} {ending} }}")
        if kind == "iterator":
            return f"await foreach (int item in {name}(x)) y = item;"
        if kind == "large":
            return f"y = (await {name}(x)).Item4;"
        if kind in ("value", "pooled") and self.random.random() < 0.7:
            return f"y = await {name}(x);"
        return self.random.choice(AWAITS).format(task=task.format(name=name))

    def assembly(self, is_runtime_async=False):
        source = PROGRAM.format(methods="\n".join(f"    {method}" for method in self.methods), count=CHAINS,
                                starts=" ".join(f"Loop{index}(1);" for index in range(CHAINS)))
        if is_runtime_async:
            return builds.csharp("Chains", source, against="11", flags=awaits.RUNTIME_ASYNC)
        return builds.csharp("Chains", source)

    def assert_promise_holds(self, stacks, least_samples=2000):
        """For logical stacks. Gives the figures, as text."""
        known = {name for chain in self.chains.values() for name in chain}
        right = wrong = total = 0
        faults, seen = [], set()
        for stack, count in stacks.items():
            found = [frame for frame in stack if frame in known]
            if "Chains.Burn" not in stack:
                continue
            wanted = self.chains[found[-1]]
            seen.add(found[-1])
            total += count
            right += count * (found == wanted)
            wrong += count * (found != wanted[-len(found):])
            faults += [(count, stack)] * (found != wanted)
        report = "\n".join(f"{count} {';'.join(stack)}" for count, stack in sorted(faults, reverse=True)[:20])
        assert total >= least_samples and seen == set(self.chains), total
        assert right / total >= awaits.RIGHT_SHARE and wrong / total <= awaits.WRONG_SHARE, f"of {total}:\n{report}"
        return f"{right / total:.2%} of {total} chains right, {wrong} wrong"
