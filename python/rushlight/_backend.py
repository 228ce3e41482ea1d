"""`torch.compile(model, backend="rushlight")`, which torch finds by an entry point.

AOTAutograd makes each captured graph functional, and restores its writes and aliases afterwards. It
relies on the results' strides for that, so the views that end a graph are left to PyTorch.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._guards import TracingContext
from torch.export import Dim
from torch.fx import Graph, GraphModule, Node

from rushlight._errors import InputError, UnsupportedError
from rushlight._model import Model, load

_OPTIONS = ("device", "freezing", "tf32_convolution", "tf32_matmul", "threads", "winograd")


def backend(
    captured: GraphModule, inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Any:
    for name in (options := options or {}).keys() - _OPTIONS:
        raise InputError(f"there is no option `{name}`; there are {', '.join(_OPTIONS)}")

    def forward(graph: GraphModule, _: object) -> Any:
        return make_boxed_func(Compiled(graph, **options))

    def backward(*_: object) -> Any:
        return make_boxed_func(_refuse_gradients)

    return aot_autograd(fw_compiler=forward, bw_compiler=backward)(captured, inputs)


def _refuse_gradients(*_: object) -> None:
    raise UnsupportedError("the rushlight backend of torch.compile is for inference only")


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.all_input_nodes[0])
    return isinstance(node.target, torch._ops.OpOverload) and node.target.is_view


def _split(whole: GraphModule) -> tuple[GraphModule, GraphModule]:
    """The work, and the views of its results and of the inputs, which follow those results."""
    output = whole.graph.output_node()
    views, results, waiting = set[Node](), dict[Node, None](), output.all_input_nodes
    while waiting:
        node = waiting.pop()
        if _is_view(node):
            views.add(node)
            waiting += node.all_input_nodes
        elif node.op != "placeholder":
            results[node] = None

    work, finish = Graph(), Graph()
    in_work: dict[Node, Node] = {}
    work.graph_copy(whole.graph, in_work)
    inputs = whole.graph.find_nodes(op="placeholder")
    in_finish = {node: finish.placeholder(node.name) for node in [*inputs, *results]}
    for node in results:
        value = node.meta["val"]
        # Rushlight's results are row-major, so it gives the axes in the order of PyTorch's memory.
        order = list(value.dim_order()) if isinstance(value, torch.Tensor) else []
        if order != sorted(order):
            back = [order.index(axis) for axis in sorted(order)]
            in_work[node] = work.call_function(torch.permute, (in_work[node], order))
            in_finish[node] = finish.call_function(torch.permute, (in_finish[node], back))
    work.output([in_work[node] for node in results])
    for node in whole.graph.nodes:
        if node in views or node is output:
            in_finish[node] = finish.node_copy(node, in_finish.__getitem__)
    return GraphModule(whole, work), GraphModule(whole, finish)


def _dynamic(value: object) -> Any:
    if isinstance(value, torch.Tensor):
        return [_dynamic(size) for size in value.shape]
    return Dim.AUTO if isinstance(value, torch.SymInt) else None


class Frozen(torch.nn.Module):
    """A graph with some of its inputs as weights."""

    def __init__(self, work: Callable[..., Any], weights: dict[int, torch.Tensor]) -> None:
        super().__init__()
        self.work, self.positions = work, sorted(weights)
        for position, weight in weights.items():
            self.register_buffer(f"input_{position}", weight.detach())

    def forward(self, inputs: list[Any], torch_results: torch.Tensor) -> Any:
        """The second argument is there so that results are tensors even if no input is."""
        inputs = list(inputs)
        for position in self.positions:
            inputs.insert(position, self.get_buffer(f"input_{position}"))
        return self.work(*inputs)


class Compiled:
    """Exports its graph on the first call, when the inputs are real."""

    def __init__(self, graph: GraphModule, freezing: bool = False, **options: Any) -> None:
        self.work, self.finish = _split(graph)
        self.options = options
        facts = TracingContext.get().fw_metadata
        assert facts is not None
        weights = set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices)
        inputs = [node.meta.get("val") for node in graph.graph.find_nodes(op="placeholder")]
        self.frozen = sorted(weights) if freezing else []
        self.passed = [position for position in range(len(inputs)) if position not in self.frozen]
        self.dynamic = [_dynamic(inputs[position]) for position in self.passed]
        # Modules of one class share a graph. Each entry holds its weights, so that no others can
        # take their addresses.
        self.models: dict[tuple[int, ...], tuple[list[int], Frozen, Model]] = {}

    def __call__(self, *inputs: Any) -> Any:
        weights = {position: inputs[position] for position in self.frozen}
        passed = [inputs[position] for position in self.passed]
        addresses = tuple(weight.data_ptr() for weight in weights.values())
        versions = [0 if weight.is_inference() else weight._version for weight in weights.values()]
        known = self.models.get(addresses)
        if known is None or known[0] != versions:
            module = Frozen(self.work, weights)
            known = self.models[addresses] = versions, module, self._compile(module, passed)
        return self.finish(*inputs, *known[2](passed, torch.empty(0)))

    def _compile(self, module: Frozen, inputs: list[Any]) -> Model:
        # Export would take two inputs that are one tensor for one input.
        samples = [x.detach() if isinstance(x, torch.Tensor) else x for x in inputs]
        program = torch.export.export(
            module, (samples, torch.empty(0)), dynamic_shapes=(self.dynamic, None), strict=False
        )
        return load(program, **self.options)
