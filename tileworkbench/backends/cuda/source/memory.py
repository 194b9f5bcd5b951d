"""The statements that touch global or shared memory, and those of tensor cores."""

from collections.abc import Callable

from ....ir import Op, OpSpec, Trait, Value, ops, thread_ops
from ....ir.thread_ops import ANY_SKEW
from ....ir.types import bytes_of
from .code import Code, Register
from .expressions import c_type, tight

_SCOPES = {"tl_blk": "cta", "device": "gpu", "sys": "sys"}
_ATOMICS = {
    **{"and": "and.b", "or": "or.b", "xor": "xor.b", "xchg": "exch.b", "add": "add.u"},
    **{"max": "max.s", "min": "min.s", "umax": "max.u", "umin": "min.u"},
}
_INNER = {"f16": 16, "bf16": 16, "tf32": 8, "s8": 32, "u8": 32}


class Memory:
    """`cluster` counts the CUDA blocks that work on one tile block. Each has its own shared memory."""

    def __init__(self, code: Code, cluster: int, target: int) -> None:
        self.code, self.cluster, self.target = code, cluster, target
        self.statements: dict[OpSpec, Callable[[Op], None]] = {
            **dict.fromkeys(
                (ops.load_ptr_tko, ops.store_ptr_tko, ops.atomic_rmw_tko, ops.atomic_cas_tko),
                self._by_element,
            ),
            thread_ops.load_vector: self._load_vector,
            thread_ops.store_vector: self._store_vector,
            thread_ops.store_runs: self._store_runs,
            thread_ops.prefetch: self._prefetch,
            thread_ops.shared_store: self._shared_store,
            thread_ops.await_signal: lambda op: code.add(f"await_signal(signals + {op['signal']});"),
            thread_ops.shared_load: self._shared_load,
            thread_ops.copy_async: self._copy_async,
            thread_ops.commit_copies: lambda op: code.add(
                'asm volatile("cp.async.commit_group;" ::: "memory");'
            ),
            thread_ops.await_copies: lambda op: code.add(
                f'asm volatile("cp.async.wait_group {op["pending"]};" ::: "memory");'
            ),
            thread_ops.load_matrices: self._load_matrices,
            thread_ops.mma_fragments: self._mma_fragments,
        }

    def _for_each(self, op: Op, statement: str) -> None:
        """A statement for each address of an op, under its mask."""
        count = op.operands[0].type.size
        condition = f"if ({self._at(op, 'mask')}) " if op.get("mask") else ""
        self.code.add(f"{self.code.each(count)}{condition}{statement}")

    def _at(self, op: Op, name: str) -> str:
        return self.code.at(op[name], Register.each(op[name].type.size))

    def _run(self, op: Op, array: str, value: Value) -> tuple[int, str]:
        """How many registers go with each address, and a pointer to those of address i."""
        count = op.operands[0].type.size
        run = value.type.size // count
        return run, array if count == 1 else f"{array} + {Register.each(count, run)}"

    def _result(self, op: Op) -> str:
        padding = op.get("padding") or op.get("expected")
        initial = self.code.at(padding, Register.each(padding.type.size)) if padding else None
        type = c_type(op.result.type.element)
        self.code.declare(
            self.code.names[op.result],
            op.result,
            initial or (f"bit_cast<{type}>(Bits<sizeof({type})>::type(0))" if op.get("mask") else None),
        )
        return self.code.array(op.result)

    def _by_element(self, op: Op) -> None:
        code, pointer = self.code, self._at(op, "pointers")
        kept = op.spec.has(Trait.READS) and (op["order"] == "weak" or op.result in code.function.users)
        if kept:
            self._result(op)
        target = f"{code.at(op.result, Register.each(op.result.type.size))} = " if kept else ""
        if op["order"] == "weak":
            if kept:
                statement = f"{target}load_last({pointer});" if op["hints"] else f"{target}*{tight(pointer)};"
            else:
                value = self._at(op, "value")
                statement = (
                    f"store_last({pointer}, {value});" if op["hints"] else f"*{tight(pointer)} = {value};"
                )
            self._for_each(op, statement)
            return
        if op["pointers"].type.size == 1:
            self._for_each(op, f"{target}{self._atomic(op, pointer, op['order'])};")
            return
        # One fence serves all of a thread's elements.
        fence = f'asm volatile("fence.acq_rel.{_SCOPES[op["scope"]]};" ::: "memory");'
        if op["order"] in ("release", "acq_rel"):
            code.add(fence)
        self._for_each(op, f"{target}{self._atomic(op, pointer)};")
        if op["order"] in ("acquire", "acq_rel"):
            code.add(fence)

    def _atomic(self, op: Op, pointer: str, order: str = "relaxed") -> str:
        element, mode = op["pointers"].type.element.pointee, op.get("mode")
        width, type = max(element.bits, 8), c_type(element)
        carrier = type if mode == "addf" else f"u{max(width, 16)}"
        given = [self._at(op, name) for name in ("expected", "value") if op.get(name)]
        arguments = [x if carrier == type else f"bit_cast<u{width}>({x})" for x in given]
        qualifiers = f"{order}.{_SCOPES[op['scope']]}.global"
        if op.spec is ops.store_ptr_tko:
            opcode, form = f"st.{qualifiers}.b{width}", "[%0], %1"
        elif op.spec is ops.load_ptr_tko:
            opcode, form = f"ld.{qualifiers}.b{width}", "%0, [%1]"
        elif op.spec is ops.atomic_cas_tko:
            opcode, form = f"atom.{qualifiers}.cas.b{width}", "%0, [%1], %2, %3"
        else:
            what = (
                f"add{'.noftz' * (width == 16)}.{element}" if mode == "addf" else f"{_ATOMICS[mode]}{width}"
            )
            opcode, form = f"atom.{qualifiers}.{what}", "%0, [%1], %2"
        result = carrier if op.spec.has(Trait.READS) else None
        name = self.code.prelude.instruction(opcode, result, ["void*", *[carrier] * len(given)], form)
        call = f"{name}({', '.join([pointer, *arguments])})"
        return call if result in (None, type) else f"bit_cast<{type}>(u{width}({call}))"

    def _load_vector(self, op: Op) -> None:
        (run, to), pointer = self._run(op, self._result(op), op.result), self._at(op, "pointers")
        skew = f"u64({pointer}) % 16" if op["skew"] == ANY_SKEW else op["skew"]
        self._for_each(
            op,
            f"load_skewed({to}, {pointer}, {skew});"
            if skew
            else f"load_vector{'_last' * bool(op['hints'])}<{run}>({to}, {pointer});",
        )

    def _store_vector(self, op: Op) -> None:
        run, source = self._run(op, self.code.array(op["value"]), op["value"])
        store = self._store_helper(run * bytes_of(op["value"].type.element), bool(op["hints"]))
        self._for_each(op, f"{store}({self._at(op, 'pointers')}, {source});")

    def _store_helper(self, size: int, last: bool) -> str:
        """NVRTC may take a C++ store of a vector apart again, but not this."""
        name, count = f"ptx_store_{size}_bytes{'_last' * last}", max(size // 4, 1)
        letter, type = ("r", "u32") if size >= 4 else ("h", "u16")
        opcode = f"st.global{'.cs' * last}{f'.v{count}' * (count > 1)}.b{min(size, 4) * 8}"
        bindings = _bindings(letter, "x", count)
        return self.code.prelude.define(
            name,
            f"template <class T> INLINE void {name}(void* to, const T* from) {{\n"
            f"  {type} x[{count}]; memcpy(x, from, {size});\n"
            f'  asm volatile("{opcode} [%0], {_places(1, count)};" :: "l"(to), {bindings}'
            ' : "memory");\n}',
        )

    def _store_runs(self, op: Op) -> None:
        run, source = self._run(op, self.code.array(op["value"]), op["value"])
        self._for_each(op, f"store_run<{run}>({self._at(op, 'pointers')}, {source});")

    def _prefetch(self, op: Op) -> None:
        name = self.code.prelude.instruction("prefetch.global.L2", None, ["void*"], "[%0]")
        self._for_each(op, f"{name}({self._at(op, 'addresses')});")

    def _place(self, op: Op) -> str:
        return f"shared + {tight(self._at(op, 'offsets'))}"

    def _shared_store(self, op: Op) -> None:
        run, source = self._run(op, self.code.array(op["value"]), op["value"])
        place = self._place(op) if self.cluster == 1 else f"in_block({self._place(op)}, j)"
        store = f"store_vector<{run}>({place}, {source});"
        if op["signal"] is not None:
            store = f"send<{run}>({self._place(op)}, {source}, signals + {op['signal']}, j);"
        self._for_each(op, self.code.each(self.cluster, "j") + store)

    def _shared_load(self, op: Op) -> None:
        run, to = self._run(op, self._result(op), op.result)
        self._for_each(op, f"load_vector<{run}>({to}, {self._place(op)});")

    def _copy_async(self, op: Op) -> None:
        self._for_each(
            op, f"copy_async({self._place(op)}, {self._at(op, 'pointers')}, {self._at(op, 'lengths')});"
        )

    def _load_matrices(self, op: Op) -> None:
        count, to = self._run(op, self._result(op), op.result)
        variant = f"x{count}{'.trans' * op['transposed']}"
        name, places = f"ptx_ldmatrix_{variant.replace('.', '_')}", _places(0, count)
        self.code.prelude.define(
            name,
            f"INLINE void {name}(u32* to, const void* row) {{\n"
            f'  asm volatile("ldmatrix.sync.aligned.m8n8.{variant}.shared.b16 {places}, [%{count}];"\n'
            f'    : {_bindings("=r", "to", count)} : "r"(shared_address(row)) : "memory");\n}}',
        )
        self._for_each(op, f"{name}({to}, {self._place(op)});")

    def _mma_helper(self, lhs: str, rhs: str) -> str:
        """Turing multiplies smaller fragments, which fit together to the same."""
        whole = "8" in lhs
        acc, letter, type = ("s32", "r", "u32") if whole else ("f32", "f", "float")
        if self.target >= 80:
            shape, parts = f"m16n8k{_INNER[lhs]}", [(0, 4, 0, 4, 0, 2)]
        elif whole:
            shape, parts = "m8n8k16", [(2 * (k % 2), 2, k, 1, k // 2, 1) for k in range(4)]
        else:
            shape, parts = "m16n8k8", [(0, 4, 2 * k, 2, k, 1) for k in range(2)]
        lines = [f"INLINE void mma_{lhs}_{rhs}({type}* acc, const u32* lhs, const u32* rhs) {{"]
        for c, cs, a, as_, b, bs in parts:
            places = ", ".join(_places(*each) for each in ((0, cs), (cs, as_), (cs + as_, bs), (0, cs)))
            lines += [
                f'  asm volatile("mma.sync.aligned.{shape}.row.col.{acc}.{lhs}.{rhs}.{acc} {places};"',
                f"    : {_bindings(f'+{letter}', 'acc', cs, c)}",
                f"    : {_bindings('r', 'lhs', as_, a)}, {_bindings('r', 'rhs', bs, b)});",
            ]
        return self.code.prelude.define(f"mma_{lhs}_{rhs}", "\n".join([*lines, "}"]))

    def _mma_fragments(self, op: Op) -> None:
        code, name = self.code, self._mma_helper(op["lhs_type"], op["rhs_type"])
        lhs, rhs, acc = code.array(op["lhs"]), code.array(op["rhs"]), code.names[op.result]
        code.declare(acc, op.result, self._at(op, "acc"))
        rows, columns = op["lhs"].type.size // 4, op["rhs"].type.size // 2 // op["batches"]
        i, j = "i" if rows > 1 else "0", "j" if columns > 1 else "0"
        column = j if op["batches"] == 1 else f"(i / {rows // op['batches']} * {columns} + {j})"
        call = f"{name}({acc} + ({i} * {columns} + {j}) * 4, {lhs} + {i} * 4, {rhs} + {column} * 2);"
        code.add(f"{code.each(rows)}{code.each(columns, 'j')}{call}")


def _places(first: int, count: int) -> str:
    return f"{{{', '.join(f'%{first + k}' for k in range(count))}}}"


def _bindings(constraint: str, array: str, count: int, first: int = 0) -> str:
    return ", ".join(f'"{constraint}"({array}[{first + k}])' for k in range(count))
