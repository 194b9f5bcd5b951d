"""Every way to break a kernel by one edit of its source, or of a helper's."""

import ast
import copy
import inspect
import textwrap

import tileworkbench.tile as ct
from tileworkbench.ir.location import register_cell

OPERATORS = {
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.Div: ast.Mult, ast.FloorDiv: ast.Mod,
    ast.Mod: ast.FloorDiv, ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq,
}  # fmt: skip
ATTRIBUTES = {
    "max": "min", "maximum": "minimum", "sum": "max", "exp": "exp2", "exp2": "exp", "log": "log2",
    "rsqrt": "sqrt", "zeros": "ones", "ZERO": "NEG_INF", "NEG_INF": "ZERO", "float32": "bfloat16",
    "log2": "log", "cdiv": "floordiv", "atomic_add": "scatter", "num_blocks": "bid",
}  # fmt: skip
FACTORS = (0.9, 1.02)


def definitions_of(kernels):
    """The syntax trees of some kernels and of the helpers that they call, and the globals of them all."""
    trees, variables = {}, {}
    functions = [kernel.function for kernel in kernels]
    for function in functions:
        if function.__name__ not in trees:
            (trees[function.__name__],) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
            variables |= function.__globals__
            names = [node.id for node in ast.walk(trees[function.__name__]) if isinstance(node, ast.Name)]
            functions += filter(inspect.isfunction, map(function.__globals__.get, names))
    return ast.Module(list(trees.values()), []), variables


def _replacements(node, variables):
    """What may stand in the place of a node. `variables` are those that its function has bound so far."""
    match node:
        case ast.BinOp(left, op, right):
            if type(op) in OPERATORS:
                yield ast.BinOp(left, OPERATORS[type(op)](), right)
            yield from (left, right)
        case ast.UnaryOp(ast.USub(), operand):
            yield operand
        case ast.Compare(left, [op], right) if type(op) in OPERATORS:
            yield ast.Compare(left, [OPERATORS[type(op)]()], right)
        case ast.Constant(int(value)) if not isinstance(value, bool):
            yield ast.Constant(0 if value == 1 else value + 1)
        case ast.Constant(float(value)):
            yield ast.Constant(1.02 * value or 0.01)
        case ast.Attribute(value, name) if name in ATTRIBUTES:
            yield ast.Attribute(value, ATTRIBUTES[name], ast.Load())
        case ast.Name(name, ast.Load()) if name in variables:
            yield ast.Name(variables[variables.index(name) - 1], ast.Load())
        case ast.Tuple([*first, a, b], ast.Load()):
            yield ast.Tuple([*first, b, a], ast.Load())
        case ast.AugAssign(target, _, value):
            yield from (ast.Assign([target], value, lineno=0), ast.Pass())
        case ast.Expr(ast.Call(function, [*place, tile], keywords)) if place:  # a store
            yield ast.Assign([ast.Name("result", ast.Store())], tile, lineno=0)
            for factor in FACTORS:
                yield ast.Expr(
                    ast.Call(function, [*place, ast.BinOp(tile, ast.Mult(), ast.Constant(factor))], keywords)
                )
            for blocks in ("ct.bid(0) != 1", "ct.bid(0) + 1 < ct.num_blocks(0)"):
                yield ast.If(ast.parse(blocks, mode="eval").body, [node], [])
        case ast.Call(function, args, keywords):
            for dropped in keywords:
                yield ast.Call(function, args, [each for each in keywords if each is not dropped])
            if ast.unparse(function) == "range":
                yield ast.Call(function, [*args[:-1], ast.BinOp(args[-1], ast.Sub(), ast.Constant(1))], [])
            elif len(args) == 1:
                yield args[0]
            elif ast.unparse(function) == "ct.where":
                yield args[1]


class _Replace(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)


def edits_of(module):
    """Each edit as (description, function that gives the edited source)."""
    for function in module.body:
        stores = [n for n in ast.walk(function) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        for node in (node for statement in function.body for node in ast.walk(statement)):
            bound = [name.id for name in stores if name.lineno < getattr(node, "lineno", 0)]
            variables = list(dict.fromkeys([*(arg.arg for arg in function.args.args), *bound]))
            for new in _replacements(node, variables):
                if (before := ast.unparse(node)) != (after := ast.unparse(new)):
                    text = f"{function.name}, line {node.lineno}: {before} -> {' '.join(after.split())}"
                    yield text, lambda node=node, new=new: _edited(module, node, new)


def _edited(module, old, new):
    module, old, new = copy.deepcopy((module, old, new))
    return ast.unparse(_Replace(old, new).visit(module))


def kernels_in(source, variables):
    """The kernels that `source` defines, by name."""
    namespace = dict(variables)
    exec(compile(source, register_cell("mutant", source, source), "exec"), namespace)
    return {name: value for name, value in namespace.items() if isinstance(value, ct.kernel)}
