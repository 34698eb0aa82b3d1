"""Generates, from a seed, a C# program whose calls form a known tree, and judges stacks against that tree.

Node N is the method `Graph.N<N>`. It reaches each child through an edge of some shape, and does the work of a leaf if
it has no children. Each shape says which frames may lie along it, so a stack has one right answer."""
import random
import re
from dataclasses import dataclass, field

from harness import builds

PROMISED_SHARE = 0.998  # in the README
# These give 12,000 samples, and the promise allows 20 wrong ones in 10,000. A dnprof that gets one stack in 2,000 wrong
# fails by chance less than once in a million runs, and one that gets 1 in 250 wrong passes less than once in 1,000.
HZ, CPU_SECONDS, LEAST_SAMPLES = 2999, 4, 10000

FRAME = r"[^;]+"
NOT_A_NODE = r"(?!Graph\.N\d+(?:;|$))[^;]+"
RUNTIME = r"(?:\[(?:libcoreclr\.so|Graph)\]|\[runtime\] [^;]+)"
LIBC = r"\[libc\.so(?:\.6)?\]"  # glibc's or musl's
STUB = r"\[stub\][^;]*"
LIBRARY = r"(?:System|Interop)\.[^;]+"
# What can be entered from any managed frame: stubs, the runtime, its helpers, and the kernel.
HELPER = re.compile(rf"{STUB}|{RUNTIME}|.*_\[k\]|System\.Runtime\..*|System\.Threading\.Thread\..*PollGC.*|"
                    r"__tls_get_addr|\[ld-linux-x86-64\.so\.2\]")
TIMER_HANDLER = r"on_timer(?:;burn|;\[libshapes\.so\])?"  # it calls burn through the PLT, which has no symbol
SIGNAL = re.compile(rf";(?:__restore_rt|{LIBC})(?:;{TIMER_HANDLER}|;{RUNTIME}.*)?(?:;[^;]+_\[k\])*$")
# How any thread but the main one begins, with libc's symbols or without. The main one begins in its program.
THREAD_START = re.compile(rf"(?:_*clone3?|{LIBC})(?:;|$)")
ONLY_ON_MAIN_THREAD = re.compile(r"Graph\.(?!Collect$).*|\[dynamic\] Hop\d+|burn|on_timer|on_signal|raise_signal|"
                                 r"call_back|with_\w+_frame|make_system_calls")


def is_of_another_thread(stack):
    """The graph runs on the main thread, and says nothing of the collector's or the JIT's. Only a stack that shows
    whose it is gets this excuse: one that is cut short, or that has merely lost the graph's frames, does not."""
    return bool(THREAD_START.match(";".join(stack))) and not any(map(ONLY_ON_MAIN_THREAD.fullmatch, stack))


@dataclass
class Shape:
    """In each text, `@` stands for the number of the child, and `#` for that of the parent."""
    call: str
    members: str = ""
    frames: str = ""  # a pattern for what lies between the parent and the child
    first: str = ""   # and for the first of those frames, where a stack ends before the child


def through(*names):
    return {"frames": "".join(f";{name}" for name in names), "first": "|".join(names)}


def native_call(name):
    """A P/Invoke has a frame of its own, and a stub's, unless the JIT has inlined it."""
    return rf"(?:;Graph\.{name})?(?:;{STUB})?;{name}"


IN_HANDLER = {"frames": rf"(?:;{NOT_A_NODE})+;Graph\.N#", "first": FRAME}
EDGES = {
    "direct": Shape("x = N@(x) + 1;"),
    "interface": Shape(
        "foreach (IHop hop in hops@) x = hop.Go(x) + 1;",
        "class Hop@<T> : IHop { [Keep] public int Go(int x) => N@(x) + 1; }"
        "static readonly IHop[] hops@ = { new Hop@<int>(), new Hop@<long>(), new Hop@<string>() };",
        **through(r"Graph\.Hop@<>\.Go")),
    "delegate": Shape("x = to@(x) + 1;", "static readonly Func<int, int> to@ = N@;"),
    "generic": Shape("x = Via@<string>(x) + 1;", "[Keep] static int Via@<T>(int x) => N@(x) + new T[0].Length + 1;",
                     **through(r"Graph\.Via@")),
    "tail call": Shape("x = Tail@(x) + 1;", "[Keep] static int Tail@(int x) => N@(Tiny(x) + x);",
                       r"(?:;Graph\.Tail@)?", r"Graph\.Tail@"),
    "precompiled": Shape(
        "Array.Sort(new[] { \"a\", \"b\" }, compare@);",
        "[Keep] static int Compare@(string a, string b) => N@(a.Length) & 1;"
        "static readonly Comparison<string> compare@ = Compare@;",
        rf"(?:;{LIBRARY})+;Graph\.Compare@", LIBRARY),
    "finally": Shape("try { x = Tiny(x); } finally { try { x = Tiny(x); } finally { x = N@(x) + 1; } }"),
    "catch": Shape("try { Throw(); } catch (InvalidOperationException) { x = N@(x) + 1; }", **IN_HANDLER),
    "filter": Shape("try { Throw(); } catch (Exception) when (N@(x) != 0 | true) { }", **IN_HANDLER),
    "null reference": Shape("try { x += Load(null); } catch (NullReferenceException) { x = N@(x) + 1; }", **IN_HANDLER),
    "stackalloc": Shape("{ int* cells = stackalloc int[8 + (x & 63)]; cells[3] = x; x = N@(cells[3]) + cells[3]; }"),
    "large frame": Shape("{ Large large = default; large.Cells[x & 1023] = x; x = N@(x) + large.Cells[5]; }",
                         first=rf"System\.Buffer\..*|System\.SpanHelpers\..*|_*memset.*|{LIBC}"),
    "long loop": Shape("for (int i = 0; i < 60000; i++) x = i == 59000 ? N@(x) + 1 : x + i;"),
    "callback": Shape(
        "x = call_back(&Back@, x) + 1;", "[UnmanagedCallersOnly] static int Back@(int x) => N@(x) + 1;",
        native_call("call_back") + r";with_aligned_frame;with_sized_frame;Graph\.Back@", r"(?:Graph\.)?call_back"),
    "dynamic": Shape("x = dynamic@(x) + 1;", "static readonly Func<int, int> dynamic@ = Emit(\"Hop@\", \"N@\");",
                     **through(r"\[dynamic\] Hop@")),
}

# `frames` is what a stack in the leaf's work must start with; some samples must be found there.
LEAVES = {
    "arithmetic": Shape("for (int i = 0; i < 30000; i++) x = x * 31 + i;"),
    "short calls": Shape("for (int i = 0; i < 3000; i++) x = Saves(Tiny(x), i, x);", "", r";Graph\.Saves;Graph\.Tiny",
                         r"Graph\.Saves"),
    "dispatch": Shape("for (int i = 0; i < 4000; i++) x = plain[i & 3].Go(x);", "", rf";{STUB}", r"Graph\.Plain<>\.Go"),
    "clock": Shape("for (int i = 0; i < 1500; i++) x += (int)Stopwatch.GetTimestamp();", "",
                   r".*clock_gettime;(?:\[vdso\]|__vdso_clock_gettime|clock_gettime)",
                   rf"{LIBRARY}|SystemNative_GetTimestamp|\[libSystem\.Native\.so\]"),
    "native": Shape("x += burn(30000);", "", native_call("burn"), r"(?:Graph\.)?burn"),
    "system call": Shape("x += make_system_calls();", "", native_call("make_system_calls") + r";.*do_syscall_64_\[k\]",
                         r"(?:Graph\.)?make_system_calls"),
    "signal": Shape("x += raise_signal(0);", "", native_call("raise_signal") + r";.*;on_signal;burn",
                    r"(?:Graph\.)?raise_signal"),
    "signal stack": Shape("x += raise_signal(1);", "", native_call("raise_signal") + r";.*;on_signal;burn",
                          r"(?:Graph\.)?raise_signal"),
    "library": Shape("for (int i = 0; i < 300; i++) x += (x + i).ToString(\"N2\").Length;", "", rf";{LIBRARY}",
                     LIBRARY),
}


@dataclass
class Node:
    number: int
    parent: "Node" = None
    edge: str = ""
    leaf: str = ""
    children: list = field(default_factory=list)

    def fill(self, text):
        return text.replace("@", str(self.number)).replace("#", str(self.parent.number if self.parent else ""))

    def path(self):
        above = self.parent.path() + self.fill(EDGES[self.edge].frames) if self.parent else ""
        return rf"{above};Graph\.N{self.number}"


class CallGraph:
    def __init__(self, seed, is_aot=False):
        chance = random.Random(seed)
        self.is_aot = is_aot
        self.edges = [edge for edge in EDGES if not (is_aot and edge == "dynamic")]
        edges = self.edges * 2 + ["direct"] * 6
        chance.shuffle(edges)
        self.nodes = [Node(0)]
        for edge in edges:
            # An interface edge triples the work below it, so only shallow nodes have children.
            parent = chance.choice([node for node in self.nodes if self.repeats(node) <= 3 and len(node.children) < 3])
            parent.children.append(Node(len(self.nodes), parent, edge))
            self.nodes.append(parent.children[-1])
        leaves = [node for node in self.nodes if not node.children]
        assert len(leaves) >= len(LEAVES)
        chance.shuffle(leaves)
        for index, node in enumerate(leaves):
            node.leaf = list(LEAVES)[index % len(LEAVES)]
        self.patterns = {f"Graph.N{node.number}": self.compile(node) for node in self.nodes}

    def repeats(self, node):
        return (3 if node.edge == "interface" else 1) * self.repeats(node.parent) if node.parent else 1

    def assembly(self):
        members = []
        for node in self.nodes:
            body = [child.fill(EDGES[child.edge].call) for child in node.children] or [LEAVES[node.leaf].call]
            members.append(f"[Keep] static int N{node.number}(int x) {{ {' '.join(body)} return x; }}")
            members.append(node.fill(EDGES[node.edge].members) if node.parent else "")
        keep = "[MethodImpl(MethodImplOptions.NoInlining)]"
        source = (builds.SOURCES / "Graph.cs").read_text().replace("// NODES", "\n".join(members))
        return builds.csharp("Graph", source.replace("[Keep]", keep))

    @staticmethod
    def environment():
        return {"LD_LIBRARY_PATH": str(builds.native("shapes.c", "libshapes.so", "-shared", "-fPIC").parent)}

    def compile(self, node):
        """Patterns for the stack down to the node, and for the first frame that may follow it."""
        own = [child.fill(EDGES[child.edge].first) for child in node.children]
        own += [r"Graph\.Tiny"] * (node.leaf == "short calls" or any(c.edge == "finally" for c in node.children))
        own += [LEAVES[node.leaf].first] if node.leaf else []
        in_own_handler = any(EDGES[child.edge].first == FRAME for child in node.children)
        again = node.fill(rf"(?:(?:;{NOT_A_NODE})+;Graph\.N@)?") if in_own_handler else ""
        start = rf"(?!\[truncated\]){NOT_A_NODE}(?:;{NOT_A_NODE})*;Graph\.Main"
        return re.compile(start + node.path() + again), re.compile("|".join(filter(None, own)) or "(?!)")

    def is_exact(self, stack):
        if stack[0] == "[truncated]":
            return False
        stack = stack[:-1] if stack[-1].startswith("[wait] ") else stack
        # A signal can interrupt any instruction. What it interrupted must be exact by itself.
        before, main, rest = ";".join(stack).partition(";Graph.Main")
        stack = (before + main + SIGNAL.sub("", rest)).split(";")
        if "on_timer" in stack and not set(stack) & {"raise_signal"}:
            return False
        deepest = max((index for index, frame in enumerate(stack) if frame in self.patterns), default=None)
        if deepest is None:  # Main does next to nothing by itself, so the stack has lost its nodes
            return False
        path, first = self.patterns[stack[deepest]]
        rest = stack[deepest + 1:]
        return bool(path.fullmatch(";".join(stack[:deepest + 1])) and
                    (not rest or first.fullmatch(rest[0]) or HELPER.fullmatch(rest[0])))

    def assert_promise_holds(self, profile):
        """Returns the figures, as text."""
        judged = profile.without(is_of_another_thread)
        assert judged.total >= LEAST_SAMPLES, profile.messages
        return f"{judged.assert_share(self.is_exact, PROMISED_SHARE):.2%} of {judged.total} stacks exact"

    def shapes_not_seen(self, profile):
        """The shapes that no sample was in, and of which the profile therefore proves nothing."""
        seen = {node.edge for node in self.nodes if profile.under(f"Graph.N{node.number}")}
        seen |= {node.leaf for node in self.nodes
                 if node.leaf and profile.matching(rf"Graph\.N{node.number}{LEAVES[node.leaf].frames}(?:;|$)")}
        seen |= {"dispatch"} if self.is_aot else set()  # whose code for that is the runtime's own, and no stub
        return ({*self.edges, *LEAVES} - seen) | (set() if profile.under("on_timer", "burn") else {"timer signal"})
