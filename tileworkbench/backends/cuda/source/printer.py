"""A kernel in thread IR as a CUDA function, and the shape of its launch."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath

import numpy as np

from ....analysis.flow import carried_args
from ....ir import Block, Loc, Op, OpSpec, Trait, Value, ops, thread_ops
from ....ir.numerics import held_dtype, to_bits
from ....ir.thread_ops import SHARED_BYTES, WARP, block_shape
from ...machine_code import AssemblyLine, LaunchShape
from ..layouts.relations import UNROLLED, made_by
from ..threads.lowering import Threaded
from ..threads.products import INNER_LOOP
from ..threads.tiles import DIVIDED_TOGETHER
from . import output
from .code import ALIASES, Code, Register
from .expressions import c_type, literal, number_in, read_integer, tight
from .memory import Memory
from .names import Names, entry_name
from .prelude import Prelude

_UNROLL = {UNROLLED: "", INNER_LOOP: " 8"}
"""How far NVRTC is to unroll the loops that these rules made. It leaves all others as they are."""
_FILLS_ITS_RESULT = (ops.load_ptr_tko, thread_ops.load_vector, thread_ops.to_words)
"""An arm of a branch may let these write straight to the branch's result."""
Variables = Mapping[OpSpec, Sequence[Value]]
"""The values to whose variables each kind of terminator assigns."""


def launch_shape(function: Threaded) -> LaunchShape:
    team, group = function.team, function.blocks_per_group
    return LaunchShape(team.threads // team.cluster * group, _stride(function) * group, group, team.cluster)


def _stride(function: Threaded) -> int:
    """The shared memory of one tile block."""
    return -(-block_shape(function)[SHARED_BYTES] // 16) * 16


class _Printer:
    def __init__(self, function: Threaded, target: int) -> None:
        self.function, self.shape, self.entry = function, launch_shape(function), entry_name(function.name)
        self.names, self.prelude = Names(self.entry, function), Prelude()
        self.code = code = Code(function, self.names, self.prelude, target)
        self._quoted: tuple[str, int] | None = None
        self._statements: dict[OpSpec, Callable[[Op], None]] = {
            **Memory(code, self.shape.cluster, target).statements,
            ops.get_tile_block_id: lambda op: self._scalars(op, "block_x", "blockIdx.y", "blockIdx.z"),
            ops.get_num_tile_blocks: lambda op: self._scalars(
                op, self._grid_width(), "gridDim.y", "gridDim.z"
            ),
            ops.get_global: self._global,
            ops.constant: self._constants,
            ops.reshape: lambda op: None,  # only for printing, which reads its source
            ops.print_tko: lambda op: output.print_(code, op),
            ops.gdc_wait_tko: lambda op: self._grid_dependency("wait", target),
            ops.gdc_launch_dependents_tko: lambda op: self._grid_dependency("launch_dependents", target),
            thread_ops.assert_each: lambda op: output.assert_each(code, op),
            thread_ops.thread_id: lambda op: self._scalars(op, self._thread()),
            thread_ops.barrier: self._barrier,
            thread_ops.shuffle: self._shuffle,
            thread_ops.concat: self._concat,
            thread_ops.all_of: self._all_of,
            thread_ops.lookup: self._lookup,
            thread_ops.to_words: self._to_words,
            thread_ops.divide_runs: self._divide_runs,
            thread_ops.reciprocals: self._reciprocals,
        }

    def lines(self) -> list[AssemblyLine]:
        code, shape, team = self.code, self.shape, self.function.team
        params = [f"{c_type(param.type.element)} {self.names[param]}" for param in self.function.params]
        block_x, shared = "blockIdx.x" + f" / {shape.cluster}" * (shape.cluster > 1), "all_shared"
        if shape.blocks_per_group > 1:
            params.append("u32 blocks_x")
            block_x = f"blockIdx.x * {shape.blocks_per_group} + threadIdx.x / {team.threads}"
            shared += f" + threadIdx.x / {team.threads} * {_stride(self.function)}"
            code.add(f"// {shape.blocks_per_group} tile blocks of {team.threads} threads share a CUDA block.")
        code.add(f"const u32 block_x = {block_x};")
        if shape.blocks_per_group > 1:
            code.add("if (block_x >= blocks_x) return;")
        if shape.shared_bytes:
            code.add("extern __shared__ __align__(128) char all_shared[];")
            code.add(f"char* const shared = {shared};")
        if shape.cluster > 1:
            self._start_cluster()
        self._block(Block((), self.function.body.ops[:-1]), {})

        cluster = f"__cluster_dims__({shape.cluster}) " * (shape.cluster > 1)
        bounds = f"{shape.threads}{', 1' * team.alone}"
        head = [f'extern "C" __global__ void {cluster}__launch_bounds__({bounds}) {self.entry}(']
        head += [
            f"    {', '.join(params[k : k + 5])}{',' * (k + 5 < len(params))}"
            for k in range(0, len(params), 5)
        ]
        kernel = [
            *(AssemblyLine(text, self.function.loc) for text in (*head, ") {")),
            *code.lines,
            AssemblyLine("}"),
        ]
        return [*map(AssemblyLine, [*self.prelude.lines(line.text for line in kernel), ""]), *kernel]

    def _start_cluster(self) -> None:
        sizes = {op["signal"]: op["size"] for op in self.function.ops if op.spec is thread_ops.await_signal}
        if sizes:
            self.code.add(f"__shared__ u64 signals[{max(sizes) + 1}];")
        for signal, size in sizes.items():
            self.code.add(f"if (threadIdx.x == 0) make_signal(signals + {signal}, {size});")
        self.code.add("cluster_start();")

    def _quote(self, loc: Loc | None) -> None:
        """The line of Python that the next statements come from."""
        if loc and (loc.file, loc.line) != self._quoted:
            self._quoted = loc.file, loc.line
            text = f"// {PurePath(loc.file).name}:{loc.line}  {loc.source().strip()}"
            # A backslash at the end would make the next line a comment too.
            self.code.add("".join(filter(str.isprintable, text)).rstrip("\\ "))

    def _block(self, block: Block, variables: Variables) -> None:
        code = self.code
        for op in block.ops:
            if len(op.results) == 1 and not code.has_variable(op.result):
                continue
            code.op = op
            if not op.spec.has(Trait.TERMINATOR):
                self._quote(op.loc)
            if op.spec in self._statements:
                self._statements[op.spec](op)
            elif op.spec.has(Trait.TERMINATOR):
                self._leave(op, variables)
            elif op.spec is ops.if_:
                self._if(op, variables)
            elif op.spec.has(Trait.LOOP):
                self._loop(op)
            else:
                code.declare(
                    self.names[op.result], op.result, code.computed(op, Register.each(op.result.type.size))
                )

    def _leave(self, op: Op, variables: Variables) -> None:
        code, targets = self.code, variables.get(op.spec, ())
        moves = [(target, x) for target, x in zip(targets, op.operands) if not self.names.same(target, x)]
        # A value that is, or only renames, a variable which is about to change is copied first.
        copies = {x: code.copy(x) for _, x in moves if self._renamed(x) in targets}
        for target, x in moves:
            each = Register.each(x.type.size)
            source = copies[x] + "[i]" * (x.type.size > 1) if x in copies else code.at(x, each)
            code.assign(self.names[target], x.type.size, source)
        if op.spec is not ops.yield_:
            code.add(f"{op.spec.name};")

    def _renamed(self, value: Value) -> Value:
        """The value whose variable stands for `value`."""
        op = self.function.definitions.get(value)
        return self._renamed(op["source"]) if op and op.spec in ALIASES else value

    def _if(self, op: Op, variables: Variables) -> None:
        code, inner = self.code, {**variables, ops.yield_: op.results}
        for result in op.results:
            code.declare(self.names[result], result)
        for region in op.regions:
            made = {x for each in region.ops if each.spec in _FILLS_ITS_RESULT for x in each.results}
            for result, x in zip(op.results, region.terminator.operands):
                if region.terminator.spec is ops.yield_ and x in made and len(self.function.users[x]) == 1:
                    self.names[x] = self.names[result]
        otherwise = op.regions[1]
        has_else = bool(op.results) or otherwise.ops[0].spec is not ops.yield_
        with code.braces(f"if ({code.at(op['condition'])})", "" if has_else else "}"):
            self._block(op.regions[0], inner)
        if has_else:
            with code.braces("} else"):
                self._block(otherwise, inner)

    def _loop(self, op: Op) -> None:
        code, carried = self.code, carried_args(op)
        for arg, x in zip(carried, op["values"]):
            code.declare(self.names[arg], arg, code.at(x, Register.each(x.type.size)))
        if op.spec is ops.loop:
            head = "while (true)"
            for result in op.results:
                code.declare(self.names[result], result)
        else:
            head = self._counting(op)
            for result, arg in zip(op.results, carried):
                self.names[result] = self.names[arg]
        code.add(f"#pragma unroll{_UNROLL.get(made_by(op), ' 1')}")
        with code.braces(head):
            self._block(op.regions[0], {ops.continue_: carried, ops.break_: op.results})
            if code.lines[-1].text.strip() == "continue;":
                code.lines.pop()

    def _counting(self, op: Op) -> str:
        """The head of a counted loop. Where a step could overflow, it counts what is left instead."""
        element, counter = op["lower"].type.element, self.names[op.regions[0].args[0]]
        lower, upper, step = (self.code.at(x) for x in op.operands[:3])
        signedness, type = "unsigned" if op["unsigned"] else "signed", c_type(element)
        before = " < ".join(read_integer(x, element, signedness) for x in (counter, upper))
        stride, end = number_in(step), number_in(upper)
        if stride is None or stride <= 0:
            before += f" && {read_integer(step, element, signedness)} > 0"
        safe = stride == 1 or (
            stride is not None and end is not None and 0 <= end + stride < 1 << element.bits - 1
        )
        advance = (
            f"+= {step}"
            if safe
            else f"= {type}({tight(upper)} - {counter}) > {tight(step)} ? {counter} + {tight(step)} : {upper}"
        )
        return f"for ({type} {counter} = {lower}; {before}; {counter} {advance})"

    def _scalars(self, op: Op, *expressions: str) -> None:
        for result, expression in zip(op.results, expressions):
            if result in self.function.users:
                self.code.declare(self.names[result], result, expression)

    def _grid_width(self) -> str:
        cluster = self.shape.cluster
        return (
            "blocks_x" if self.shape.blocks_per_group > 1 else "gridDim.x" + f" / {cluster}" * (cluster > 1)
        )

    def _thread(self) -> str:
        shape = self.shape
        if shape.cluster > 1:
            return f"blockIdx.x % {shape.cluster} * {shape.threads} + threadIdx.x % {shape.threads}"
        return f"threadIdx.x % {self.function.team.threads}"

    def _barrier(self, op: Op) -> None:
        one_warp = self.function.team.threads <= WARP
        self.code.add(
            "cluster_barrier();"
            if self.shape.cluster > 1
            else "__syncwarp();"
            if one_warp
            else "__syncthreads();"
        )

    def _grid_dependency(self, what: str, target: int) -> None:
        if target >= 90:
            self.code.add(f'asm volatile("griddepcontrol.{what};" ::: "memory");')

    def _global(self, op: Op) -> None:
        element, name = op.result.type.element.pointee, "ptx_global_" + op["name"].encode().hex()
        self.prelude.define(
            name, f"static __device__ {c_type(element)} {name} = {literal(op.get('value', 0), element)};"
        )
        self._scalars(op, f"&{name}")

    def _shuffle(self, op: Op) -> None:
        code, width = self.code, min(self.function.team.threads, WARP)
        x, lane = (code.at(each, Register.each(each.type.size)) for each in op.operands)
        code.declare(self.names[op.result], op.result, f"shuffle({x}, {lane}, {width})")

    def _concat(self, op: Op) -> None:
        code, start = self.code, 0
        code.declare(self.names[op.result], op.result)
        for part in op.operands:
            each = Register.each(part.type.size)
            target = code.at(op.result, each._replace(first=start))
            code.add(f"{code.each(part.type.size)}{target} = {code.at(part, each)};")
            start += part.type.size

    def _all_of(self, op: Op) -> None:
        code, name, count = self.code, self.names[op.result], op["source"].type.size
        code.add(
            f"bool {name} = true; {code.each(count)}{name} &= {code.at(op['source'], Register.each(count))};"
        )

    def _constants(self, op: Op) -> None:
        element = op.result.type.element
        numbers = ", ".join(literal(number, element) for number in op["value"])
        self.code.add(f"const {c_type(element)} {self.names[op.result]}[] = {{{numbers}}};")

    def _lookup(self, op: Op) -> None:
        """The table holds bits, as C++ has no constant for an infinity or a NaN."""
        element, table = op.result.type.element, self.names.fresh("table")
        bits = to_bits(np.array(op["value"], held_dtype(element)), element)
        self.code.add(f"static const u{8 * bits.itemsize} {table}[] = {{{', '.join(map(hex, bits))}}};")
        entry = f"{table}[{self.code.at(op['index'], Register.each(op.result.type.size))}]"
        self.code.declare(self.names[op.result], op.result, f"bit_cast<{c_type(element)}>({entry})")

    def _to_words(self, op: Op) -> None:
        code, source, count = self.code, op["source"], op.result.type.size
        each = Register.each(count, source.type.size // count)
        if op["rounded_to"]:
            floats = (code.at(source, each._replace(first=k)) for k in range(source.type.size // count))
            word = f"{op['rounded_to']}_word({', '.join(floats)})"
        else:
            word = f"word_of({code.array(source)} + {each})"
        code.declare(self.names[op.result], op.result, word)

    def _divide_runs(self, op: Op) -> None:
        code, name, count = self.code, self.names[op.result], op.result.type.size
        lhs, rhs, run = code.array(op["lhs"]), code.array(op["rhs"]), count // op["rhs"].type.size
        code.declare(name, op.result)
        group = min(count, DIVIDED_TOGETHER)
        start, first = (Register.each(count // group, stride) for stride in (group, group // run))
        call = f"divide_runs<{group}, {run}>({name} + {start}, {lhs} + {start}, {rhs} + {first});"
        code.add(code.each(count // group) + call)

    def _reciprocals(self, op: Op) -> None:
        code, name, count = self.code, self.names[op.result], op.result.type.size
        divisors, group = code.array(op["source"]), min(count, DIVIDED_TOGETHER)
        code.declare(name, op.result)
        start = Register.each(count // group, group)
        code.add(f"{code.each(count // group)}reciprocals<{group}>({name} + {start}, {divisors} + {start});")


def print_kernel(function: Threaded, target: int) -> list[AssemblyLine]:
    return _Printer(function, target).lines()
