"""Builds pprof files from the description in docs/views.md."""
import gzip

START = 1798168200 * 10**9
CPU = ["samples/count", "cpu/nanoseconds"]


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def protobuf(*fields):
    return b"".join(varint(key << 3 | 2) + varint(len(value)) + value if isinstance(value, bytes)
                    else varint(key << 3) + varint(value % 2**64) for key, value in fields)


def moments(*steps):
    return protobuf((1000, protobuf((1, b"".join(varint(step << 1 ^ step >> 63) for step in steps)))))


def message(types, samples, comments=(), start=START, length=2 * 10**9, period=10**7):
    """A sample is a folded stack, its values, its labels as (name, text) or (name, number, unit), and more fields.
    A frame behind `~` is an awaiting one."""
    strings = {"": 0}

    def text(string):
        return strings.setdefault(string, len(strings))

    def value_type(name):
        return protobuf(*zip((1, 2), map(text, name.split("/"))))

    def label(name, value, unit=None):
        return protobuf((1, text(name)), *([(2, text(value))] if unit is None else [(3, value), (4, text(unit))]))

    def locations(stack):
        own, awaiting, gap = [], [], 0
        for name in stack.split(";"):
            if name.startswith("~"):
                awaiting += [(1, text(name[1:])), (2, gap)]
                gap = 0
            else:
                own.insert(0, (1, text(name)))
                gap += 1
        return own + ([(1001, protobuf(*awaiting))] if awaiting else [])

    names = sorted({name.removeprefix("~") for stack, *_ in samples for name in stack.split(";")})
    fields = [*((1, value_type(name)) for name in types),
              *((2, protobuf(*locations(stack), *((2, value) for value in values),
                             *((3, label(*one)) for one in labels)) + b"".join(more))
                for stack, values, labels, *more in samples),
              *((4, protobuf((1, text(name)), (4, protobuf((1, text(name)))))) for name in names),
              *((5, protobuf((1, text(name)), (2, text(name)))) for name in names),
              (9, start), (10, length), (11, value_type(CPU[1])), (12, period), *((13, text(c)) for c in comments)]
    return protobuf(*fields, *((6, string.encode()) for string in strings))


def pprof(path, *content, **more):
    path.write_bytes(gzip.compress(message(*content, **more)))
    return path


TYPES = {"cpu": CPU, "wall": ["samples/count", "wall/nanoseconds"], "await": ["samples/count", "await/nanoseconds"],
         "lock": ["samples/count", "lock/nanoseconds"], "exception": ["samples/count", "exceptions/count"],
         "gc": ["collections/count", "gc_pause/nanoseconds"], "alloc": ["samples/count", "alloc_space/bytes"],
         "calls": ["samples/count", "calls/count"], "heap": ["inuse_objects/count", "inuse_space/bytes"]}


def steady(stack, count, start=0, end=2000, **labels):
    """A row for timed(): that many samples, spread evenly over those milliseconds."""
    return stack, [start + (end - start) * index / count for index in range(count)], labels


def timed(path, kind, rows, comments=(), amount=None):
    """A profile of pid 7 over two seconds, in which a sample is worth 10 ms, or else `amount`."""
    def sample(stack, times, labels):
        times = [round(10**6 * time) for time in times]
        worth = amount or (1 if TYPES[kind][1].endswith("/count") else 10**7)
        return (stack, [len(times), len(times) * worth], {"pid": "7", **labels}.items(),
                moments(*(time - before for before, time in zip([0, *times], times))))

    return pprof(path, TYPES[kind], [sample(*row) for row in rows], comments=comments)
