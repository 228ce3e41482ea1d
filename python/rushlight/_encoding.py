"""Re-encodes what torch's writer rejects. docs/files.md describes each version."""

import copy
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.amp.autocast_mode import _enter_autocast
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule, Node
from torch.utils import _pytree

from rushlight._errors import UnsupportedError

VERSION = 1
EXTRA_FILE = "rushlight_encoding"
_GROUPS = "rushlight_groups"
_SINGLE = -1
_MOST_CONSTANT_ELEMENTS = 4096
_MOD_INDEX = "torch._dynamo._trace_wrapped_higher_order_op.ModIndex"

aten = torch.ops.aten


def encoded(program: ExportedProgram) -> tuple[ExportedProgram, dict[str, str]]:
    """A program that torch can write, and the extra files to write with it.

    It is the same object if nothing needs encoding. The original is never changed.
    """
    nodes = list(_nodes(program.graph_module))
    for node in nodes:
        if _is_higher_order(node, "local_map_hop"):
            _refuse_shards(node)
    if not any(applies(node) for node in nodes for applies, _ in _REWRITES):
        return program, {}
    program = copy.copy(program)
    program._graph_module = _rewritten(program.graph_module)
    return program, {EXTRA_FILE: str(VERSION)}


def decode(program: ExportedProgram) -> None:
    """Lets an interpreter run a program that torch has loaded from an encoded file."""
    for node in _nodes(program.graph_module):
        if _GROUPS in node.kwargs:
            node.target = _regrouping(node.target)
            assert node.graph.owning_module is not None
            node.graph.owning_module.recompile()


def _regrouping(target: Any) -> Callable[..., Any]:
    def call(*spread: Any, **keywords: Any) -> Any:
        items = iter(spread)
        arguments = [
            next(items) if length == _SINGLE else tuple(next(items) for _ in range(length))
            for length in keywords.pop(_GROUPS)
        ]
        return tuple(_pytree.tree_leaves(target(*arguments, **keywords)))

    return call


def _nodes(module: GraphModule) -> Iterator[Node]:
    for part in module.modules():
        if isinstance(part, GraphModule):
            yield from part.graph.nodes


def _attribute(node: Node) -> Any:
    return operator.attrgetter(str(node.target))(node.graph.owning_module)


def _is_higher_order(node: Node, name: str | None = None) -> bool:
    target = node.target
    return isinstance(target, torch._ops.HigherOrderOperator) and name in (None, target.name())


def _rewritten(module: GraphModule) -> GraphModule:
    graph, attributes = Graph(), {}
    copies: dict[Node, Node] = {}
    for node in module.graph.nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
        # The signature knows nodes by names, such as `input`, that copying would change.
        copies[node].name = node.name
        if node.op == "get_attr":
            value = _attribute(node)
            attributes[node.target] = _rewritten(value) if isinstance(value, GraphModule) else value
    for node in module.graph.nodes:
        graph._graph_namespace._used_names.add(node.name)
    result = GraphModule(attributes, graph)
    result.meta = dict(module.meta)
    for applies, rewrite in _REWRITES:
        for node in list(graph.nodes):
            if not node._erased and applies(node):
                with graph.inserting_before(node):
                    rewrite(node)
    for node in graph.find_nodes(op="get_attr"):
        if not node.users:
            graph.erase_node(node)
    return result


def _added(beside: Node, target: Any, value: Any, *arguments: Any, **keywords: Any) -> Node:
    node = beside.graph.call_function(target, arguments, keywords)
    node.meta = {**beside.meta, "val": value}
    return node


def _replace(node: Node, replacement: Any) -> None:
    node.replace_all_uses_with(replacement)
    node.graph.erase_node(node)


def _starts_autocast(node: Node) -> bool:
    """Export leaves these markers around a region that holds a higher-order operator."""
    return node.target is _enter_autocast


def _wrap_region(start: Node) -> None:
    (end,) = start.users
    graph, nodes = start.graph, list(start.graph.nodes)
    region = nodes[nodes.index(start) + 1 : nodes.index(end)]
    inside = [node for node in region if node.op != "get_attr"]
    members = set(inside)
    read = dict.fromkeys(source for node in inside for source in node.all_input_nodes)
    operands = [node for node in read if node not in members and node.op != "get_attr"]
    attributes = [node for node in read if node.op == "get_attr"]
    results = [node for node in inside if not members.issuperset(node.users)]

    body, copies = Graph(), {}
    for node in operands:
        copies[node] = body.placeholder(node.name)
        copies[node].meta["val"] = node.meta["val"]
    for node in [*attributes, *inside]:
        copies[node] = body.node_copy(node, copies.__getitem__)
    body.output(tuple(copies[node] for node in results))
    module = GraphModule({node.target: _attribute(node) for node in attributes}, body)
    name = f"rushlight{start.name}"
    setattr(graph.owning_module, name, _rewritten(module))

    values = tuple(node.meta["val"] for node in results)
    arguments = *start.args, graph.get_attr(name), *operands
    call = _added(start, torch.ops.higher_order.wrap_with_autocast, values, *arguments)
    for position, node in enumerate(results):
        item = _added(node, operator.getitem, node.meta["val"], call, position)
        node.replace_all_uses_with(item, delete_user_cb=lambda user: user not in members)
        item.name = node.name
    for node in [end, *reversed(inside), start]:
        graph.erase_node(node)


def _is_indexed_capture(node: Node) -> bool:
    return _is_higher_order(node, "flat_apply") and node.args[2:3] == (_MOD_INDEX,)


def _index_plainly(node: Node) -> None:
    table, *indices = node.args[3:]
    if indices:
        node.target, node.args = aten.index.Tensor, (table, indices)
    else:
        node.target, node.args = aten.alias.default, (table,)


def _is_capture_gradient(node: Node) -> bool:
    target = node.target
    return isinstance(target, torch._ops.OpOverload) and (
        target.name() == "flex_lib::zeros_and_scatter"
    )


def _scatter_plainly(node: Node) -> None:
    shape, indices, values = node.args
    if indices:
        zeros = _added(node, aten.new_zeros.default, node.meta["val"], values, shape)
        node.target, node.args = aten.index_put.default, (zeros, indices, values, True)
    else:
        node.target, node.args = aten.sum.default, (values,)


def _is_inner_constant(node: Node) -> bool:
    return node.op == "get_attr" and isinstance(_attribute(node), torch.Tensor)


def _spell_out(node: Node) -> None:
    tensor, fake = _attribute(node), node.meta["val"]
    if not 0 < tensor.numel() <= _MOST_CONSTANT_ELEMENTS:
        raise UnsupportedError(
            f"a score or mask function makes a constant of {tensor.numel()} elements; "
            "make it outside the function"
        )
    options = {"dtype": tensor.dtype, "device": tensor.device}
    elements = [
        _added(node, aten.full.default, fake.new_empty(()), [], element, **options)
        for element in tensor.flatten().tolist()
    ]
    row = _added(node, aten.stack.default, fake.new_empty(len(elements)), elements)
    shape = list(tensor.shape)
    _replace(node, _added(node, aten.view.default, fake.new_empty(shape), row, shape))


def _has_nested_results(node: Node) -> bool:
    return _is_higher_order(node, "flex_attention_backward")


def _flatten_results(node: Node) -> None:
    """The gradients of the captured tensors follow those of the query, key and value."""
    *first, captured = node.meta["val"]
    node.meta["val"] = (*first, *captured)
    for group in [user for user in node.users if user.args[1] == len(first)]:
        for item in list(group.users):
            assert isinstance(item.args[1], int)
            item.args = (node, len(first) + item.args[1])
        node.graph.erase_node(group)


def _kind(item: Any) -> type:
    if not isinstance(item, Node):
        return type(item)
    if item.op == "get_attr":
        return GraphModule
    scalars: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
    kind = type(item.meta.get("val"))
    return scalars.get(kind, kind if kind in scalars.values() else Node)


def _is_mixed(argument: Any) -> bool:
    """Whether this is a tuple that torch's format has no list for."""
    if not isinstance(argument, tuple | list):
        return False
    kinds = set(map(_kind, argument))
    has_literals = not all(item is None or isinstance(item, Node) for item in argument)
    return GraphModule in kinds or (has_literals and len(kinds) > 1)


def _has_mixed_tuples(node: Node) -> bool:
    return _is_higher_order(node) and any(map(_is_mixed, node.args))


def _spread(node: Node) -> None:
    spread: list[Any] = []
    groups = []
    for argument in node.args:
        if isinstance(argument, tuple | list):
            spread.extend(argument)
            groups.append(len(argument))
        else:
            spread.append(argument)
            groups.append(_SINGLE)
    node.args, node.kwargs = tuple(spread), {**node.kwargs, _GROUPS: groups}


_REWRITES: list[tuple[Callable[[Node], bool], Callable[[Node], None]]] = [
    (_starts_autocast, _wrap_region),
    (_is_indexed_capture, _index_plainly),
    (_is_capture_gradient, _scatter_plainly),
    (_is_inner_constant, _spell_out),
    (_has_nested_results, _flatten_results),
    (_has_mixed_tuples, _spread),
]


def _refuse_shards(node: Node) -> None:
    """The file cannot hold placements, so they are checked here."""
    assert isinstance(node.args[0], Node)
    settings = node.meta.get("local_map_kwargs") or _attribute(node.args[0]).meta.get(
        "local_map_kwargs", {}
    )
    mesh = settings.get("device_mesh")
    for side in ("in_placements", "out_placements"):
        for placements in settings.get(side) or ():
            for axis, placement in enumerate(_pytree.tree_leaves(placements)):
                is_alone = mesh is not None and axis < mesh.ndim and mesh.size(axis) == 1
                if placement is not None and not placement.is_replicate() and not is_alone:
                    raise UnsupportedError(
                        f"local_map has the placement {placement!r}, which is sharded over "
                        "several ranks; export the model with replicated tensors, or on one rank"
                    )
